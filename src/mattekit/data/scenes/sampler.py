"""The random state of one scene."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from mattekit.data.scenes.assets import SceneAssets
from mattekit.data.scenes.geometry import Array, Size
from mattekit.data.scenes.layers import clip_to_uint8
from mattekit.formats.reading import read_photo

_MAX_DECODED_PHOTOS = 2  # for each scene, since decoding costs more than drawing


class Sampler:
    """Draws the values, colours and photo crops of a scene from `rng` and `assets`."""

    def __init__(self, assets: SceneAssets, rng: np.random.Generator) -> None:
        self.assets, self.rng = assets, rng
        self.may_show_people = False
        # The direction towards the key light: x to the right, y down, z to the camera.
        light = np.array([rng.uniform(-1, 1), rng.uniform(-1, -0.1), rng.uniform(0.4, 1.1)])
        self.light = light / np.linalg.norm(light)
        self._photos: dict[int, Array] = {}

    def flip_coin(self, probability: float) -> bool:
        return self.rng.random() < probability

    def sample_uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def sample_log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.rng.random())

    def sample_integer(self, low: int, high: int) -> int:
        """Returns an integer from `low` to `high`, both included."""
        return int(self.rng.integers(low, high + 1))

    def choose_item[Item](self, items: Sequence[Item]) -> Item:
        return items[self.sample_integer(0, len(items) - 1)]

    def choose_weighted[Item](self, weights: Mapping[Item, float]) -> Item:
        values = np.array(list(weights.values()), float)
        return list(weights)[self.rng.choice(len(values), p=values / values.sum())]

    def sample_colour(self) -> Array:
        """Returns RGB in [0, 255]. Neutral colours are as common as all others together."""
        if self.flip_coin(0.45):
            level = self.sample_uniform(
                *self.choose_item([(14, 55), (14, 55), (90, 200), (215, 250), (215, 250)])
            )
            return np.clip(level + self.rng.normal(0, 3, 3), 0, 255)
        if self.flip_coin(0.25):
            return self.sample_wood_colour()
        hsv = clip_to_uint8(self.rng.uniform((0, 40, 70), (180, 250, 255))).reshape(1, 1, 3)
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, 0].astype(float)

    def sample_wood_colour(self) -> Array:
        return np.array([1, 0.7, 0.45]) ** self.sample_uniform(0.4, 1.4) * self.sample_uniform(
            60, 235
        )

    def sample_noise(self, cell_counts: Size, size: Size) -> Array:
        """Returns smooth float32 noise of `size`, with a deviation near 1."""
        cells = self.rng.standard_normal(cell_counts[::-1], np.float32)
        return cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC)

    def sample_photo(
        self, size: Size, min_fraction: float = 0.5, max_fraction: float = 1.0
    ) -> Array:
        """Returns an RGB crop of a background, whose side is a fraction of the largest possible."""
        slot = self.sample_integer(1, _MAX_DECODED_PHOTOS)
        if slot not in self._photos:
            backgrounds = self.assets.backgrounds
            self._photos[slot] = (
                _read_rgb(self.choose_item(backgrounds)) if backgrounds else self._draw_clutter()
            )
        return self._crop_image(
            self._photos[slot], size, self.sample_uniform(min_fraction, max_fraction)
        )

    def sample_print(self, size: Size) -> Array:
        """Returns an RGB crop of a photo that may show people."""
        if not self.assets.prints:
            return self.sample_photo(size)
        image = _read_rgb(self.choose_item(self.assets.prints))
        return self._crop_image(image, size, self.sample_uniform(0.85, 1))

    def _crop_image(self, image: Array, size: Size, fraction: float) -> Array:
        image_size = np.array(image.shape[1::-1])
        crop_size = np.maximum(np.array(size) * (image_size / size).min() * fraction, 1).astype(int)
        left, top = ((image_size - crop_size) * self.rng.uniform(0.05, 0.95, 2)).astype(int)
        crop = image[top : top + crop_size[1], left : left + crop_size[0]]
        is_reduced = crop_size[0] > 2 * size[0]
        return cv2.resize(
            crop, size, interpolation=cv2.INTER_AREA if is_reduced else cv2.INTER_LINEAR
        )

    def _draw_clutter(self) -> Array:
        """Returns a dead-leaves image, whose edge statistics resemble a photo's."""
        image = np.full((512, 512, 3), 128, np.uint8)
        palette = [self.sample_colour() for _ in range(4)]
        for extent in np.geomspace(600, 8, 120):
            box = (
                self.rng.uniform(0, 512, 2).tolist(),
                (extent * self.rng.uniform(0.1, 1, 2)).tolist(),
                self.sample_uniform(0, 180),
            )
            colour = self.choose_item(palette) * self.sample_uniform(0.6, 1.2)
            cv2.fillConvexPoly(
                image, cv2.boxPoints(box).astype(np.int32), colour.tolist(), cv2.LINE_AA
            )
        return image


def _read_rgb(path: Path) -> Array:
    return read_photo(path).to_srgb()
