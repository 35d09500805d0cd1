"""Corrects the level of a matte across wide soft regions, which a small network misjudges."""

import cv2
import numpy as np

from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image, to_float32
from mattekit.imaging.framing import Window
from mattekit.imaging.laplacian import solve_closed_form
from mattekit.imaging.trimaps import UNKNOWN, downsample_trimap
from mattekit.matting.tiles import Tiling

_TILING = Tiling(1664, 96)
_PRIOR_WEIGHT, _STEPS, _EPSILON = 2e-4, 200, 1e-7  # see `solve_closed_form`
_SOFT_FRACTION = 0.15  # a region is soft once this fraction of nearby pixels is semi-transparent
_GATE = 30  # the full correction applies once alpha is 1/30 from both 0 and 1


def correct_levels(rgb: UInt8Array, alpha: Float32Array, trimap: UInt8Array) -> None:
    """Moves `alpha`, in place, toward the closed-form solution at half size.

    That solution is accurate on slow gradients and poor on edges, so only soft regions take it.

    Args:
        rgb: The photo, (H, W, 3).
        alpha: The network's matte, (H, W), in [0, 1].
        trimap: (H, W), with the values 0, 128 and 255.
    """

    def correct_tile(window: Window) -> Float32Array:
        correction = _compute_correction(rgb[window], alpha[window], trimap[window])
        return np.clip(alpha[window] + correction * (trimap[window] == UNKNOWN), 0, 1)

    if min(alpha.shape) >= 16:
        _TILING.blend_predictions(
            alpha, trimap == UNKNOWN, lambda tiles: [*map(correct_tile, tiles)]
        )


def _compute_correction(rgb: UInt8Array, alpha: Float32Array, trimap: UInt8Array) -> Float32Array:
    half_trimap = downsample_trimap(trimap)
    image = to_float32(resize_image(rgb, *half_trimap.shape))
    reduced = resize_image(alpha, *half_trimap.shape)
    soft = cv2.GaussianBlur((abs(reduced - 0.5) < 0.47).astype(np.float32), (0, 0), 6)
    weight = np.clip(soft / _SOFT_FRACTION - 1, 0, 1)
    solved = solve_closed_form(
        image, reduced, (half_trimap == UNKNOWN) & (weight > 0), _PRIOR_WEIGHT, _STEPS, _EPSILON
    )
    # The solver would spread haze over what the network finds transparent or opaque.
    gate = np.minimum(cv2.blur(np.minimum(alpha, 1 - alpha), (3, 3)) * _GATE, 1)
    return resize_image((solved - reduced) * weight, *alpha.shape) * gate
