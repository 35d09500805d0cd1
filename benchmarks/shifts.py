"""Two shifts of lighting, applied to labelled photos of people."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.data.layouts import find_labelled_images
from mattekit.data.loading import load_rgba
from mattekit.imaging.arrays import UInt8Array, limit_side, resize_image, to_float32, to_uint8

MAX_SIDE = 400  # the size of the scenes

Shift = Callable[[UInt8Array, Generator], UInt8Array]
LabelledPhoto = tuple[UInt8Array, UInt8Array]  # a photo and its true matte


def dim_photo(rgb: UInt8Array, rng: Generator) -> UInt8Array:
    """Applies gamma 1.6, a gain of 0.2 to 0.36 for each channel, and noise of four levels."""
    dimmed = to_float32(rgb) ** 1.6 * rng.uniform(0.2, 0.36, 3) + rng.normal(0, 4 / 255, rgb.shape)
    return to_uint8(np.clip(dimmed, 0, 1).astype(np.float32))


def darken_photo(rgb: UInt8Array, rng: Generator) -> UInt8Array:
    """Underexposes by seven to nine stops, in warm uneven light, with shot and read noise."""
    light = (
        to_float32(rgb) ** 2.2
        * 2 ** -rng.uniform(7, 9)
        * (1, rng.uniform(0.7, 1), rng.uniform(0.4, 1))
    )
    light *= resize_image(rng.uniform(0.4, 1.6, (2, 2)), *rgb.shape[:2])[..., None]
    electrons = rng.poisson(light * 2500) + rng.normal(0, 1.5, light.shape)
    developed = cv2.GaussianBlur(electrons / 2500, (0, 0), 0.6)
    return to_uint8(np.clip(developed, 0, 1).astype(np.float32) ** np.float32(1 / 2.2))


def load_unseen_photos(data_directory: Path, shift: Shift | None) -> list[LabelledPhoto]:
    """Returns the scenes and the portraits, on which no bundled model was trained."""
    rng, cases = np.random.default_rng(0), []
    for item in [
        *find_labelled_images(data_directory / "eval/scenes"),
        *find_labelled_images(data_directory / "eval/portraits"),
    ]:
        rgba = limit_side(load_rgba(item), MAX_SIDE)
        rgb = np.ascontiguousarray(rgba[..., :3])
        cases.append((shift(rgb, rng) if shift else rgb, rgba[..., 3]))
    return cases
