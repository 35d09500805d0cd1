"""The second pass of a network, on the region of interest (ROI) around the subject."""

from collections.abc import Callable

import cv2
import numpy as np

from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, resize_image_fast
from mattekit.imaging.framing import Window
from mattekit.matting.coarse import CoarseMatte

_MARGIN = 0.1  # as a fraction of the subject's size


def apply_roi_pass(
    photo: Photo,
    coarse: CoarseMatte,
    predict: Callable[[Photo], CoarseMatte],
    side: int,
    max_area: float,
) -> CoarseMatte:
    """Returns `coarse` averaged with a prediction of its ROI. A smaller ROI has more weight.

    Args:
        photo: An opaque photo.
        coarse: The first pass's matte. If it is empty, it is returned unchanged.
        predict: Predicts the matte of a crop of `photo`.
        side: `predict` works at about side×side pixels.
        max_area: The largest fraction of the photo, in [0, 1], for which the pass runs.
    """
    if not (max_area and coarse.alpha.any()):
        return coarse
    roi = _find_roi(coarse.alpha)
    area = float(np.prod(roi[1] - roi[0]))
    crop = Photo(photo.rgb[_to_window(roi, photo.shape)], None, photo.profile)
    if area > max_area or min(crop.shape) < 16:
        return coarse
    # The result has the resolution of the second pass, up to that of the photo.
    merged_side = min(side * min(area**-0.5, 3), (photo.shape[0] * photo.shape[1]) ** 0.5)
    scale = max(1, merged_side / coarse.alpha.size**0.5)
    shape = [round(length * scale) for length in coarse.alpha.shape]
    merged = CoarseMatte(*(plane.copy() for plane in coarse.resize(*shape)))
    window, weight = _to_window(roi, merged.alpha.shape), np.float32(1 - 0.5 * area**0.5)
    for plane, roi_plane in zip(merged, predict(crop), strict=True):
        region = plane[window]
        region += (resize_image_fast(roi_plane, *region.shape) - region) * weight
    return merged


def _find_roi(alpha: Float32Array) -> Float32Array:
    """Returns ((top, left), (bottom, right)) in [0, 1]: the whole photo if there is no subject."""
    left, top, width, height = cv2.boundingRect((alpha > 0.3).view(np.uint8))
    margin = _MARGIN * max(width, height, max(alpha.shape) / 4) if width else max(alpha.shape)
    corners = [(top - margin, left - margin), (top + height + margin, left + width + margin)]
    return np.clip(np.array(corners) / alpha.shape, 0, 1)


def _to_window(roi: Float32Array, shape: tuple[int, ...]) -> Window:
    (top, left), (bottom, right) = np.round(roi * shape).astype(int).tolist()
    return np.s_[top:bottom, left:right]
