"""The pools of foregrounds and backgrounds for composition, decoded on demand."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mattekit.data.hair import grow_hair
from mattekit.data.layouts import LabelledImage
from mattekit.data.loading import LruCache, load_rgba
from mattekit.data.synthetic import FOREGROUND_TYPES, synthesize_foreground
from mattekit.data.textures import crop_random_square, generate_texture
from mattekit.formats.reading import read_photo
from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image, to_float32, to_uint8
from mattekit.imaging.foreground import estimate_foreground

SYNTHETIC_SIZE = 384
_MAX_EDGE_POINTS = 2048


@dataclass(frozen=True)
class SyntheticSource:
    """A synthetic foreground or background, determined by `seed`."""

    seed: int

    @property
    def name(self) -> str:
        return f"synthetic-{self.seed}"


@dataclass(frozen=True)
class RetouchedSource:
    """A labelled foreground with an eroded outline or synthetic hair."""

    item: LabelledImage
    choke: float = 0.0  # erosion in pixels, for labels that include background
    hair_seed: int = 0  # the seed of the synthetic strands; 0 for none

    @property
    def name(self) -> str:
        return self.item.name


ForegroundSource = LabelledImage | RetouchedSource | SyntheticSource


def load_foreground(source: LabelledImage | RetouchedSource) -> UInt8Array:
    """Returns straight-colour RGBA, (H, W, 4). A photo's foreground colour is estimated."""
    item = source.item if isinstance(source, RetouchedSource) else source
    rgba = load_rgba(item)
    if isinstance(source, RetouchedSource) and source.choke:
        rgba[..., 3] = choke_matte(rgba[..., 3], source.choke)
    if not item.is_foreground:
        photo = np.ascontiguousarray(rgba[..., :3])
        rgba[..., :3] = estimate_foreground(photo, to_float32(rgba[..., 3]))
    if isinstance(source, RetouchedSource) and source.hair_seed:
        seed = [8, zlib.crc32(item.name.encode(errors="replace")), source.hair_seed]
        return grow_hair(rgba, np.random.default_rng(seed))
    return rgba


def choke_matte(alpha: UInt8Array, pixels: float) -> UInt8Array:
    """Erodes a (H, W) matte by `pixels`, which may be fractional."""
    iterations, fraction = divmod(pixels, 1)
    kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    alpha = cv2.erode(np.ascontiguousarray(alpha), kernel, iterations=int(iterations))
    return cv2.addWeighted(alpha, 1 - fraction, cv2.erode(alpha, kernel), fraction, 0)


@dataclass(frozen=True)
class Foreground:
    rgba: UInt8Array  # (H, W, 4), straight colour
    edge_points: Float32Array  # (N, 2) as (x, y): a uniform sample of the always-unknown pixels
    edge_fraction: float  # the fraction of the image that is always unknown

    @classmethod
    def from_rgba(cls, rgba: UInt8Array) -> Foreground:
        """Samples the edge points of `rgba`, (H, W, 4) with straight colour."""
        alpha = np.ascontiguousarray(rgba[..., 3])
        is_hard_edge = cv2.morphologyEx(alpha, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) == 255
        indices = np.flatnonzero(((alpha > 0) & (alpha < 255)) | is_hard_edge)
        fraction = len(indices) / alpha.size
        if len(indices) > _MAX_EDGE_POINTS:
            rng = np.random.default_rng(0)
            indices = indices[rng.integers(len(indices), size=_MAX_EDGE_POINTS)]
        points = np.column_stack(np.divmod(indices, alpha.shape[1])[::-1])
        return cls(rgba, points.astype(np.float32), fraction)

    @property
    def nbytes(self) -> int:
        return self.rgba.nbytes + self.edge_points.nbytes


class ImagePools:
    """Decodes images on demand into one cache, so memory does not grow with the pool sizes."""

    def __init__(
        self,
        foregrounds: Sequence[ForegroundSource],
        backgrounds: Sequence[Path | SyntheticSource],
        cache: LruCache,
        textures: Sequence[Path] = (),
    ) -> None:
        self.foregrounds, self.backgrounds = foregrounds, backgrounds
        self.cache, self.textures = cache, textures

    def get_foreground(self, index: int) -> Foreground:
        source = self.foregrounds[index]

        def load() -> Foreground:
            if isinstance(source, SyntheticSource):
                return Foreground.from_rgba(self._synthesize_foreground(source.seed))
            return Foreground.from_rgba(load_foreground(source))

        return self.cache.get(("foreground", source), load)

    def get_background(self, index: int) -> UInt8Array:
        """Returns background `index` in sRGB, (H, W, 3)."""
        source = self.backgrounds[index]

        def load() -> UInt8Array:
            if isinstance(source, Path):
                return read_photo(source).to_srgb()
            rng = np.random.default_rng([5, source.seed])
            return to_uint8(generate_texture(SYNTHETIC_SIZE, rng))

        return self.cache.get(("background", source), load)

    def _synthesize_foreground(self, seed: int) -> UInt8Array:
        rng, size = np.random.default_rng([4, seed]), SYNTHETIC_SIZE

        def make_texture() -> Float32Array:
            if not self.textures or rng.random() < 0.2:
                return generate_texture(size, rng)
            photo = read_photo(self.textures[int(rng.integers(len(self.textures)))]).to_srgb()
            return to_float32(resize_image(crop_random_square(photo, 0.25, rng), size, size))

        foreground_type = FOREGROUND_TYPES[seed % len(FOREGROUND_TYPES)]
        return synthesize_foreground(foreground_type, size, rng, make_texture)
