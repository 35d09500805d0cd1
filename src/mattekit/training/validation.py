"""The samples that are held out of training."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from mattekit.data.loading import load_rgba
from mattekit.data.pools import ForegroundSource, SyntheticSource
from mattekit.data.samples import Sample, to_channels_first
from mattekit.imaging.arrays import compute_working_shape, resize_image, to_float32
from mattekit.training.dataset import TrainingDataset

_MAX_PHOTOS, _MAX_COMPOSITES = 400, 200


def load_validation_samples(dataset: TrainingDataset) -> Iterator[Sample]:
    """Yields the held-out photos at the model's working size, then held-out composites."""
    rng = np.random.default_rng(0)
    for sample in chain(_load_photos(dataset), _render_composites(dataset)):
        yield dataset.guides.add_mask(sample, rng)


def _load_photos(dataset: TrainingDataset) -> Iterator[Sample]:
    sets = zip(dataset.recipe.data.sets, dataset.sources.held_out, strict=False)
    photos = [(item, entry.content) for entry, items in sets for item in items]
    photos = [photo for photo in photos if photo[1] != "subjects"]  # `alpha` has no label
    for index, (item, content) in enumerate(photos[:: 1 + len(photos) // _MAX_PHOTOS]):
        rgba = load_rgba(item)
        shape = compute_working_shape(rgba.shape[0], rgba.shape[1], dataset.recipe.working_size)
        layer = to_float32(resize_image(rgba, *shape))
        image, alpha = layer[..., :3], layer[..., 3:]
        if item.is_foreground:
            image = image * alpha + 0.5 * (1 - alpha)
        people_alpha = alpha * (content != "things")
        sample = {"image": to_channels_first(image), "alpha": to_channels_first(people_alpha)}
        yield dataset.guides.add_trimap(sample, index)


def _render_composites(dataset: TrainingDataset) -> Iterator[Sample]:
    data = dataset.recipe.data
    first_seed = data.composed.synthetic  # the first seed that training does not use
    unused_seeds = range(first_seed, first_seed + math.ceil(min(first_seed, 320) * data.validation))
    pool: list[ForegroundSource] = [*map(SyntheticSource, unused_seeds)]
    pool += [item for items in dataset.sources.held_out[len(data.sets) :] for item in items]
    if pool:
        count = min(_MAX_COMPOSITES, 6 * len(pool))
        composites = dataset.sources.make_composition_dataset(pool, "dim", count, seed=0)
        yield from (composites[index] for index in range(count))
