"""Surfaces of revolution: bottles, jars, cups and vases, opaque or of clear glass."""

import cv2
import numpy as np

from mattekit.data.scenes.canvas import Canvas, draw_polyline, fill_polygon, to_opaque
from mattekit.data.scenes.geometry import Array, create_ellipse, smooth_curve
from mattekit.data.scenes.layers import (
    apply_mask,
    blur_image,
    clip_to_uint8,
    composite_layer,
    fill_image,
    get_alpha,
    get_size,
)
from mattekit.data.scenes.lettering import create_printed_face
from mattekit.data.scenes.materials import Material, create_material, create_metal
from mattekit.data.scenes.sampler import Sampler

_TOP, _AXIS = 170, 500
_MIN_GLASS_ALPHA = 0.4
# The range of radius / height, the cap's fraction of the height, and (level, radius) knots.
_PROFILES = {
    "bottle": (
        (0.12, 0.22),
        0.1,
        [(0, 0.33), (0.2, 0.33), (0.27, 0.4), (0.38, 1), (0.46, 1), (0.97, 1), (1, 0.9)],
    ),
    "flask": (
        (0.18, 0.42),
        0.21,
        [(0, 0.45), (0.2, 0.45), (0.22, 0.45), (0.23, 1), (0.32, 1), (0.97, 1), (1, 0.94)],
    ),
    "jar": (
        (0.28, 0.6),
        0.16,
        [(0, 0.88), (0.15, 0.88), (0.18, 0.85), (0.24, 1), (0.32, 1), (0.95, 1), (1, 0.88)],
    ),
    "can": ((0.18, 0.36), 0, [(0, 0.86), (0.02, 0.86), (0.07, 1), (0.12, 1), (0.95, 1), (1, 0.86)]),
    "cup": ((0.28, 0.52), 0, [(0, 1), (0.5, 0.95), (0.95, 0.85), (1, 0.75)]),
    "pot": ((0.42, 0.65), 0, [(0, 1), (0.2, 1), (0.22, 0.92), (0.95, 0.72), (1, 0.68)]),
    "bowl": ((0.7, 1.2), 0, [(0, 1), (0.5, 0.92), (0.9, 0.5), (1, 0.45)]),
    "vase": (
        (0.22, 0.55),
        0,
        [(0, 0.5), (0.12, 0.3), (0.35, 0.75), (0.6, 1.1), (0.85, 0.9), (1, 0.55)],
    ),
    "goblet": (
        (0.17, 0.3),
        0,
        [
            (0, 0.8),
            (0.3, 1.05),
            (0.47, 0.8),
            (0.54, 0.09),
            (0.6, 0.08),
            (0.93, 0.08),
            (0.97, 0.15),
            (1, 0.8),
        ],
    ),
}


class _Lathe:
    """The profile of a vessel, with one radius for each pixel row, seen from slightly above."""

    def __init__(self, sampler: Sampler, shape: str) -> None:
        aspect_range, self.cap_fraction, knots = _PROFILES[shape]
        aspect = sampler.sample_uniform(*aspect_range)
        self.height = int(min(680, 270 / aspect))
        curve = smooth_curve(knots)
        levels = np.linspace(0, 1, self.height)
        variation = 0.13 if shape == "vase" else 0.03
        gains = 1 + variation * sampler.sample_noise((1, 4), (1, self.height))[:, 0].clip(-1.5, 1.5)
        self.radii = np.interp(levels, curve[:, 0], curve[:, 1]) * gains * aspect * self.height
        self.tilt = sampler.sample_uniform(0.02, 0.45 if shape == "bowl" else 0.28)
        half_width = int(self.radii.max()) + 8
        self.origin = _AXIS - half_width, 0
        self.size = 2 * half_width, min(1000, _TOP + self.height + int(half_width * self.tilt) + 8)

    def create_ring(self, level: float, scale: float = 1.0) -> Array:
        row = int(level * (self.height - 1))
        return create_ellipse(
            (_AXIS, _TOP + row), self.radii[row] * scale * np.array([1, self.tilt])
        )

    def create_mask(
        self, start: float = 0.0, stop: float = 1.0, scale: float = 1.0, solid: bool = True
    ) -> Array:
        """Returns the mask between two levels; unless `solid`, that of the front surface."""
        mask = np.zeros(self.size[::-1], np.uint8)
        rows = np.arange(int(start * (self.height - 1)), int(stop * (self.height - 1)) + 1)
        right = np.column_stack([self.radii[rows] * scale, rows + _TOP])
        outline = np.vstack([right, right[::-1] * (-1, 1)])
        fill_polygon(mask, outline + np.array([self.size[0] / 2, 0]), [255])
        fill_polygon(mask, self.create_ring(stop, scale) - self.origin, [255])
        fill_polygon(mask, self.create_ring(start, scale) - self.origin, [255 if solid else 0])
        return mask

    def compute_normals(self) -> Array:
        """Returns the x and y of the normals, at a third of `size`."""
        rows = np.clip(np.arange(1, self.size[1], 3) - _TOP, 0, self.height - 1)
        columns = np.linspace(-0.5, 0.5, self.size[0] // 3) * self.size[0]
        sines = np.clip(columns / self.radii[rows, None], -1, 1).astype(np.float32)
        slopes = np.gradient(self.radii)[rows, None].astype(np.float32) * (
            rows[:, None] < self.height * 0.96
        )
        lengths = np.hypot(1, slopes)
        return blur_image(
            cv2.merge([sines / lengths, -slopes / lengths - 0.2 * np.sqrt(1 - sines**2)]), 1
        )

    def draw_section(
        self, canvas: Canvas, material: Material, mask: Array, albedo: Array | None = None
    ) -> None:
        left, top, width, height = cv2.boundingRect(mask)
        rows, columns = slice(top, top + height), slice(left, left + width)
        normals = self.compute_normals()[
            top // 3 : (top + height) // 3 + 1, left // 3 : (left + width) // 3 + 1
        ]
        albedo = None if albedo is None else cv2.resize(albedo, (width, height))
        layer = apply_mask(material.shade(normals, (width, height), albedo), mask[rows, columns])
        composite_layer(canvas.layer, layer, self.origin[0] + left, top)

    def draw_label(self, canvas: Canvas, material: Material, colour: Array | None) -> None:
        sampler = canvas.sampler
        start, stop = sampler.sample_uniform(0.3, 0.5), sampler.sample_uniform(0.72, 0.93)
        face = create_printed_face(sampler, (300, 280), colour)
        self.draw_section(canvas, material, self.create_mask(start, stop, solid=False), face)

    def draw_cap(self, canvas: Canvas) -> None:
        sampler = canvas.sampler
        material = create_metal(sampler) if sampler.flip_coin(0.4) else create_material(sampler)
        self.draw_section(canvas, material, self.create_mask(0, self.cap_fraction, 1.05))
        fill_polygon(canvas.layer, self.create_ring(0, 1.04), to_opaque(material.colour * 0.9 + 12))
        if self.radii[0] < 90 and sampler.flip_coin(0.35):
            nozzle = [
                (_AXIS, _TOP),
                (_AXIS, _TOP - 75),
                (_AXIS - sampler.sample_uniform(30, 110), _TOP - 68),
            ]
            canvas.draw_tube(nozzle, sampler.sample_uniform(22, 40), material)


def draw_vessel(sampler: Sampler, shape: str | None = None) -> Array:
    """Returns a layer with an opaque vessel, with optional handles, spout, label and cap."""
    shape = shape or sampler.choose_weighted(
        {
            "bottle": 2,
            "flask": 3,
            "jar": 2,
            "can": 2,
            "cup": 4,
            "bowl": 1.5,
            "vase": 4,
            "goblet": 0.7,
        }
    )
    canvas, lathe = Canvas(sampler), _Lathe(sampler, shape)
    is_white = sampler.flip_coin(0.25)
    material = create_material(sampler, sampler.rng.uniform(228, 238, 3) if is_white else None)
    if shape in ("cup", "vase") and sampler.flip_coin(0.75 if shape == "cup" else 0.4):
        side, middle = sampler.choose_item([-1, 1]), lathe.height // 2
        anchors = [
            (_AXIS + side * lathe.radii[row] * 0.85, _TOP + row)
            for row in (middle * 2 // 5, middle * 8 // 5)
        ]
        reach = _AXIS + side * (lathe.radii[middle] + sampler.sample_uniform(110, 190))
        handle = [
            anchors[0],
            (reach, anchors[0][1] - 30),
            (reach, anchors[1][1] - sampler.sample_uniform(0, 90)),
            anchors[1],
        ]
        canvas.draw_tube(smooth_curve(handle), sampler.sample_uniform(22, 58), material)
        if shape == "vase":
            spout = np.array([(0.5, 1.4), (1.3, 1.3), (1.3, 0.7), (1.55, 0.5)]) * (
                -side * lathe.radii[middle],
                middle,
            )
            canvas.draw_tube(smooth_curve(spout + np.array([_AXIS, _TOP])), 48, material)
    lathe.draw_section(canvas, material, lathe.create_mask())
    if shape not in ("vase", "goblet", "bowl", "pot") and sampler.flip_coin(
        0.35 if shape == "cup" else 0.85
    ):
        lathe.draw_label(canvas, material, material.colour if sampler.flip_coin(0.5) else None)
    if lathe.cap_fraction:
        lathe.draw_cap(canvas)
        return canvas.crop_layer()
    interior = create_material(sampler, material.colour * sampler.sample_uniform(0.5, 0.95))
    canvas.draw_part(lathe.create_ring(0), interior, 0.6)
    canvas.draw_line(lathe.create_ring(0), sampler.sample_uniform(3, 12), material.colour * 1.1)
    if shape == "bowl" and sampler.flip_coin(0.6):
        fruit, radius = create_material(sampler), sampler.sample_uniform(25, 70)
        for row in np.linspace(-radius, 0, 12):
            centre = _AXIS + sampler.sample_uniform(-1, 1) * (lathe.radii[0] - radius), _TOP + row
            canvas.draw_part(create_ellipse(centre, radius), fruit)
    return canvas.crop_layer()


def draw_glass(sampler: Sampler) -> Array:
    """Returns a layer with a clear vessel. `add_refraction` completes it in the scene."""
    shape = sampler.choose_weighted(
        {"bottle": 2, "flask": 2, "jar": 3, "cup": 2, "goblet": 3, "vase": 1}
    )
    canvas, lathe = Canvas(sampler), _Lathe(sampler, shape)
    tint = np.array(
        sampler.choose_item([(1, 1, 1)] * 6 + [(0.85, 1, 0.95), (0.9, 0.5, 0.1), (0.3, 0.7, 0.25)])
    )
    mask, normals = lathe.create_mask(), lathe.compute_normals()
    reduced = cv2.resize(mask, get_size(normals))
    distances = cv2.distanceTransform((reduced > 128).astype(np.uint8), cv2.DIST_L2, 3)
    rim = np.exp(-np.maximum(distances - 1, 0) / sampler.sample_uniform(1, 4))
    # Reflections of the room are streaks that follow the curvature.
    environment = sampler.sample_noise((sampler.sample_integer(10, 24), 4), (64, 64))
    coordinates = (normals + 1) * 31.5
    rows = np.broadcast_to(np.linspace(0, 20, len(normals), dtype=np.float32)[:, None], rim.shape)
    streaks = cv2.remap(
        environment, coordinates[..., 0], coordinates[..., 1] * 0.6 + rows, cv2.INTER_LINEAR
    )
    highlights = np.clip((streaks - sampler.sample_uniform(0.8, 1.5)) * 2.5, 0, 0.9)
    density = 0.09 if tint.min() > 0.8 else sampler.sample_uniform(0.6, 0.95)
    opacity = np.clip(density + 0.85 * rim + 0.3 * normals[..., 0] ** 4 + highlights, 0, 1)
    level = sampler.sample_uniform(70, 200)
    brightness = np.clip(level + 65 * streaks, 10, 255)
    colour = clip_to_uint8(brightness[..., None] * tint + 255 * highlights[..., None])
    body = apply_mask(
        cv2.resize(colour, lathe.size),
        cv2.multiply(cv2.resize(clip_to_uint8(opacity * 255), lathe.size), mask, scale=1 / 255),
    )
    gloss = create_material(sampler, pattern="plain", finish="gloss")
    if sampler.flip_coin(0.55):
        liquid = np.array(
            sampler.choose_item(
                [
                    (90, 8, 20),
                    (215, 140, 40),
                    (235, 200, 110),
                    (240, 150, 130),
                    sampler.sample_colour(),
                ]
            ),
            float,
        )
        start, stop = (
            (sampler.sample_uniform(0.15, 0.35), 0.52)
            if shape == "goblet"
            else (sampler.sample_uniform(0.25, 0.6), 0.94)
        )
        lathe.draw_section(
            canvas, gloss, lathe.create_mask(start, stop, 0.95), fill_image((2, 2), liquid)
        )
        fill_polygon(canvas.layer, lathe.create_ring(start, 0.95), to_opaque(liquid * 0.8 + 30))
    composite_layer(canvas.layer, body, *lathe.origin)
    for ring_level in (0, 0.012, 0.95, 0.975, 1) if shape != "goblet" else (0, 1):
        ring_colour = tint * np.clip(level + sampler.sample_uniform(-60, 90), 0, 255)
        draw_polyline(
            canvas.layer,
            lathe.create_ring(ring_level, 0.98),
            sampler.sample_uniform(1.5, 5),
            to_opaque(ring_colour),
        )
    if lathe.cap_fraction and sampler.flip_coin(0.5):
        lathe.draw_label(canvas, gloss, None)
    if lathe.cap_fraction and sampler.flip_coin(0.85):
        lathe.draw_cap(canvas)
    return canvas.crop_layer()


def add_refraction(subject: Array, backdrop: Array) -> Array:
    """Returns `subject` with at least 0.4 alpha in clear glass, coloured by displaced backdrop."""
    alpha = get_alpha(subject)
    silhouette = cv2.erode(cv2.convertScaleAbs(alpha, alpha=16), np.ones((3, 3), np.uint8))
    refracted = cv2.warpAffine(
        blur_image(backdrop, 3),
        np.array([[1.0, 0, 0], [0, 1, 9]]),
        get_size(backdrop),
        borderMode=cv2.BORDER_REFLECT,
    )
    layer = apply_mask(refracted, cv2.convertScaleAbs(silhouette, alpha=_MIN_GLASS_ALPHA))
    composite_layer(layer, subject)
    return layer
