"""Tone mapping from PQ and HLG (ITU-R BT.2100) to standard range."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mattekit.formats.colour_spaces import (
    BT709,
    BT2020,
    HLG,
    PQ,
    Chromaticities,
    compute_rgb_to_xyz_matrix,
    linear_to_srgb,
)
from mattekit.imaging.arrays import Float32Array, UInt8Array, split_rows, to_uint8

_REFERENCE_WHITE = 203  # in nits (BT.2408)
_KNEE = 0.6  # the fraction of reference white above which highlights are compressed
_BT709_LUMINANCE = np.array([[0.2126, 0.7152, 0.0722]])
_TABLE_STEPS = 2047  # table entries per unit of the square root of light


def apply_tone_mapping(
    rgb: NDArray[Any],
    transfer: int,
    primaries: Chromaticities = BT2020,
    gamma: float | None = None,
    max_code: int = 65535,
) -> UInt8Array:
    """Tone-maps an HDR image to (H, W, 3) uint8 with BT.709 primaries.

    Args:
        rgb: (H, W, 3) uint16 in [0, max_code].
        transfer: The transfer function of `rgb`, PQ or HLG.
        primaries: The primaries of `rgb`.
        gamma: The output's power law (2.4 for video), or None for the sRGB curve.
        max_code: The value of `rgb` that represents a signal of 1.
    """
    matrix = np.linalg.solve(
        compute_rgb_to_xyz_matrix(BT709), compute_rgb_to_xyz_matrix(primaries)
    ).astype(np.float32)
    result = np.empty(rgb.shape, np.uint8)
    for rows in split_rows(*rgb.shape[:2]):
        light: Float32Array = cv2.transform(
            _make_decoding_table(transfer, max_code).take(rgb[rows]), matrix
        )
        if transfer == HLG:  # its OOTF for a 1,000-nit display acts on luminance, to keep hues
            luminance = np.maximum(cv2.transform(light, _BT709_LUMINANCE), 0)
            light *= (1000 / _REFERENCE_WHITE * luminance**0.2)[..., None]
        roots = np.sqrt(light.clip(0, 4, out=light), out=light)
        result[rows] = _make_tone_curve(gamma).take((roots * _TABLE_STEPS).astype(np.uint16))
    return result


@cache
def _make_decoding_table(transfer: int, max_code: int) -> Float32Array:
    """Maps each 16-bit code to PQ light relative to white, or to HLG scene light in [0, 1]."""
    code = np.minimum(np.arange(65536) / max_code, 1)
    if transfer == PQ:
        root = code ** (1 / 78.84375)
        nits = 1e4 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** 6.2773946
        return (nits / _REFERENCE_WHITE).astype(np.float32)
    log_segment = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(code <= 0.5, code**2 / 3, log_segment).astype(np.float32)


@cache
def _make_tone_curve(gamma: float | None) -> UInt8Array:
    """Maps each step of the square root of light to an 8-bit code."""
    light, headroom = (np.arange(2 * _TABLE_STEPS + 2) / _TABLE_STEPS) ** 2, 1 - _KNEE
    compressed = np.where(
        light < _KNEE, light, _KNEE + headroom * np.tanh((light - _KNEE) / headroom)
    )
    return to_uint8(linear_to_srgb(compressed) if gamma is None else compressed ** (1 / gamma))
