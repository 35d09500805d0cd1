"""GCA's augmentation (Li and Lu 2020): its settings, and the parameters of one sample.

All geometric steps are folded into one matrix, so that only the crop has to be rendered.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mattekit.core.settings import check_field_types
from mattekit.core.validation import require
from mattekit.data.pools import Foreground

AffineMatrix = NDArray[np.float64]  # 3×3, for (x, y, 1), with pixel centres at integers
Shape = tuple[int, ...]

_RESIZE_TARGET = 640
_MIN_ROTATED_SIZE = 1024


@dataclass(frozen=True)
class Augmentation:
    """Augmentation settings for every composition style. The defaults are GCA's."""

    enabled: bool = True  # if false, only the trimap, the crop and compositing remain
    resize: float = 0.25  # probability of resizing the foreground to 640×640 first
    rotation: float = 30.0  # maximum angle, in degrees
    rotate_small: bool = False  # GCA rotates only foregrounds of 1024 pixels or more
    shear: float = 10.0
    scale: tuple[float, float] = (0.8, 1.25)
    flip_vertical: bool = True
    hue: float = 40.0  # maximum shift, in degrees
    trimap: tuple[int, int] = (1, 29)  # diameters of the two erosions
    interpolation: Literal["nearest", "linear"] = "nearest"
    realism: float = 0.0  # probability of each of low light, blur, sharpening, noise and JPEG
    defocus: float = 0.0  # probability of blurring the foreground and its matte
    motion: float = 0.0  # probability of motion blur on the foreground and its matte
    scenery: float = 0.0  # probability of background blur, and of a tint towards the subject
    loose: float = 0.0  # probability of a large unknown patch, as in manually painted trimaps
    zoom: tuple[float, float] = (0.0, 0.0)  # 1 gives the foreground the crop's area; 0 is off

    def __post_init__(self) -> None:
        check_field_types(self, "augment")
        for name in ("resize", "realism", "defocus", "motion", "scenery", "loose"):
            require(0 <= getattr(self, name) <= 1, f"augment.{name} must be from 0 to 1")
        require(0 < self.scale[0] <= self.scale[1], "augment.scale must be [low, high], above 0")
        is_zoom_valid = self.zoom == (0, 0) or 0 < self.zoom[0] <= self.zoom[1]
        require(is_zoom_valid, "augment.zoom must be [low, high], above 0, or [0, 0]")
        require(1 <= self.trimap[0] <= self.trimap[1], "augment.trimap must be [low, high], from 1")
        require(0 <= self.shear < 90, "augment.shear must be at least 0 and below 90")
        require(min(self.rotation, self.hue) >= 0, "augment.rotation and hue cannot be negative")


@dataclass(frozen=True)
class AugmentationParameters:
    """The sampled geometry, trimap and colour parameters of one sample."""

    canvas: tuple[int, int]  # height and width of the full-size sample
    matrix: AffineMatrix  # from the top foreground's pixels to the canvas
    corner: tuple[int, int]  # top and left of the crop
    erosions: tuple[int, int]  # for the foreground and the background
    jitter: tuple[float, float, float] | None  # hue in degrees; saturation and value from −1 to 1


def make_resize_matrix(source: Shape, target: Shape) -> AffineMatrix:
    """Returns the matrix that resizes an image from `source` to `target` (height, width)."""
    x, y = target[1] / source[1], target[0] / source[0]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def sample_augmentation(
    layers: Sequence[Foreground], size: int, settings: Augmentation, rng: Generator
) -> AugmentationParameters:
    """Samples the parameters of one composite.

    Args:
        layers: One foreground, or two with the top one first.
        size: The crop's side, in pixels.
        settings: The ranges to sample from.
        rng: The sample's random generator.
    """
    height, width = original_shape = layers[0].rgba.shape[:2]
    if settings.enabled and rng.random() < settings.resize:
        height = width = _RESIZE_TARGET
    if settings.enabled and settings.zoom[0]:
        factor = np.exp(rng.uniform(*np.log(settings.zoom))) * size / np.sqrt(height * width)
        height, width = max(1, round(height * factor)), max(1, round(width * factor))
    matrix = make_resize_matrix(original_shape, (height, width))
    if settings.enabled:
        matrix = _sample_affine(height, width, settings, rng) @ matrix
    if min(height, width) <= size:
        ratio = 1.1 * size / min(height, width)
        upscaled_shape = (int(height * ratio + 0.5), int(width * ratio + 0.5))
        matrix = make_resize_matrix((height, width), upscaled_shape) @ matrix
        (height, width) = upscaled_shape

    # Centre the crop on an edge pixel, or as near to one as the canvas allows.
    points = _sample_edge_points(layers, rng) @ matrix[:2, :2].T + matrix[:2, 2]
    corners, limits = np.round(points[:, ::-1]) - size // 2, np.array([height, width]) - size
    inside = corners[((corners >= 0) & (corners <= limits)).all(axis=1)]
    visible = corners[((points >= 0) & (points < (width, height))).all(axis=1)]
    options = inside if len(inside) >= 10 else visible
    corner = options[rng.integers(len(options))] if len(options) else rng.integers(limits + 1)
    top, left = np.clip(corner, 0, limits).astype(int).tolist()

    inner, outer = rng.integers(settings.trimap[0], settings.trimap[1] + 1, 2).tolist()
    jitter = (rng.uniform(-settings.hue, settings.hue), rng.uniform(-1, 1), rng.uniform(-1, 1))
    return AugmentationParameters(
        (height, width), matrix, (top, left), (inner, outer), jitter if settings.enabled else None
    )


def _sample_affine(height: int, width: int, settings: Augmentation, rng: Generator) -> AffineMatrix:
    is_rotated = settings.rotate_small or max(height, width) >= _MIN_ROTATED_SIZE
    angle = np.radians(rng.uniform(-settings.rotation, settings.rotation)) * is_rotated
    sheared = angle + np.radians(rng.uniform(-settings.shear, settings.shear))
    flips = np.where(rng.random(2) < (0.5, 0.5 * settings.flip_vertical), -1, 1)
    rotation = np.array([[np.cos(sheared), -np.sin(sheared)], [np.sin(angle), np.cos(angle)]])
    matrix, centre = np.eye(3), np.array([width - 1, height - 1]) / 2
    matrix[:2, :2] = rotation * flips * rng.uniform(*settings.scale, 2)
    matrix[:2, 2] = centre - matrix[:2, :2] @ centre
    return matrix


def _sample_edge_points(layers: Sequence[Foreground], rng: Generator) -> AffineMatrix:
    """Returns edge pixels of the combined matte, (N, 2), in the top foreground's coordinates."""
    if len(layers) == 1:
        return layers[0].edge_points
    point_sets, max_fraction = [], max(layer.edge_fraction for layer in layers)
    for layer, other in (layers, layers[::-1]):
        if not len(layer.edge_points):
            continue
        count = round(512 * layer.edge_fraction / max_fraction)
        points = layer.edge_points[rng.integers(len(layer.edge_points), size=count)]
        normalised = (points + 0.5) / layer.rgba.shape[1::-1]
        x, y = (normalised * other.rgba.shape[1::-1]).astype(int).T
        point_sets.append(normalised[other.rgba[y, x, 3] < 255] * layers[0].rgba.shape[1::-1] - 0.5)
    return np.concatenate(point_sets) if point_sets else np.empty((0, 2))
