"""Selection: the box that holds the subject, and the parts of the matte to keep.

Coordinates are pixels of the upright photo, from its top left corner.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mattekit.core.validation import check_type, parse_pixels, require
from mattekit.imaging.arrays import Float32Array, limit_area
from mattekit.imaging.framing import Window

BoxChoice = Sequence[int] | str
PointChoice = Sequence[int | str] | str
_WORKING_SIDE = 1024
# These two are fractions of the photo's side.
_MAX_GAP = 0.004  # pixels this close belong to one part, as loose hair does
_MAX_POINT_DISTANCE = 0.01
_MIN_CORE_AREA = 0.02  # an opaque region under this fraction of its neighbour is not a part


class Point(NamedTuple):
    x: int
    y: int
    keep: bool


def parse_box(value: BoxChoice) -> tuple[int, ...]:
    """Parses X,Y,W,H from text or from a sequence."""
    box = parse_pixels("box", value, "X,Y,W,H")
    require(min(box[2:]) > 0, f"box {value}: has no width or no height")
    return box


def parse_points(values: Sequence[PointChoice]) -> tuple[Point, ...]:
    """Parses each X,Y or X,Y,drop from text or from a sequence."""
    check_type("points", values, list | tuple | np.ndarray, "a list of (x, y) pairs")
    points = []
    for value in values:
        items = value.split(",") if isinstance(value, str) else value
        is_drop = isinstance(items, list | tuple) and len(items) == 3 and items[2] == "drop"
        x, y = parse_pixels("point", items[:2] if is_drop else value, "X,Y")
        points.append(Point(x, y, not is_drop))
    return tuple(points)


def check_points(points: Sequence[Point], shape: tuple[int, int], name: str) -> None:
    """Raises if a point lies outside the photo `name`, whose height and width are `shape`."""
    height, width = shape
    for x, y, _ in points:
        is_inside = 0 <= x < width and 0 <= y < height
        require(is_inside, f"{name}: is {width}×{height}; point {x},{y} is outside")


def clip_box(box: Sequence[int] | None, shape: tuple[int, int], name: str = "the photo") -> Window:
    """Returns the intersection of `box` with the photo `name`, or all of it if `box` is None."""
    left, top, width, height = box or (0, 0, shape[1], shape[0])
    rows = slice(max(0, top), min(top + height, shape[0]))
    columns = slice(max(0, left), min(left + width, shape[1]))
    require(
        rows.start < rows.stop and columns.start < columns.stop,
        f"{name}: is {shape[1]}×{shape[0]}; box {left},{top},{width},{height} is outside",
    )
    return rows, columns


def select_parts(
    alpha: Float32Array, points: Sequence[Point], largest: bool, name: str = "the photo"
) -> Float32Array:
    """Returns `alpha` with the unselected parts set to 0, and the others unchanged.

    Args:
        alpha: The matte, (H, W), in [0, 1].
        points: If any is to keep, all other parts go. Of two points on a part, the later applies.
        largest: Whether to keep only the largest part, and those that `points` keeps.
        name: The photo's name in messages.
    """
    if not (points or largest):
        return alpha
    reduced = limit_area(alpha, _WORKING_SIDE)
    labels = _label_parts(reduced)
    areas = np.bincount(labels.ravel(), reduced.ravel())
    has_keep_point = any(point.keep for point in points)
    is_kept = np.full(len(areas), not (largest or has_keep_point))
    is_kept[areas.argmax()] |= largest
    for x, y, keep in points:
        position = np.multiply((y + 0.5, x + 0.5), reduced.shape) // alpha.shape
        label = _find_nearest_label(labels, reduced, *position.astype(int))
        require(bool(label) or not keep, f"{name}: point {x},{y} touches no part of the subject")
        if label:
            is_kept[label] = keep
    conflict = "every part that a point keeps is dropped by a later point on the same part"
    require(bool(is_kept.any()) or not has_keep_point, f"{name}: {conflict}")
    mask = is_kept[labels].view(np.uint8)
    return alpha * cv2.resize(mask, alpha.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _label_parts(alpha: Float32Array) -> NDArray[Any]:
    """Returns a label for each pixel, 0 on the background. Haze or hair joins no two parts."""
    side = 1 + 2 * max(1, round(_MAX_GAP * alpha.size**0.5))
    dilated = cv2.dilate((alpha > 0.004).view(np.uint8), np.ones((side, side), np.uint8))
    label_count, labels, boxes, _ = cv2.connectedComponentsWithStats(dilated)
    for label, (left, top, width, height) in enumerate(boxes[1:, :4], 1):
        window = np.s_[top : top + height, left : left + width]
        component = labels[window] == label
        opaque = (component & (alpha[window] > 0.5)).view(np.uint8)
        _, regions, stats, _ = cv2.connectedComponentsWithStats(opaque)
        areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
        is_core = areas > _MIN_CORE_AREA * areas.max()
        if is_core.sum() > 1:
            outside = (~is_core[np.asarray(regions, np.int32)]).view(np.uint8)
            nearest = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 5)[1]
            labels[window][component] = label_count + nearest[component]
            label_count += int(nearest.max()) + 1
    return labels


def _find_nearest_label(labels: NDArray[Any], alpha: Float32Array, y: int, x: int) -> int:
    """Returns the label of the nearest visible pixel, or 0 if none is near."""
    radius = max(2, round(_MAX_POINT_DISTANCE * alpha.size**0.5))
    top, left = max(0, y - radius), max(0, x - radius)
    pixels = np.argwhere(alpha[top : y + radius + 1, left : x + radius + 1] > 0.1)
    pixels += top, left
    return int(labels[*pixels[np.square(pixels - (y, x)).sum(1).argmin()]]) if len(pixels) else 0
