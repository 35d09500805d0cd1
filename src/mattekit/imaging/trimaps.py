"""Trimaps: 0 for background, 128 for unknown and 255 for foreground."""

import cv2
import numpy as np

from mattekit.imaging.arrays import BoolArray, Float32Array, UInt8Array, resize_image

BACKGROUND, UNKNOWN, FOREGROUND = 0, 128, 255
_NEAR_BLACK, _NEAR_WHITE = 25, 230
_SOFT_RANGE = 0.2  # the maximum distance from 0.5 of a soft trimap's unknown values


def quantize_trimap(grey: UInt8Array) -> UInt8Array:
    """Maps each pixel of (H, W) `grey` to the nearest of black, white and the painted greys.

    A painted grey covers flat regions. Other levels come from soft brushes or JPEG compression.
    """
    is_flat = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= 2
    counts = cv2.calcHist([grey], [0], is_flat.view(np.uint8), [256], [0, 256]).ravel()
    counts[: _NEAR_BLACK + 1] = counts[_NEAR_WHITE:] = 0
    painted_levels = (
        np.nonzero(counts > 0.002 * counts.sum())[0] if counts.any() else np.array([UNKNOWN])
    )
    levels = np.arange(256)
    lookup_table = np.full(256, UNKNOWN, np.uint8)
    lookup_table[levels <= max(_NEAR_BLACK, int(painted_levels[0]) // 2)] = BACKGROUND
    lookup_table[levels >= min(_NEAR_WHITE, (int(painted_levels[-1]) + 257) // 2)] = FOREGROUND
    return cv2.LUT(grey, lookup_table)


def make_trimap(
    alpha: Float32Array, foreground_diameter: int, background_diameter: int
) -> UInt8Array:
    """Erodes {α = 1} and {α = 0} of (H, W) `alpha` by the given diameters; the rest is unknown."""
    trimap = np.full(alpha.shape, UNKNOWN, np.uint8)
    trimap[erode_mask(alpha >= 1 - 1e-5, foreground_diameter)] = FOREGROUND
    trimap[erode_mask(alpha <= 1e-5, background_diameter)] = BACKGROUND
    return trimap


def make_soft_trimap(
    alpha: Float32Array, inner_radius: int, outer_radius: int, soft_region: BoolArray | None = None
) -> Float32Array:
    """Returns a network's trimap: 0 or 1 where known, and `alpha` mapped to [0.3, 0.7] elsewhere.

    Args:
        alpha: The coarse matte, (H, W), in [0, 1].
        inner_radius: How far the unknown band extends into opaque regions, in pixels.
        outer_radius: How far it extends into transparent regions.
        soft_region: (H, W), true for additional pixels that the band must surround.
    """
    opaque, transparent = alpha > 0.92, alpha < 0.05
    if soft_region is not None:
        opaque, transparent = opaque & ~soft_region, transparent & ~soft_region
    trimap = alpha * np.float32(2 * _SOFT_RANGE) + np.float32(0.5 - _SOFT_RANGE)
    trimap[erode_mask(opaque, 2 * inner_radius + 1)] = 1
    trimap[erode_mask(transparent, 2 * outer_radius + 1)] = 0
    return trimap


def is_unknown(trimap: Float32Array) -> BoolArray:
    """Returns the unknown region of a hard or soft `trimap` in [0, 1]."""
    return abs(trimap - 0.5) < 0.25


def erode_mask(mask: BoolArray, diameter: int) -> BoolArray:
    """Erodes (H, W) `mask` by a disc of `diameter` pixels. The image border causes no erosion."""
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    return cv2.erode(mask.view(np.uint8), kernel).view(bool)


def downsample_trimap(trimap: UInt8Array) -> UInt8Array:
    """Halves (H, W) `trimap`. A cell with one known class takes it, so thin strokes survive."""
    shape = (trimap.shape[0] // 2, trimap.shape[1] // 2)
    has_foreground, has_background = (
        resize_image(cv2.compare(trimap, value, cv2.CMP_EQ), *shape) > 0  # type: ignore[call-overload]
        for value in (FOREGROUND, BACKGROUND)
    )
    result = np.full(shape, UNKNOWN, np.uint8)
    result[has_foreground & ~has_background], result[has_background & ~has_foreground] = (
        FOREGROUND,
        BACKGROUND,
    )
    return result


def normalise_trimap(trimap: UInt8Array) -> Float32Array:
    """Converts a uint8 `trimap` to exactly 0, 0.5 and 1, the networks' input format."""
    return np.round(trimap / np.float32(127.5)) * np.float32(0.5)
