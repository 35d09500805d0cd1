"""Turns pseudo-labels into the directories and the recipe that the trainer reads."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mattekit.adaptation.record import AdaptionRecord
from mattekit.adaptation.teacher_pass import CACHE_PARTS, LabelledFrame, PseudoLabelCache
from mattekit.core.files import read_bytes, remove_paths, write_bytes
from mattekit.formats.encoding import write_image
from mattekit.formats.reading import read_greyscale, read_photo
from mattekit.imaging.arrays import UInt8Array
from mattekit.training.recipe import Budget, ForegroundSet, PhotoSet, Recipe

_MAX_BACKGROUNDS = 80
_FULL_RATE_PHOTO_COUNT = 60  # fewer distinct photos get a lower learning rate
_STEPS_PER_PHOTO = 12  # more steps for each distinct photo would overfit


def write_training_set(
    photos: Sequence[LabelledFrame],
    cache: PseudoLabelCache,
    directory: Path,
    with_backgrounds: bool,
) -> None:
    """Writes `people/` and optionally `backgrounds/` from the photos that are not held out.

    A photo with no subject is a background, never a sample: many would teach an empty matte.

    Args:
        photos: The labelled photos.
        cache: The cache that holds their files.
        directory: The parent of both directories.
        with_backgrounds: Whether to write `backgrounds/`.
    """
    remove_paths(directory / "people", directory / "backgrounds")  # of an interrupted attempt
    background_count = 0
    for photo in sorted((p for p in photos if not p.held), key=lambda photo: photo.person):
        for part in CACHE_PARTS if photo.person else ():
            path = cache.get_path(photo.key, part)
            write_bytes(directory / "people" / part / path.name, read_bytes(path))
        if with_backgrounds and background_count < _MAX_BACKGROUNDS:
            rgb = read_photo(cache.get_path(photo.key, "image")).rgb
            matte = read_greyscale(cache.get_path(photo.key, "alpha"))
            background = _crop_background(rgb, matte) if photo.person else rgb
            if background is not None:
                write_image(directory / "backgrounds" / f"{photo.key}.jpg", background)
                background_count += 1


def _crop_background(rgb: UInt8Array, matte: UInt8Array) -> UInt8Array | None:
    """Returns the largest strip beside or above the subject, mirror-padded to the photo's size."""
    left, top, width, _ = cv2.boundingRect(cv2.dilate(matte, np.ones((9, 9), np.uint8)) // 64)
    strip = max((rgb[:, :left], rgb[:, left + width :], rgb[:top]), key=np.size)
    if strip.size < 0.2 * rgb.size:
        return None
    bottom, right = rgb.shape[0] - strip.shape[0], rgb.shape[1] - strip.shape[1]
    return cv2.copyMakeBorder(np.ascontiguousarray(strip), 0, bottom, 0, right, cv2.BORDER_REFLECT)


def make_training_recipe(recipe: Recipe, record: AdaptionRecord, directory: Path) -> Recipe:
    """Returns `recipe` with the training set in `directory` and the budget of `record`.

    Few distinct photos get a lower learning rate and fewer steps.
    """
    people, backgrounds = _get_set_paths(directory)
    samples = [photo for photo in record.photos if photo.is_training_sample]
    data, composed, optimizer = recipe.data, recipe.data.composed, recipe.optimizer
    zoom = recipe.working_size / data.size  # the scale of a photo at inference
    sets = (*data.sets, PhotoSet(people, zoom=(0.65 * zoom, 1.4 * zoom), hold_out=False))
    if not composed.foregrounds and len(samples) < 2:
        composed = replace(composed, share=0)  # the styles combine two different foregrounds
    if composed.share:
        pseudo_foregrounds = ForegroundSet(people, hold_out=False)
        composed = replace(composed, foregrounds=(*composed.foregrounds, pseudo_foregrounds))
    backgrounds = data.backgrounds or (backgrounds if os.path.isdir(backgrounds) else "")
    recipe = replace(
        recipe,
        data=replace(data, sets=sets, backgrounds=backgrounds, composed=composed),
        budget=Budget(minutes=record.training_minutes),
    )
    if data.sets:  # labelled photos prevent forgetting
        return recipe
    distinct_count = len({photo.group for photo in samples})
    step_count = 30 + _STEPS_PER_PHOTO * distinct_count
    rate_scale = min(1.0, math.sqrt(distinct_count / _FULL_RATE_PHOTO_COUNT))
    return replace(
        recipe,
        optimizer=replace(
            optimizer,
            rate=rate_scale * optimizer.rate,
            backbone_rate=rate_scale * optimizer.backbone_rate,
        ),
        freeze_batch_norm=recipe.freeze_batch_norm or distinct_count < _FULL_RATE_PHOTO_COUNT / 2,
        budget=Budget(minutes=record.training_minutes, steps=step_count),
    )


def relocate_training_set(recipe: Recipe, directory: Path) -> Recipe:
    """Returns a result of `make_training_recipe` whose training set is now in `directory`."""
    data, composed = recipe.data, recipe.data.composed
    old_paths = _get_set_paths(Path(data.sets[-1].path).parent)
    new_paths = dict(zip(old_paths, _get_set_paths(directory), strict=True))

    def relocate_sets[T: (PhotoSet, ForegroundSet)](sets: tuple[T, ...]) -> tuple[T, ...]:
        return tuple(replace(entry, path=new_paths.get(entry.path, entry.path)) for entry in sets)

    data = replace(
        data,
        sets=relocate_sets(data.sets),
        backgrounds=new_paths.get(data.backgrounds, data.backgrounds),
        composed=replace(composed, foregrounds=relocate_sets(composed.foregrounds)),
    )
    return replace(recipe, data=data)


def _get_set_paths(directory: Path) -> tuple[str, str]:
    return os.path.abspath(directory / "people"), os.path.abspath(directory / "backgrounds")
