"""Procedural textures for synthetic foregrounds and backgrounds."""

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.imaging.arrays import Float32Array


def generate_noise(size: int, grid_size: int, rng: Generator) -> Float32Array:
    """Returns smooth noise, (size, size), upsampled from a standard normal grid of `grid_size`²."""
    grid = rng.standard_normal((grid_size, grid_size), dtype=np.float32)
    return cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC)


def generate_texture(size: int, rng: Generator) -> Float32Array:
    """Returns shaded patches and stripes, (size, size, 3), in [0, 1]."""
    saturation = rng.uniform(0.1, 1)

    def sample_colour() -> Float32Array:
        return (saturation * rng.random(3) + (1 - saturation) * rng.random()).astype(np.float32)

    image = np.tile(sample_colour(), (size, size, 1))
    for _ in range(rng.integers(4)):
        field = generate_noise(size, int(rng.integers(3, 14)), rng)
        if rng.random() < 0.3:
            field = np.sin(field * np.float32(rng.uniform(4, 25)))
        patch = np.clip((field - 0.5) * np.float32(np.exp(rng.uniform(0.5, 4))), 0, 1)
        image += (sample_colour() - image) * patch[..., None]
    shading = sum(
        generate_noise(size, grid_size, rng) * np.float32(0.15 * rng.random() ** 2)
        for grid_size in (4, 14, 50, 170)
    )
    return np.clip(image * np.exp(np.atleast_3d(shading)), 0, 1)


def crop_random_square(rgb: np.ndarray, min_fraction: float, rng: Generator) -> np.ndarray:
    """Returns a square view of `rgb` whose side is `min_fraction` to 1 times its shorter side."""
    side = max(1, round(min(rgb.shape[:2]) * rng.uniform(min_fraction, 1)))
    top, left = (rng.integers(length - side + 1) for length in rgb.shape[:2])
    return rgb[top : top + side, left : left + side]
