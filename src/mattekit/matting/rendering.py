"""Rendering the subject's pixels with their estimated foreground colour."""

import cv2
import numpy as np

from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import (
    Float32Array,
    PixelArray,
    UInt8Array,
    quantize_values,
    split_rows,
    to_uint8,
)
from mattekit.imaging.compositing import attach_alpha, composite_uint8
from mattekit.imaging.foreground import estimate_mixed_foreground
from mattekit.matting.backgrounds import Background


def render_cutout(
    photo: Photo, alpha: Float32Array, background: Background | None = None
) -> UInt8Array:
    """Returns (H, W, 4) with straight colour, in the colour profile of `photo`.

    Args:
        photo: The photo.
        alpha: Its matte, (H, W), in [0, 1].
        background: If given, the result is composited over it, and is (H, W, 3).
    """
    opacity = to_uint8(alpha)
    if background is None:
        return _replace_mixed_colours(attach_alpha(photo.rgb, opacity), photo, alpha)
    colours = _replace_mixed_colours(photo.rgb.copy(), photo, alpha)
    return composite_uint8(colours, opacity, background.render(photo, alpha))


def render_cutout_16_bit(photo: Photo, alpha: Float32Array) -> PixelArray:
    """As `render_cutout` in uint16, with the same transparent and opaque pixels.

    The foreground colour is estimated in 8 bits, and its change is added to the photo's 16.
    """
    colours = _replace_mixed_colours(photo.rgb.copy(), photo, alpha)
    result = np.empty((*photo.shape, 4), np.uint16)
    for rows in split_rows(*photo.shape):
        change = cv2.subtract(colours[rows], photo.rgb[rows], dtype=cv2.CV_32S) * 257
        rgb16 = photo.rgb[rows] * np.uint16(257) if photo.rgb16 is None else photo.rgb16[rows]
        alpha8 = to_uint8(alpha[rows])
        opacity = np.where(alpha8 == 255, 0xFFFF, quantize_values(alpha[rows], result.dtype))
        result[rows] = np.dstack([(rgb16 + change).clip(0, 0xFFFF), opacity])
        result[rows][alpha8 == 0] = 0
    return result


def flatten_alpha(rgba: PixelArray, background: UInt8Array) -> PixelArray:
    """Composites `rgba`, (H, W, 4) uint8 or uint16, over `background`, (H, W, 3) uint8."""
    if rgba.dtype == np.uint8:
        return composite_uint8(rgba[..., :3], rgba[..., 3], background)
    result = np.empty(background.shape, np.uint16)
    for rows in split_rows(*rgba.shape[:2]):
        colours, opacity = rgba[rows, :, :3], rgba[rows, :, 3:] / np.float32(0xFFFF)
        result[rows] = np.rint(colours * opacity + background[rows] * (257 * (1 - opacity)))
    return result


def _replace_mixed_colours(pixels: UInt8Array, photo: Photo, alpha: Float32Array) -> UInt8Array:
    """Gives the mixed pixels of an RGB or RGBA copy of the photo their foreground colour."""
    flat = pixels.reshape(alpha.size, -1)
    for indices, colours in estimate_mixed_foreground(photo.fill_transparent_pixels(), alpha):
        is_replaced = to_uint8(alpha.take(indices)) > 0  # the others stay black
        if photo.alpha is not None:  # semi-transparent source pixels have straight colour already
            is_replaced &= photo.alpha.take(indices) == 255
        flat[indices[is_replaced], :3] = colours[is_replaced]
    return pixels
