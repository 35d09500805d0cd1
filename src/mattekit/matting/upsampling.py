"""The last step up to a photo's resolution, by the matting equation instead of a network."""

import cv2
import numpy as np

from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image, to_uint8
from mattekit.imaging.sampling import BilinearSampler, find_mixed_pixels

_REGULARISATION = 100.0  # added to the squared colour gradient, so that noise is not an edge


def upsample_matte(rgb: UInt8Array, reduced_rgb: UInt8Array, matte: Float32Array) -> Float32Array:
    """Returns the (H, W) matte of `rgb`.

    Across an edge, alpha and colour change together. The ratio of their gradients at the reduced
    size gives the alpha of the detail that the reduction lost. Only mixed pixels are changed.

    Args:
        rgb: The photo, (H, W, 3).
        reduced_rgb: Its reduced copy, (h, w, 3).
        matte: The matte of that copy, (h, w), in [0, 1].
    """
    if reduced_rgb.shape == rgb.shape:
        return matte
    alpha, rgba = resize_image(matte, *rgb.shape[:2]), cv2.cvtColor(reduced_rgb, cv2.COLOR_RGB2RGBA)
    rgba[..., 3] = to_uint8(matte)
    sampler = BilinearSampler(rgba, alpha.shape)
    colours, values = rgb.reshape(-1, 3), alpha.reshape(-1)
    for indices in find_mixed_pixels(alpha, 1 / 255):
        blurred, dx, dy = sampler.sample_pixels(indices)
        detail = colours.take(indices, axis=0).T - blurred[:3]
        change = (detail * (dx[:3] * dx[3] + dy[:3] * dy[3])).sum(0) / 255
        contrast = (np.square(dx[:3]) + np.square(dy[:3])).sum(0) + _REGULARISATION
        values[indices] = np.clip(values.take(indices) + change / contrast, 0, 1)
    return alpha
