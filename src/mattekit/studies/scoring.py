"""A study's test sets, and the scoring of a model on one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from mattekit.core.files import compute_short_digest
from mattekit.data.composition import CompositionDataset
from mattekit.data.image_files import index_images_by_stem
from mattekit.data.layouts import LabelledImage
from mattekit.data.loading import load_rgba
from mattekit.evaluation import score
from mattekit.formats.trimaps import read_trimap
from mattekit.imaging.arrays import UInt8Array, resize_image, to_float32, to_uint8
from mattekit.imaging.trimaps import make_trimap
from mattekit.matting.matter import Matter
from mattekit.runtime.model import Model
from mattekit.studies.grid import Protocol

PORTRAIT_SIDE = 512  # at which the ASSN paper scores
_KERNEL_SIZE = 25  # of the erosions, for a set without trimaps
_COMPOSITE_SIDE = 320


@dataclass(frozen=True)
class TestSet:
    items: Sequence[LabelledImage]
    backgrounds: Sequence[Path] = ()  # for foregrounds; if empty, they are synthetic
    has_foregrounds: bool = False  # the items are composited over the backgrounds

    @property
    def digest(self) -> str:
        """It names stored scores, so it hashes only the values that docs/formats.md lists."""
        paths = [*(item.label or item.image for item in self.items), *self.backgrounds]
        listing = [self.has_foregrounds, *((path.name, path.stat().st_size) for path in paths)]
        return compute_short_digest(ascii(listing).encode())

    def load_cases(self, protocol: Protocol) -> Iterator[tuple[UInt8Array, UInt8Array, UInt8Array]]:
        """Yields each photo, (H, W, 3), with its true matte and its trimap, both (H, W)."""
        if self.has_foregrounds:
            count = protocol.composites_per_foreground * len(self.items)
            count = min(count, protocol.max_composites)
            samples = CompositionDataset(
                self.items, self.backgrounds, style="dim", count=count, size=_COMPOSITE_SIDE
            )
            for sample in (samples[index] for index in range(count)):
                layers = np.concatenate([sample[key] for key in ("image", "alpha", "trimap")])
                pixels = to_uint8(np.ascontiguousarray(layers.transpose(1, 2, 0)))
                yield pixels[..., :3], pixels[..., 3], pixels[..., 4]
            return
        directories = {item.image.parent.with_name("trimap") for item in self.items}
        trimap_paths = {path: index_images_by_stem(path) for path in directories if path.is_dir()}
        for item in self.items:
            rgba = load_rgba(item)
            truth = np.ascontiguousarray(rgba[..., 3])
            if path := trimap_paths.get(item.image.parent.with_name("trimap"), {}).get(item.name):
                trimap = read_trimap(path)
            else:
                trimap = make_trimap(to_float32(truth), _KERNEL_SIZE, _KERNEL_SIZE)
            yield rgba[..., :3], truth, trimap


def score_model(
    model: str, size: int | None, test: TestSet, protocol: Protocol, unknown_only: bool
) -> dict[str, float]:
    """Returns the mean of each metric for the network's own output, with no refinement.

    Args:
        model: A run or a bundled model.
        size: Its working size in pixels. None stands for the model's own.
        test: The test set.
        protocol: Sets the number of composites.
        unknown_only: Whether to score the trimap's unknown region, or the whole at PORTRAIT_SIDE.
    """
    matter = Matter(model, "fast", subject="people", model_size=size)
    needs_trimap, scores = Model.load(model).needs_trimap, []
    for rgb, truth, trimap in test.load_cases(protocol):
        alpha = matter.matte(rgb, trimap if needs_trimap else None)
        if not unknown_only:
            shape = PORTRAIT_SIDE, PORTRAIT_SIDE
            alpha, truth = resize_image(alpha, *shape), resize_image(truth, *shape)
            trimap = cv2.resize(trimap, shape, interpolation=cv2.INTER_NEAREST_EXACT)
        scores.append(score(to_uint8(alpha), truth, trimap, "unknown" if unknown_only else "whole"))
    metrics = [metric for metric, value in scores[0].items() if value is not None]
    return {metric: fmean(case[metric] or 0 for case in scores) for metric in metrics}
