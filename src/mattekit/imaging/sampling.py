"""Sparse sampling at the mixed (partly transparent) pixels of a matte."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mattekit.imaging.arrays import Float32Array, split_rows

IndexArray = NDArray[np.intp]
_BATCH_SIZE = 1 << 14  # arrays of this length fit the CPU cache


def find_mixed_pixels(alpha: Float32Array, margin: float) -> Iterator[IndexArray]:
    """Yields batches of flat indices at which (H, W) `alpha` is in [margin, 1 − margin]."""
    batches, count, strips = [], 0, split_rows(len(alpha), alpha.shape[1], 1 << 17)
    for rows in strips:
        is_mixed = cv2.inRange(alpha[rows], np.float64(margin), np.float64(1 - margin))  # type: ignore[call-overload]
        batches.append(np.flatnonzero(is_mixed > 0) + rows.start * alpha.shape[1])
        count += len(batches[-1])
        if count and (count >= _BATCH_SIZE or rows is strips[-1]):
            yield from np.array_split(np.concatenate(batches), max(1, count // _BATCH_SIZE))
            batches, count = [], 0


class BilinearSampler:
    """Samples an (h, w, C) `image` as if it were bilinearly enlarged to `shape`."""

    def __init__(self, image: NDArray[Any], shape: tuple[int, ...]) -> None:
        height, self.stride = image.shape[:2]
        self.values, self.width = image.reshape(height * self.stride, -1), shape[1]
        self.rows = _compute_axis_weights(height, shape[0])
        self.columns = _compute_axis_weights(self.stride, shape[1])
        right, below = min(1, self.stride - 1), min(1, height - 1) * self.stride
        self.offsets = np.array([[0], [right], [below], [below + right]])

    def sample_pixels(self, indices: IndexArray) -> tuple[Float32Array, Float32Array, Float32Array]:
        """Returns the values and x and y gradients per source pixel, each (C, N), at `indices`."""
        ys, xs = np.divmod(indices, self.width)
        (top, y_weight), (left, x_weight) = (
            (lower_indices.take(coordinates), weights.take(coordinates))
            for (lower_indices, weights), coordinates in ((self.rows, ys), (self.columns, xs))
        )
        corners = self.values.take(top * self.stride + left + self.offsets, axis=0)
        upper, upper_slope, lower, lower_slope = corners.transpose(0, 2, 1).astype(
            np.float32, order="C"
        )
        upper_slope -= upper
        lower_slope -= lower
        upper += upper_slope * x_weight
        lower += lower_slope * x_weight - upper  # now the vertical gradient
        return upper + lower * y_weight, upper_slope + (lower_slope - upper_slope) * y_weight, lower


def _compute_axis_weights(
    source_length: int, target_length: int
) -> tuple[IndexArray, Float32Array]:
    """Returns, per target pixel, the preceding source index and the weight of the next one."""
    positions = np.clip(
        (np.arange(target_length) + 0.5) * source_length / target_length - 0.5, 0, source_length - 1
    )
    lower_indices = np.minimum(positions.astype(np.intp), max(0, source_length - 2))
    return lower_indices, (positions - lower_indices).astype(np.float32)
