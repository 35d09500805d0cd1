"""Shadows and reflections, which are always background, and the camera's response."""

import cv2
import numpy as np

from mattekit.data.scenes.canvas import fill_polygon
from mattekit.data.scenes.geometry import Array, create_ellipse
from mattekit.data.scenes.layers import (
    blur_image,
    clip_to_uint8,
    composite_layer,
    get_alpha,
    get_size,
    multiply_image,
    resize_to_fit,
    rotate_layer,
)
from mattekit.data.scenes.plants import draw_branch
from mattekit.data.scenes.sampler import Sampler


def _darken_image(image: Array, shadow: Array, strength: float) -> None:
    image[:] = multiply_image(image, cv2.convertScaleAbs(shadow, alpha=-strength, beta=255))


def add_contact_shadow(sampler: Sampler, image: Array, layer: Array, strength: float) -> None:
    """Darkens `image` in place along the lowest part of the outline of `layer`."""
    alpha = get_alpha(layer)
    _, top, width, height = cv2.boundingRect(alpha)
    reach = max(2, min(width, height) * sampler.sample_uniform(0.08, 0.25))
    weights = np.interp(
        np.arange(len(alpha)), [top + height - reach, top + height - reach / 3], [0, 255]
    )
    base = cv2.multiply(
        alpha, cv2.repeat(clip_to_uint8(weights)[:, None], 1, alpha.shape[1]), scale=1 / 255
    )
    shadows = []
    for sigma in (sampler.sample_uniform(1.5, 4), sampler.sample_uniform(7, 20)):
        matrix = np.array([[1, 0, -sampler.light[0] * sigma], [0, 1, sigma * 0.7]])
        shadows.append(blur_image(cv2.warpAffine(base, matrix, get_size(base)), sigma))
    _darken_image(image, cv2.addWeighted(shadows[0], 0.7, shadows[1], 0.7, 0), strength)


def add_underbody_shadow(sampler: Sampler, image: Array, box: tuple[int, int, int, int]) -> None:
    """Darkens the floor under the whole width of `box` in place, as under a car."""
    left, top, width, height = box
    shadow = np.zeros(image.shape[:2], np.uint8)
    radii = width * sampler.sample_uniform(0.44, 0.54), height * sampler.sample_uniform(0.08, 0.16)
    fill_polygon(
        shadow,
        create_ellipse((left + width / 2, top + height - radii[1] * 0.6), radii, exponent=3.5),
        [255],
    )
    _darken_image(
        image, blur_image(shadow, sampler.sample_uniform(3, 13)), sampler.sample_uniform(0.6, 0.96)
    )


def add_cast_shadow(sampler: Sampler, image: Array, layer: Array, floor: int | None) -> None:
    """Casts the shadow of `layer` in place: from the row `floor`, or on a parallel wall if None."""
    if floor is None:
        offset = -sampler.light[:2] * sampler.sample_log_uniform(0.01, 0.12) * len(image)
        matrix = np.column_stack([np.eye(2), offset])
    else:
        squash = sampler.sample_uniform(0.1, 0.55) * sampler.choose_item([1, 1, -0.6])
        shear = sampler.light[0] * sampler.sample_uniform(0.5, 1.8)
        matrix = np.array([[1, shear, -shear * floor], [0, squash, floor * (1 - squash) - 4]])
    shadow = cv2.warpAffine(get_alpha(layer), matrix, get_size(image))
    _darken_image(
        image,
        blur_image(shadow, sampler.sample_log_uniform(0.9, 18)),
        sampler.sample_uniform(0.15, 0.72),
    )


def add_reflection(sampler: Sampler, image: Array, layer: Array, floor: int) -> None:
    """Mirrors `layer` about the row `floor` onto `image` in place, fading with distance."""
    mirrored = layer[max(0, 2 * floor - len(layer)) : floor][::-1]
    if mirrored.size and floor < len(layer):
        fade = sampler.sample_uniform(40, 150) * np.exp(
            -np.arange(len(mirrored)) / (len(layer) * sampler.sample_uniform(0.05, 0.35))
        )
        mirrored = multiply_image(
            mirrored, cv2.repeat(clip_to_uint8(fade)[:, None], 1, layer.shape[1])
        )
        composite_layer(
            image, blur_image(mirrored, sampler.sample_log_uniform(0.6, 5)), 0, floor - 2
        )


def add_leaf_shadow(sampler: Sampler, image: Array) -> None:
    """Casts the shadow of a branch outside the frame onto `image` in place."""
    branch = rotate_layer(
        resize_to_fit(draw_branch(sampler), 400, 400), sampler.sample_uniform(0, 360)
    )
    alpha = get_alpha(branch)
    shadow = cv2.resize(alpha[len(alpha) // 4 :, alpha.shape[1] // 4 :], get_size(image))
    _darken_image(
        image, blur_image(shadow, sampler.sample_uniform(2, 9)), sampler.sample_uniform(0.15, 0.5)
    )


def apply_camera_response(sampler: Sampler, image: Array) -> Array:
    """Returns `image` with one colour cast, exposure and noise for subject and background."""
    gains = sampler.rng.normal(1, 0.02, 3) * sampler.sample_uniform(0.9, 1.06)
    image = cv2.transform(
        image, np.column_stack([np.diag(gains), np.full(3, sampler.sample_uniform(-4, 8))])
    )
    noise = sampler.rng.standard_normal((128, 128, 1), np.float32) * sampler.sample_log_uniform(
        0.5, 3.5
    )
    tiled = np.tile(
        noise.round().astype(np.int16), (len(image) // 128 + 1, image.shape[1] // 128 + 1, 3)
    )
    return cv2.add(image, tiled[: len(image), : image.shape[1]], dtype=cv2.CV_8U)
