"""Foreground estimation: the subject's own colour where a pixel mixes it with the background's."""

from collections.abc import Iterator

import cv2
import numpy as np

from mattekit.imaging.arrays import (
    Float32Array,
    UInt8Array,
    compute_limited_shape,
    resize_image_fast,
    to_float32,
)
from mattekit.imaging.push_pull import inpaint_push_pull
from mattekit.imaging.sampling import BilinearSampler, IndexArray, find_mixed_pixels

_WORKING_SIZE = 448


def estimate_foreground(rgb: UInt8Array, alpha: Float32Array) -> UInt8Array:
    """Solves I = αF + (1 − α)B for F, as (H, W, 3) uint8. Pixels with α of 0 or 1 are unchanged.

    Smooth priors of F and B are estimated at reduced size. Each mixed pixel then takes the pair
    nearest to those priors that composites to its colour, which preserves full-size detail.

    Args:
        rgb: The image I, (H, W, 3) uint8.
        alpha: The matte, (H, W) float32 in [0, 1].
    """
    result = rgb.copy()
    for indices, colours in estimate_mixed_foreground(rgb, alpha):
        result.reshape(-1, 3)[indices] = colours
    return result


def estimate_mixed_foreground(
    rgb: UInt8Array, alpha: Float32Array
) -> Iterator[tuple[IndexArray, UInt8Array]]:
    """Yields `estimate_foreground` for the mixed pixels only: (N,) flat indices, (N, 3) colours."""
    priors = BilinearSampler(cv2.merge(_estimate_priors(rgb, alpha)), alpha.shape)
    colours, opacities = rgb.reshape(-1, 3), alpha.reshape(-1)
    for indices in find_mixed_pixels(alpha, 1e-6):
        prior = priors.sample_pixels(indices)[0]
        colour = to_float32(colours.take(indices, axis=0).T)
        foreground = _project_layers(colour, opacities.take(indices), prior[:3], prior[3:])[0]
        yield indices, np.rint(255 * foreground).T.astype(np.uint8)


def _estimate_priors(rgb: UInt8Array, alpha: Float32Array) -> tuple[Float32Array, Float32Array]:
    shape = compute_limited_shape(alpha.shape, _WORKING_SIZE)
    image = to_float32(resize_image_fast(rgb, *shape))
    small_alpha = resize_image_fast(alpha, *shape)
    transparency = 1 - small_alpha
    foreground = inpaint_push_pull(image, _compute_confidence(small_alpha))
    background = inpaint_push_pull(image, _compute_confidence(transparency))
    # Inside a large semi-transparent region, mixed pixels are the only available samples.
    foreground, background = _project_layers(image, small_alpha[..., None], foreground, background)
    foreground = inpaint_push_pull(foreground, small_alpha * small_alpha * small_alpha)
    return foreground, inpaint_push_pull(background, transparency * transparency * transparency)


def _compute_confidence(opacity: Float32Array) -> Float32Array:
    """Returns the weight of a pixel's colour as a sample of a layer with this `opacity`."""
    return np.clip(opacity * 10 - 9, 0, 1) + np.float32(1e-4) * np.square(np.square(opacity))


def _project_layers(
    image: Float32Array, alpha: Float32Array, foreground: Float32Array, background: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Applies the least-squares change to both layers that makes them composite to `image`."""
    beta = 1 - alpha
    residual = (image - alpha * foreground - beta * background) / (alpha * alpha + beta * beta)
    return np.clip(foreground + alpha * residual, 0, 1), np.clip(background + beta * residual, 0, 1)
