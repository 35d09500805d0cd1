"""Compositing, and the two operators that combine foregrounds (equations of Ye et al. 2023).

Unless stated otherwise, colours are (H, W, 3) and mattes (H, W, 1), float32 in [0, 1]. Colours are
straight, not premultiplied.
"""

import cv2
import numpy as np

from mattekit.imaging.arrays import Float32Array, UInt8Array, split_rows


def composite_float32(
    foreground: Float32Array, alpha: Float32Array, background: Float32Array
) -> Float32Array:
    """Returns I = αF + (1 − α)B (Equation 1)."""
    return np.asarray(background + alpha * (foreground - background))


def composite_uint8(
    foreground: UInt8Array, alpha: UInt8Array, background: UInt8Array
) -> UInt8Array:
    """Composites (H, W, 3) uint8 colours with an (H, W) uint8 matte, rounding to nearest."""
    result = np.array(background, order="C")
    cv2.copyTo(foreground, alpha, result)
    for rows in split_rows(*alpha.shape):
        mixed_indices = np.flatnonzero((alpha[rows] > 0) & (alpha[rows] < 255))
        pixels = result[rows].reshape(-1, 3)
        weights = alpha[rows].ravel()[mixed_indices, None].astype("u2")
        background_pixels = background[rows][np.divmod(mixed_indices, alpha.shape[1])]
        pixels[mixed_indices] = (
            weights * pixels[mixed_indices] + (255 - weights) * background_pixels + 127
        ) // 255
    return result


def attach_alpha(colours: UInt8Array, alpha: UInt8Array) -> UInt8Array:
    """Joins (H, W, 3) `colours` and (H, W) `alpha` into (H, W, 4) uint8.

    Colours are zeroed where alpha is 0, so that the file does not retain the original background.
    """
    rgba = np.zeros((*alpha.shape, 4), np.uint8)
    for rows in split_rows(len(alpha), alpha.shape[1], 1 << 17):  # fits the CPU cache
        if alpha[rows].any():
            strip = cv2.cvtColor(colours[rows], cv2.COLOR_RGB2RGBA)
            cv2.copyTo(cv2.insertChannel(alpha[rows], strip, 3), alpha[rows], rgba[rows])
    return rgba


def combine_ncf(
    top: Float32Array, top_alpha: Float32Array, bottom: Float32Array, bottom_alpha: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Returns the naive combination (Equations 3 and 4), which leaks `bottom`'s hidden colours."""
    return composite_float32(top, top_alpha, bottom), 1 - (1 - top_alpha) * (1 - bottom_alpha)


def combine_rcf(
    top: Float32Array, top_alpha: Float32Array, bottom: Float32Array, bottom_alpha: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Returns the reasonable combination (Equations 9 and 10), equal to compositing twice."""
    alpha = 1 - (1 - top_alpha) * (1 - bottom_alpha)
    colour = top_alpha * top + (1 - top_alpha) * bottom_alpha * bottom
    return colour / (alpha + np.float32(1e-6)), alpha
