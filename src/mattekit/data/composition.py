"""`CompositionDataset`, which renders the entries of a composition style's plan."""

import multiprocessing
from collections.abc import Sequence
from multiprocessing.context import get_spawning_popen
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from mattekit.core.validation import PathLike, check_choice, check_type, require, to_list, to_path
from mattekit.data.augmentation import Augmentation, sample_augmentation
from mattekit.data.image_files import find_images
from mattekit.data.layouts import find_labelled_images
from mattekit.data.loading import LruCache, check_files
from mattekit.data.pools import ForegroundSource, ImagePools, RetouchedSource, SyntheticSource
from mattekit.data.rendering import OPERATORS, Operator, render_sample
from mattekit.data.samples import Sample
from mattekit.data.styles import Plan, Style, make_plan

_SYNTHETIC_BACKGROUND_COUNT = 500


class CompositionDataset:
    """Composed training samples, for any `torch.utils.data.DataLoader`.

    A sample is a dict of float32 arrays in [0, 1]: `image`, `foreground` and `background`,
    (3, size, size), and `alpha` and `trimap`, (1, size, size), where 0.5 is unknown. It depends
    only on the seed, the epoch and its index. Call `set_epoch` before each epoch.

    Args:
        foregrounds: One or more directories, in any layout that docs/training.md lists.
        backgrounds: One or more directories or files. Synthetic textures by default.
        style: Which foregrounds appear alone and which are combined.
        operator: How the colours of two foregrounds are combined.
        count: Samples per epoch. By default 100 per foreground.
        size: The side of a sample in pixels, 8 to 4096.
        seed: A non-negative random seed.
        shuffle: If false, the samples of a group are consecutive.
        synthetic: Number of synthetic foregrounds to add.
        textures: Photos that provide the textures of synthetic foregrounds.
        augment: The augmentation settings. GCA's by default.
        cache_megabytes: Each process's limit on cached decoded images.
        check: Whether to decode every file now, to report corrupt ones.
    """

    def __init__(
        self,
        foregrounds: PathLike | Sequence[PathLike | ForegroundSource] | None = None,
        backgrounds: PathLike | Sequence[PathLike] | None = None,
        *,
        style: Style = "quadruplet",
        operator: Operator = "rcf",
        count: int | None = None,
        size: int = 512,
        seed: int = 0,
        shuffle: bool = True,
        synthetic: int = 0,
        textures: Sequence[Path] = (),
        augment: Augmentation | None = None,
        cache_megabytes: float = 1024,
        check: bool = True,
    ) -> None:
        for name, value in {"size": size, "seed": seed, "synthetic": synthetic}.items():
            check_type(name, value, Integral, "an integer")
        check_type("count", count, Integral | None, "an integer")
        check_type("augment", augment, Augmentation | None, "an Augmentation")
        check_type("cache_megabytes", cache_megabytes, Real, "a number")
        check_type("style", style, str, "text")
        check_choice("operator", operator, list(OPERATORS))
        textures = [to_path("textures", path) for path in to_list(textures)]
        require(8 <= size <= 4096, f"size {size}: must be from 8 to 4096")
        sources = [*_find_foregrounds(foregrounds), *map(SyntheticSource, range(synthetic))]
        generated = list(map(SyntheticSource, range(_SYNTHETIC_BACKGROUND_COUNT)))
        photos = _find_backgrounds(backgrounds)
        self.pools = ImagePools(sources, photos or generated, LruCache(cache_megabytes), textures)
        self.style, self.operator, self.size = style, operator, size
        self.seed, self.shuffle, self.augment = seed, shuffle, augment or Augmentation()
        self.count = 100 * len(self.pools.foregrounds) if count is None else count
        # In shared memory, so that `set_epoch` also reaches persistent workers.
        self._epoch: Any = multiprocessing.RawValue("q", 0)
        self._cached_plan: tuple[int, Plan] | None = None
        self.get_plan()
        if check:
            files = [s.item if isinstance(s, RetouchedSource) else s for s in sources]
            unique_files = dict.fromkeys([*files, *photos, *textures])
            check_files(file for file in unique_files if not isinstance(file, SyntheticSource))

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        return self.get_sample(self._epoch.value, range(self.count)[index])

    def set_epoch(self, epoch: int) -> None:
        """Selects the samples of `epoch`, from 0, in this process and in its loader workers."""
        check_type("epoch", epoch, Integral, "an integer")
        require(epoch >= 0, f"epoch {epoch}: cannot be negative")
        self._epoch.value = epoch

    def shard(self, rank: int, ranks: int) -> range:
        """Returns the indices of process `rank` out of `ranks`, to pass as `sampler`.

        The last `count % ranks` samples are dropped: a longer shard would hang distributed
        training.
        """
        for name, value in {"rank": rank, "ranks": ranks}.items():
            check_type(name, value, Integral, "an integer")
        require(0 <= rank < ranks, f"rank {rank}: must be from 0 to {ranks - 1}")
        require(ranks <= self.count, f"count {self.count}: must be at least ranks, {ranks}")
        return range(rank, self.count - self.count % ranks, ranks)

    def get_plan(self, epoch: int | None = None) -> Plan:
        """Returns the plan of `epoch`, by default the current one."""
        epoch = self._epoch.value if epoch is None else epoch
        if (cached := self._cached_plan) is None or cached[0] != epoch:
            counts = len(self.pools.foregrounds), len(self.pools.backgrounds), self.count
            plan = make_plan(self.style, *counts, self.seed, epoch, self.shuffle)
            cached = self._cached_plan = epoch, plan
        return cached[1]

    def get_sample(self, epoch: int, index: int) -> Sample:
        """Returns sample `index` of `epoch`: float32 arrays, (C, size, size), in [0, 1]."""
        entry = self.get_plan(epoch)[index]
        rng = np.random.default_rng([self.seed, 3, epoch, index])
        layers = [self.pools.get_foreground(source) for source in entry.sources]
        parameters = sample_augmentation(layers, self.size, self.augment, rng)
        background = self.pools.get_background(entry.background)
        rgbas = [layer.rgba for layer in layers]
        return render_sample(
            rgbas, background, parameters, self.size, self.operator, self.augment, rng
        )

    def __getstate__(self) -> dict[str, Any]:
        # Shared memory can be pickled only for a process that is being spawned.
        is_spawning = get_spawning_popen() is not None
        return vars(self) | {"_epoch": self._epoch if is_spawning else self._epoch.value}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self._epoch, int):
            self._epoch = multiprocessing.RawValue("q", self._epoch)


def _find_foregrounds(value: Any) -> list[ForegroundSource]:
    sources: list[ForegroundSource] = []
    for entry in to_list(value):
        if isinstance(entry, ForegroundSource):
            sources.append(entry)
        else:
            sources += find_labelled_images(to_path("foregrounds", entry), foregrounds=True)
    return sources


def _find_backgrounds(value: Any) -> list[Path]:
    paths = [to_path("backgrounds", entry) for entry in to_list(value)]
    return [file for path in paths for file in ([path] if path.is_file() else find_images(path))]
