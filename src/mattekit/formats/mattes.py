"""Extracts the matte from an image, in the encodings that tools use for mattes and masks."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mattekit.core.errors import MattekitError
from mattekit.imaging.arrays import UInt8Array

_NEAR_BLACK, _NEAR_WHITE = 8, 247  # tolerances for lossy compression
_MAX_CLASS_INDEX = 200  # COCO-Stuff has 182 classes
_MAX_FAINT_LEVEL = 32  # no true matte is this transparent throughout


def extract_matte(rgb: UInt8Array, alpha: UInt8Array | None, name: str) -> UInt8Array:
    """Returns whichever of the grey values and the alpha channel is the matte, as (H, W) uint8.

    Args:
        rgb: (H, W, 3) uint8.
        alpha: (H, W) uint8, or None for an opaque image.
        name: The prefix of error messages.
    """
    grey = _extract_grey(rgb)
    if alpha is not None and (grey is None or _is_matte_in_alpha(grey, alpha, name)):
        return alpha
    if grey is None:
        raise MattekitError(f"{name}: is in colour; a matte is grey, or has an alpha channel")
    return grey


def expand_binary_mask(matte: UInt8Array) -> UInt8Array:
    """Scales a uint8 `matte` that contains only 0 and 1 to 0 and 255."""
    return matte * np.uint8(255) if matte.max() == 1 else matte


def decode_class_mask(matte: UInt8Array, name: str, is_prediction: bool = False) -> UInt8Array:
    """Binarises a mask of one class, rejects one of several classes, and returns a matte as is.

    Args:
        matte: (H, W) uint8, which holds either opacities or class indices.
        name: The prefix of error messages.
        is_prediction: Whether `matte` may be a model's faint trace of a subject that it missed.
    """
    counts = cv2.calcHist([matte], [0], None, [256], [0, 256]).ravel()
    levels = np.flatnonzero(counts[1:255]) + 1
    if not levels.size or levels[-1] > _MAX_CLASS_INDEX:
        return matte
    # One level dominates a class mask even after resizing or JPEG compression.
    is_flat = counts[levels].max() > max(counts[levels].sum() / 2, 0.02 * matte.size)
    is_faint_label = is_flat and levels[-1] <= _MAX_FAINT_LEVEL and not is_prediction
    if counts[255]:  # PASCAL VOC outlines its classes with a thin band of 255
        if not is_faint_label and (levels[-1] >= 128 or counts[255] >= counts[levels].sum()):
            return matte
    elif levels.size == 1:
        return np.uint8(255) * (matte > 0) if counts[0] else expand_binary_mask(matte)
    # Steps of 1 also occur in a faint matte, but there the maximum covers little area.
    is_few_classes = levels[-1] <= 3 and counts[levels[-1]] > 0.02 * matte.size
    if not (is_faint_label or _is_piecewise_constant(matte, min_step=1 if is_few_classes else 2)):
        return matte
    raise MattekitError(
        f"{name}: holds class numbers up to {levels[-1]}, not opacities; "
        "save it with black for background and white for the subject"
    )


def _is_piecewise_constant(matte: UInt8Array, min_step: int) -> bool:
    """Returns whether the edges of `matte` are steps of at least `min_step`, and not ramps."""
    edge_count = step_count = ramp_count = 0
    for axis_first in matte, matte.T:
        differences = np.diff(axis_first.astype(np.int16), axis=0)
        signs = np.sign(differences)
        edge_count += int(np.count_nonzero(differences))
        step_count += int(np.count_nonzero(abs(differences) >= min_step))
        ramp_count += int(np.count_nonzero(signs[1:] * signs[:-1] > 0))
    return step_count > 0.1 * edge_count > ramp_count


def narrow_integers(values: NDArray[Any], name: str) -> NDArray[Any]:
    """Casts wide integers whose maximum is 1 or 255 to uint8, and returns others as is.

    Scaling such values from 16 bits would give an empty matte.
    """
    if values.dtype.kind not in "iu" or values.dtype == np.uint8:
        return values
    if values.min() < 0 or (maximum := values.max()) > 255:
        return values
    if 1 < maximum < 255:
        raise MattekitError(
            f"{name}: has more than 8 bits but no value above {maximum}, so it may hold class "
            "numbers; save it with black for background and white for the subject"
        )
    return values.astype(np.uint8)


def _subsample(image: UInt8Array) -> UInt8Array:
    return image[:: 1 + image.shape[0] // 512, :: 1 + image.shape[1] // 512]


def _extract_grey(rgb: UInt8Array) -> UInt8Array | None:
    """Returns (H, W) from a grey image or a single-colour mask on black, and otherwise None."""
    sample = _subsample(rgb)
    planes = np.ascontiguousarray(sample.transpose(2, 0, 1))  # NumPy is slow along a short axis
    is_grey = (np.ptp(planes, axis=0) > 24).mean() <= 0.002  # tolerates chroma noise
    if is_grey and (planes[1].any() or not planes.any()):  # class indices may be in red alone
        return np.ascontiguousarray(rgb[..., 1])
    for pixels in sample, rgb:  # the sample rejects a photo quickly
        is_nonzero = pixels.any(axis=2)
        if np.ptp(pixels[is_nonzero], axis=0).any():
            return None
    return None if is_nonzero.all() else np.asarray(is_nonzero * np.uint8(255))


def _is_matte_in_alpha(grey: UInt8Array, alpha: UInt8Array, name: str) -> bool:
    """Distinguishes a grey cut-out from a grey matte to which an editor added an alpha channel."""
    opaque = _subsample(alpha) >= _NEAR_WHITE
    opaque_values = expand_binary_mask(_subsample(grey))[opaque]
    if not opaque_values.size:
        return True
    black_fraction = (opaque_values <= _NEAR_BLACK).mean()
    white_fraction = (opaque_values >= _NEAR_WHITE).mean()
    is_silhouette = white_fraction == 1 or (black_fraction == 1 and alpha.min() < 128)
    if is_silhouette:
        return True
    is_bimodal = black_fraction > 0.02 and black_fraction + white_fraction > 0.6
    if (_subsample(alpha) < 128).mean() < 0.01:  # the alpha channel is almost entirely opaque
        if is_bimodal:
            return False
    elif not (is_bimodal and white_fraction > 0.02 and black_fraction + white_fraction > 0.9):
        return True
    raise MattekitError(
        f"{name}: both its grey values and its alpha channel could be the matte; "
        "save the matte as a grey image without alpha"
    )
