"""Synthetic foregrounds with exact mattes: hair, fur, nets, glass and solid shapes."""

from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.data.textures import generate_noise, generate_texture
from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image, to_float32, to_uint8

ForegroundType = Literal["hair", "fur", "net", "glass", "solid"]
TextureFactory = Callable[[], Float32Array]  # returns a new (S, S, 3) texture at each call

# Seed n has type n mod 18. Most are hair and hard edges, as real subjects are.
_COMMON_TYPES: tuple[ForegroundType, ...] = ("hair", "solid", "fur", "hair", "solid")
_RARE_TYPES: tuple[ForegroundType, ...] = ("net", "glass", "solid")
FOREGROUND_TYPES = tuple(name for rare in _RARE_TYPES for name in (*_COMMON_TYPES, rare))
_DARK_HAIR = [(0.06, 0.05, 0.05), (0.16, 0.11, 0.08), (0.33, 0.21, 0.13)]
_LIGHT_HAIR = [(0.52, 0.25, 0.12), (0.72, 0.57, 0.38), (0.72, 0.7, 0.68)]
_HAIR_COLOURS = np.array(_DARK_HAIR + _LIGHT_HAIR, np.float32)
_SUPERSAMPLING = 2  # shapes are drawn this much larger, then downsampled
_FRACTIONAL_BITS = 4  # OpenCV draws at sixteenths of a pixel


def synthesize_foreground(
    foreground_type: ForegroundType,
    size: int,
    rng: Generator,
    make_texture: TextureFactory | None = None,
) -> UInt8Array:
    """Returns a foreground with straight colour, (size, size, 4).

    Args:
        foreground_type: The material to draw.
        size: The side, in pixels.
        rng: Determines the shape and the colours.
        make_texture: Returns (size, size, 3) textures in [0, 1]. Procedural ones by default.
    """
    canvas = _Canvas(size, rng, make_texture or (lambda: generate_texture(size, rng)))
    _DRAW_FUNCTIONS[foreground_type](canvas)
    return canvas.to_rgba()


class _Canvas:
    """Accumulates premultiplied layers with the over operator."""

    def __init__(self, size: int, rng: Generator, make_texture: TextureFactory) -> None:
        self.size, self.rng, self.make_texture = size, rng, make_texture
        self.colour = np.zeros((size, size, 3), np.float32)
        self.alpha = np.zeros((size, size), np.float32)

    def add_layer(self, colour: Float32Array, alpha: Float32Array) -> None:
        self.colour += (colour - self.colour) * alpha[..., None]
        self.alpha += (1 - self.alpha) * alpha

    def rasterise(self, curves: Float32Array, thickness: int = 0) -> Float32Array:
        """Returns the coverage of (N, K, 2) polylines, filled if `thickness` is 0."""
        mask = np.zeros((self.size * _SUPERSAMPLING,) * 2, np.uint8)
        points = list(np.round(curves * _SUPERSAMPLING * 2**_FRACTIONAL_BITS).astype(np.int32))
        if thickness:
            cv2.polylines(mask, points, False, (255,), thickness, cv2.LINE_AA, _FRACTIONAL_BITS)
        else:
            cv2.fillPoly(mask, points, (255,), cv2.LINE_8, _FRACTIONAL_BITS)
        return to_float32(resize_image(mask, self.size, self.size))

    def sample_outline(self, radius: float, roughness: float) -> Float32Array:
        """Returns a closed curve around the centre, (K, 2), clockwise on screen."""
        rng, angles = self.rng, np.linspace(0, 2 * np.pi, 720, endpoint=False)
        frequencies = np.arange(2, 90)[:, None]
        amplitudes = rng.normal(0, roughness, frequencies.shape)
        amplitudes /= frequencies ** rng.uniform(1.3, 2.0)
        phases = rng.uniform(0, 2 * np.pi, frequencies.shape)
        waves = amplitudes * np.sin(frequencies * angles + phases)
        radii = radius * self.size * np.exp(waves.sum(0))
        return self.size / 2 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])

    def shade_rim(self, colour: Float32Array, alpha: Float32Array) -> Float32Array:
        """Darkens or brightens `colour` towards the outline of `alpha`."""
        rng = self.rng
        rim = np.clip(2 * (1 - cv2.GaussianBlur(alpha, (0, 0), rng.uniform(1, 8))), 0, 1)
        gain = rng.normal(-0.08, 0.15) + 0.18 * generate_noise(self.size, 5, rng)
        light = (rim * gain)[..., None]
        return np.clip(colour * (1 + light) + 0.5 * np.maximum(light, 0), 0, 1)

    def to_rgba(self) -> UInt8Array:
        """Returns straight-colour RGBA, after partial defocus and occasional motion blur."""
        rng, layers = self.rng, np.dstack([self.colour, self.alpha])
        sharp = cv2.GaussianBlur(layers, (0, 0), rng.uniform(0.3, 0.8))
        blurred = cv2.GaussianBlur(layers, (0, 0), np.exp(rng.uniform(-0.2, 1.3)))
        defocus = np.clip(generate_noise(self.size, 3, rng) + rng.normal(-0.1, 0.7), 0, 1)
        mixed = sharp + defocus[..., None] * (blurred - sharp)
        if rng.random() < 0.12:
            extent = np.exp(rng.uniform(1.8, 4.2)) * rng.uniform(0.3, 1, 2)
            mixed = np.asarray(cv2.blur(mixed, extent.round().astype(int).tolist()), np.float32)
        alpha = mixed[..., 3:]
        mean_colour = np.array(cv2.mean(self.colour)[:3], np.float32) / max(self.alpha.mean(), 1e-6)
        return to_uint8(np.dstack([(mixed[..., :3] + 1e-4 * mean_colour) / (alpha + 1e-4), alpha]))


def _draw_solid(canvas: _Canvas) -> None:
    rng = canvas.rng
    outline = canvas.sample_outline(rng.uniform(0.24, 0.36), rng.uniform(0.15, 0.6))
    corners = np.sort(rng.choice(len(outline), rng.integers(6, 30), replace=False))
    alpha = canvas.rasterise((outline[corners] if rng.random() < 0.25 else outline)[None])
    for _ in range(rng.integers(3)):  # gaps, as between an arm and the body
        gap = (canvas.sample_outline(0.07, 0.5) - canvas.size / 2) * rng.uniform(0.2, 1.5, 2)
        rotation = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2]
        gap = gap @ rotation + rng.uniform(0.25, 0.75, 2) * canvas.size
        alpha *= 1 - canvas.rasterise(gap[None])
    if rng.random() < 0.4:  # thin protrusions, such as fingers and straps
        protrusions = _sample_strands(canvas, outline, 5, 1, rng.uniform(30, 90), lean=0, curl=0.03)
        alpha = np.maximum(alpha, canvas.rasterise(protrusions, int(rng.integers(6, 50))))
    canvas.add_layer(canvas.shade_rim(canvas.make_texture(), alpha), alpha)


def _sample_strands(
    canvas: _Canvas,
    outline: Float32Array,
    lock_count: int,
    lock_size: int,
    length: float,
    lean: float,
    curl: float,
) -> Float32Array:
    """Returns (N, K, 2) curves rooted inside `outline`, at the angle `lean` to its normal."""
    rng, step_count = canvas.rng, 28
    roots = rng.integers(len(outline), size=lock_count)
    tangent = outline[(roots + 12) % len(outline)] - outline[roots - 12]
    normal_angle = np.arctan2(-tangent[:, 0], tangent[:, 1])
    depth = rng.uniform(0, 0.12 * length + 5, (lock_count, 1))
    starts = outline[roots] - depth * np.column_stack([np.cos(normal_angle), np.sin(normal_angle)])
    t = np.linspace(0, 1, step_count)

    def sample_bends(count: int) -> Float32Array:
        wave = np.sin(rng.uniform(0, 7, (count, 1)) + t * rng.uniform(2, 16, (count, 1)))
        return curl * (np.cumsum(rng.normal(0, 1, (count, step_count)), 1) + 4 * wave)

    heading = (normal_angle + lean + rng.normal(0, 0.25, lock_count))[:, None]
    heading = heading + sample_bends(lock_count)
    heading += t * np.sign(lean) * rng.uniform(0, length / canvas.size * 4, (lock_count, 1))
    count = lock_count * lock_size
    heading = (
        heading.repeat(lock_size, 0) + rng.normal(0, 0.07, (count, 1)) + 0.35 * sample_bends(count)
    )
    stride = (length / step_count * np.exp(rng.normal(0, 0.35, (lock_count, 1)))).repeat(
        lock_size, 0
    )
    stride *= rng.uniform(0.5, 1.1, (count, 1))
    offsets = stride[..., None] * np.stack([np.cos(heading), np.sin(heading)], axis=2)
    starts = starts.repeat(lock_size, 0) + rng.normal(0, rng.uniform(1, 4), (count, 2))
    return starts[:, None] + np.cumsum(offsets, axis=1)


def _draw_coat(
    canvas: _Canvas,
    base_colour: Float32Array,
    lock_count: float,
    length: float,
    lean: float,
    curl: float,
) -> None:
    """Draws a body under layers of strands, from dense and short to sparse, long and faint."""
    rng = canvas.rng
    outline = canvas.sample_outline(rng.uniform(0.2, 0.3), rng.uniform(0.1, 0.35))
    body = canvas.rasterise(outline[None])
    canvas.add_layer(base_colour, body)
    gain_sigma, backlight = rng.uniform(0.08, 0.35), max(0.0, rng.normal(0, 0.12))
    lock_size = int(rng.integers(2, 14))
    for depth in np.linspace(0, 1, 7).tolist():
        counts = (
            max(2, round(lock_count * (1 - 0.85 * depth))),
            max(1, round(lock_size * (1 - depth))),
        )
        layer_length, layer_lean = length * (0.55 + 0.7 * depth), lean * (1 - 0.3 * depth)
        curves = _sample_strands(canvas, outline, *counts, layer_length, layer_lean, curl)
        if depth < 0.7:  # repeat the strands inside the body, as its texture
            inner = (curves - canvas.size / 2) * rng.uniform(0.6, 0.95) + canvas.size / 2
            curves = np.concatenate([curves, inner])
        coverage = canvas.rasterise(curves, 1 if depth > 0.4 else int(rng.integers(1, 4)))
        opacity = rng.uniform(0.5, 1.1) - 0.2 * depth
        coverage *= np.clip(opacity + 0.15 * generate_noise(canvas.size, 24, rng), 0.1, 1)
        if rng.random() < 0.35:
            coverage = cv2.GaussianBlur(coverage, (0, 0), rng.uniform(0.6, 2.2))
        gain = np.exp(rng.normal(0.1 * depth, gain_sigma))
        colour = base_colour * np.float32(gain) + np.float32(backlight * depth)
        canvas.add_layer(np.clip(colour, 0, 1), coverage)


def _draw_hair(canvas: _Canvas) -> None:
    rng, size = canvas.rng, canvas.size
    is_natural = rng.random() < 0.75
    colour = _HAIR_COLOURS[rng.integers(len(_HAIR_COLOURS))] if is_natural else rng.random(3)
    light = np.exp(0.3 * generate_noise(size, 6, rng) + 0.12 * generate_noise(size, 40, rng))
    base_colour = np.clip(colour * light[..., None], 0, 1).astype(np.float32)
    lean = rng.choice([-1, 1]) * (rng.uniform(1.0, 1.5) if rng.random() < 0.65 else rng.random())
    curl = np.exp(rng.uniform(np.log(0.015), np.log(0.3)))
    lock_count, length = float(np.exp(rng.uniform(2.3, 4.6))), rng.uniform(30, 130)
    if rng.random() < 0.3:  # long, semi-transparent hair
        lock_count, length, lean = rng.uniform(50, 160), rng.uniform(110, 190), 0.6 * lean
    _draw_coat(canvas, base_colour, lock_count, length, lean, curl)


def _draw_fur(canvas: _Canvas) -> None:
    rng = canvas.rng
    base_colour = cv2.GaussianBlur(canvas.make_texture(), (0, 0), rng.uniform(0.5, 6))
    length = np.exp(rng.uniform(np.log(6), np.log(45)))
    lock_count, lean, curl = rng.uniform(60, 350), rng.normal(0, 0.6), rng.uniform(0.01, 0.12)
    _draw_coat(canvas, base_colour, lock_count, length, lean, curl)


def _draw_net(canvas: _Canvas) -> None:
    rng, size = canvas.rng, canvas.size
    spacing, rotation = np.exp(rng.uniform(np.log(4), np.log(30))), rng.uniform(0, np.pi)
    u, v = np.meshgrid(np.linspace(-size, size, 60), np.arange(-size, size, spacing))
    polylines = []
    for angle in (rotation, rotation + rng.uniform(0.9, 1.6)):
        x = u * np.cos(angle) - v * np.sin(angle)
        y = u * np.sin(angle) + v * np.cos(angle)
        polylines.append(np.stack([x, y], axis=2))
    points = np.concatenate(polylines)
    points += rng.uniform(0, 14) * np.sin(points[..., ::-1] / rng.uniform(25, 80)) + size / 2
    outline = canvas.sample_outline(0.33, 0.3)
    thickness = int(rng.integers(1, 2 + int(spacing) // 4))
    alpha = canvas.rasterise(points, thickness) * canvas.rasterise(outline[None])
    frame = canvas.rasterise(np.concatenate([outline, outline[:1]])[None], int(rng.integers(8, 80)))
    colour = cv2.GaussianBlur(canvas.make_texture(), (0, 0), 12)
    canvas.add_layer(colour, np.maximum(alpha * np.float32(rng.uniform(0.6, 1)), frame))


def _draw_glass(canvas: _Canvas) -> None:
    rng, size = canvas.rng, canvas.size
    body = canvas.rasterise(canvas.sample_outline(0.32, 0.25)[None])
    rim = np.clip(2 * (1 - cv2.GaussianBlur(body, (0, 0), rng.uniform(2, 12))), 0, 1)
    haze = rng.uniform(0.05, 0.5) + 0.1 * generate_noise(size, 5, rng) + rng.uniform(0.3, 0.9) * rim
    tint = np.float32(rng.uniform(0.5, 1) * (1 - rng.uniform(0, 0.6) * rng.random(3)))
    canvas.add_layer(np.asarray(tint), body * np.clip(haze, 0, 1))
    highlights = np.clip((generate_noise(size, 10, rng) - 1.2) * 4, 0, 1)
    canvas.add_layer(np.ones(3, np.float32), highlights * body)
    foot = canvas.sample_outline(0.1, 0.3)[None] + np.array([0, 0.25 * size])
    canvas.add_layer(np.asarray(tint), canvas.rasterise(foot))


_DRAW_FUNCTIONS = {
    "hair": _draw_hair,
    "fur": _draw_fur,
    "net": _draw_net,
    "glass": _draw_glass,
    "solid": _draw_solid,
}
