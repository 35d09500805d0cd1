"""Random changes of colour and of camera quality."""

import cv2
import numpy as np
from numpy.random import Generator

from mattekit.imaging.arrays import BoolArray, Float32Array, UInt8Array

_LUMA = np.array([0.299, 0.587, 0.114])
_LEVELS = np.linspace(0, 1, 256)
_MIN_BRIGHTNESS = 0.15  # an image with a lower mean is not darkened further


def jitter_colours(image: UInt8Array, rng: Generator) -> UInt8Array:
    """Changes exposure, contrast, white balance, saturation, hue and gamma. 10% become grey.

    Args:
        image: RGB, (H, W, 3).
    """
    to_grey = np.tile(_LUMA, (3, 1))
    saturation = 0.0 if rng.random() < 0.1 else rng.uniform(0.6, 1.4)
    hue_rotation = cv2.Rodrigues(np.full(3, rng.normal(0, 0.08)))[0]
    mixing = to_grey + saturation * (hue_rotation - to_grey)
    contrast, gain = rng.uniform(0.7, 1.25), np.exp(rng.normal(0, 0.17) + rng.normal(0, 0.04, 3))
    # A fixed pivot would clip a dim image to black at a high contrast.
    pivot = 255 * min(0.45, 2 * _compute_brightness(image))
    matrix = np.column_stack([contrast * gain[:, None] * mixing, gain * pivot * (1 - contrast)])
    return _apply_gamma(cv2.transform(image, matrix), np.exp(rng.normal(0.03, 0.22)))


def degrade_image(image: UInt8Array, rng: Generator, probability: float) -> UInt8Array:
    """Applies low light, blur, sharpening, sensor noise and JPEG, each with `probability`.

    Args:
        image: RGB, (H, W, 3).
    """
    if rng.random() < probability and _compute_brightness(image) > _MIN_BRIGHTNESS:
        image = _apply_gamma(image, rng.uniform(1.0, 1.6), gain=rng.uniform(0.3, 0.8))
    if rng.random() < probability:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.0))
    if rng.random() < probability:
        blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 1.8))
        amount = rng.uniform(0.2, 1.2)
        image = cv2.addWeighted(image, 1 + amount, blurred, -amount, 0)
    if rng.random() < probability:
        noise = rng.standard_normal(image.shape, dtype=np.float32)
        image = cv2.addWeighted(image, 1, noise, rng.uniform(0.75, 7.5), 0, dtype=cv2.CV_8U)
    if rng.random() < probability:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
        encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    return image


def _apply_gamma(image: UInt8Array, gamma: float, gain: float = 1.0) -> UInt8Array:
    return cv2.LUT(image, np.rint(255 * gain * _LEVELS**gamma).astype(np.uint8))


def _compute_brightness(image: UInt8Array) -> float:
    return float(image[::8, ::8].mean()) / 255


def shift_hsv(
    image: Float32Array, subject: BoolArray, hue: float, saturation: float, value: float
) -> Float32Array:
    """Applies GCA's colour jitter. Values that leave [0, 1] are reflected back.

    Args:
        image: RGB, (H, W, 3), in [0, 1].
        subject: The mask of the pixels whose means scale the shifts, (H, W).
        hue: The hue shift, in degrees.
        saturation, value: Relative shifts, in [−1, 1].
    """
    if not subject.any():
        return image
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
    means = cv2.mean(hsv, subject.view(np.uint8))
    angle = hsv[..., 0] + np.float32(hue % 360)
    hsv[..., 0] = angle - (angle >= 360) * np.float32(360)
    for channel, amount in ((1, saturation), (2, value)):
        shifted = np.abs(hsv[..., channel] + np.float32(amount * (1.1 - means[channel]) / 10))
        hsv[..., channel] = np.minimum(shifted, 2 - shifted)
    return np.clip(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, dst=hsv), 0, 1, out=hsv)
