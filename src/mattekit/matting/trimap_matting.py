"""A full-size matte from a photo and its trimap."""

import cv2
import numpy as np

from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import BoolArray, Float32Array, UInt8Array, resize_image
from mattekit.imaging.trimaps import (
    BACKGROUND,
    FOREGROUND,
    UNKNOWN,
    downsample_trimap,
    erode_mask,
    normalise_trimap,
)
from mattekit.matting.authors_inference import fits_single_pass, predict_with_trimap
from mattekit.matting.closed_form import correct_levels
from mattekit.matting.refinement import Refiner
from mattekit.matting.tiles import Tiling


def solve_trimap(refiner: Refiner, photo: Photo, trimap: UInt8Array) -> Float32Array:
    """Returns the matte, (H, W) in [0, 1]. Known regions are exactly 0 and 1.

    Args:
        refiner: The trimap model.
        photo: An opaque photo.
        trimap: (H, W), with the values 0, 128 and 255.
    """
    if fits_single_pass(refiner.model.description, trimap.shape):
        return predict_with_trimap(refiner.model, photo, trimap)
    reach, side = refiner.model.description.reach, refiner.model.description.size
    coarse = None
    if reach and min(trimap.shape) >= 128:
        half_trimap = downsample_trimap(trimap)
        beyond_reach = _compute_distance(half_trimap) > reach
        if beyond_reach.any():
            reduced_photo = Photo(resize_image(photo.rgb, *half_trimap.shape), None, photo.profile)
            coarse = solve_trimap(refiner, reduced_photo, half_trimap)
            trimap, half_trimap = _narrow_trimaps(trimap, half_trimap, coarse, beyond_reach)

    alpha, unknown = (trimap == FOREGROUND).astype(np.float32), trimap == UNKNOWN
    margin = max(24, side // 16)
    tiling = Tiling(side if reach else side + 2 * margin, margin)
    refiner.update_alpha(
        alpha, photo, unknown, lambda window: normalise_trimap(trimap[window]), tiling
    )
    if coarse is not None:
        weight = np.clip(_compute_distance(half_trimap) / reach * 2 - 1, 0, 1)
        offset = cv2.GaussianBlur(coarse - resize_image(alpha, *coarse.shape), (0, 0), 2)
        np.add(alpha, resize_image(weight * offset, *alpha.shape), out=alpha, where=unknown)
        np.clip(alpha, 0, 1, out=alpha)
    if reach:
        correct_levels(photo.rgb, alpha, trimap)
    return alpha


def _compute_distance(half_trimap: UInt8Array) -> Float32Array:
    """Returns the distance to the nearest known pixel, in full-size pixels."""
    distance = cv2.distanceTransform((half_trimap == UNKNOWN).view(np.uint8), cv2.DIST_L2, 3)
    return 2 * np.minimum(distance, 1e5)


def _narrow_trimaps(
    trimap: UInt8Array, half_trimap: UInt8Array, coarse: Float32Array, beyond_reach: BoolArray
) -> tuple[UInt8Array, UInt8Array]:
    """Returns both trimaps, with the interior of the coarse matte's saturated regions known.

    Within the network's reach the margin is wider, because half size loses thin hairs.
    """
    known = np.full(half_trimap.shape, UNKNOWN, np.uint8)
    for value, saturated in ((FOREGROUND, coarse > 0.97), (BACKGROUND, coarse < 0.02)):
        known[np.where(beyond_reach, erode_mask(saturated, 15), erode_mask(saturated, 31))] = value
    enlarged = cv2.resize(known, trimap.shape[::-1], interpolation=cv2.INTER_NEAREST)
    np.copyto(enlarged, trimap, where=trimap != UNKNOWN)
    return enlarged, np.where(half_trimap == UNKNOWN, known, half_trimap)
