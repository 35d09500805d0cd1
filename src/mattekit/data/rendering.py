"""Renders one composed sample, computing only the pixels of its crop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.data.augmentation import (
    AffineMatrix,
    Augmentation,
    AugmentationParameters,
    make_resize_matrix,
)
from mattekit.data.photometric import degrade_image, shift_hsv
from mattekit.data.samples import Sample, to_channels_first, to_channels_last
from mattekit.data.textures import generate_noise
from mattekit.imaging.arrays import Float32Array, UInt8Array, split_rows, to_float32, to_uint8
from mattekit.imaging.compositing import combine_ncf, combine_rcf, composite_float32
from mattekit.imaging.trimaps import BACKGROUND, FOREGROUND, UNKNOWN, make_trimap, normalise_trimap

Operator = Literal["ncf", "rcf"]

OPERATORS = {"ncf": combine_ncf, "rcf": combine_rcf}
_INTERPOLATIONS = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR}
_STRIP_SIZE = 1 << 15  # pixels per strip: page faults on whole-crop temporaries double the time


def render_sample(
    layers: Sequence[UInt8Array],
    background: UInt8Array,
    parameters: AugmentationParameters,
    size: int,
    operator: Operator,
    settings: Augmentation,
    rng: Generator,
) -> Sample:
    """Returns the arrays that `CompositionDataset` describes.

    Args:
        layers: One or two RGBA foregrounds, (H, W, 4), with the top one first.
        background: RGB, (h, w, 3).
        parameters: From `sample_augmentation`, with the same `size`, `settings` and `rng`.
        operator: How the colours of two foregrounds are combined.
    """
    (top, left), (height, width) = parameters.corner, parameters.canvas
    # With a margin, the erosions give the same result as on the whole canvas.
    margin = max(parameters.erosions) // 2
    y0, y1 = max(0, top - margin), min(height, top + size + margin)
    x0, x1 = max(0, left - margin), min(width, left + size + margin)
    to_window = _make_crop_matrix(x0, y0) @ parameters.matrix
    window_size, flags = (x1 - x0, y1 - y0), _INTERPOLATIONS[settings.interpolation]
    warped = []
    for rgba in layers:
        matrix = to_window @ make_resize_matrix(rgba.shape, layers[0].shape)
        warped.append(cv2.warpAffine(rgba, matrix[:2], window_size, flags=flags))
    if settings.defocus and rng.random() < settings.defocus:
        warped = [_apply_defocus(rgba, np.exp(rng.uniform(-0.5, 1.2))) for rgba in warped]
    if settings.motion and rng.random() < settings.motion:
        kernel = _make_motion_kernel(np.exp(rng.uniform(1, 3.3)), rng.uniform(0, 180))
        warped = [
            _blur_layer(rgba, partial(cv2.filter2D, ddepth=-1, kernel=kernel)) for rgba in warped
        ]
    crop = np.s_[top - y0 : top - y0 + size, left - x0 : left - x0 + size]
    foreground, alpha = _combine_layers(warped, crop, operator)
    trimap, alpha = make_trimap(alpha, *parameters.erosions)[crop], alpha[crop]

    matrix = _make_crop_matrix(left, top) @ make_resize_matrix(background.shape, parameters.canvas)
    background = cv2.warpAffine(
        background, matrix[:2], (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    crops = foreground, alpha, trimap, to_float32(background)
    return postprocess_sample(*crops, parameters, settings, rng)


def _apply_defocus(rgba: UInt8Array, sigma: float) -> UInt8Array:
    return _blur_layer(rgba, partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=sigma))


def _make_motion_kernel(length: float, degrees: float) -> Float32Array:
    """Returns a motion blur kernel."""
    radius = int(length / 2) + 1
    line = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    line[radius, 1:-1] = 1
    rotation = cv2.getRotationMatrix2D((radius, radius), degrees, 1)
    kernel = cv2.warpAffine(line, rotation, line.shape)
    return np.asarray(kernel / kernel.sum(), np.float32)


def _blur_layer(rgba: UInt8Array, smooth: Callable[[Float32Array], Float32Array]) -> UInt8Array:
    """Blurs premultiplied colour, so that fully transparent colours do not leak."""
    layer = to_float32(rgba)
    layer[..., :3] *= layer[..., 3:]
    layer = smooth(layer)
    layer[..., :3] /= layer[..., 3:] + 1e-6
    return to_uint8(layer)


def _combine_layers(
    layers: Sequence[UInt8Array], crop: tuple[slice, slice], operator: Operator
) -> tuple[Float32Array, Float32Array]:
    """Returns the combined colours within `crop`, and the whole combined matte."""
    alphas = [to_float32(cv2.extractChannel(rgba, 3)) for rgba in layers]
    colours = [cv2.cvtColor(rgba[crop], cv2.COLOR_RGBA2RGB) for rgba in layers]
    foreground = to_float32(colours[0])
    if len(layers) == 1:
        return foreground, alphas[0]
    for rows in split_rows(foreground.shape[0], foreground.shape[1], _STRIP_SIZE):
        top_alpha, bottom_alpha = (cv2.merge([alpha[crop][rows]] * 3) for alpha in alphas)
        bottom = to_float32(colours[1][rows])
        foreground[rows] = OPERATORS[operator](foreground[rows], top_alpha, bottom, bottom_alpha)[0]
    return foreground, 1 - (1 - alphas[0]) * (1 - alphas[1])


def postprocess_sample(
    foreground: Float32Array,
    alpha: Float32Array,
    trimap: UInt8Array,
    background: Float32Array,
    parameters: AugmentationParameters,
    settings: Augmentation,
    rng: Generator,
) -> Sample:
    """Applies the steps after cropping, and composites. `realism` changes only the image.

    Args:
        foreground, background: (S, S, 3), in [0, 1].
        alpha: (S, S), in [0, 1].
        trimap: (S, S), with values 0, 128 and 255.
    """
    if parameters.jitter:
        foreground = shift_hsv(foreground, alpha > 0, *parameters.jitter)
    if settings.scenery:
        background = _augment_background(background, foreground, alpha, settings.scenery, rng)
    if settings.loose and rng.random() < settings.loose:
        trimap = _coarsen_trimap(trimap, rng)
    matte = np.ascontiguousarray(alpha)[None]
    # One allocation: glibc keeps twice the largest freed block, so the next sample reuses it.
    image, fg, bg = np.empty((3, 3, *alpha.shape), np.float32)
    for rows in split_rows(alpha.shape[0], alpha.shape[1], _STRIP_SIZE):
        fg[:, rows], bg[:, rows] = cv2.split(foreground[rows]), cv2.split(background[rows])
        image[:, rows] = composite_float32(fg[:, rows], matte[:, rows], bg[:, rows])
    if settings.realism:
        degraded = degrade_image(to_uint8(to_channels_last(image)), rng, settings.realism)
        image = to_float32(to_channels_first(degraded))
    return {
        "image": image,
        "alpha": matte,
        "trimap": normalise_trimap(trimap)[None],
        "foreground": fg,
        "background": bg,
    }


def _augment_background(
    background: Float32Array,
    foreground: Float32Array,
    alpha: Float32Array,
    probability: float,
    rng: Generator,
) -> Float32Array:
    """Flattens, blurs and tints the background, as in real photos."""
    if rng.random() < probability / 4:
        flat_colour = np.clip(rng.uniform(-0.1, 1.1, 3), 0, 1).astype(np.float32)
        background = flat_colour + (background - flat_colour) * np.float32(rng.uniform(0, 0.15))
    if rng.random() < probability:
        background = cv2.GaussianBlur(background, (0, 0), np.exp(rng.uniform(-0.3, 1.6)))
    if rng.random() < probability and alpha.any():
        subject_colour = np.array(cv2.mean(foreground, (alpha > 0).view(np.uint8))[:3], np.float32)
        background = background + (subject_colour - background) * np.float32(rng.uniform(0.1, 0.7))
    return background


def _coarsen_trimap(trimap: UInt8Array, rng: Generator) -> UInt8Array:
    """Marks a large patch unknown, usually inside the subject, as manual trimaps do."""
    patch = generate_noise(len(trimap), 3, rng) > rng.uniform(-1, 0.5)
    region = FOREGROUND if rng.random() < 0.75 else BACKGROUND
    return np.where(patch & (trimap == region), np.uint8(UNKNOWN), trimap)


def _make_crop_matrix(left: int, top: int) -> AffineMatrix:
    return np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]], np.float64)
