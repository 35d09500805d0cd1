"""Synthetic strands with an exact matte, added to the hair of a real head.

Masks and pseudo-labels make semi-transparent hair opaque, and networks learn that error. The
labelled outline of the hair is therefore eroded, and replaced by strands in the hair's colours.
"""

from dataclasses import astuple, dataclass

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.core.validation import check_type, require
from mattekit.data.textures import generate_noise
from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image, to_float32, to_uint8


@dataclass(frozen=True)
class Hairstyle[T]:
    """Lengths are in pixels, for a head about 300 pixels wide."""

    lock_count: T
    lock_size: T  # strands per lock
    length: T
    thickness: T  # of a strand
    spread: T  # the width of a lock
    bend: T  # in radians, over a strand's length
    curl_radius: T
    gravity: T


_Range = tuple[float, float]
# Each style's probability, and the ranges from which its settings are sampled log-uniformly.
# fmt: off
_STYLES: dict[str, tuple[float, Hairstyle[_Range]]] = {
    "flyaway": (0.27, Hairstyle((15, 350), (1, 1), (25, 150), (0.12, 0.6), (1, 2), (0.3, 1.6), (0.01, 2), (0.01, 0.6))),  # noqa: E501
    "wisps": (0.22, Hairstyle((8, 70), (2, 12), (35, 190), (0.15, 0.7), (1.5, 7), (0.15, 0.9), (0.01, 3), (0.05, 2))),  # noqa: E501
    "locks": (0.19, Hairstyle((5, 45), (15, 70), (35, 230), (0.3, 1), (1.5, 8), (0.1, 0.7), (0.01, 2), (0.05, 2.5))),  # noqa: E501
    "spikes": (0.08, Hairstyle((40, 250), (4, 14), (14, 55), (0.3, 1), (1, 4), (0.05, 0.4), (0.01, 0.1), (0.01, 0.2))),  # noqa: E501
    "curls": (0.08, Hairstyle((15, 110), (5, 28), (35, 140), (0.25, 0.9), (1, 4), (0.2, 0.8), (3, 13), (0.05, 2))),  # noqa: E501
    "coils": (0.07, Hairstyle((300, 1200), (1, 3), (12, 55), (0.2, 0.8), (0.5, 2), (0.4, 1.5), (1, 4), (0.01, 0.1))),  # noqa: E501
    "veil": (0.09, Hairstyle((20, 90), (8, 30), (90, 280), (0.1, 0.35), (6, 22), (0.08, 0.6), (0.01, 3), (1, 5))),  # noqa: E501
}
# Strands along the outline, which cover the eroded edge.
_FRINGE: Hairstyle[_Range] = Hairstyle((60, 200), (5, 14), (35, 90), (0.35, 1), (1.5, 5), (0.1, 0.5), (0.01, 1.5), (0.01, 0.6))  # noqa: E501
# fmt: on
_CELL_SIZE = 4  # the cell size, in pixels, of the grid of strand roots
_REFERENCE_AREA = 600 * 800  # the area of a photo whose head is about 300 pixels wide


@dataclass(frozen=True)
class _Scalp:
    """Maps with one value per grid cell."""

    colour: Float32Array  # (h, w, 3)
    normal_angle: Float32Array  # the outline's normal, in radians
    rim: Float32Array  # 1 just inside the outline, where it does not face down
    hair_likelihood: Float32Array  # in [0, 1]: similarity to the colour at the top of the head

    @classmethod
    def from_layer(cls, layer: Float32Array, scale: float) -> _Scalp:
        grid = resize_image(layer, *(max(2, length // _CELL_SIZE) for length in layer.shape[:2]))
        grid = cv2.GaussianBlur(grid, (0, 0), 2 * scale)
        colour, alpha = grid[..., :3] / (grid[..., 3:] + 1e-4), grid[..., 3]
        gradient_y, gradient_x = np.gradient(alpha)
        normal_angle = np.arctan2(-gradient_y, -gradient_x)
        rows = np.linspace(0, 1, len(alpha))[:, None]
        rim = (alpha > 0.7) * (alpha < 0.97) * (np.sin(normal_angle) < 0.5) * (rows < 0.85) + 1e-30
        top_weight = rim * np.exp(-25 * rows)
        top_colour = (colour * top_weight[..., None]).sum((0, 1)) / top_weight.sum()
        hair_likelihood = np.exp(-np.square(colour - top_colour).sum(2) / 0.04)
        return cls(colour, normal_angle, rim, hair_likelihood.astype(np.float32))


def grow_hair(rgba: UInt8Array, rng: Generator) -> UInt8Array:
    """Returns a copy of a foreground with synthetic strands on the outline of its hair.

    Args:
        rgba: A head-and-shoulders cut-out with straight colour, (H, W, 4), uint8.
        rng: Determines the hairstyle.
    """
    check_type("rgba", rgba, np.ndarray, "a NumPy array")
    check_type("rng", rng, Generator, "a NumPy Generator")
    require(rgba.shape[2:] == (4,) and rgba.dtype == np.uint8, "rgba: must be H×W×4, of uint8")
    if not (rgba[..., 3] > 127).any():
        return rgba
    scale, layer = (rgba[..., 3].size / _REFERENCE_AREA) ** 0.5, to_float32(rgba)
    colours = layer[..., :3].copy()
    layer[..., :3] *= layer[..., 3:]
    layer *= _compute_erosion_mask(layer, _Scalp.from_layer(layer, scale), scale, rng)[..., None]
    scalp = _Scalp.from_layer(layer, scale)
    probabilities, styles = zip(*_STYLES.values(), strict=True)
    selected = rng.choice(len(styles), rng.integers(1, 4), p=probabilities)
    blur_sigma = rng.uniform(0.3, 0.7) if rng.random() < 0.7 else rng.uniform(0.7, 2.2)
    for ranges in (_FRINGE, *(styles[index] for index in selected)):
        style = Hairstyle(*np.exp(rng.uniform(*np.log(astuple(ranges)).T)).tolist())
        is_fringe = ranges is _FRINGE
        weights = scalp.rim * (scalp.hair_likelihood + 1e-9)
        noise_gain = rng.uniform(0, 0.7 if is_fringe else 3)
        weights = (weights * np.exp(noise_gain * _generate_field(weights.shape, 8, rng))).ravel()
        roots = rng.choice(len(weights), round(style.lock_count), p=weights / weights.sum())
        comb_angle = rng.uniform(1.0, 1.5) if is_fringe else rng.uniform(0.2, 1.45)
        points = _sample_strands(style, roots, scalp, comb_angle, scale, rng)
        tints = np.repeat(scalp.colour.reshape(-1, 3)[roots], round(style.lock_size), 0)
        shading = _shade_strands(style, points, tints, scale, rng)
        strands = _splat_points(points, *shading, layer.shape[:2])
        strands = cv2.GaussianBlur(strands, (0, 0), blur_sigma * rng.uniform(0.8, 1.25))
        layer = cv2.add(strands, cv2.multiply(layer, cv2.merge([1 - strands[..., 3]] * 4)))
    alpha = layer[..., 3:]
    return to_uint8(np.dstack([(layer[..., :3] + 1e-4 * colours) / (alpha + 1e-4), alpha]))


def _generate_field(shape: tuple[int, ...], cells: int, rng: Generator) -> Float32Array:
    return cv2.resize(generate_noise(4 * cells, cells, rng), shape[1::-1])


def _compute_erosion_mask(
    layer: Float32Array, scalp: _Scalp, scale: float, rng: Generator
) -> Float32Array:
    """Returns a (H, W) mask that is 0 on the outer hair, where the old background shows through."""
    shape = layer.shape[:2]
    hair_mask = cv2.dilate((scalp.rim * scalp.hair_likelihood).astype(np.float32), np.ones((9, 9)))
    hair_mask = np.clip(3 * hair_mask - 0.8, 0, 1)
    hair_mask = resize_image(cv2.GaussianBlur(hair_mask, (0, 0), 2), *shape)
    depth = cv2.distanceTransform((layer[..., 3] > 0.6).view(np.uint8), cv2.DIST_L2, 3).clip(0, 1e4)
    erosion_depth = scale * rng.uniform(3, 10) * np.exp(0.4 * _generate_field(shape, 24, rng))
    coverage = np.clip((depth - erosion_depth * hair_mask) / (scale * rng.uniform(1.5, 5)), 0, 1)
    return np.asarray(1 + (coverage - 1) * np.minimum(4 * hair_mask, 1), np.float32)


def _sample_waves(count: int, t: Float32Array, cycle_count: float, rng: Generator) -> Float32Array:
    """Returns smooth random curves, (count, K), over the curve parameter `t` in [0, 1]."""
    phase, frequency = rng.random((2, count, 3, 1), np.float32)
    amplitudes = rng.standard_normal((count, 3, 1), np.float32)
    return (amplitudes * np.sin(6.3 * phase + t * (2 * frequency + 0.3) * cycle_count)).sum(1)


def _sample_strands(
    style: Hairstyle[float],
    roots: Float32Array,
    scalp: _Scalp,
    comb_angle: float,
    scale: float,
    rng: Generator,
) -> Float32Array:
    """Returns strand points as x + iy, (N, K). `comb_angle` is relative to the outline normal."""
    lock_count, lock_size, cycle_count = len(roots), round(style.lock_size), style.length / 45
    count = lock_count * lock_size
    t = np.linspace(0, 1, int(np.clip(1.3 * style.length * scale, 12, 256)), dtype=np.float32)

    def sample_normal(rows: int) -> Float32Array:
        return rng.standard_normal((rows, 1), np.float32)

    def repeat_per_strand(values: Float32Array) -> Float32Array:
        return np.repeat(values, lock_size, 0)

    normal_angle = scalp.normal_angle.ravel()[roots, None]
    side = np.sign(np.cos(normal_angle) + 0.25 * sample_normal(lock_count))  # away from the crown
    bend = side * t * (0.6 + sample_normal(lock_count))
    bend = bend + 0.6 * _sample_waves(lock_count, t, cycle_count, rng)
    heading = normal_angle + side * comb_angle + 0.25 * sample_normal(lock_count)
    heading = repeat_per_strand(heading + style.bend * bend)
    deviation = np.exp(0.9 * sample_normal(count)) * rng.uniform(0.02, 0.16)
    heading += deviation * t * (_sample_waves(count, t, cycle_count, rng) + sample_normal(count))
    direction = _to_unit_vectors(heading) + t * style.gravity * complex(rng.normal(0, 0.5), 1)
    direction /= np.abs(direction) + 1e-6

    length = repeat_per_strand(np.exp(0.4 * sample_normal(lock_count)))
    length = length * rng.uniform(0.5, 1, (count, 1))
    step = np.minimum(length * style.length * scale / len(t), 1.3).astype(np.float32)
    rows, columns = np.divmod(roots, scalp.rim.shape[1]) + rng.random((2, lock_count))
    start = repeat_per_strand(_CELL_SIZE * (columns + 1j * rows)[:, None]).astype(np.complex64)
    spread = style.spread * scale * (1 - rng.uniform(-0.3, 0.9) * t)
    jitter = (sample_normal(count) + 1j * sample_normal(count)) * spread
    points = start + (direction * step).cumsum(1) + jitter

    phase, frequency = rng.random((2, lock_count, 1), np.float32)
    angle = 6.3 * phase + t * style.length / (style.curl_radius + 1) * (0.5 + frequency)
    curl = 1j * direction * _to_unit_vectors(repeat_per_strand(angle) + 0.25 * sample_normal(count))
    return points + style.curl_radius * scale * np.minimum(4 * t, 1) * curl


def _to_unit_vectors(angles: Float32Array) -> Float32Array:
    return np.cos(angles) + 1j * np.sin(angles)


def _shade_strands(
    style: Hairstyle[float], points: Float32Array, tints: Float32Array, scale: float, rng: Generator
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Returns each point's colour, (3, N, K), its covered area, and its colour weight."""
    count, cycle_count = len(points), style.length / 45
    t = np.linspace(0, 1, points.shape[1], dtype=np.float32)
    width, brightness, depth_order = rng.standard_normal((3, count, 1), np.float32)
    wave = _sample_waves(count, t, cycle_count, rng)
    stride = np.minimum(np.abs(np.diff(points, axis=1, prepend=points[:, :1])), 2)
    taper = np.minimum(12 * t, 1) * np.minimum((1 - t) * rng.uniform(2, 8), 1)
    area = stride * style.thickness * scale**0.5 * np.exp(0.35 * width + 0.2 * wave) * taper

    lock_size = round(style.lock_size)
    lock_waves = _sample_waves(count // lock_size, t, cycle_count, rng)
    highlights = np.repeat(lock_waves, lock_size, 0) + wave[::-1]
    colour = tints.T[..., None] * np.exp(rng.uniform(0.08, 0.4) * (brightness + 0.5 * highlights))
    if rng.random() < 0.3:  # backlight
        glow_colour = np.array([1, rng.uniform(0.75, 1), rng.uniform(0.5, 1)], "f")[:, None, None]
        glow = rng.random((count, 1), np.float32) * rng.uniform(0, 0.55)
        colour += glow_colour * glow * np.minimum(3 * t, 1)
    return np.clip(colour, 0, 1), area, area * np.exp(1.5 * depth_order)


def _splat_points(
    points: Float32Array,
    colour: Float32Array,
    area: Float32Array,
    weight: Float32Array,
    shape: tuple[int, ...],
) -> Float32Array:
    """Splats points bilinearly into a premultiplied (H, W, 4) layer."""
    height, width = shape
    x, y = points.real.ravel(), points.imag.ravel()
    inside = (x >= 0) & (x < width - 1) & (y >= 0) & (y < height - 1)
    (dx, left), (dy, top) = np.modf(x[inside]), np.modf(y[inside])
    indices = top.astype(np.intp) * width + left.astype(np.intp)
    indices = (indices + np.array([0, 1, width, width + 1])[:, None]).ravel()
    bilinear = (np.stack([1 - dy, dy])[:, None] * np.stack([1 - dx, dx])).reshape(4, -1)
    sums = np.zeros((5, height * width), np.float32)
    for total, values in zip(sums, (*(colour * weight), weight, area), strict=True):
        np.add.at(total, indices, (bilinear * values.ravel()[inside]).astype(np.float32).ravel())
    alpha = 1 - np.exp(-1.2 * sums[4])
    planes = [*(sums[:3] * (alpha / (sums[3] + 1e-9))), alpha]
    return cv2.merge([plane.reshape(shape) for plane in planes])
