"""Covering the masked pixels of an image with overlapping square tiles of one size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise

import cv2
import numpy as np

from mattekit.core.parallel import map_ordered
from mattekit.imaging.arrays import BoolArray, Float32Array
from mattekit.imaging.framing import Window

_CELL_SIDE = 4  # masked pixels are grouped into square cells
type _Span = tuple[int, bool, bool]  # a length, and whether a tile fades in and out along it


@dataclass(frozen=True)
class Tiling:
    side: int
    margin: int  # the border of a tile, which is context and fades into its neighbours

    def compute_windows(self, mask: BoolArray, shape: tuple[int, ...]) -> list[Window]:
        """Returns tiles whose interiors hold every masked pixel, in rows that need no grid.

        Args:
            mask: (h, w); it covers the image at the same or a lower resolution.
            shape: The height and width of the image, which no tile exceeds.
        """
        height, width = shape[:2]
        cells = _reduce_to_cells(mask, -(-height // _CELL_SIDE), -(-width // _CELL_SIDE))
        row_stride, column_stride = (
            length if length <= self.side else (self.side - 2 * self.margin) // _CELL_SIDE
            for length in (height, width)
        )
        corners = []
        for top in range(0, len(cells), row_stride):
            columns, end = np.flatnonzero(cells[top : top + row_stride].any(axis=0)), 0
            while end < len(columns):
                first = columns[end]
                end = int(np.searchsorted(columns, first + column_stride))
                corners.append((top, (first + columns[end - 1] + 1 - column_stride) // 2))
        origins = np.array(corners, np.intp).reshape(-1, 2) * _CELL_SIDE - self.margin
        origins = np.clip(origins, 0, np.maximum(np.array([height, width]) - self.side, 0))
        return [
            np.s_[top : min(top + self.side, height), left : min(left + self.side, width)]
            for top, left in dict.fromkeys(map(tuple, origins.tolist()))
        ]

    def blend_predictions(
        self,
        alpha: Float32Array,
        mask: BoolArray,
        predict: Callable[[Sequence[Window]], Sequence[Float32Array]],
        threads: int = 1,
        batch_pixels: int = 0,
    ) -> None:
        """Blends a prediction for each tile into `alpha`, in place.

        Args:
            alpha: The matte, (H, W), in [0, 1]. It changes only after all calls of `predict`.
            mask: The pixels to cover, as for `compute_windows`.
            predict: Returns a matte for each window of a batch.
            threads: The number of concurrent batches.
            batch_pixels: The approximate number of pixels in a batch.
        """
        windows = self.compute_windows(mask, alpha.shape)
        batch_size = max(1, batch_pixels // self.side**2)
        batch_count = min(len(windows), threads * -(-len(windows) // (batch_size * threads)))
        bounds = np.linspace(0, len(windows), batch_count + 1).round().astype(int)
        batches = [windows[start:end] for start, end in pairwise(bounds)]
        tiles = list(chain.from_iterable(map_ordered(predict, batches, threads)))
        for window, tile in zip(windows, tiles, strict=True):
            rows, columns = (
                (span.stop - span.start, span.start > 0, span.stop < length)
                for span, length in zip(window, alpha.shape, strict=True)
            )
            alpha[window] += (tile - alpha[window]) * _compute_weights(rows, columns, self.margin)


def _reduce_to_cells(mask: BoolArray, row_count: int, column_count: int) -> BoolArray:
    """Returns which cells hold a masked pixel."""
    levels, (height, width) = mask.view(np.uint8) * np.uint8(255), mask.shape
    if height > _CELL_SIDE * (row_count - 1) and width > _CELL_SIDE * (column_count - 1):
        levels = np.pad(levels, ((0, -height % _CELL_SIDE), (0, -width % _CELL_SIDE)))
    return cv2.resize(levels, (column_count, row_count), interpolation=cv2.INTER_AREA) > 0


@lru_cache(maxsize=32)
def _compute_weights(rows: _Span, columns: _Span, margin: int) -> Float32Array:
    def compute_ramp(length: int, fades_in: bool, fades_out: bool) -> Float32Array:
        ramp = np.minimum((np.arange(length, dtype=np.float32) + 0.5) / margin, 1) ** 2
        return (ramp if fades_in else np.ones_like(ramp)) * (ramp[::-1] if fades_out else 1)

    return np.outer(compute_ramp(*rows), compute_ramp(*columns))
