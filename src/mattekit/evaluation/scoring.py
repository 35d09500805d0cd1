"""Scores one method's predicted mattes against the ground truth."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mattekit.core.parallel import WeightedSemaphore, get_cpu_count, map_ordered
from mattekit.evaluation.metrics import METRICS, Protocol, Scores, compute_scores
from mattekit.formats.reading import check_same_size, count_pixels, read_greyscale, read_matte
from mattekit.formats.trimaps import read_trimap
from mattekit.imaging.arrays import UInt8Array, resize_image

_MAX_CONCURRENT_PIXELS = 30_000_000


@dataclass(frozen=True)
class MattePair:
    """The files of a predicted matte, its ground truth and, optionally, its trimap."""

    name: str
    predicted: Path
    truth: Path
    trimap: Path | None
    is_model_output: bool = False  # `predicted` then holds opacities, never class indices

    def load(self, size: int | None) -> tuple[UInt8Array, UInt8Array, UInt8Array | None]:
        """Returns the prediction, truth and trimap as (H, W) uint8, or (size, size) if given."""
        if self.is_model_output:
            predicted = read_greyscale(self.predicted)
        else:
            predicted = read_matte(self.predicted, is_prediction=True)
        truth = read_matte(self.truth)
        if predicted.shape != (size, size):
            check_same_size(str(self.predicted), predicted.shape, str(self.truth), truth.shape)
        trimap = None
        if self.trimap:
            trimap = read_trimap(self.trimap)
            check_same_size(str(self.trimap), trimap.shape, str(self.truth), truth.shape)
        if size is None:
            return predicted, truth, trimap
        if trimap is not None:
            trimap = cv2.resize(trimap, (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
        return resize_image(predicted, size, size), resize_image(truth, size, size), trimap


@dataclass(frozen=True)
class Evaluation:
    """One method's scores, in the order of `pairs`."""

    protocol: Protocol
    size: int | None
    pairs: list[MattePair]
    scores: list[Scores]

    @property
    def mean(self) -> Scores:
        """The unweighted mean of each metric over the images."""
        columns = {key: [row[key] for row in self.scores] for key in METRICS}
        return {
            key: None if None in column else float(np.mean(np.array(column)))
            for key, column in columns.items()
        }

    @property
    def title(self) -> str:
        region = "whole image" if self.protocol == "whole" else "trimap's unknown region"
        resolution = f"{self.size}×{self.size}" if self.size else "the files' size"
        return f"Protocol: {self.protocol} ({region}), at {resolution}. Images: {len(self.pairs)}"

    def to_json(self) -> dict[str, Any]:
        rows = zip(self.pairs, self.scores, strict=True)
        return {"mean": self.mean, "images": [{"name": pair.name, **row} for pair, row in rows]}


def score_pairs(
    pairs: list[MattePair], protocol: Protocol, size: int | None, on_done: Callable[[str], None]
) -> Evaluation:
    """Scores `pairs` in parallel, and passes each pair's name to `on_done`."""
    scores, semaphore = [], WeightedSemaphore(_MAX_CONCURRENT_PIXELS)

    def score_pair(pair: MattePair) -> Scores:
        with semaphore.reserve_weight(count_pixels(pair.truth)):
            return compute_scores(*pair.load(size), protocol)

    for pair, row in zip(pairs, map_ordered(score_pair, pairs, get_cpu_count()), strict=True):
        scores.append(row)
        on_done(pair.name)
    return Evaluation(protocol, size, pairs, scores)


def format_score(key: str, value: float | None, sign: str = "-") -> str:
    """Formats the `value` of the metric `key`. `sign` is the format specification's sign option."""
    return "–" if value is None else f"{value:{sign}.{5 if key in ('mse', 'mad') else 3}f}"
