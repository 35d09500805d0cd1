"""Finds near-duplicate photos, such as the frames of a video in which nothing moves."""

import cv2
import numpy as np

from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image

_THUMBNAIL_SIDE = 16
_MIN_CORRELATION = 0.96  # of the descriptors of near-duplicates
_MAX_DIFFERENCE = 0.05  # of any one value, so that a person moving before a fixed camera counts


def compute_descriptor(rgb: UInt8Array) -> Float32Array:
    """Returns (256,) for (H, W, 3): a normalised grey thumbnail, whose dot products correlate."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    values = resize_image(grey, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE).ravel()
    centred = values - values.mean()
    return centred / (np.linalg.norm(centred) + np.float32(1e-3))


def is_same_photo(first: Float32Array, second: Float32Array, has_same_name: bool) -> bool:
    """Returns whether two descriptors are equal or, given one name, those of a re-encoded copy."""
    is_similar = float(first @ second) > _MIN_CORRELATION
    return np.array_equal(first, second) or (has_same_name and is_similar)


class DuplicateGroups:
    """Leader clustering: each group is represented by its first photo."""

    def __init__(self) -> None:
        self._leaders = np.empty((0, _THUMBNAIL_SIDE**2), np.float32)

    def assign_group(self, descriptor: Float32Array) -> int:
        """Returns the index of the group that `descriptor` joins or starts."""
        leaders = self._leaders
        correlations = (leaders @ descriptor) * (abs(leaders - descriptor).max(1) < _MAX_DIFFERENCE)
        if correlations.max(initial=0) > _MIN_CORRELATION:
            return int(correlations.argmax())
        self._leaders = np.vstack([leaders, descriptor])
        return len(leaders)
