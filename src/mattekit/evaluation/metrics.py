"""The matting metrics under both protocols. docs/metrics.md defines each.

Grad and Conn are those of Rhemann et al. 2009, as the benchmarks' scripts compute them.
"""

from functools import partial
from typing import Any, Literal, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from mattekit.core.errors import MattekitError
from mattekit.core.validation import check_choice, check_type
from mattekit.evaluation.connectivity import compute_disconnection
from mattekit.evaluation.gradient import (
    KERNEL_RADIUS,
    compute_matlab_gradient,
    compute_scipy_gradient,
)
from mattekit.formats.mattes import decode_class_mask
from mattekit.formats.reading import check_same_size
from mattekit.formats.trimaps import read_trimap
from mattekit.imaging.arrays import BoolArray, Float32Array, to_float32, to_uint8
from mattekit.imaging.trimaps import BACKGROUND, FOREGROUND, UNKNOWN

Protocol = Literal["whole", "unknown"]
Scores = dict[str, float | None]

METRICS = {
    "sad": "SAD",
    "mse": "MSE",
    "mad": "MAD",
    "grad": "Grad",
    "conn": "Conn",
    "sad_fg": "SAD-FG",
    "sad_bg": "SAD-BG",
    "sad_t": "SAD-T",
}


def score(
    predicted: NDArray[Any],
    truth: NDArray[Any],
    trimap: NDArray[Any] | None = None,
    protocol: Protocol = "whole",
) -> Scores:
    """Returns every metric, or None for one that `protocol` lacks or that needs a missing trimap.

    Args:
        predicted: (H, W), uint8 or float in [0, 1]. A uint8 mask of one class is binarised.
        truth: The ground truth, in the same form.
        trimap: (H, W), in any form that `cutout` accepts.
        protocol: "whole" scores every pixel, and "unknown" the trimap's unknown region.
    """
    check_choice("protocol", protocol, get_args(Protocol))
    predicted = _validate_matte(predicted, "the prediction", is_prediction=True)
    truth = _validate_matte(truth, "the truth")
    check_same_size("the prediction", predicted.shape, "the truth", truth.shape)
    if trimap is not None:
        trimap = read_trimap(trimap)
        check_same_size("the trimap", trimap.shape, "the truth", truth.shape)
    return compute_scores(predicted, truth, trimap, protocol)


def compute_scores(
    predicted: NDArray[Any], truth: NDArray[Any], trimap: NDArray[Any] | None, protocol: Protocol
) -> Scores:
    """Like `score`, for validated mattes of opacities and a quantized trimap."""
    pixel_count, window = truth.size, _find_bounding_box(predicted, truth, trimap)
    predicted, truth = (_convert_to_float32(matte[window]) for matte in (predicted, truth))
    trimap = None if trimap is None else trimap[window]
    if protocol == "whole":
        return dict.fromkeys(METRICS) | _score_whole(predicted, truth, trimap, pixel_count)
    if trimap is None:
        raise MattekitError("the unknown protocol scores a trimap's unknown region; set `trimap`")
    return dict.fromkeys(METRICS) | _score_unknown(to_float32(to_uint8(predicted)), truth, trimap)


def _validate_matte(values: NDArray[Any], name: str, is_prediction: bool = False) -> NDArray[Any]:
    check_type(name, values, np.ndarray, "a NumPy array")
    if values.ndim != 2 or values.size == 0:
        raise MattekitError(f"{name}: has shape {values.shape}, not H×W")
    if values.dtype == np.uint8:
        return decode_class_mask(values, name, is_prediction)
    if values.dtype.kind not in "buif" or not (values.min() >= 0 and values.max() <= 1):
        raise MattekitError(f"{name}: must be 8-bit, or floats from 0 to 1")
    return values


def _convert_to_float32(values: NDArray[Any]) -> Float32Array:
    return to_float32(values) if values.dtype == np.uint8 else values.astype(np.float32, order="C")


def _find_bounding_box(
    predicted: NDArray[Any], truth: NDArray[Any], trimap: NDArray[Any] | None
) -> tuple[slice, slice]:
    """Returns the window outside which every pixel is background and affects no metric."""
    is_nonzero = (predicted > 0) | (truth > 0)
    if trimap is not None:
        is_nonzero |= trimap > 0
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(is_nonzero).view(np.uint8))
    margin = 2 * KERNEL_RADIUS
    return np.s_[
        max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin
    ]


def _compute_norm(
    norm_type: int, predicted: Float32Array, truth: Float32Array, region: BoolArray | None = None
) -> float:
    return cv2.norm(predicted, truth, norm_type, None if region is None else region.view(np.uint8))


_compute_sad = partial(_compute_norm, cv2.NORM_L1)
_compute_ssd = partial(_compute_norm, cv2.NORM_L2SQR)


def apply_known_regions(alpha: Float32Array, trimap: NDArray[Any]) -> Float32Array:
    """Returns (H, W) `alpha` in [0, 1], set to 0 or 1 where the uint8 `trimap` is known."""
    known = (trimap == FOREGROUND).astype(np.float32)
    return cv2.copyTo(alpha, (trimap == UNKNOWN).view(np.uint8), known)


def _score_whole(
    predicted: Float32Array, truth: Float32Array, trimap: NDArray[Any] | None, pixel_count: int
) -> Scores:
    """Scores by the protocol of GFM and P3M, which ASSN cites."""
    scores: Scores = {
        "sad": (sad := _compute_sad(predicted, truth)) / 1000,
        "mse": _compute_ssd(predicted, truth) / pixel_count,
        "mad": sad / pixel_count,
        "grad": _compute_ssd(compute_scipy_gradient(predicted), compute_scipy_gradient(truth)) / 10,
        "conn": _compute_sad(*compute_disconnection(predicted, truth)) / 1000,
    }
    if trimap is not None:
        scores["sad_fg"] = _compute_sad(predicted, truth, trimap == FOREGROUND) / 1000
        scores["sad_bg"] = _compute_sad(predicted, truth, trimap == BACKGROUND) / 1000
        scores["sad_t"] = _compute_sad(apply_known_regions(predicted, trimap), truth) / 1000
    return scores


def _score_unknown(predicted: Float32Array, truth: Float32Array, trimap: NDArray[Any]) -> Scores:
    """Scores by the protocol of Composition-1k, which Ye et al. use."""
    predicted, unknown = apply_known_regions(predicted, trimap), trimap == UNKNOWN
    return {
        "sad": _compute_sad(predicted, truth, unknown) / 1000,
        "mse": _compute_ssd(predicted, truth, unknown) / max(1, int(np.count_nonzero(unknown))),
        "grad": _compute_ssd(
            compute_matlab_gradient(predicted), compute_matlab_gradient(truth), unknown
        )
        / 1000,
        "conn": _compute_sad(*compute_disconnection(predicted, truth), unknown) / 1000,
    }
