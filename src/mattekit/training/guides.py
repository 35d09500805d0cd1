"""The trimaps and masks that accompany a network's input image, derived from the matte."""

import numpy as np
from numpy.random import Generator

from mattekit.data.guides import make_degraded_mask, make_degraded_trimap
from mattekit.data.samples import Sample
from mattekit.imaging.arrays import Float32Array, to_float32
from mattekit.imaging.trimaps import make_trimap, normalise_trimap
from mattekit.networks import catalogue
from mattekit.training.recipe import Recipe


class GuideGenerator:
    """Adds trimaps and masks to samples, if the recipe's network or loss needs them."""

    def __init__(self, recipe: Recipe, with_trimaps: bool) -> None:
        self.recipe, self.with_trimaps = recipe, with_trimaps
        # Looked up now: a loader worker's registry lacks the networks that a plugin added.
        self.with_masks = "mask" in catalogue.NETWORKS[recipe.network["name"]].network_class.inputs

    def add_trimap(self, photo: Sample, index: int) -> Sample:
        """Adds a trimap to a real photo, with equal layers so that its composition loss is zero."""
        if not self.with_trimaps:
            return photo
        low, high = self.recipe.data.composed.augment.trimap
        erosions = np.random.default_rng([self.recipe.seed, 6, index]).integers(low, high + 1, 2)
        trimap = normalise_trimap(make_trimap(_get_float_matte(photo), *erosions.tolist()))[None]
        layers = dict.fromkeys(("foreground", "background"), photo["image"])
        return photo | layers | {"trimap": trimap}

    def add_soft_trimap(self, sample: Sample, rng: Generator) -> Sample:
        """With probability `data.leaning`, gives `sample` a soft trimap of its degraded matte."""
        if self.with_trimaps and rng.random() < self.recipe.data.leaning:
            return sample | {"trimap": make_degraded_trimap(_get_float_matte(sample), rng)[None]}
        return sample

    def add_mask(self, sample: Sample, rng: Generator) -> Sample:
        """Gives `sample` a degraded mask, (1, H, W), if the network takes one."""
        if self.with_masks:
            return sample | {"mask": make_degraded_mask(_get_float_matte(sample), rng)[None]}
        return sample


def _get_float_matte(sample: Sample) -> Float32Array:
    alpha = sample["alpha"][0]
    return to_float32(alpha) if alpha.dtype == np.uint8 else alpha
