"""Drawing shaded parts onto a layer."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mattekit.data.scenes.geometry import Array, Size, compute_signed_area
from mattekit.data.scenes.layers import (
    apply_mask,
    blur_image,
    composite_layer,
    composite_quad,
    create_layer,
    crop_to_alpha,
    get_alpha,
    get_size,
    resize_to_fit,
)
from mattekit.data.scenes.materials import Material, compute_normals, inflate_mask
from mattekit.data.scenes.sampler import Sampler

_SHIFT = 4  # fractional bits of the coordinates that OpenCV draws at
_BOX_FACES = ((0, 1, 2, 3), (4, 5, 1, 0), (1, 5, 6, 2), (4, 0, 3, 7))  # front, top, right, left


def to_fixed_point(points: ArrayLike) -> Array:
    return np.round(np.asarray(points) * 2**_SHIFT).astype(np.int32)


def fill_polygon(image: Array, points: ArrayLike, value: Sequence[float]) -> None:
    cv2.fillPoly(image, [to_fixed_point(points)], value, cv2.LINE_AA, _SHIFT)


def draw_polyline(image: Array, points: ArrayLike, width: float, value: Sequence[float]) -> None:
    cv2.polylines(
        image, [to_fixed_point(points)], False, value, max(1, round(width)), cv2.LINE_AA, _SHIFT
    )


def to_opaque(colour: ArrayLike) -> list[float]:
    return [*np.asarray(colour, float).tolist(), 255]


class Canvas:
    """A transparent layer on which later parts cover earlier ones."""

    def __init__(self, sampler: Sampler, size: Size = (1000, 1000)) -> None:
        self.sampler, self.layer = sampler, create_layer(size)

    def crop_layer(self) -> Array:
        return crop_to_alpha(self.layer)

    def draw_line(self, points: ArrayLike, width: float, colour: Array) -> None:
        """Draws a polyline, with a shaded side and a highlight if it is wider than 4 pixels."""
        passes = [(1, 0.6, 0), (0.72, 0.85, 0), (0.45, 1, 6), (0.15, 1.05, 35)]
        for fraction, gain, highlight in passes if width > 4 else [(1, 0.9, 0)]:
            offset = self.sampler.light[:2] * 0.3 * width * (1 - fraction)
            draw_polyline(
                self.layer, points + offset, width * fraction, to_opaque(colour * gain + highlight)
            )

    def draw_tube(self, points: ArrayLike, width: float, material: Material) -> None:
        curve = np.asarray(points, float)
        origin, mask = _allocate_mask(curve, width / 2)
        draw_polyline(mask, curve - origin, width, [255])
        self.draw_mask(mask, origin, material, 1.0, 2 if width < 40 else 4)

    def draw_part(
        self,
        outline: ArrayLike,
        material: Material,
        roundness: float = 1.0,
        *,
        holes: Sequence[Array] = (),
        clip: bool = False,
    ) -> None:
        """Draws an inflated polygon. With `clip`, only over what is already opaque."""
        polygon = np.asarray(outline, float)
        origin, mask = _allocate_mask(polygon, 0)
        fill_polygon(mask, polygon - origin, [255])
        for hole in holes:
            fill_polygon(mask, hole - origin, [0])
        self.draw_mask(mask, origin, material, roundness, 2 if min(mask.shape) < 200 else 4, clip)

    def draw_mask(
        self,
        mask: Array,
        origin: Array,
        material: Material,
        roundness: float,
        reduction: int = 3,
        clip: bool = False,
    ) -> None:
        """Draws the inflated `mask` at `origin`, with normals at 1 / `reduction` of its size."""
        width, height = get_size(mask)
        reduced = cv2.resize(mask, (max(2, width // reduction), max(2, height // reduction)))
        heights = inflate_mask(reduced, roundness)
        if min(reduced.shape) > 40:
            dents = self.sampler.sample_noise((6, 6), get_size(reduced))
            heights += dents * self.sampler.sample_uniform(0, 0.02 * min(reduced.shape))
        part = apply_mask(material.shade(compute_normals(heights), (width, height)), mask)
        # A soft shadow on the earlier parts.
        shadow = cv2.resize(
            blur_image(
                cv2.copyMakeBorder(reduced // 3, 6, 6, 6, 6, cv2.BORDER_CONSTANT, value=[0]), 2.2
            ),
            None,
            fx=reduction,
            fy=reduction,
        )
        zeros = np.zeros_like(shadow)
        self.draw_decal(
            cv2.merge([zeros, zeros, zeros, shadow]),
            *(origin - reduction * (6 + 2 * self.sampler.light[:2])),
        )
        if clip:
            self.draw_decal(part, *origin)
        else:
            composite_layer(self.layer, part, *origin)

    def draw_decal(self, layer: Array, left: float, top: float) -> None:
        """Composites `layer` without changing the canvas's alpha."""
        left, top = round(left), round(top)
        target = self.layer[
            max(0, top) : max(0, top + layer.shape[0]), max(0, left) : max(0, left + layer.shape[1])
        ]
        if target.size:
            layer = layer[max(0, -top) :, max(0, -left) :][: target.shape[0], : target.shape[1]]
            target[:] = blend_atop(target, layer)

    def draw_centred_decal(self, layer: Array, centre: ArrayLike, size: ArrayLike) -> None:
        layer = resize_to_fit(layer, *np.asarray(size))
        self.draw_decal(layer, *(np.asarray(centre) - np.array(get_size(layer)) / 2))

    def draw_box(self, corners: Array, faces: Sequence[Array]) -> None:
        """Draws the visible sides of a box, given `create_box_corners` after projection.

        `faces` has the RGB textures of the front, top, right and left.
        """
        quads = [corners[list(indices)] for indices in _BOX_FACES]
        hull = cv2.convexHull(corners.astype(np.float32))[:, 0]
        fill_polygon(self.layer, hull, to_opaque(np.array(cv2.mean(faces[1])[:3]) * 0.85))
        side_gain = 0.2 * self.sampler.light[0]
        gains = self.sampler.sample_uniform(0.85, 1), 1.03, 0.8 + side_gain, 0.8 - side_gain
        for quad, face, gain in zip(quads, faces, gains, strict=True):
            if compute_signed_area(quad) > 50:
                layer = cv2.cvtColor(cv2.convertScaleAbs(face, alpha=gain), cv2.COLOR_RGB2RGBA)
                composite_quad(self.layer, layer, quad)


def blend_atop(target: Array, layer: Array) -> Array:
    """Returns Porter and Duff's `layer` atop `target`, which has the alpha of `target`."""
    alpha = get_alpha(target)
    transparency = cv2.merge([~get_alpha(layer)] * 4)
    result = cv2.add(
        cv2.multiply(target, transparency, scale=1 / 255),
        cv2.multiply(layer, cv2.merge([alpha] * 4), scale=1 / 255),
    )
    return cv2.insertChannel(alpha, result, 3)


def create_box_corners(x: float, top: float, bottom: float, z: float) -> Array:
    """Returns the (8, 3) corners of a box from -`x` to `x` and from -`z` to `z`."""
    return np.array(
        [
            (*corner, depth)
            for depth in (-z, z)
            for corner in ((-x, top), (x, top), (x, bottom), (-x, bottom))
        ]
    )


def _allocate_mask(points: Array, margin: float) -> tuple[Array, Array]:
    origin = np.floor(points.min(0) - margin) - 3
    width, height = (np.ceil(points.max(0) + margin - origin) + 4).astype(int)
    return origin, np.zeros((height, width), np.uint8)
