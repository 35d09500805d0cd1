"""The infinite stream of a recipe's training samples: real photos mixed with composites."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from mattekit.core.parallel import map_ordered
from mattekit.data.portraits import PortraitSamples, make_labelled_sample
from mattekit.data.samples import Sample
from mattekit.imaging.arrays import to_uint8
from mattekit.training.guides import GuideGenerator
from mattekit.training.recipe import Recipe
from mattekit.training.sources import DataSources


class TrainingDataset(Dataset[Sample]):
    """Sample `index` depends on the recipe and the index alone.

    Images and labels are uint8, which `load_batches` converts on the device.
    """

    def __init__(self, recipe: Recipe, with_trimaps: bool) -> None:
        data, composed = recipe.data, recipe.data.composed
        self.recipe, self.guides = recipe, GuideGenerator(recipe, with_trimaps)
        self.sources = sources = DataSources(recipe)
        self.photos = PortraitSamples(
            sources.photo_sets,
            sources.backgrounds,
            data.size,
            data.augment,
            recipe.seed,
            sources.cache,
        )
        self.composites, self.composite_fraction = None, 0.0
        if pool := sources.foregrounds:
            style, count = composed.style, composed.count or None
            self.composites = sources.make_composition_dataset(pool, style, count, recipe.seed)
            self.composite_fraction = composed.share if data.sets else 1.0
        self.epoch_size = self.photos.epoch_size + len(self.composites or ())

    def __getitem__(self, index: int) -> Sample:
        sample, rng = self._load_sample(index), np.random.default_rng([self.recipe.seed, 7, index])
        return self.guides.add_mask(self.guides.add_soft_trimap(sample, rng), rng)

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """Loads a batch on PyTorch's threads, which are idle between steps. A worker has one.

        Loading during a step is slower, because the step's threads then wait for each other.
        """
        return list(map_ordered(self.__getitem__, indices, min(8, torch.get_num_threads())))

    def _load_sample(self, index: int) -> Sample:
        """Interleaves composites evenly with the photos, in the recipe's proportion."""
        composite_index = int(index * self.composite_fraction)
        if self.composites and int((index + 1) * self.composite_fraction) > composite_index:
            sample = self.composites.get_sample(*divmod(composite_index, len(self.composites)))
            for name in sample.keys() - {"trimap"}:  # as 2-D: OpenCV would read W as channels
                sample[name] = to_uint8(np.concatenate(sample[name])).reshape(sample[name].shape)
            alpha = sample["alpha"]
            labels = make_labelled_sample(sample["image"], alpha, np.zeros_like(alpha), "people")
            return sample | labels if self.guides.with_trimaps else labels
        return self.guides.add_trimap(self.photos[index - composite_index], index)
