"""The uncertainty of a matte, estimated without ground truth."""

from collections.abc import Sequence

import numpy as np

from mattekit.imaging.arrays import Float32Array, limit_area, resize_image, resize_image_fast

_WORKING_SIDE = 320


def compute_uncertainty(alpha: Float32Array, coarse: Float32Array | None = None) -> float:
    """Returns the fraction of the subject that is semi-transparent or that refinement changed.

    Args:
        alpha: The refined matte, (H, W), in [0, 1]. If it is empty, the result is 1.
        coarse: The matte before refinement, (h, w), in [0, 1].
    """
    before = limit_area(alpha if coarse is None else coarse, _WORKING_SIDE)
    after = resize_image_fast(alpha, *before.shape)
    return 1.0 if after.max() < 0.5 else round(compute_disagreement(after, [before]), 4)


def compute_disagreement(
    alpha: Float32Array, estimates: Sequence[Float32Array], extra_area: float = 0.0
) -> float:
    """Returns the fraction of the subject that is semi-transparent or differs in an estimate.

    Args:
        alpha: The matte, (h, w), in [0, 1].
        estimates: Other mattes of the same photo, at any resolution.
        extra_area: A fraction of the photo added to the subject's area, so an empty matte gives 0.
    """
    errors = [abs(resize_image(estimate, *alpha.shape) - alpha) for estimate in estimates]
    uncertain = np.max([np.minimum(alpha, 1 - alpha), *errors], axis=0)
    return float(uncertain.mean() / (np.maximum(alpha, uncertain).mean() + extra_area))
