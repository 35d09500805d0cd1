"""Foliage and potted plants."""

import numpy as np

from mattekit.data.scenes.canvas import Canvas, draw_polyline, fill_polygon, to_opaque
from mattekit.data.scenes.geometry import Array, create_direction, create_ellipse
from mattekit.data.scenes.layers import composite_layer, resize_to_fit
from mattekit.data.scenes.sampler import Sampler
from mattekit.data.scenes.vessels import draw_vessel

_ROOT = 500, 690
_MAX_LEAF_COUNT = 650
_LEAF_POSITIONS = np.linspace(0, 1, 9)
_LEAF_WIDTHS = np.sin(np.pi * _LEAF_POSITIONS**0.8)


def _draw_leaf(
    canvas: Canvas, base: Array, angle: float, length: float, aspect: float, colour: Array
) -> None:
    """Draws the two halves of a curved leaf in different shades."""
    along, normal = create_direction([angle, angle + np.pi / 2]) * length
    bend = canvas.sampler.sample_uniform(-0.3, 0.3)
    midrib = base + _LEAF_POSITIONS[:, None] * along + bend * _LEAF_POSITIONS[:, None] ** 2 * normal
    offsets = _LEAF_WIDTHS[:, None] * normal * aspect
    fill_polygon(
        canvas.layer, np.vstack([midrib + offsets, (midrib - offsets)[::-1]]), to_opaque(colour)
    )
    if length > 28:
        fill_polygon(
            canvas.layer,
            np.vstack([midrib + offsets * 0.9, midrib[::-1]]),
            to_opaque(colour * 0.78),
        )
    if length > 70:
        draw_polyline(canvas.layer, midrib, 1, to_opaque(colour * 1.2 + 20))


def _draw_foliage(canvas: Canvas) -> None:
    sampler = canvas.sampler
    stem_colour = np.array([80, 70, 38]) * sampler.sample_uniform(0.5, 1.6)
    green = sampler.rng.uniform((35, 85, 20), (115, 150, 75))
    colour = green if sampler.flip_coin(0.85) else sampler.sample_colour()
    habit = sampler.choose_weighted(
        {"tree": 5, "rosette": 1.5, "fern": 1.5, "broad": 1.5, "flowers": 1.5}
    )
    if habit == "rosette":
        for leaf_angle in sampler.rng.normal(
            -np.pi / 2, sampler.sample_uniform(0.25, 0.7), sampler.sample_integer(8, 40)
        ):
            _draw_leaf(
                canvas,
                np.array(_ROOT),
                leaf_angle,
                sampler.sample_uniform(220, 480),
                sampler.sample_uniform(0.015, 0.07),
                colour * sampler.sample_uniform(0.55, 1.35),
            )
        return
    length = sampler.sample_log_uniform(
        *{"broad": (110, 210), "fern": (45, 100)}.get(habit, (18, 75))
    )
    aspect = (
        sampler.sample_uniform(0.06, 0.12) if habit == "fern" else sampler.sample_uniform(0.14, 0.4)
    )
    depth, leaves_per_stem = {
        "tree": (3, sampler.sample_integer(3, 10)),
        "fern": (0, 30),
        "broad": (0, 1),
        "flowers": (1, 2),
    }[habit]
    stem_count = sampler.sample_integer(2, 5) if depth else sampler.sample_integer(5, 12)
    stem_length = {3: 270.0, 1: 370.0, 0: 400.0}[depth]
    stems: list[tuple[Array, float, float, float, int]] = [
        (
            np.array(_ROOT, float),
            sampler.rng.normal(-np.pi / 2, 0.25 if depth else 0.5),
            stem_length * sampler.sample_uniform(0.55, 1),
            sampler.sample_uniform(3, 6 + 3 * depth),
            depth,
        )
        for _ in range(stem_count)
    ]
    petal_colour, leaf_count = sampler.sample_colour(), 0
    while stems and leaf_count < _MAX_LEAF_COUNT:
        start, angle, stem_length, width, depth = stems.pop(0)
        angles = angle + sampler.rng.normal(0, 0.11, 8).cumsum()
        points = np.vstack([start, create_direction(angles) * stem_length / 8]).cumsum(0)
        canvas.draw_line(points, width, stem_colour)
        for index in range(leaves_per_stem if depth < 3 else 0):
            position = 8 - 6 * index / leaves_per_stem
            base = np.array([np.interp(position, np.arange(9), axis) for axis in points.T])
            direction = angles[int(position) - 1] + (-1) ** index * sampler.rng.normal(
                1, 0.12 if habit == "fern" else 0.6
            )
            shade = colour * sampler.sample_uniform(0.5, 1.4) + sampler.sample_uniform(0, 18)
            _draw_leaf(
                canvas, base, direction, length * sampler.sample_uniform(0.7, 1.15), aspect, shade
            )
            leaf_count += 1
        if habit == "flowers" and not depth:
            for direction in np.arange(9) * 0.7:
                _draw_leaf(
                    canvas,
                    points[-1],
                    direction,
                    length * 0.8,
                    0.25,
                    petal_colour * sampler.sample_uniform(0.75, 1.1),
                )
            fill_polygon(canvas.layer, create_ellipse(points[-1], length / 6), (200, 160, 40, 255))
        for _ in range(sampler.sample_integer(2, 3) if depth else 0):
            stems.append(
                (
                    points[sampler.sample_integer(4, 8)],
                    angles[-1] + sampler.rng.normal(0, 0.65),
                    stem_length * 0.6,
                    width * 0.6,
                    depth - 1,
                )
            )


def draw_branch(sampler: Sampler) -> Array:
    canvas = Canvas(sampler)
    _draw_foliage(canvas)
    return canvas.crop_layer()


def draw_plant(sampler: Sampler) -> Array:
    canvas = Canvas(sampler)
    _draw_foliage(canvas)
    pot = draw_vessel(sampler, sampler.choose_item(["pot", "pot", "vase", "vase", "bowl"]))
    pot = resize_to_fit(pot, sampler.sample_uniform(190, 340), 320)
    opening = np.flatnonzero(pot[min(6, len(pot) - 1), :, 3] > 0)
    composite_layer(
        canvas.layer,
        pot,
        _ROOT[0] - (opening.mean() if opening.size else pot.shape[1] / 2),
        _ROOT[1] - 22,
    )
    return canvas.crop_layer()
