"""The connectivity measure of Rhemann et al. 2009, as the benchmarks' scripts compute it."""

import cv2
import numpy as np

from mattekit.imaging.arrays import BoolArray, Float32Array, resize_image

_TOLERANCE = float(np.nextafter(np.float32(0.15), np.float32(0)))


def compute_disconnection(
    predicted: Float32Array, truth: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Returns 1 − φ for `predicted` and `truth`. All arrays are (H, W) float32 in [0, 1].

    That is the distance of a pixel's alpha above the last threshold at which the pixel belongs to
    the largest component of both mattes' intersection.
    """
    scaled: Float32Array = cv2.min(predicted, truth)
    scaled *= 10
    scaled += 1e-4  # makes 153/255 pass 0.6, as it does in exact arithmetic
    tenths = scaled.astype(np.uint8)
    passed_counts, connected = np.zeros(predicted.shape, np.uint8), np.ones(predicted.shape, bool)
    seed = _find_flood_seed(tenths)
    for threshold in range(1, 11):
        connected &= _find_largest_component(tenths >= threshold, seed)
        passed_counts += connected.view(np.uint8)
    level = np.divide(passed_counts, np.float32(10), out=scaled)
    distances = predicted - level, np.subtract(truth, level, out=level)
    for distance in distances:
        cv2.threshold(distance, _TOLERANCE, 0, cv2.THRESH_TOZERO, distance)
    return distances


def _find_flood_seed(tenths: np.ndarray) -> tuple[int, int]:
    """Returns the (x, y) of a pixel that is likely in the largest component at every threshold."""
    subsampled = tenths[::8, ::8].astype(np.float32)
    density = resize_image(resize_image(subsampled, 6, 6), *subsampled.shape) + 10 * subsampled
    row, column = np.unravel_index(density.argmax(), density.shape)
    return 8 * int(column), 8 * int(row)


def _find_largest_component(mask: BoolArray, seed: tuple[int, int]) -> BoolArray:
    """Uses 4-connectivity. Ties go to the first component in column-major order, as in MATLAB."""
    mask_bytes, total_area = mask.view(np.uint8), np.count_nonzero(mask)
    # A flood fill is many times faster than labelling, and suffices if it covers over half.
    if (
        mask[seed[::-1]]
        and 2 * cv2.floodFill(mask_bytes, None, seed, (2,), flags=4)[0] > total_area
    ):  # type: ignore[call-overload]
        return mask_bytes == 2
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats(mask_bytes, connectivity=4)
    if label_count <= 2:
        return mask_bytes > 0
    areas = stats[1:, cv2.CC_STAT_AREA]
    largest = 1 + np.flatnonzero(areas == areas.max())
    column = labels[:, int(stats[largest, cv2.CC_STAT_LEFT].min())]
    return np.asarray(labels == column[np.isin(column, largest)][0])
