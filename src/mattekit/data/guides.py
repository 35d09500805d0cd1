"""Degraded trimaps and masks that simulate a coarse network's errors, for training refiners."""

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.data.textures import generate_noise
from mattekit.imaging.arrays import Float32Array
from mattekit.imaging.trimaps import make_soft_trimap


def make_degraded_trimap(alpha: Float32Array, rng: Generator) -> Float32Array:
    """Returns a soft trimap around a degraded matte. Its known regions may be wrong.

    Args:
        alpha: The ground truth, (S, S), in [0, 1].
        rng: The sample's random generator.
    """
    error = float(np.exp(rng.uniform(np.log(0.6), np.log(4.5))))  # in pixels
    inner, outer = (2 + error * rng.uniform(1.0, (3.0, 3.5))).round().astype(int).tolist()
    softness = cv2.GaussianBlur((abs(alpha - 0.5) < 0.46).astype(np.float32), (0, 0), 2 + error)
    coarse = _degrade_matte(_perturb_hair(alpha, softness, rng), error, rng)
    if rng.random() < 0.7:  # as from a network that predicts the soft region
        soft = softness * np.exp(0.4 * generate_noise(len(alpha), 6, rng)) > rng.uniform(0.15, 0.6)
        return make_soft_trimap(coarse, inner, outer, soft)
    return make_soft_trimap(coarse, inner + int(rng.integers(6)), outer + int(rng.integers(28)))


def make_degraded_mask(alpha: Float32Array, rng: Generator) -> Float32Array:
    """Returns MGM's guidance mask: random threshold, erosion or dilation, and usually CutMask.

    Args:
        alpha: The ground truth, (H, W), in [0, 1].
        rng: The sample's random generator.
    """
    mask: Float32Array = (alpha >= rng.uniform(0.01, 1)).astype(np.float32)
    orders = ((cv2.erode,), (cv2.dilate,), (cv2.erode, cv2.dilate), (cv2.dilate, cv2.erode))
    for operation in orders[rng.integers(4)]:
        diameter = int(rng.integers(1, 30))
        mask = operation(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter)))
    if rng.random() < 0.75:
        shape = np.array(mask.shape)
        height, width = patch_shape = rng.integers(shape // 4, shape // 2 + 1)
        (top, left), (y, x) = rng.integers(shape - patch_shape + 1, size=(2, 2))
        mask[y : y + height, x : x + width] = mask[top : top + height, left : left + width]
    return mask


def _perturb_hair(alpha: Float32Array, softness: Float32Array, rng: Generator) -> Float32Array:
    """Closes gaps between strands or removes loose strands, where `softness` is high."""
    choice = rng.random()
    if choice < 0.3:
        return alpha
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(rng.integers(1, 8)) + 1,) * 2)
    if choice < 0.7:
        closed = cv2.morphologyEx(alpha, cv2.MORPH_CLOSE, kernel)
        perturbed = np.minimum(closed * rng.uniform(1, 1.6), 1)
    else:
        perturbed = cv2.morphologyEx(alpha, cv2.MORPH_OPEN, kernel) ** rng.uniform(1, 2)
    return alpha + (perturbed - alpha) * np.clip(4 * softness - 0.6, 0, 1)


def _degrade_matte(alpha: Float32Array, error: float, rng: Generator) -> Float32Array:
    """Displaces and blurs the outline by about `error` pixels."""
    size = len(alpha)
    cell_count = max(2, round(size / (rng.uniform(6, 14) * error)))
    # Errors cluster: most of an outline is accurate, and a small part is far off.
    amplitude = 0.55 * error * np.exp(0.6 * generate_noise(size, 3, rng))
    x, y = (
        axis + amplitude * generate_noise(size, cell_count, rng)
        for axis in np.indices(alpha.shape, "f")[::-1]
    )
    warped = cv2.remap(alpha, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    smooth = cv2.GaussianBlur(warped, (0, 0), error * rng.uniform(0.6, 1.3))
    if rng.random() < 0.2 + 0.12 * error:  # a smooth contour in place of strands
        threshold = np.clip(0.45 + 0.1 * generate_noise(size, 3, rng), 0.25, 0.7)
        sharpened = np.clip(0.5 + (smooth - threshold) * rng.uniform(2, 6), 0, 1)
        smooth = cv2.GaussianBlur(sharpened, (0, 0), error * rng.uniform(0.2, 0.6))
    if rng.random() < 0.25:  # diffuse regions of low confidence
        diffuse = cv2.GaussianBlur(warped, (0, 0), error * rng.uniform(1.5, 3))
        smooth += (diffuse - smooth) * np.clip(generate_noise(size, 4, rng), 0, 1)
    return np.asarray(smooth, np.float32)
