"""Strokes: solving a matte again where a user has marked it with a brush."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mattekit.core.validation import require
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import BoolArray, Float32Array, UInt8Array
from mattekit.imaging.framing import Window
from mattekit.imaging.trimaps import BACKGROUND, FOREGROUND, UNKNOWN
from mattekit.matting.refinement import Refiner
from mattekit.matting.trimap_matting import solve_trimap

_RADIUS = 0.02  # how far from a stroke the matte may change, as a fraction of the photo's side
_UNMARKED, _REMOVE, _KEEP, _UNSURE = range(4)


class Strokes(NamedTuple):
    """Images of the photo's aspect ratio: red removes, green keeps, and blue is predicted again.

    Transparent or black pixels are unmarked.
    """

    marks: Photo
    earlier_marks: Photo | None = None  # already applied; those that still hold do not change


def apply_strokes(
    refiner: Refiner, photo: Photo, alpha: Float32Array, strokes: Strokes
) -> Float32Array:
    """Returns the corrected matte, which equals `alpha` far from every stroke.

    Each cluster of nearby strokes is solved separately, so it does not depend on the others.

    Args:
        refiner: The trimap model.
        photo: The photo.
        alpha: Its matte, (H, W), in [0, 1].
        strokes: The brush strokes.
    """
    labels = _label_strokes(strokes.marks, photo.shape, "marks")
    earlier_labels = np.zeros_like(labels)
    if strokes.earlier_marks is not None:
        earlier_labels = _label_strokes(strokes.earlier_marks, photo.shape, "earlier_marks")
    if not labels.any():
        return alpha
    radius = max(6, round(_RADIUS * alpha.size**0.5))
    rgb, result = photo.fill_transparent_pixels(), alpha.copy()
    for window, is_in_cluster in _find_clusters(labels, radius):
        cluster_labels, original = labels[window] * is_in_cluster, alpha[window]
        distance = _compute_distance(cluster_labels != _UNMARKED)
        trimap = _create_trimap(original, cluster_labels, earlier_labels[window], radius)
        is_unused = (distance > radius + 24) & (trimap == UNKNOWN)
        trimap[is_unused] = np.where(original[is_unused] > 0.5, FOREGROUND, BACKGROUND)
        crop = Photo(np.ascontiguousarray(rgb[window]), None, photo.profile)
        weight = np.clip(4 - 4 * distance / radius, 0, 1)
        result[window] = solve_trimap(refiner, crop, trimap) * weight + result[window] * (
            1 - weight
        )
    return photo.clip_to_source_alpha(result)


def _find_clusters(labels: UInt8Array, radius: int) -> Iterator[tuple[Window, BoolArray]]:
    """Yields a window around each cluster of strokes, and the cluster's mask within it.

    Strokes are in one cluster if the regions within `radius` of them touch.
    """
    margin = radius + 32  # context for the model, beyond the region that may change
    outer_window = _pad_box(cv2.boundingRect(labels), radius + margin)
    top, left = (axis.start for axis in outer_window)
    is_affected = _compute_distance(labels[outer_window] != _UNMARKED) <= radius
    count, clusters, boxes, _ = cv2.connectedComponentsWithStats(is_affected.view(np.uint8))
    for index in range(1, count):
        x, y, width, height = boxes[index, :4].tolist()
        window = _pad_box((left + x, top + y, width, height), margin)
        yield window, clusters[_pad_box((x, y, width, height), margin)] == index


def _pad_box(box: Sequence[int], margin: int) -> Window:
    x, y, width, height = box
    return np.s_[max(0, y - margin) : y + height + margin, max(0, x - margin) : x + width + margin]


def _create_trimap(
    alpha: Float32Array, labels: UInt8Array, earlier_labels: UInt8Array, radius: int
) -> UInt8Array:
    # A pixel that contradicts a nearby stroke is unknown, since the stroke may cover only a part
    # of the error, unless an earlier stroke set that pixel.
    is_foreground = (_compute_distance(labels == _REMOVE) > radius) | (earlier_labels == _KEEP)
    is_background = (_compute_distance(labels == _KEEP) > radius) | (earlier_labels == _REMOVE)
    trimap = np.full(alpha.shape, UNKNOWN, np.uint8)
    trimap[is_foreground & (alpha > 0.98)] = FOREGROUND
    trimap[is_background & (alpha < 0.02)] = BACKGROUND
    for label, value in ((_UNSURE, UNKNOWN), (_KEEP, FOREGROUND), (_REMOVE, BACKGROUND)):
        trimap[labels == label] = value
    return trimap


def _label_strokes(marks: Photo, shape: tuple[int, int], name: str) -> UInt8Array:
    height, width = marks.shape
    require(
        abs(height * shape[1] - width * shape[0]) <= sum(shape),  # allows for rounding
        f"{name}: are {width}×{height}, which is not the shape of a {shape[1]}×{shape[0]} photo",
    )
    red, green, blue = cv2.split(marks.rgb)
    brightest = np.maximum(np.maximum(red, green), blue)
    is_painted = brightest > 84
    if marks.alpha is not None:
        is_painted &= marks.alpha > 127
    labels = np.zeros(marks.shape, np.uint8)
    labels[is_painted] = marks.rgb[is_painted].argmax(1) + 1
    return cv2.resize(labels, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _compute_distance(mask: BoolArray) -> Float32Array:
    return np.minimum(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5), 1e6)
