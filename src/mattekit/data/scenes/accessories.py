"""Products with holes and loops. Each function returns a layer cropped to its alpha."""

import numpy as np

from mattekit.data.scenes.canvas import Canvas
from mattekit.data.scenes.geometry import (
    Array,
    create_direction,
    create_ellipse,
    rotate_points,
    smooth_curve,
)
from mattekit.data.scenes.materials import create_material, create_metal
from mattekit.data.scenes.products import add_brand
from mattekit.data.scenes.sampler import Sampler


def _add_cable(canvas: Canvas, start: Array) -> None:
    sampler = canvas.sampler
    waypoints = sampler.rng.uniform((120, 400), (880, 950), (sampler.sample_integer(3, 6), 2))
    cable = smooth_curve(np.vstack([start, waypoints]), iterations=4)
    colour = sampler.choose_item([np.full(3, 30.0), sampler.sample_colour()])
    width = sampler.sample_log_uniform(4, 18)
    canvas.draw_line(cable, width, colour)
    canvas.draw_line(cable[-5:], width * 2, colour)


def draw_headphones(sampler: Sampler) -> Array:
    canvas, material = Canvas(sampler), create_material(sampler)
    cushion = create_material(sampler, material.colour * 0.7, "grain", "matte")
    radius, spread = sampler.sample_uniform(150, 290), sampler.sample_uniform(0.2, 0.7)
    band = create_ellipse((500, 440), (radius, 320), np.pi - spread, 2 * np.pi + spread)
    if sampler.flip_coin(0.35):
        _add_cable(canvas, band[0])
    canvas.draw_tube(band, sampler.sample_uniform(14, 45), material)
    canvas.draw_tube(band[12:-12], sampler.sample_uniform(45, 70), cushion)
    radii = sampler.rng.uniform((55, 110), (120, 150))
    for end, side in ((band[0], -1), (band[-1], 1)):
        cup = rotate_points(create_ellipse((0, 50), radii, exponent=2.5), side * spread * 0.6) + end
        canvas.draw_part(cup - (side * 38, 0), cushion)
        canvas.draw_part(end + (cup - end) * 0.9, material, 0.5)
    return canvas.crop_layer()


def draw_scissors(sampler: Sampler) -> Array:
    canvas, metal = Canvas(sampler), create_metal(sampler)
    handle = sampler.choose_item([metal, create_material(sampler, pattern="plain")])
    angle, length = sampler.sample_uniform(0.03, 0.45), sampler.sample_uniform(300, 460)
    for side in (-1, 1):
        blade = [(0, -length), (22, -length * 0.6), (28, 0), (8, 150), (-20, 150), (-22, 0)]
        radii = sampler.rng.uniform((48, 70), (70, 125))
        loop = create_ellipse((-radii[0] + 5, 140 + radii[1]), radii)
        blade_points, loop = (
            rotate_points(np.array(points) * (side, 1), side * angle) + 500
            for points in (blade, loop)
        )
        canvas.draw_part(blade_points, metal, 0.6)
        canvas.draw_tube(loop, sampler.sample_uniform(18, 38), handle)
    canvas.draw_part(create_ellipse((500, 500), 13), metal)
    return canvas.crop_layer()


def draw_spectacles(sampler: Sampler) -> Array:
    """Draws sunglasses, or a frame without lenses."""
    canvas, frame = Canvas(sampler), create_material(sampler)
    lens = create_material(sampler, sampler.sample_colour() * 0.35 + 10, None, "gloss")
    radii, width = sampler.rng.uniform((125, 85), (165, 145)), sampler.sample_log_uniform(7, 34)
    offset, exponent = sampler.rng.uniform((-130, -330), (130, -70)), sampler.sample_uniform(2, 4)
    is_tinted = sampler.flip_coin(0.8)
    for side in (-1, 1):
        hinge = np.array([500 + side * (2 * radii[0] + 28), 570])
        temple = [hinge, hinge + offset * 0.8, hinge + offset, hinge + offset + (-side * 50, 60)]
        canvas.draw_tube(smooth_curve(temple), width * 0.8 + 2, frame)
    for side in (-1, 1):
        rim = create_ellipse((500 + side * (radii[0] + 28), 600), radii, exponent=exponent)
        if is_tinted:
            canvas.draw_part(rim, lens)
        canvas.draw_tube(rim, width, frame)
    canvas.draw_tube(create_ellipse((500, 580), (36, 26), np.pi, 2 * np.pi), width, frame)
    return canvas.crop_layer()


def draw_watch(sampler: Sampler) -> Array:
    canvas, metal = Canvas(sampler), create_metal(sampler)
    strap, dial = sampler.choose_item([metal, create_material(sampler)]), create_material(sampler)
    if sampler.flip_coin(0.5):
        canvas.draw_tube(
            create_ellipse((620, 500), (sampler.sample_uniform(150, 240), 260)), 110, strap
        )
    else:
        canvas.draw_part(
            create_ellipse((460, 500), (95, sampler.sample_uniform(290, 470)), exponent=6),
            strap,
            0.4,
        )
    exponent = sampler.choose_item([2, 2, 5])
    canvas.draw_tube([(270, 500), (290, 500)], 40, metal)
    canvas.draw_part(create_ellipse((460, 500), 180, exponent=exponent), metal, 0.3)
    canvas.draw_part(create_ellipse((460, 500), 150, exponent=exponent), dial, 0.1)
    centre = np.array([460, 500])
    for direction in create_direction(np.arange(12) * np.pi / 6):
        canvas.draw_line(centre + direction * [[112], [138]], 6, 255 - dial.colour)
    for direction in create_direction(sampler.rng.uniform(0, 7, 3)):
        canvas.draw_line(centre + direction * [[0], [110]], 7, 255 - dial.colour)
    return canvas.crop_layer()


def draw_jewellery(sampler: Sampler) -> Array:
    """Draws a necklace, a bracelet or a ring, with a pendant."""
    canvas, metal = Canvas(sampler), create_metal(sampler)
    points = create_ellipse(
        (500, 400), sampler.rng.uniform(170, 330, 2), count=sampler.sample_integer(36, 110)
    )
    if sampler.flip_coin(0.35):
        canvas.draw_tube(smooth_curve(points), sampler.sample_uniform(25, 85), metal)
    else:
        points += 22 * np.sin(
            np.linspace(0, 2 * np.pi, len(points))[:, None] * sampler.rng.integers(1, 4, 2)
        )
        colour = sampler.choose_item([metal.colour, sampler.sample_colour()])
        canvas.draw_line(points, sampler.sample_uniform(2, 7), metal.colour)
        diameter = 1500 / len(points) * sampler.sample_uniform(0.4, 1.1)
        for point in points:
            canvas.draw_line([point, point + 0.5], diameter, colour)
    radii = sampler.rng.uniform(35, 100, 2)
    canvas.draw_part(
        create_ellipse(
            points[points[:, 1].argmax()] + (0, radii[1] * 0.8),
            radii,
            exponent=sampler.sample_uniform(1, 3),
        ),
        create_material(sampler),
    )
    return canvas.crop_layer()


def draw_instrument(sampler: Sampler) -> Array:
    """Draws a lamp, camera or microphone, on a tripod or a stand, with an optional cable."""
    canvas, material, metal = Canvas(sampler), create_material(sampler), create_metal(sampler)
    hub = np.array([500, sampler.sample_uniform(480, 720)])
    width = sampler.sample_log_uniform(9, 34)
    head = sampler.rng.uniform((380, 220), (620, 350))
    if sampler.flip_coin(0.7):
        _add_cable(canvas, head)
    if sampler.flip_coin(0.65):
        for direction in create_direction(sampler.sample_uniform(0, 2) + np.arange(3) * 2.09):
            foot = direction * (270, 80) + (500, 860)
            canvas.draw_tube([hub, foot], width, metal)
            canvas.draw_line([foot, foot + (hub - foot) * 0.06], width * 1.4, np.full(3, 30.0))
    else:
        canvas.draw_part(create_ellipse((500, 860), (170, 50)), material, 0.5)
        canvas.draw_tube(np.array([hub, (500, 850)]), width, metal)
    canvas.draw_tube(
        [hub, (head + hub) / 2 + sampler.rng.normal(0, 35, 2), head], width * 1.2, metal
    )
    angle, radii = sampler.sample_uniform(-1.6, 1.6), sampler.rng.uniform((110, 55), (230, 120))
    body = create_ellipse((0, 0), radii, exponent=sampler.sample_uniform(2.5, 9))
    body[:, 1] *= 1 + sampler.choose_item([0, 0, 0.5]) * body[:, 0] / radii[0]
    canvas.draw_part(rotate_points(body, angle) + head, material, sampler.sample_uniform(0.3, 1))
    for position in sampler.rng.uniform(-0.9, 0.9, sampler.sample_integer(1, 3)):
        ring = create_ellipse(
            (position * radii[0], 0), (sampler.sample_uniform(10, 70), radii[1] * 1.08), exponent=4
        )
        canvas.draw_part(
            rotate_points(ring, angle) + head,
            sampler.choose_item([metal, create_material(sampler, pattern="weave")]),
        )
    add_brand(canvas, material, (head[0], head[1]), 110)
    return canvas.crop_layer()
