"""Objects that belong to the background. Each function draws onto an RGB image in place.

Every prop has a cue that separates it from a subject: it supports the subject, or it is
defocused, or it lies behind the subject and crosses the edge of the frame.
"""

import cv2
import numpy as np

from mattekit.data.scenes.backdrops import create_surface
from mattekit.data.scenes.canvas import Canvas, create_box_corners
from mattekit.data.scenes.geometry import Array, create_ellipse, create_projection, smooth_curve
from mattekit.data.scenes.layers import (
    blur_image,
    composite_layer,
    get_size,
    resize_to_fit,
    rotate_layer,
)
from mattekit.data.scenes.lettering import draw_logo, draw_text, sample_ink_colour
from mattekit.data.scenes.lighting import add_contact_shadow
from mattekit.data.scenes.materials import create_material, create_texture
from mattekit.data.scenes.plants import draw_branch, draw_plant
from mattekit.data.scenes.products import draw_box
from mattekit.data.scenes.sampler import Sampler
from mattekit.data.scenes.subjects import choose_cutout_source
from mattekit.data.scenes.vessels import draw_vessel


def add_support(sampler: Sampler, image: Array, box: tuple[int, int, int, int]) -> None:
    """Draws a plinth, board, table, rock, cloth or stack of books under the subject's `box`."""
    left, top, width, height = box
    canvas, frame_height = Canvas(sampler, get_size(image)), len(image)
    radius = max(width / 2, frame_height * 0.11) * sampler.sample_uniform(1.25, 2.1)
    centre = np.array(
        [
            left + width / 2 + sampler.sample_uniform(-0.1, 0.1) * radius,
            top + height - min(width, height) * 0.09,
        ]
    )
    shape = sampler.choose_weighted(
        {"block": 4, "cylinder": 3, "board": 1.5, "table": 2, "books": 1.2, "rock": 2.5, "cloth": 1}
    )
    colour = sampler.choose_item(
        [
            sampler.sample_colour(),
            np.full(3, 235.0),
            image[frame_height // 2, 0] * sampler.sample_uniform(0.85, 1.1),
        ]
    )
    drop = sampler.choose_item(
        [frame_height * 0.7, frame_height * sampler.sample_uniform(0.1, 0.25)]
    )
    if shape == "cylinder":
        radii = radius * np.array([1, sampler.sample_uniform(0.18, 0.35)])
        material = create_material(
            sampler, colour, sampler.choose_item(["plain", "grain", "stone", "wood"]), "matte"
        )
        base = create_ellipse(centre + np.array([0, drop]), radii, 0, np.pi)
        canvas.draw_part(
            np.vstack([create_ellipse(centre, radii, np.pi, 2 * np.pi), base]), material
        )
        canvas.draw_part(create_ellipse(centre, radii), material, 0.03)
    elif shape in ("rock", "cloth"):
        depth = drop * 0.7 + radius * 0.3 if shape == "rock" else radius * 0.5
        outline = create_ellipse(
            centre + np.array([0, depth - radius * 0.3]),
            (radius * 1.5, depth),
            exponent=3,
            count=19,
        )[:-1]
        outline = smooth_curve(
            outline + sampler.rng.normal(0, radius * 0.06, outline.shape),
            True,
            1 if shape == "rock" else 3,
        )
        colour = (
            sampler.sample_uniform(70, 200) * np.array([1.08, 1, 0.9])
            if shape == "rock"
            else colour
        )
        canvas.draw_part(
            outline,
            create_material(sampler, colour, "stone" if shape == "rock" else "cloth", "matte"),
            0.5,
        )
    else:
        yaw = sampler.choose_item([0, sampler.sample_uniform(-0.7, 0.7)])
        pitch = sampler.sample_uniform(0.25, 0.5)
        project = create_projection(yaw, pitch, centre, radius)
        texture = (
            create_surface(sampler, 320)
            if shape in ("board", "table")
            else create_texture(
                sampler, sampler.choose_item(["plain", "grain", "stone", "wood"]), colour
            )
        )
        thickness = (
            min(drop / radius, 4) if shape == "block" else sampler.sample_uniform(0.07, 0.22)
        )
        x, z = (sampler.sample_uniform(1.2, 2), 0.9) if shape == "table" else (1, 0.8)
        if shape == "table":
            for leg_x, leg_z in ((-x, z), (x, z), (-x, -z), (x, -z)):
                leg = project([(leg_x * 0.8, level, leg_z * 0.8) for level in (0.1, 5)])
                canvas.draw_line(leg, radius * 0.16, np.array(cv2.mean(texture)[:3]) * 0.8)
        for level in range(sampler.sample_integer(1, 3) if shape == "books" else 1)[::-1]:
            faces = [texture] * 4
            if shape == "books":
                cover = create_texture(sampler, "photo", sampler.sample_colour())
                pages = create_texture(sampler, "wood", np.array([228.0, 222, 205]), 64)
                faces = [sampler.choose_item([cover, pages]), cover, pages, pages]
            canvas.draw_box(
                project(
                    create_box_corners(
                        x + 0.07 * level, level * thickness, (level + 1) * thickness, z
                    )
                ),
                faces,
            )
    add_contact_shadow(sampler, image, canvas.layer, 0.5)
    composite_layer(image, blur_image(canvas.layer, sampler.sample_uniform(0.4, 1.1)))


def add_distant_objects(sampler: Sampler, image: Array, floor: float) -> None:
    """Draws strongly defocused objects that stand near the row `floor`, towards the sides."""
    width, height = get_size(image)
    for side in sampler.choose_item([(0,), (1,), (0, 1)]):
        draw = sampler.choose_item(
            [
                draw_vessel,
                draw_plant,
                draw_box,
                choose_cutout_source(sampler, people=False) or draw_plant,
            ]
        )
        layer = resize_to_fit(
            draw(sampler),
            width * sampler.sample_uniform(0.25, 0.5),
            height * sampler.sample_uniform(0.3, 0.7),
        )
        sigma = max(width, height) * sampler.sample_uniform(0.007, 0.018)
        margin = int(3 * sigma)
        layer = blur_image(
            cv2.copyMakeBorder(
                layer, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=[0] * 4
            ),
            sigma,
        )
        centre = width * abs(side - sampler.sample_uniform(0, 0.22))
        composite_layer(image, layer, centre - layer.shape[1] / 2, floor + margin - len(layer))


def add_edge_foliage(sampler: Sampler, image: Array) -> None:
    """Draws a branch that enters the frame from the top or from a side."""
    width, height = get_size(image)
    degrees, anchor = sampler.choose_item(
        [(-135, (0, 0)), (135, (1, 0)), (-80, (0, 0.3)), (80, (1, 0.3))]
    )
    layer = rotate_layer(resize_to_fit(draw_branch(sampler), width * 0.8, height * 0.7), degrees)
    position = np.array(anchor) * (width, height) - np.array(get_size(layer)) * (
        0.42 + 0.16 * np.array(anchor)
    )
    composite_layer(image, blur_image(layer, sampler.sample_log_uniform(1.1, 8)), *position)


def add_wall_frame(sampler: Sampler, image: Array) -> None:
    """Draws a framed artwork that crosses the top edge."""
    width, height = get_size(image)
    size = (
        int(width * sampler.sample_uniform(0.3, 0.55)),
        int(height * sampler.sample_uniform(0.3, 0.5)),
    )
    artwork = sampler.sample_photo(size)
    for fraction, colour in (
        (sampler.sample_uniform(0, 0.05), np.full(3, 235.0)),
        (0.012, sampler.sample_colour()),
    ):
        border = int(fraction * width)
        artwork = cv2.copyMakeBorder(
            artwork, border, border, border, border, cv2.BORDER_CONSTANT, value=colour.tolist()
        )
    layer = cv2.copyMakeBorder(
        cv2.cvtColor(artwork, cv2.COLOR_RGB2RGBA), 9, 9, 9, 9, cv2.BORDER_CONSTANT, value=[0] * 4
    )
    composite_layer(
        image,
        blur_image(layer, sampler.sample_uniform(0.7, 3)),
        width * sampler.sample_uniform(-0.2, 0.75),
        -len(layer) * sampler.sample_uniform(0.15, 0.5),
    )


def add_lettering(sampler: Sampler, image: Array, is_large: bool = False) -> None:
    """Draws a sign or watermark. It is background, although text alone is a subject."""
    width, height = get_size(image)
    ink = sample_ink_colour(sampler, image[height // 4, width // 2].astype(float))
    if is_large:
        layer = resize_to_fit(
            draw_text(sampler, ink, max_line_count=1),
            width * sampler.sample_uniform(0.75, 1.15),
            height * 0.3,
        )
    else:
        layer = sampler.choose_item([draw_text, draw_text, draw_logo])(sampler, ink)
        layer = resize_to_fit(
            layer,
            width * sampler.sample_uniform(0.3, 1.05),
            height * sampler.sample_uniform(0.12, 0.38),
        )
    position = (np.array([width, height]) - get_size(layer)) * sampler.rng.uniform(
        (0.1, 0), (0.9, 0.3 if is_large else 0.7)
    )
    layer = cv2.convertScaleAbs(layer, alpha=min(1, sampler.sample_uniform(0.4, 1.6)))
    composite_layer(image, blur_image(layer, sampler.sample_uniform(0.4, 1.3)), *position)
