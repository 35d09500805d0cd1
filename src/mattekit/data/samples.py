"""The sample type of the datasets, and conversions of its channel layout."""

import cv2
import numpy as np

from mattekit.imaging.arrays import Float32Array

Sample = dict[str, Float32Array]  # each (C, H, W): float32 in [0, 1], or uint8 from 0 to 255


def to_channels_first(image: Float32Array) -> Float32Array:
    """Converts (H, W, C) or (H, W) to (C, H, W)."""
    return np.stack(cv2.split(image))


def to_channels_last(image: Float32Array) -> Float32Array:
    """Converts (3, H, W) to (H, W, 3), or (1, H, W) to (H, W)."""
    return cv2.merge(list(image))
