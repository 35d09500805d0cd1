"""Warps a labelled photo onto a square canvas, at a random scale, position and angle."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image


class LabelledPhoto(NamedTuple):
    """A photo with its label."""

    colour: UInt8Array  # (H, W, 3)
    alpha: UInt8Array  # (H, W)
    uncertainty: UInt8Array | None = None  # (H, W), of `alpha`

    @property
    def nbytes(self) -> int:
        return sum(plane.nbytes for plane in self if plane is not None)


class PlacedPhoto(NamedTuple):
    """A labelled photo on a canvas of side S."""

    colour: UInt8Array  # (S, S, 3)
    alpha: UInt8Array  # (S, S)
    uncertainty: UInt8Array  # (S, S)
    coverage: UInt8Array  # (S, S), 255 where the photo covers the canvas


def place_photo(
    photo: LabelledPhoto,
    size: int,
    zoom: float,
    angle: float,
    rng: Generator,
    *,
    on_outline: bool = False,
    off_centre: bool = False,
) -> PlacedPhoto:
    """Scales, flips, rotates and shifts `photo` in one warp, so that its subject is central.

    Args:
        size: The side of the canvas, in pixels.
        zoom: At 1, the photo has the canvas's area.
        angle: The rotation, in degrees.
        on_outline: Centres a random point of the subject's outline instead.
        off_centre: Moves the subject to the left or right side.
    """
    scale, stretch = zoom * size / np.sqrt(photo.alpha.size), np.exp(rng.normal(0, 0.05))
    height = max(2, round(photo.alpha.shape[0] * scale * stretch))
    width = max(2, round(photo.alpha.shape[1] * scale / stretch))
    while photo.alpha.shape[0] > 2 * height and photo.alpha.shape[1] > 2 * width:
        photo = _halve_photo(photo)  # a bilinear warp aliases below half size
    scales = np.array([width, height]) / photo.alpha.shape[::-1]
    is_flipped = rng.random() < 0.5

    box = np.reshape(get_subject_box(photo.alpha), (2, 2)) * scales
    points = find_outline_points(photo.alpha) if on_outline else ()
    centre = points[rng.integers(len(points))][::-1] * scales if len(points) else None
    matrix = np.diag([*scales, 1])
    matrix[:2, 2] = (scales - 1) / 2
    if is_flipped:
        matrix[0] = (0, 0, width - 1) - matrix[0]
        box[0, 0] = width - box[:, 0].sum()
        centre = None if centre is None else np.array([width - centre[0], centre[1]])
    x, y = _sample_offset(box, (height, width), size, centre, off_centre, rng)
    rotation = cv2.getRotationMatrix2D((size / 2 - x, min(size / 2 - y, height)), angle, 1.0)
    matrix = (rotation + np.array([[0, 0, x], [0, 0, y]])) @ matrix

    def warp_plane(plane: UInt8Array, border: int = cv2.BORDER_REFLECT) -> UInt8Array:
        return cv2.warpAffine(plane, matrix, (size, size), borderMode=border)

    alpha = warp_plane(photo.alpha)
    coverage = warp_plane(np.full_like(photo.alpha, 255), cv2.BORDER_CONSTANT)
    # Reflection past the photo's border looks natural, but must not repeat a part of the subject:
    # such fragments teach a network to keep bystanders.
    can_reflect = not off_centre and height >= 0.9 * size and width >= 0.6 * size
    if can_reflect and rng.random() < 0.6 and multiply_planes(alpha, ~coverage).max() < 128:
        coverage = np.full_like(coverage, 255)
    uncertainty = np.zeros_like(alpha)
    if photo.uncertainty is not None:
        uncertainty = multiply_planes(warp_plane(photo.uncertainty), coverage)
    alpha = multiply_planes(alpha, coverage)
    return PlacedPhoto(warp_plane(photo.colour), alpha, uncertainty, coverage)


def _halve_photo(photo: LabelledPhoto) -> LabelledPhoto:
    size = (photo.alpha.shape[1] // 2, photo.alpha.shape[0] // 2)
    return LabelledPhoto(*(cv2.resize(plane, size) for plane in photo if plane is not None))


def _sample_offset(
    box: Float32Array,
    shape: tuple[int, int],
    size: int,
    centre: Float32Array | None,
    off_centre: bool,
    rng: Generator,
) -> tuple[float, float]:
    """Returns the (x, y) on the canvas of the top left corner of a photo of `shape`.

    Args:
        box: The subject's (left, top) and (width, height) in that photo, (2, 2).
        centre: An (x, y) of that photo to bring near the middle of the canvas.
    """
    height, width = shape
    (left, top), (box_width, box_height) = box
    shift = rng.uniform(-0.25, 0.25)
    if off_centre:
        shift = rng.choice([-1, 1]) * rng.uniform(0.25, 0.45)
    x = size * (0.5 + shift) - (left + box_width / 2)
    # Photos crop the legs more often than the head, so the top of the subject is aligned.
    y = rng.uniform(-0.05 * size, max(0.3 * size, size - box_height)) - top
    if box_height > size and rng.random() < 0.2:
        y -= rng.uniform(0, box_height - size)
    if centre is not None:
        x, y = size * rng.uniform(0.3, 0.7, 2) - centre
    if width > size and not off_centre:
        x = np.clip(x, size - width, 0)
    if height > size:
        y = np.clip(y, size - height, 0)
    elif top + box_height >= height - 2 and (height > 0.4 * size or rng.random() < 0.3):
        # A body that the photo's bottom border crops is also cropped by the canvas's.
        y = size - height + size * (0.03 if rng.random() < 0.85 else rng.uniform(-0.2, 0))
    return float(x), float(y)


def get_subject_box(alpha: UInt8Array) -> tuple[int, int, int, int]:
    """Returns the subject's (left, top, width, height), or the whole (H, W) `alpha` if empty."""
    left, top, width, height = cv2.boundingRect((alpha > 127).view(np.uint8))
    return (left, top, width, height) if width else (0, 0, alpha.shape[1], alpha.shape[0])


def find_outline_points(alpha: UInt8Array) -> Float32Array:
    """Returns the (row, column) of semi-transparent cells of the (H, W) `alpha`, (N, 2).

    Hair has many more of them than a hard edge.
    """
    reduced = resize_image(alpha, *(max(1, side // 4) for side in alpha.shape))
    return np.argwhere((reduced > 8) & (reduced < 247)) * 4.0 + 2


def multiply_planes(values: UInt8Array, factor: UInt8Array) -> UInt8Array:
    """Returns `values` × `factor` / 255, for (H, W) or (H, W, C) `values` and (H, W) `factor`."""
    if values.ndim == 3:
        factor = cv2.merge([factor] * values.shape[2])
    return cv2.multiply(values, factor, scale=1 / 255)


def blend_images(background: UInt8Array, colour: UInt8Array, alpha: UInt8Array) -> UInt8Array:
    """Returns the (H, W, 3) `colour` over `background`, by the (H, W) `alpha`."""
    if alpha.min() == 255:
        return colour
    return cv2.add(multiply_planes(colour, alpha), multiply_planes(background, ~alpha))
