"""Rebuilding the Composition-1k test images (Xu et al. 2017) by their fixed rule."""

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.validation import require
from mattekit.data.image_files import get_stem, index_images_by_stem
from mattekit.data.layouts import LabelledImage, find_labelled_images
from mattekit.data.writing import Composite
from mattekit.formats.reading import check_same_size, read_matte, read_photo
from mattekit.formats.trimaps import read_trimap
from mattekit.imaging.arrays import UInt8Array

_BACKGROUND_COUNT = 20  # backgrounds per foreground


@dataclass(frozen=True)
class Pairing:
    name: str
    foreground: LabelledImage
    background: Path
    trimap: Path

    @property
    def files(self) -> list[Path]:
        image = self.foreground.image
        return [image, self.foreground.label or image, self.background, self.trimap]


def find_pairings(root: Path, backgrounds: Path) -> list[Pairing]:
    """Pairs foreground j with lines 20j to 20j + 19 of the background list.

    Args:
        root: Adobe's `Test_set`, or a directory that contains it.
        backgrounds: The directory of the PASCAL VOC photos.
    """
    candidates = (root, root / "Test_set", root / "Combined_Dataset" / "Test_set")
    test_set = next((path for path in candidates if (path / "test_fg_names.txt").is_file()), None)
    if test_set is None:
        raise MattekitError(f"{root}: contains no Test_set with test_fg_names.txt")
    fg_names, bg_names = (_read_stems(test_set / f"test_{part}_names.txt") for part in ("fg", "bg"))
    count = _BACKGROUND_COUNT * len(fg_names)
    require(0 < count <= len(bg_names), f"{test_set}: must list 20 backgrounds per foreground")
    items = {item.name: item for item in find_labelled_images(test_set, foregrounds=True)}
    trimap_directory = next(iter(items.values())).image.parent.parent / "trimaps"
    trimaps = index_images_by_stem(trimap_directory)
    photos = index_images_by_stem(backgrounds, recursive=True)
    pairings = []
    for position, background in enumerate(bg_names[:count]):
        foreground = fg_names[position // _BACKGROUND_COUNT]
        name = f"{foreground}_{position % _BACKGROUND_COUNT}"
        _require_image(foreground, items, test_set)
        _require_image(background, photos, backgrounds)
        _require_image(name, trimaps, trimap_directory)
        pairings.append(Pairing(name, items[foreground], photos[background], trimaps[name]))
    return pairings


def _require_image(stem: str, stems: Container[str], directory: Path) -> None:
    require(stem in stems, f"{directory}: has no image {stem}, which the test set needs")


def _read_stems(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise MattekitError(f"{path}: cannot be read: {format_error(error)}") from error
    return [get_stem(Path(line.strip())) for line in lines if line.strip()]


def rebuild_composites(pairings: list[Pairing]) -> Iterator[Composite]:
    """Yields the test images. Like the original script, it ignores colour profiles."""

    @lru_cache(maxsize=1)  # a foreground's samples are consecutive
    def read_foreground(item: LabelledImage) -> tuple[UInt8Array, UInt8Array]:
        colours, alpha = read_photo(item.image).rgb, read_matte(item.label or item.image)
        check_same_size(str(item.label), alpha.shape, str(item.image), colours.shape)
        return colours, alpha

    def render_images(pairing: Pairing) -> dict[str, UInt8Array]:
        colours, alpha = read_foreground(item := pairing.foreground)
        trimap = read_trimap(pairing.trimap)
        check_same_size(str(pairing.trimap), trimap.shape, str(item.image), colours.shape)
        image = composite_test_image(colours, alpha, read_photo(pairing.background).rgb)
        return {"image": image, "alpha": alpha, "trimap": trimap, "foreground": colours}

    for pairing in pairings:
        render = partial(render_images, pairing)
        yield Composite(pairing.name, [pairing.foreground.name], pairing.background.stem, render)


def composite_test_image(
    colours: UInt8Array, alpha: UInt8Array, background: UInt8Array
) -> UInt8Array:
    """Composites onto the background's top-left corner, truncating to 8 bits.

    Args:
        colours: The foreground, (H, W, 3).
        alpha: Its matte, (H, W).
        background: (h, w, 3). It is upscaled bicubically if smaller than the foreground.
    """
    height, width = alpha.shape
    ratio = max(height / background.shape[0], width / background.shape[1])
    if ratio > 1:
        size = (math.ceil(background.shape[1] * ratio), math.ceil(background.shape[0] * ratio))
        background = cv2.resize(background, size, interpolation=cv2.INTER_CUBIC)
    weight = alpha[..., None] / 255
    return (weight * colours + (1 - weight) * background[:height, :width]).astype(np.uint8)
