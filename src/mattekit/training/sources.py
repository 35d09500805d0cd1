"""The files that a recipe's `[data]` table names, split into training and validation."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

from mattekit.core.validation import require
from mattekit.data.composition import CompositionDataset
from mattekit.data.image_files import find_images
from mattekit.data.layouts import LabelledImage, find_labelled_images, split_holdout
from mattekit.data.loading import LruCache, check_files
from mattekit.data.pools import ForegroundSource, RetouchedSource, SyntheticSource
from mattekit.data.portraits import PortraitSet, PortraitSettings
from mattekit.data.styles import Style
from mattekit.training.recipe import ForegroundSet, PhotoSet, Recipe


class DataSources:
    def __init__(self, recipe: Recipe) -> None:
        self.data, composed = recipe.data, recipe.data.composed
        require(
            bool(self.data.sets or composed.foregrounds or composed.synthetic),
            "the recipe names no data; pass `data` or `foregrounds`",
        )
        self.cache = LruCache(recipe.machine.cache_megabytes)
        self.held_out: list[list[LabelledImage]] = []  # per set: photos first, then foregrounds
        self._files: list[LabelledImage | Path] = []
        self.backgrounds = self._find_images(self.data.backgrounds) if self.data.backgrounds else []
        self.photo_sets = [self._make_photo_set(entry) for entry in self.data.sets]
        self.textures = [path for name in composed.textures for path in self._find_images(name)]
        self.foregrounds = list(chain.from_iterable(map(self._make_pool, composed.foregrounds)))
        self.foregrounds += map(SyntheticSource, range(composed.synthetic))

    def _resolve_path(self, path: str) -> Path:
        return Path(self.data.root, os.path.expanduser(path))

    def _find_images(self, directory: str) -> list[Path]:
        images = find_images(self._resolve_path(directory))
        self._files += images
        return images

    def _split_set(self, entry: PhotoSet | ForegroundSet) -> list[LabelledImage]:
        mattes = self._resolve_path(entry.labels) if entry.labels else None
        root, is_foreground = self._resolve_path(entry.path), isinstance(entry, ForegroundSet)
        items = find_labelled_images(root, mattes, foregrounds=is_foreground)
        training_items, held_out = split_holdout(items, self.data.validation * entry.hold_out)
        self._files += items
        self.held_out.append(held_out)
        return training_items

    def _make_photo_set(self, entry: PhotoSet) -> PortraitSet:
        settings = {field.name: getattr(entry, field.name) for field in fields(PortraitSettings)}
        return PortraitSet(self._split_set(entry), **settings)

    def _make_pool(self, entry: ForegroundSet) -> list[ForegroundSource]:
        items = split_holdout(self._split_set(entry), 1 - self.data.composed.pool)[0]
        hair_seeds = range(1, entry.repeat + 1) if entry.hair == "grow" else [0] * entry.repeat
        return [
            RetouchedSource(item, entry.choke, hair_seed) if entry.choke or hair_seed else item
            for hair_seed in hair_seeds
            for item in items
        ]

    def make_composition_dataset(
        self, pool: Sequence[ForegroundSource], style: Style, count: int | None, seed: int
    ) -> CompositionDataset:
        """Returns composites of `pool`, with the recipe's backgrounds and augmentation.

        Args:
            pool: The foregrounds.
            style, count, seed: As for `CompositionDataset`.
        """
        composed = self.data.composed
        dataset = CompositionDataset(
            pool,
            self.backgrounds,
            style=style,
            operator=composed.operator,
            count=count,
            size=self.data.size,
            seed=seed,
            shuffle=composed.shuffle,
            textures=self.textures,
            augment=composed.augment,
            check=False,
        )
        dataset.pools.cache = self.cache
        return dataset

    def check_files(self, rank: int = 0, world_size: int = 1) -> None:
        """Decodes this process's shard of the files."""
        check_files(list(dict.fromkeys(self._files))[rank::world_size])

    def summarise_files(self) -> dict[str, Any]:
        """Returns a digest of the file names, and the held-out names, for `run.json`."""
        names = "\n".join(file.name for file in self._files)
        return {
            "digest": hashlib.sha256(names.encode(errors="replace")).hexdigest(),
            "held_out": [[item.name for item in items] for items in self.held_out],
        }
