"""Surface textures, and their shading from normals."""

from dataclasses import dataclass

import cv2
import numpy as np

from mattekit.data.scenes.geometry import Array, Size
from mattekit.data.scenes.layers import (
    blur_image,
    clip_to_uint8,
    fill_image,
    get_size,
    multiply_image,
)
from mattekit.data.scenes.sampler import Sampler

_SPHERE_SIZE = 64
_X, _Y = np.meshgrid(*[np.linspace(-1, 1, _SPHERE_SIZE, dtype=np.float32)] * 2)
_NORMALS = np.dstack([_X, _Y, np.sqrt(np.maximum(1 - _X**2 - _Y**2, 0))])
_NORMALS /= np.linalg.norm(_NORMALS, axis=2, keepdims=True)
PRODUCT_PATTERNS = {
    "plain": 9,
    "grain": 4,
    "wood": 1,
    "stone": 1,
    "stripes": 1,
    "weave": 1.5,
    "cloth": 1.5,
    "photo": 2.5,
}


@dataclass(frozen=True)
class Material:
    colour: Array  # RGB in [0, 255]
    texture: Array  # (H, W, 3) uint8, repeated by reflection
    sphere: Array  # a lit sphere, (64, 64, 2) uint8: the diffuse gain times 128, and the highlight

    def shade(self, normals: Array, size: Size, albedo: Array | None = None) -> Array:
        """Returns the RGB surface of `size`, given the x and y of its normals, (h, w, 2)."""
        coordinates = ((normals + 1) * ((_SPHERE_SIZE - 1) / 2)).astype(np.float32)
        lighting = cv2.remap(
            self.sphere,
            coordinates[..., 0],
            coordinates[..., 1],
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        gain, highlight = (cv2.resize(channel, size) for channel in cv2.split(lighting))
        albedo = tile_texture(self.texture, size) if albedo is None else albedo
        return cv2.add(multiply_image(albedo, gain, 128), cv2.merge([highlight] * 3))


def tile_texture(texture: Array, size: Size) -> Array:
    width, height = get_size(texture)
    bottom, right = max(0, size[1] - height), max(0, size[0] - width)
    return cv2.copyMakeBorder(
        texture[: size[1], : size[0]], 0, bottom, 0, right, cv2.BORDER_REFLECT
    )


def create_texture(sampler: Sampler, pattern: str, colour: Array, side: int = 320) -> Array:
    """Returns a square RGB texture whose mean is near `colour`."""
    size = side, side
    if pattern == "plain":
        return fill_image(size, colour)
    if pattern == "photo":
        photo, contrast = sampler.sample_photo(size, 0.2, 0.7), sampler.sample_log_uniform(0.2, 1)
        offset = (colour - np.array(cv2.mean(photo)[:3]) * contrast) * (
            1.0 if contrast < 0.8 else 0.3
        )
        return cv2.transform(photo, np.column_stack([np.eye(3) * contrast, offset]))
    values = _create_pattern(sampler, pattern, side)
    ramp = np.linspace(-1, 1, 256)[:, None]
    if pattern == "stripes":
        palette = np.array([colour, *(sampler.sample_colour() for _ in range(3))])
        table = palette[np.arange(256) // 32 % sampler.sample_integer(2, 4)]
    else:
        table = colour + ramp * (0.85 * colour + 22) * sampler.rng.uniform(0.92, 1.08, 3)
    return cv2.LUT(cv2.merge([clip_to_uint8(128 + 128 * values)] * 3), clip_to_uint8(table)[None])


def _create_pattern(sampler: Sampler, pattern: str, side: int) -> Array:
    """Returns relative brightness, (side, side), mostly in [-1, 1]."""

    def sample_noise(column_count: int, row_count: int) -> Array:
        return sampler.sample_noise((column_count, row_count), (side, side))

    positions = np.arange(side, dtype=np.float32)
    period = sampler.sample_log_uniform(side / 14, side / 3)
    fine_count = int(side / sampler.sample_log_uniform(2, 6))
    fine, strength = sample_noise(fine_count, fine_count), sampler.sample_log_uniform(0.5, 1.6)
    match pattern:
        case "grain":
            values = 0.045 * fine + 0.03 * sample_noise(6, 6)
        case "gravel":
            values = 0.22 * fine + 0.08 * sample_noise(40, 40) + 0.07 * sample_noise(8, 8)
        case "stone":
            values = 0.07 * fine + 0.08 * sample_noise(45, 45) + 0.09 * sample_noise(9, 9)
            values -= 0.25 * np.exp(-np.abs(sample_noise(5, 7) + 2 * values) * 14)
        case "wood" | "planks":
            values = 0.07 * sample_noise(5, 120) + 0.07 * sample_noise(3, 22) + 0.025 * fine
            if pattern == "planks":
                gains = sampler.rng.normal(0, 0.08, 16)[(positions // period).astype(int)]
                values += (gains - 0.55 * (positions % period < 2.5))[:, None]
        case "tiles":
            rows = positions[:, None]
            columns = positions * 0.5 + rows // period * period * sampler.choose_item([0, 0.5])
            is_joint = (rows % period < 3) | (columns % period < 1.5)
            values = (
                0.05 * fine
                + 0.06 * sample_noise(12, 12)
                + is_joint * sampler.choose_item([-0.4, 0.4])
            )
        case "weave":
            wave = np.sin(positions * sampler.sample_uniform(0.3, 1.2))
            values = 0.12 * wave * wave[:, None] + 0.05 * wave + 0.04 * fine
        case "cloth":
            folds = np.abs(sample_noise(sampler.sample_integer(3, 9), 4) + 0.2 * sample_noise(9, 9))
            slopes = cv2.Sobel(blur_image(folds, 2.5), cv2.CV_32F, 1, 0) * (side / 130)
            values = 0.2 * np.tanh(slopes) + 0.02 * fine - 0.05
        case _:  # stripes
            return (positions / period % 2 - 1) + 0.02 * sample_noise(4, 4)
    return values * strength


def create_material(
    sampler: Sampler,
    colour: Array | None = None,
    pattern: str | None = None,
    finish: str | None = None,
) -> Material:
    """Samples whichever of `colour`, `pattern` and `finish` (matte, gloss, metal) is None."""
    colour = sampler.sample_colour() if colour is None else colour
    finish = finish or sampler.choose_weighted({"matte": 5, "gloss": 4, "metal": 1.3})
    pattern = pattern or (
        "plain" if finish == "metal" else sampler.choose_weighted(PRODUCT_PATTERNS)
    )
    contrast = sampler.sample_uniform(0.2, 0.8) * (0.6 if colour.min() > 205 else 1)
    gain = 1.04 - contrast + contrast * np.clip(0.25 + 0.8 * (_NORMALS @ sampler.light), 0, 1)
    halfway = (sampler.light + np.array([0, 0, 1])) / np.linalg.norm(
        sampler.light + np.array([0, 0, 1])
    )
    alignment = np.maximum(_NORMALS @ halfway, 0)
    highlight = sampler.sample_uniform(4, 26) * alignment**8
    if finish != "matte":
        environment = sampler.sample_noise((7, 5), (_SPHERE_SIZE, _SPHERE_SIZE))
        grazing = 1 - _NORMALS[..., 2]
        highlight += sampler.sample_uniform(40, 200) * alignment ** sampler.sample_log_uniform(
            40, 300
        )
        highlight += (
            sampler.sample_uniform(10, 130) * np.clip(environment * 2 - 0.5, 0, 1) * (0.1 + grazing)
        )
        if finish == "metal":
            gain *= 0.85 + 0.5 * np.tanh(1.5 * environment)
    return Material(
        colour,
        create_texture(sampler, pattern, colour),
        clip_to_uint8(np.dstack([gain * 128, highlight])),
    )


def create_metal(sampler: Sampler) -> Material:
    colour = sampler.choose_item([(190, 192, 196), (190, 192, 196), (210, 170, 95), (70, 70, 74)])
    return create_material(sampler, np.array(colour, float), finish="metal")


def compute_normals(heights: Array) -> Array:
    """Returns the x and y of the unit normals of the float32 height field, (H, W, 2)."""
    slope_x = cv2.Sobel(heights, cv2.CV_32F, 1, 0, scale=-1 / 8)
    slope_y = cv2.Sobel(heights, cv2.CV_32F, 0, 1, scale=-1 / 8)
    length = np.sqrt(1 + slope_x**2 + slope_y**2)
    return cv2.merge([slope_x / length, slope_y / length])


def inflate_mask(mask: Array, roundness: float) -> Array:
    """Returns a height field whose bevel spans the fraction `roundness` of the inner radius."""
    padded = cv2.copyMakeBorder(
        (mask > 100).astype(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=[0]
    )
    distances = cv2.distanceTransform(padded, cv2.DIST_L2, 5)[1:-1, 1:-1]
    radius = max(1.0, float(distances.max()) * roundness)
    depths = np.minimum(distances, radius)
    heights = np.sqrt(depths * (2 * radius - depths))
    # The wide blur removes the crease along the medial axis.
    blend = depths / radius
    smoothed = blur_image(heights, 0.7 + 0.2 * radius)
    return blur_image(heights + np.sqrt(blend) * (smoothed - heights), 0.8 + 0.02 * radius)
