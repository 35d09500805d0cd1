"""Solid products. Each function returns a layer cropped to its alpha."""

import cv2
import numpy as np

from mattekit.data.scenes.canvas import Canvas, create_box_corners, fill_polygon
from mattekit.data.scenes.geometry import (
    Array,
    create_direction,
    create_ellipse,
    create_projection,
    smooth_curve,
)
from mattekit.data.scenes.layers import (
    apply_mask,
    composite_layer,
    composite_quad,
    fill_image,
    resize_to_fit,
)
from mattekit.data.scenes.lettering import (
    create_printed_face,
    draw_text,
    sample_icon_mask,
    sample_ink_colour,
)
from mattekit.data.scenes.materials import Material, create_material, create_metal
from mattekit.data.scenes.sampler import Sampler


def add_brand(
    canvas: Canvas, material: Material, centre: tuple[float, float], width: float
) -> None:
    """Prints text on the parts around `centre`, half of the time."""
    if canvas.sampler.flip_coin(0.5):
        text = draw_text(canvas.sampler, sample_ink_colour(canvas.sampler, material.colour), 56, 2)
        canvas.draw_centred_decal(text, centre, (width, width / 2))


def draw_box(sampler: Sampler, photo: bool = False) -> Array:
    """Draws a package, book or device. With `photo`, its front is a print, below a title."""
    canvas = Canvas(sampler)
    x, y = (sampler.sample_uniform(0.85, 1.2), 1.5) if photo else sampler.rng.uniform(0.65, 1.45, 2)
    z = sampler.sample_log_uniform(0.05, 0.3 if photo else 0.8)
    size, colour = (int(380 * x), int(380 * y)), sampler.sample_colour()
    is_device = sampler.flip_coin(0.22)
    face = create_printed_face(sampler, size, colour, sampler.sample_print(size) if photo else None)
    is_frontal = sampler.flip_coin(0.3)
    yaw, pitch = (
        (0, 0)
        if is_frontal
        else (sampler.sample_uniform(-0.75, 0.75), sampler.sample_uniform(0, 0.45))
    )
    corners = create_projection(yaw, pitch)(create_box_corners(x, -y, y, 0.03 if is_device else z))
    if is_device:
        bezel = np.array([1.1, 1.09]) * (x, y)
        outline = np.column_stack(
            [create_ellipse((0, 0), bezel, exponent=14, count=160), np.zeros(160)]
        )
        canvas.draw_part(
            create_projection(yaw, pitch)(outline), create_material(sampler, pattern="plain"), 0.08
        )
        composite_quad(canvas.layer, cv2.cvtColor(face, cv2.COLOR_RGB2RGBA), corners[:4])
    else:
        side = create_printed_face(sampler, (160, 320), colour)
        top = fill_image((200, 200), sampler.choose_item([colour, np.array([235, 230, 218])]))
        canvas.draw_box(corners, [face, top, side, side])
    return canvas.crop_layer()


def draw_cover(sampler: Sampler) -> Array:
    return draw_box(sampler, photo=True)


def draw_framed_photo(sampler: Sampler) -> Array:
    """Draws a print with no title, which counts as an image of whoever it shows."""
    sampler.may_show_people = bool(sampler.assets.prints)
    size = sampler.sample_integer(380, 600), sampler.sample_integer(380, 600)
    image = sampler.sample_print(size)
    for max_width in (40, 30):
        width = sampler.sample_integer(4, max_width)
        image = cv2.copyMakeBorder(
            image,
            width,
            width,
            width,
            width,
            cv2.BORDER_CONSTANT,
            value=sampler.sample_colour().tolist(),
        )
    return cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)


def draw_inflated_icon(sampler: Sampler) -> Array:
    canvas = Canvas(sampler)
    canvas.draw_mask(
        sample_icon_mask(sampler),
        np.array([20, 20]),
        create_material(sampler),
        sampler.sample_uniform(0.3, 1),
    )
    return canvas.crop_layer()


def draw_toy(sampler: Sampler) -> Array:
    """Draws a figure of rounded parts, in plastic or plush."""
    canvas, is_plush = Canvas(sampler), sampler.flip_coin(0.5)
    materials = [
        create_material(sampler, None, "gravel", "matte") if is_plush else create_material(sampler)
        for _ in range(2)
    ]
    exponent = 2 if is_plush else sampler.sample_uniform(2, 5)
    width = sampler.sample_uniform(110, 210)
    head = np.array([500 + sampler.sample_uniform(-70, 70), 300])
    head_radii = sampler.rng.uniform(105, 160, 2)
    for side in (-1, 1):
        ear = create_ellipse(
            head + head_radii * (side * 0.75, -0.75), sampler.rng.uniform(25, 70, 2)
        )
        canvas.draw_part(ear, materials[0])
    canvas.draw_part(create_ellipse((500, 560), (width, 200), exponent=exponent), materials[0])
    canvas.draw_part(
        create_ellipse((500, 590), (width * 0.6, 110), exponent=exponent), materials[1], clip=True
    )
    limb_width = sampler.sample_uniform(35, 115)
    for side, level in ((-1, 690), (1, 690), (-1, 450), (1, 450)):
        angles = np.pi / 2 - side * (
            sampler.sample_uniform(0.2, 1.3) + sampler.rng.normal(0, 0.4, 3)
        )
        steps = np.vstack(
            [
                (500 + side * width * 0.7, level),
                create_direction(angles) * sampler.sample_uniform(45, 80),
            ]
        )
        canvas.draw_tube(smooth_curve(steps.cumsum(0)), limb_width, sampler.choose_item(materials))
    canvas.draw_part(create_ellipse(head, head_radii, exponent=exponent), materials[0])
    canvas.draw_part(create_ellipse(head + np.array([0, 45]), (60, 42)), materials[1])
    eye = create_material(sampler, np.full(3, 18.0), "plain", "gloss")
    for offset in ((-50, -20), (50, -20), (0, 35)):
        canvas.draw_part(create_ellipse(head + offset, 16), eye)
    if is_plush:
        _add_pile(canvas)
    return canvas.crop_layer()


def _add_pile(canvas: Canvas) -> None:
    """Displaces the pixels by fine noise, so that the outline becomes fibrous."""
    layer = cv2.copyMakeBorder(
        canvas.crop_layer(), 12, 12, 12, 12, cv2.BORDER_CONSTANT, value=[0] * 4
    )
    height, width = layer.shape[:2]
    rows, columns = np.indices((height, width), np.float32)
    amplitude = canvas.sampler.sample_uniform(1.2, 3.5)
    for coordinates in (rows, columns):
        coordinates += amplitude * canvas.sampler.sample_noise(
            (width // 4, height // 4), (width, height)
        )
    canvas.layer = cv2.remap(layer, columns, rows, cv2.INTER_LINEAR)


def draw_shoe(sampler: Sampler) -> Array:
    canvas, material, trim = Canvas(sampler), create_material(sampler), create_material(sampler)
    collar = sampler.choose_item([430, 400, 330, 120])
    outline = np.array(
        [
            (120, 720),
            (100, 600),
            (135, collar),
            (150, collar - 15),
            (280, collar + 40),
            (390, collar - 30),
            (420, collar),
            (440, 450),
            (650, 570),
            (850, 600),
            (890, 700),
            (800, 725),
        ],
        float,
    )
    canvas.draw_part(
        smooth_curve(outline + sampler.rng.normal(0, 9, outline.shape), True), material, 0.8
    )
    for x in sampler.rng.uniform(80, 880, 4):
        canvas.draw_part(
            create_ellipse((x, 670), sampler.rng.uniform((30, 60), (150, 150))),
            sampler.choose_item([material, trim]),
            0.2,
            clip=True,
        )
    sole = create_material(
        sampler, sampler.choose_item([np.full(3, 238.0), trim.colour]), "grain", "matte"
    )
    thickness = sampler.sample_uniform(35, 100)
    canvas.draw_tube(
        smooth_curve([(135, 720), (400, 735), (750, 735), (870, 695)]), thickness, sole
    )
    if collar < 350:
        canvas.draw_part([(115, 730), (270, 740), (250, 830), (135, 830)], sole, 0.3)
    for point in np.linspace((430, 450), (640, 565), 6):
        canvas.draw_line([point, point + np.array([-45, 50])], 11, sole.colour)
    for _ in range(sampler.choose_item([0, 2, 3])):
        canvas.draw_line(
            smooth_curve(np.vstack([(440, 455), sampler.rng.normal(0, 75, (4, 2))]).cumsum(0)),
            9,
            sole.colour,
        )
    if collar < 200 and sampler.flip_coin(0.5):
        add_fringe(canvas, np.linspace((125, 300), (420, 330), 30), material.colour)
    return canvas.crop_layer()


def add_fringe(canvas: Canvas, anchors: Array, colour: Array) -> None:
    sampler = canvas.sampler
    length, width = sampler.sample_uniform(20, 55), sampler.sample_uniform(2, 8)
    for anchor in anchors:
        steps = np.vstack([anchor, sampler.rng.normal((0, length), 7, (3, 2))])
        canvas.draw_line(smooth_curve(steps.cumsum(0), iterations=2), width, colour)


def draw_bag(sampler: Sampler) -> Array:
    """Draws a handbag or backpack, with straps and pockets."""
    canvas, material = Canvas(sampler), create_material(sampler)
    trim = sampler.choose_item([material, create_material(sampler)])
    radii = sampler.rng.uniform((210, 160), (330, 270))
    strap_width = sampler.sample_log_uniform(9, 40)
    top = 600 - radii[1]
    for offset in (0, sampler.sample_uniform(10, 45)):
        arc = create_ellipse(
            (500 + offset, top + 50),
            (radii[0] * 0.45, sampler.sample_uniform(130, 300)),
            np.pi,
            2 * np.pi,
        )
        canvas.draw_tube(arc, strap_width, trim)
    for side in sampler.choose_item([(), (1,), (-1, 1)]):
        strap = (
            np.array(
                [(0.6, -0.8), (1.3, -0.6), (sampler.sample_uniform(1.2, 1.5), 0.9), (0.7, 0.85)]
            )
            * radii
            * (side, 1)
        )
        canvas.draw_tube(smooth_curve(strap + np.array([500, 600])), strap_width, trim)
    body = create_ellipse((0, 0), radii, exponent=sampler.sample_uniform(3, 9), count=20)[:-1]
    body[:, 0] *= 1 + sampler.sample_uniform(-0.08, 0.2) * body[:, 1] / radii[1]
    canvas.draw_part(
        smooth_curve(body + sampler.rng.normal((500, 600), 6, body.shape), True),
        material,
        sampler.sample_uniform(0.4, 1),
    )
    for level in sampler.rng.uniform(-0.6, 0.5, sampler.sample_integer(0, 2)):
        pocket = create_ellipse((500, 600 + level * radii[1]), radii * (0.7, 0.33), exponent=6)
        canvas.draw_part(pocket, sampler.choose_item([material, trim]), 0.5, clip=True)
        canvas.draw_line(pocket[37:60], 4, sampler.sample_colour())
    add_brand(canvas, material, (500, 600), 200)
    if sampler.flip_coin(0.2):
        add_fringe(
            canvas,
            np.linspace(
                (500 - radii[0] * 0.8, 560 + radii[1]), (500 + radii[0] * 0.8, 560 + radii[1]), 40
            ),
            trim.colour,
        )
    return canvas.crop_layer()


def draw_garment(sampler: Sampler) -> Array:
    canvas = Canvas(sampler)
    material = create_material(
        sampler, None, sampler.choose_item(["cloth", "cloth", "stripes", "weave", "photo"]), "matte"
    )
    sleeve = sampler.sample_uniform(0, 330)
    shirt = [
        (0, 240),
        (70, 225),
        (85, 170),
        (230, 220),
        (370, 370 + sleeve),
        (280, 430 + sleeve),
        (205, 360),
        (215, 830),
    ]
    trousers = [
        (0, 150),
        (60, 150),
        (170, 140),
        (200, 350),
        (230, 550 + sleeve),
        (70, 560 + sleeve),
        (30, 450),
        (0, 400),
    ]
    half = np.array(sampler.choose_item([shirt, shirt, trousers]))
    outline = np.vstack([half, half[::-1] * (-1, 1)]) + sampler.rng.normal((500, 0), 8, (16, 2))
    outline = np.linspace(outline, np.roll(outline, -1, 0), 4, endpoint=False, axis=1).reshape(
        -1, 2
    )
    canvas.draw_part(
        smooth_curve(outline + sampler.rng.normal(0, 3, outline.shape), True, 2), material, 0.25
    )
    add_brand(canvas, material, (500, 360), 260)
    return canvas.crop_layer()


def draw_car(sampler: Sampler) -> Array:
    """Draws a car from the side or from the front, with opaque windows."""
    canvas, paint = Canvas(sampler), create_material(sampler, None, "plain", "gloss")
    tyre = create_material(sampler, np.full(3, 24.0), "grain", "matte")
    window = create_material(sampler, np.full(3, sampler.sample_uniform(25, 90)), "photo", "gloss")
    metal, roof = create_metal(sampler), sampler.sample_uniform(300, 370)
    if sampler.flip_coin(0.4):
        for side in (-1, 1):
            canvas.draw_part(create_ellipse((500 + side * 225, 690), (42, 85), exponent=5), tyre)
            canvas.draw_part(create_ellipse((500 + side * 280, 465), (38, 22), exponent=3), paint)
        half = np.array(
            [(150, roof - 30), (200, roof - 20), (245, 470), (285, 520), (285, 700), (250, 715)]
        )
        canvas.draw_part(
            smooth_curve(np.vstack([half, half[::-1] * (-1, 1)]) + np.array([500, 0]), True),
            paint,
            0.6,
        )
        canvas.draw_part([(330, roof), (670, roof), (715, 470), (285, 470)], window, 0.2, clip=True)
        for x, y, radii, material in (
            (500, 580, (115, 42), tyre),
            (290, 555, (55, 25), metal),
            (710, 555, (55, 25), metal),
            (500, 695, (260, 25), tyre),
        ):
            canvas.draw_part(create_ellipse((x, y), radii, exponent=5), material, clip=True)
        return canvas.crop_layer()
    rear = sampler.sample_uniform(70, 240)
    body = [
        (50, 640),
        (35, 560),
        (50, 470),
        (rear, 455),
        (rear + 70, roof),
        (420, roof - 8),
        (590, roof),
        (700, 460),
        (930, 490),
        (965, 570),
        (950, 645),
        (850, 645),
        (150, 645),
    ]
    canvas.draw_part(smooth_curve(body, True, 2), paint, 0.6)
    canvas.draw_part(
        smooth_curve(
            [
                (rear + 40, 465),
                (rear + 95, roof + 20),
                (420, roof + 14),
                (575, roof + 22),
                (675, 475),
                (420, 472),
            ],
            True,
            1,
        ),
        window,
        0.2,
        clip=True,
    )
    canvas.draw_line([(430, roof + 20), (430, 620)], 4, paint.colour * 0.4)
    for x in (220, 780):
        canvas.draw_part(create_ellipse((x, 620), 94), tyre, clip=True)
        canvas.draw_part(create_ellipse((x, 625), 80), tyre, 0.3)
        holes = [
            create_ellipse(np.array([x, 625]) + 33 * direction, 12)
            for direction in create_direction(np.arange(6) * np.pi / 3)
        ]
        canvas.draw_part(create_ellipse((x, 625), 54), metal, holes=holes)
    return canvas.crop_layer()


def add_tray(sampler: Sampler, layer: Array) -> Array:
    """Returns `layer` inside a round dish with a rim, which is part of the subject."""
    canvas, material = Canvas(sampler), create_material(sampler)
    radii = np.array([420, sampler.sample_uniform(100, 260)])
    depth, centre = sampler.sample_uniform(12, 90), np.array([500, 900 - radii[1]])
    wall = np.vstack(
        [
            create_ellipse(centre, radii, np.pi, 2 * np.pi),
            create_ellipse(centre + np.array([0, depth]), radii * 0.93, 0, np.pi),
        ]
    )
    canvas.draw_part(wall, material, 0.5)
    canvas.draw_part(
        create_ellipse(centre, radii * 0.93),
        sampler.choose_item([material, create_material(sampler)]),
        0.2,
    )
    canvas.draw_line(
        create_ellipse(centre, radii * 0.97, count=128),
        sampler.sample_uniform(8, 22),
        material.colour * 1.1,
    )
    layer = resize_to_fit(layer, sampler.sample_uniform(480, 700), sampler.sample_uniform(420, 660))
    shadow = np.zeros((100, 100), np.uint8)
    fill_polygon(
        shadow,
        create_ellipse((50, centre[1] / 10 + 3), (layer.shape[1] / 22, radii[1] / 25)),
        [130],
    )
    canvas.draw_decal(
        apply_mask(
            fill_image((1000, 1000), (0, 0, 0)),
            cv2.resize(cv2.GaussianBlur(shadow, (0, 0), 2), (1000, 1000)),
        ),
        0,
        0,
    )
    composite_layer(
        canvas.layer, layer, 500 - layer.shape[1] / 2, centre[1] + radii[1] * 0.45 - len(layer)
    )
    return canvas.crop_layer()
