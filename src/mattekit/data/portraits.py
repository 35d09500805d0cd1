"""Training crops from labelled photos, computed in 8 bits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.core.validation import require
from mattekit.data import distractors
from mattekit.data.layouts import LabelledImage
from mattekit.data.loading import LruCache, load_rgba, load_uncertainty
from mattekit.data.photometric import degrade_image, jitter_colours
from mattekit.data.placement import (
    LabelledPhoto,
    PlacedPhoto,
    blend_images,
    multiply_planes,
    place_photo,
)
from mattekit.data.pools import RetouchedSource, choke_matte, load_foreground
from mattekit.data.samples import Sample, to_channels_first
from mattekit.data.textures import crop_random_square
from mattekit.formats.reading import read_photo
from mattekit.imaging.arrays import UInt8Array, limit_side, resize_image, resize_image_fast

# What a set's mattes label: the people; the people, who are also the main subject; the main
# subject of a photo with nobody in it; or the main subject, with the people unlabelled.
Content = Literal["people", "portraits", "things", "subjects"]
type PhotoIndex = tuple[int, int]  # of a set, and of a photo in it

_PEOPLE_CONTENTS: tuple[Content, ...] = ("people", "portraits")


@dataclass(frozen=True)
class PortraitAugmentation:
    enabled: bool = True  # if false, each photo is only resized to the crop's size
    rotation: float = 10.0  # standard deviation, in degrees
    sideways: float = 0.0  # probability of a rotation by any angle, usually 90°
    small: float = 0.0  # probability of a small figure on one of the backgrounds
    paste: float = 0.35  # probability of background replacement
    company: float = 0.12  # probability of adding a second person
    bystander: float = 0.0  # probability of a blurred or faceless person, labelled as background
    held: float = 0.0  # probability of an occluding patch on the body, labelled as subject
    clutter: float = 0.0  # probability of a distractor behind the subject
    empty: float = 0.03  # probability of a background with nobody on it
    realism: float = 0.12  # probability of each of low light, blur, sharpening, noise and JPEG

    def __post_init__(self) -> None:
        for name in vars(self).keys() - {"enabled", "rotation"}:
            require(0 <= getattr(self, name) <= 1, f"data.augment.{name} must be from 0 to 1")


@dataclass(frozen=True, kw_only=True)
class PortraitSettings:
    weight: float = 1.0  # how many times each photo appears in an epoch, on average
    zoom: tuple[float, float] = (0.6, 1.6)  # at 1, the photo has the crop's area
    despeckle: bool = False  # applies a median filter to noisy masks
    edges: bool = False  # centres each crop on the outline instead of the subject
    hair: Literal["keep", "grow"] = "keep"  # `grow` gives each photo synthetic strands
    content: Content = "people"
    choke: float = 0.0  # erosion of each matte, in pixels


@dataclass(frozen=True)
class PortraitSet(PortraitSettings):
    items: Sequence[LabelledImage]


class PortraitSamples:
    """An infinite stream in which sample `index` depends only on the seed and the index."""

    def __init__(
        self,
        sets: Sequence[PortraitSet],
        backgrounds: Sequence[Path],
        size: int,
        augment: PortraitAugmentation,
        seed: int,
        cache: LruCache,
    ) -> None:
        self.sets, self.backgrounds, self.size = sets, backgrounds, size
        self.augment, self.seed, self.cache = augment, seed, cache
        self.counts = [max(1, round(source.weight * len(source.items))) for source in sets]
        self.epoch_size = sum(self.counts)
        self._plan: tuple[int, list[PhotoIndex]] = (-1, [])

    def __getitem__(self, index: int) -> Sample:
        """Returns the arrays that `make_labelled_sample` describes."""
        epoch, position = divmod(index, self.epoch_size)
        rng = np.random.default_rng([self.seed, 1, index])
        photo_index = self._get_plan(epoch)[position]
        make_crop = self._make_augmented_crop if self.augment.enabled else self._make_plain_crop
        image, alpha, uncertainty, content = make_crop(photo_index, rng)
        return make_labelled_sample(
            to_channels_first(image), alpha[None], uncertainty[None], content
        )

    def _get_plan(self, epoch: int) -> list[PhotoIndex]:
        """Returns the photo of each sample of `epoch`."""
        if (plan := self._plan)[0] != epoch:  # read once, as another thread may replace it
            rng = np.random.default_rng([self.seed, 0, epoch])
            entries = [
                (set_index, int(item_index))
                for set_index, count in enumerate(self.counts)
                for item_index in np.resize(rng.permutation(len(self.sets[set_index].items)), count)
            ]
            plan = self._plan = epoch, [entries[i] for i in rng.permutation(len(entries))]
        return plan[1]

    def _needs_background(self, index: PhotoIndex) -> bool:
        source = self.sets[index[0]]
        return source.hair == "grow" or source.items[index[1]].is_foreground

    def _load_photo(self, index: PhotoIndex) -> LabelledPhoto:
        source = self.sets[index[0]]
        item, max_side = source.items[index[1]], round(1.5 * self.size * source.zoom[1])

        def decode_photo() -> LabelledPhoto:
            uncertainty = None
            if source.hair == "grow":
                rgba = load_foreground(RetouchedSource(item, source.choke, 1))
            else:
                rgba, uncertainty = load_rgba(item), load_uncertainty(item)
                if source.despeckle:
                    rgba[..., 3] = cv2.medianBlur(rgba[..., 3], 5)
                if source.choke:
                    rgba[..., 3] = choke_matte(rgba[..., 3], source.choke)
            rgba = limit_side(rgba, max_side)
            if uncertainty is not None:
                uncertainty = resize_image(uncertainty, *rgba.shape[:2])
            colour = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
            return LabelledPhoto(colour, cv2.extractChannel(rgba, 3), uncertainty)

        return self.cache.get(("portrait", *index), decode_photo)

    def _make_plain_crop(
        self, index: PhotoIndex, rng: Generator
    ) -> tuple[UInt8Array, UInt8Array, UInt8Array, Content]:
        """As `_make_augmented_crop`, but only resizes the photo."""
        photo = self._load_photo(index)
        image, alpha, uncertainty = (
            resize_image(np.zeros_like(photo.alpha) if plane is None else plane, *[self.size] * 2)
            for plane in photo
        )
        if self._needs_background(index):
            image = blend_images(self._sample_background(rng), image, alpha)
        return image, alpha, uncertainty, self.sets[index[0]].content

    def _make_augmented_crop(
        self, index: PhotoIndex, rng: Generator
    ) -> tuple[UInt8Array, UInt8Array, UInt8Array, Content]:
        """Returns the image, its matte, that matte's uncertainty, and what the matte labels."""
        augment, content = self.augment, self.sets[index[0]].content
        if self.backgrounds and rng.random() < augment.empty:
            image = jitter_colours(self._sample_background(rng), rng)
            alpha = np.zeros_like(image[..., 0])
            return degrade_image(image, rng, augment.realism), alpha, alpha, "people"
        is_small, is_rotated = rng.random(2) < (augment.small, augment.sideways)
        is_small = is_small and bool(self.backgrounds) and content != "subjects"
        angle = rng.uniform(-45, 45) if is_rotated and rng.random() < 0.3 else None
        scale = np.exp(rng.uniform(-2.1, -0.7)) if is_small else 1.0
        image, alpha, uncertainty, coverage = self._place_photo(index, rng, angle, scale)
        is_pasted = bool(self.backgrounds) and rng.random() < augment.paste
        if is_small or is_pasted or self._needs_background(index):
            coverage = alpha
        if coverage.min() < 255:
            image = blend_images(self._sample_background(rng), image, coverage)
        if content in _PEOPLE_CONTENTS:
            if rng.random() < augment.company:
                second = self._place_photo(self._sample_index(rng), rng, off_centre=True)
                visible = multiply_planes(second.alpha, ~alpha)
                image, alpha = blend_images(image, second.colour, visible), alpha + visible
                uncertainty = np.maximum(uncertainty, second.uncertainty)
            elif rng.random() < augment.bystander and not is_small:
                image = self._add_bystander(image, alpha, rng)
            has_clutter = rng.random() < augment.clutter
            if has_clutter:
                image = self._add_clutter(image, alpha, rng)
            if has_clutter or is_small:
                content = "people"  # the main subject is now ambiguous
            if rng.random() < augment.held:
                image = distractors.add_held_object(image, alpha, self._sample_background(rng), rng)
        image = degrade_image(jitter_colours(image, rng), rng, augment.realism)
        quarter_turns = rng.choice(4, p=(0.1, 0.38, 0.14, 0.38)) if is_rotated else 0
        image, alpha, uncertainty = (
            np.ascontiguousarray(np.rot90(plane, quarter_turns))
            for plane in (image, alpha, uncertainty)
        )
        return image, alpha, uncertainty, content

    def _add_bystander(self, image: UInt8Array, alpha: UInt8Array, rng: Generator) -> UInt8Array:
        """If the top of the subject is in view, the bystander may be a torso without a face."""
        if rng.random() < 0.65 and alpha[0].mean() < 64:
            for _ in range(12):
                person = self._load_photo(self._sample_index(rng))
                if distractors.is_standing(person.alpha):
                    return distractors.add_torso(image, alpha, person, rng)
        bystander = self._place_photo(self._sample_index(rng), rng)
        return distractors.add_bystander(image, alpha, bystander, rng)

    def _add_clutter(self, image: UInt8Array, alpha: UInt8Array, rng: Generator) -> UInt8Array:
        if any(source.content == "things" for source in self.sets) and rng.random() < 0.5:
            index, scale = self._sample_index(rng, ("things",)), rng.uniform(0.4, 1)
            photo = self._place_photo(index, rng, scale=scale, off_centre=True)
            return distractors.add_object(image, alpha, photo, rng)
        return distractors.add_clutter(image, alpha, self._sample_background(rng), rng)

    def _sample_index(
        self, rng: Generator, contents: tuple[Content, ...] = _PEOPLE_CONTENTS
    ) -> PhotoIndex:
        """Returns a random photo of the sets that have one of `contents`."""
        weights = np.array(self.counts) * [source.content in contents for source in self.sets]
        set_index = int(rng.choice(len(weights), p=weights / weights.sum()))
        return set_index, int(rng.integers(len(self.sets[set_index].items)))

    def _place_photo(
        self,
        index: PhotoIndex,
        rng: Generator,
        angle: float | None = None,
        scale: float = 1.0,
        off_centre: bool = False,
    ) -> PlacedPhoto:
        source, photo = self.sets[index[0]], self._load_photo(index)
        zoom = scale * np.exp(rng.uniform(*np.log(source.zoom)))
        if angle is None:
            angle = rng.normal(0, self.augment.rotation) if rng.random() < 0.6 else 0.0
        return place_photo(
            photo, self.size, zoom, angle, rng, on_outline=source.edges, off_centre=off_centre
        )

    def _sample_background(self, rng: Generator) -> UInt8Array:
        """Returns a crop of a background, sometimes out of focus, or a colour gradient."""
        size = self.size
        if not self.backgrounds or rng.random() < 0.08:
            colour = rng.random() * 0.9 + rng.normal(0, 0.08, 3)
            corners = np.clip(colour + rng.normal(0.05, 0.07, (2, 2, 1)), 0, 1)
            return resize_image((255 * corners).astype(np.uint8), size, size)
        path = self.backgrounds[int(rng.integers(len(self.backgrounds)))]
        rgb = self.cache.get(path, lambda: limit_side(read_photo(path).to_srgb(), 3 * size))
        crop = resize_image_fast(crop_random_square(rgb, 0.35, rng), size, size)
        if rng.random() < 0.25:
            crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.002, 0.012) * size)
        if rng.random() < 0.5:
            crop = cv2.flip(crop, 1)
        return jitter_colours(crop, rng) if rng.random() < 0.5 else crop


def make_labelled_sample(
    image: UInt8Array, matte: UInt8Array, uncertainty: UInt8Array, content: Content
) -> Sample:
    """Returns `image`, `uncertainty`, the people's `alpha`, the main `subject`, and `known`.

    `known` is float32, (2, 1, 1): 1 for each of `alpha` and `subject` that `content` determines.

    Args:
        image: RGB, (3, S, S).
        matte: The label, (1, S, S).
        uncertainty: Of the label, (1, S, S).
    """
    known = [content != "subjects", content != "people"]
    return {
        "image": image,
        "alpha": np.zeros_like(matte) if content == "things" else matte,
        "subject": matte,
        "uncertainty": uncertainty,
        "known": np.array(known, np.float32).reshape(2, 1, 1),
    }
