"""Refinement: a trimap network predicts the band along a coarse matte's outline, in tiles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mattekit.core.parallel import get_cpu_count
from mattekit.formats.profiles import convert_colours
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import (
    BoolArray,
    Float32Array,
    compute_limited_shape,
    resize_image,
    resize_image_fast,
)
from mattekit.imaging.framing import Window
from mattekit.imaging.trimaps import is_unknown, make_soft_trimap
from mattekit.matting.coarse import CoarseMatte
from mattekit.matting.tiles import Tiling
from mattekit.matting.upsampling import upsample_matte
from mattekit.runtime.model import Model

_CPU_BATCH_PIXELS = 1 << 15  # a larger batch exceeds the CPU's cache
_DEVICE_BATCH_PIXELS = 1 << 20
_SNAP = 0.02  # the refiner's noise, which would keep a trace of the background
_SOFT_THRESHOLD = 0.3  # the probability from which a pixel counts as in the soft region
_MIN_GROWTH, _MAX_GROWTH = 1.35, 3.3  # of the side, from one pass to the next


@dataclass(frozen=True)
class Refiner:
    """A trimap network on tiles. Its layers are small, so each thread runs whole batches."""

    model: Model  # loaded with one thread
    threads: int = 0  # 0 for every core

    def update_alpha(
        self,
        alpha: Float32Array,
        photo: Photo,
        unknown: BoolArray,
        get_trimap: Callable[[Window], Float32Array],
        tiling: Tiling,
        snap: float = 0.0,
    ) -> None:
        """Predicts `alpha` again, in place, on tiles that cover `unknown`.

        Args:
            alpha: The matte, (H, W), in [0, 1].
            photo: The opaque photo.
            unknown: The mask to cover, at the photo's resolution or a lower one.
            get_trimap: Returns the trimap of a window, in [0, 1].
            tiling: The size and overlap of the tiles.
            snap: Predictions this close to 0 or 1 are rounded.
        """

        def predict_tiles(windows: Sequence[Window]) -> list[Float32Array]:
            image = np.vstack([photo.rgb[window] for window in windows])
            trimaps = np.stack([get_trimap(window) for window in windows])
            image = convert_colours(image, photo.profile, None).reshape(*trimaps.shape, 3)
            (tiles,) = self.model.run(["alpha"], image=image, trimap=trimaps[..., None])
            tiles = np.where(abs(tiles - 0.5) > 0.5 - snap, tiles.round(), tiles)
            return list(np.where(is_unknown(trimaps), tiles, trimaps))

        threads, batch_pixels = self.threads or get_cpu_count(), _CPU_BATCH_PIXELS
        if self.model.device != "cpu":
            threads, batch_pixels = 1, _DEVICE_BATCH_PIXELS
        tiling.blend_predictions(alpha, unknown, predict_tiles, threads, batch_pixels)


@dataclass(frozen=True)
class Band:
    """The unknown region of one pass, and the tiles that cover it."""

    inner: int  # its width inside the subject, in pixels
    outer: int  # its width outside
    tiling: Tiling


@dataclass(frozen=True)
class Refinement:
    """Passes at growing sizes. The first can move the outline far, and later ones add detail."""

    model: str  # the bundled refiner
    size: int  # the first pass is at about size×size pixels, or at the coarse matte's size
    first: Band
    later: Band
    last_scale: float  # the last pass's fraction of a large photo's side; upsampling follows


def refine_to_full_size(
    refiner: Refiner, photo: Photo, coarse: CoarseMatte, plan: Refinement
) -> Float32Array:
    """Returns the (H, W) matte of the opaque `photo`, after the passes of `plan` on `coarse`."""
    full = math.sqrt(math.prod(photo.shape))
    first, last = max(plan.size, math.sqrt(coarse.alpha.size)), plan.last_scale * full
    if last < _MIN_GROWTH * first:
        first = last = full if full < _MIN_GROWTH * first else max(first, last)
    sizes = np.geomspace(first, last, 1 + math.ceil(math.log(last / first, _MAX_GROWTH)))
    for index, size in enumerate(sizes.tolist()):
        rgb = resize_image_fast(photo.rgb, *compute_limited_shape(photo.shape, size))
        band = plan.later if index else plan.first
        alpha = refine_band(refiner, Photo(rgb, None, photo.profile), coarse, band)
        coarse = CoarseMatte.from_alpha(alpha)
    return upsample_matte(photo.rgb, rgb, coarse.alpha)


def refine_band(refiner: Refiner, photo: Photo, coarse: CoarseMatte, band: Band) -> Float32Array:
    """Returns the (H, W) matte of the opaque `photo`, after one pass on `coarse` of any size."""
    height, width = photo.shape
    if coarse.alpha.size > 4 * height * width:  # a tiny photo, whose band would cover `coarse`
        coarse = coarse.resize(height, width)
    scale = math.sqrt(coarse.alpha.size / (height * width))
    inner, outer = (max(1, round(radius * scale)) for radius in (band.inner, band.outer))
    coarse_trimap = make_soft_trimap(coarse.alpha, inner, outer, coarse.soft > _SOFT_THRESHOLD)
    unknown = is_unknown(coarse_trimap)
    alpha = resize_image(np.where(unknown, coarse.alpha, coarse_trimap), height, width)
    soft = resize_image(coarse.soft, height, width) > _SOFT_THRESHOLD if coarse.soft.any() else None

    def get_trimap(window: Window) -> Float32Array:
        region = None if soft is None else soft[window]
        return make_soft_trimap(alpha[window], band.inner, band.outer, region)

    refiner.update_alpha(alpha, photo, unknown, get_trimap, band.tiling, _SNAP)
    return alpha
