"""Additions to a training sample that change its image and leave its label unchanged.

`image` is (S, S, 3) and `alpha` is (S, S), both uint8. Each `add_` function returns a new image.
"""

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.data.placement import (
    LabelledPhoto,
    PlacedPhoto,
    blend_images,
    find_outline_points,
    get_subject_box,
    multiply_planes,
)
from mattekit.imaging.arrays import Float32Array, UInt8Array


def add_bystander(
    image: UInt8Array, alpha: UInt8Array, person: PlacedPhoto, rng: Generator
) -> UInt8Array:
    """Adds any part of `person`, out of focus, behind the subject."""
    size, scale = len(image), np.exp(rng.uniform(-0.8, 1.1))
    x = size * (0.5 + rng.choice([-1, 1]) * rng.uniform(0.25, 0.6) - scale / 2)
    y = size * (1 - scale) * (1 if scale > 1 else rng.uniform(0.3, 1))
    gain = rng.uniform(0.25, 1) if rng.random() < 0.4 else 1
    layer = _make_layer(person.colour, person.alpha, gain)
    layer = cv2.warpAffine(layer, np.array([[scale, 0, x], [0, scale, y]]), (size, size))
    return _insert_behind(image, alpha, layer, size * rng.uniform(0.005, 0.016))


def is_standing(alpha: UInt8Array) -> bool:
    """Returns whether the subject of the (H, W) `alpha` is over twice as tall as wide."""
    _, _, width, height = get_subject_box(alpha)
    return height > 2 * width


def add_torso(
    image: UInt8Array, alpha: UInt8Array, person: LabelledPhoto, rng: Generator
) -> UInt8Array:
    """Adds a nearly sharp bystander whose head and one side are outside the frame.

    Args:
        person: A photo for whose matte `is_standing` holds.
    """
    size = len(image)
    left, top, width, height = get_subject_box(person.alpha)
    scale = size / (height * rng.uniform(0.25, 0.65))
    visible_width = min(size * rng.uniform(0.15, 0.45), scale * width * rng.uniform(0.5, 0.95))
    x = visible_width - scale * (left + width)
    y = -scale * (top + height * rng.uniform(0.17, 0.3))
    matrix = np.array([[scale, 0, x], [0, scale, y]])
    colour, mask = (cv2.warpAffine(plane, matrix, (size, size)) for plane in person[:2])
    layer = _make_layer(colour, mask, rng.uniform(0.25, 1) if rng.random() < 0.5 else 1)
    if alpha[:, : size // 2].mean() * rng.uniform(0.3, 3) > alpha[:, size // 2 :].mean():
        layer = cv2.flip(layer, 1)  # usually to the side with less subject
    return _insert_behind(image, alpha, layer, size * np.exp(rng.uniform(-7, -4.8)))


def add_object(
    image: UInt8Array, alpha: UInt8Array, photo: PlacedPhoto, rng: Generator
) -> UInt8Array:
    """Adds the animal or object of `photo` behind the subject, sharp or out of focus."""
    sigma = len(image) * rng.uniform(0.003, 0.014) if rng.random() < 0.4 else 0
    return _insert_behind(image, alpha, _make_layer(photo.colour, photo.alpha), sigma)


def add_clutter(
    image: UInt8Array, alpha: UInt8Array, texture: UInt8Array, rng: Generator
) -> UInt8Array:
    """Adds a patch of the (S, S, 3) `texture` behind the outline, often in the clothes' colour."""
    size, points = len(image), find_outline_points(alpha)
    points = points[points[:, 0] > size / 4]
    if not len(points):
        return image
    y, x = points[rng.integers(len(points))] + rng.normal(0, 0.06 * size, 2)
    patch = _draw_patch(size, (x, y), size * rng.uniform(0.12, 0.55, 2), rng)
    overlap = ((patch > 127) & (alpha > 230)).view(np.uint8)
    if overlap.any() and rng.random() < 0.6:
        colour = np.array(cv2.mean(image, overlap)[:3]) * rng.uniform(0.3, 1.3)
        contrast = rng.uniform(0.15, 0.8)
        offset = colour + rng.normal(0, 8, 3) - contrast * np.array(cv2.mean(texture)[:3])
        texture = cv2.transform(texture, np.column_stack([contrast * np.eye(3), offset]))
    sigma = size * rng.uniform(0.003, 0.014) if rng.random() < 0.6 else 0
    return _insert_behind(image, alpha, _make_layer(texture, patch), sigma)


def add_held_object(
    image: UInt8Array, alpha: UInt8Array, texture: UInt8Array, rng: Generator
) -> UInt8Array:
    """Adds a patch of the (S, S, 3) `texture` on the body.

    Masks often exclude a cup or a badge, but a cut-out must have no hole there.
    """
    size = len(image)
    depth = cv2.distanceTransform((alpha > 230).view(np.uint8), cv2.DIST_L2, 3)
    depth[: size // 3] = 0  # excludes heads
    points = np.argwhere(depth > 0.05 * size)
    if not len(points):
        return image
    y, x = points[rng.integers(len(points))].tolist()
    axes = min(float(depth[y, x]), 0.16 * size) * rng.uniform(0.6, 1.7, 2)
    patch = _draw_patch(size, (x, y), axes, rng)
    return blend_images(image, texture, multiply_planes(patch, alpha))


def _make_layer(colour: UInt8Array, alpha: UInt8Array, gain: float = 1.0) -> UInt8Array:
    """Returns premultiplied RGBA, (S, S, 4), with the colour scaled by `gain`."""
    return cv2.merge([multiply_planes(colour, cv2.convertScaleAbs(alpha, alpha=gain)), alpha])


def _insert_behind(
    image: UInt8Array, alpha: UInt8Array, layer: UInt8Array, sigma: float
) -> UInt8Array:
    """Inserts a premultiplied `layer`, blurred by `sigma`, between subject and background."""
    layer = multiply_planes(cv2.GaussianBlur(layer, (0, 0), sigma) if sigma else layer, ~alpha)
    colour = cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)
    return cv2.add(multiply_planes(image, cv2.bitwise_not(cv2.extractChannel(layer, 3))), colour)


def _draw_patch(
    size: int, centre: tuple[float, float], axes: Float32Array, rng: Generator
) -> UInt8Array:
    """Returns the (S, S) mask of an ellipse or a rectangle, at a random angle."""
    box, mask = (centre, axes.tolist(), rng.uniform(0, 180)), np.zeros((size, size), np.uint8)
    if rng.random() < 0.5:
        cv2.ellipse(mask, box, (255,), -1, cv2.LINE_AA)
    else:
        cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), (255,), cv2.LINE_AA)
    return mask
