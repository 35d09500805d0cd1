"""Objects made of thin bars and wires. Each function returns a layer cropped to its alpha."""

import cv2
import numpy as np

from mattekit.data.scenes.canvas import Canvas
from mattekit.data.scenes.geometry import (
    Array,
    compute_signed_area,
    create_ellipse,
    create_projection,
    smooth_curve,
)
from mattekit.data.scenes.layers import composite_quad
from mattekit.data.scenes.materials import create_material
from mattekit.data.scenes.sampler import Sampler

_BICYCLE_JOINTS = (235, 610), (765, 610), (455, 630), (385, 360), (680, 345), (365, 290), (665, 260)
_BICYCLE_TUBES = (
    (0, 2, 0.6),
    (0, 3, 0.5),
    (3, 5, 0.6),
    (4, 6, 0.7),
    (2, 3, 1),
    (2, 4, 1.2),
    (3, 4, 1),
    (4, 1, 0.8),
)


def draw_bicycle(sampler: Sampler) -> Array:
    canvas, aspect = Canvas(sampler), np.array([min(1, sampler.sample_uniform(0.55, 1.3)), 1])
    joints = 500 + (sampler.rng.normal(_BICYCLE_JOINTS, 12) - 500) * aspect
    radii = sampler.sample_uniform(155, 190) * aspect
    dark = np.full(3, sampler.sample_uniform(20, 60))
    spoke_count = sampler.choose_item([6, 12, 24, 28, 32, 36])
    tyre_width = sampler.sample_log_uniform(8, 28)
    spoke_width = (
        sampler.sample_uniform(3, 10) if spoke_count < 20 else sampler.choose_item([1, 1, 2])
    )
    steel, rim_colour = np.full(3, sampler.sample_uniform(30, 220)), sampler.sample_colour()
    for centre in joints[:2]:
        for index, end in enumerate(create_ellipse(centre, radii, count=spoke_count + 1)):
            tangent = (end - centre)[::-1] * (1, -1) * 0.08 * (-1) ** index
            canvas.draw_line([centre + tangent, end], spoke_width, steel)
        canvas.draw_line(
            create_ellipse(centre, radii - tyre_width * 0.6), tyre_width * 0.7, rim_colour
        )
        canvas.draw_line(create_ellipse(centre, radii), tyre_width, dark)
        canvas.draw_line(
            create_ellipse(centre, radii * sampler.sample_uniform(0.04, 0.18)), 13, steel
        )
        if sampler.flip_coin(0.25):
            canvas.draw_line(
                create_ellipse(centre, radii + tyre_width + 4, 3.2, 5.8), 8, rim_colour
            )
    for side in (-1, 1):
        canvas.draw_line([joints[0] + (0, side * 18), joints[2] + (0, side * 40)], 4, dark)
    paint = create_material(sampler, pattern="plain", finish="gloss")
    width = sampler.sample_uniform(13, 30)
    for start, stop, scale in _BICYCLE_TUBES:
        canvas.draw_tube(joints[[start, stop]], width * scale, paint)
    saddle = smooth_curve([(-65, -22), (0, -10), (75, -8), (60, 8), (-55, 18)], True)
    canvas.draw_part(joints[5] + saddle, create_material(sampler, dark))
    canvas.draw_line(
        smooth_curve(joints[6] + sampler.rng.normal(0, 45, (4, 2)) * [[1], [0], [0], [1]]), 14, dark
    )
    canvas.draw_line(create_ellipse(joints[2], aspect * 36), 11, steel)
    canvas.draw_line(joints[2] + [(0, 0), (25, 70), (60, 70)], 11, dark)
    canvas.draw_line(create_ellipse(joints[6] + (25, 60), (55, 65), -1.9, 2.2), 2, dark)
    return canvas.crop_layer()


def draw_furniture(sampler: Sampler) -> Array:
    """Draws a chair, a bench, a table, a rack or a cage."""
    canvas, material = Canvas(sampler), create_material(sampler)
    project = create_projection(
        sampler.sample_uniform(-1, 1), sampler.sample_uniform(0.1, 0.5), scale=290
    )
    x = sampler.sample_uniform(0.45, 1)
    z = sampler.sample_uniform(0.35, 0.6)
    width = sampler.sample_log_uniform(10, 44)
    shape = sampler.choose_item(["chair", "chair", "chair", "table", "rack", "cage"])
    seat = sampler.sample_uniform(-0.1, 0.25)
    back_top, front_top = {"chair": (-1, seat), "table": (seat - 0.4,) * 2}.get(
        shape, (-sampler.sample_uniform(0.2, 1),) * 2
    )
    bar_count, is_crossed = sampler.sample_integer(3, 16), sampler.flip_coin(0.35)
    bar_width = 400 * x / bar_count * sampler.sample_uniform(0.08, 0.3 if is_crossed else 0.6)

    def draw_bars(
        start: tuple[float, float], stop: tuple[float, float], top: float, bottom: float
    ) -> None:
        for bar_x, bar_z in np.linspace(start, stop, bar_count + 1):
            canvas.draw_line(
                project([(bar_x, top, bar_z), (bar_x, bottom, bar_z)]),
                min(bar_width, width),
                material.colour,
            )
        for level in np.linspace(top, bottom, bar_count if is_crossed else 2):
            rail = project([(start[0], level, start[1]), (stop[0], level, stop[1])])
            canvas.draw_line(
                rail, width if level in (top, bottom) else min(bar_width, width), material.colour
            )

    for side in (-x, x):
        canvas.draw_tube(project([(side, back_top, z), (side, 1, z)]), width, material)
    if shape == "chair" and sampler.flip_coin(0.4):
        back = create_ellipse((0, -0.65), (x * 1.05, sampler.sample_uniform(0.2, 0.45)), exponent=5)
        canvas.draw_part(
            project(np.column_stack([back, np.full(len(back), z)])), create_material(sampler), 0.5
        )
    elif shape in ("chair", "cage"):
        draw_bars((-x, z), (x, z), back_top, seat if shape == "chair" else 1)
    panel = cv2.cvtColor(
        sampler.choose_item([material, create_material(sampler)]).texture, cv2.COLOR_RGB2RGBA
    )
    shelves: list[float] = np.linspace(0.85, front_top, sampler.sample_integer(2, 4)).tolist()
    for level in {"rack": shelves, "cage": [1.0]}.get(shape, [float(front_top)]):
        corners = project([(-x, level, z), (x, level, z), (x, level, -z), (-x, level, -z)])
        if abs(compute_signed_area(corners)) > 500:
            composite_quad(canvas.layer, panel, corners)
        canvas.draw_line(corners[[0, 1, 2, 3, 0]], width, material.colour)
    for side in (-x, x):
        if shape == "cage":
            draw_bars((side, z), (side, -z), front_top, 1)
        canvas.draw_line(project([(side, 0.65, z), (side, 0.65, -z)]), width * 0.6, material.colour)
        canvas.draw_tube(project([(side, front_top, -z), (side, 1, -z)]), width, material)
    if shape == "cage":
        draw_bars((-x, -z), (x, -z), front_top, 1)
    return canvas.crop_layer()


def draw_rigging(sampler: Sampler) -> Array:
    """Draws a hull with masts, yards, stays and optional sails."""
    canvas, colour = Canvas(sampler), sampler.sample_wood_colour() * 0.7
    half_length = sampler.sample_uniform(200, 400)
    sail = create_material(sampler, None, "cloth", "matte")
    for x in 500 + half_length * np.linspace(-0.55, 0.55, sampler.sample_integer(2, 4)):
        top = sampler.sample_uniform(80, 330)
        canvas.draw_line([(x, 760), (x, top)], sampler.sample_uniform(6, 13), colour)
        for anchor in sampler.rng.uniform(-1, 1, sampler.sample_integer(3, 8)):
            canvas.draw_line(
                [
                    (x, top + sampler.sample_uniform(0, 150)),
                    (500 + anchor * half_length * 0.9, 750),
                ],
                sampler.choose_item([1, 1, 2, 3]),
                colour * 0.7,
            )
        for y in np.linspace(top + 50, 560, 3):
            span = np.array([sampler.sample_uniform(50, 120), sampler.sample_uniform(-20, 20)])
            yard = np.array([x, y]) + np.array([-span, span])
            if sampler.flip_coin(0.35):
                canvas.draw_part(
                    np.vstack([yard, yard[::-1] + sampler.rng.normal((12, 95), 12, (2, 2))]), sail
                )
            canvas.draw_line(yard, 6, colour)
    hull = np.array(
        [(-1.1, 670), (-0.7, 735), (0.6, 735), (1.2, 660), (0.85, 860), (-0.9, 860)]
    ) * (half_length, 1)
    canvas.draw_part(
        smooth_curve(hull + np.array([500, 0]), True, 2), create_material(sampler, colour, "planks")
    )
    return canvas.crop_layer()
