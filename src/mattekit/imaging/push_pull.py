"""Push-pull inpainting (Gortler et al. 1996)."""

import cv2
import numpy as np

from mattekit.imaging.arrays import Float32Array


def inpaint_push_pull(colours: Float32Array, weight: Float32Array) -> Float32Array:
    """Fills unknown pixels from nearby known ones, or with the mean colour if none is known.

    Args:
        colours: (H, W, 3) float32 in [0, 1].
        weight: (H, W) float32, from 0 for unknown to 1 for known.
    """
    levels = [(colours * weight[..., None], weight)]
    while max(levels[-1][1].shape) > 1:
        weighted, coverage = (
            cv2.pyrDown(array, borderType=cv2.BORDER_REPLICATE) for array in levels[-1]
        )
        # A cell counts as known once a third of it is, which preserves thin shapes' colours.
        gain = 3 / np.maximum(3 * coverage, 1)
        levels.append((weighted * gain[..., None], coverage * gain))
    weighted, coverage = levels.pop()
    mean = np.array(cv2.mean(colours)[:3], np.float32)
    filled = (weighted + np.float32(1e-9) * mean) / (coverage[..., None] + np.float32(1e-9))
    for weighted, coverage in reversed(levels):
        coarse = cv2.pyrUp(filled)[: coverage.shape[0], : coverage.shape[1]]
        filled = weighted + coarse * (1 - coverage[..., None])
    return np.asarray(filled, np.float32)
