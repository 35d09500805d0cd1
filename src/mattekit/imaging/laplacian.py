"""Closed-form matting (Levin et al. 2008), initialised from an existing matte."""

import cv2
import numpy as np

from mattekit.imaging.arrays import BoolArray, Float32Array


def solve_closed_form(
    image: Float32Array,
    alpha: Float32Array,
    unknown_mask: BoolArray,
    prior_weight: float,
    iteration_count: int,
    epsilon: float = 1e-5,
) -> Float32Array:
    """Minimises xᵀLx + prior_weight·‖x − alpha‖² by Jacobi-preconditioned conjugate gradients.

    L is the matting Laplacian over 3×3 windows. It is applied per window and never built.

    Args:
        image: (H, W, 3), in [0, 1].
        alpha: The initial matte and the prior, (H, W), in [0, 1].
        unknown_mask: (H, W), true for the pixels to solve for.
        prior_weight: The weight of the distance from `alpha`.
        iteration_count: The maximum number of iterations.
        epsilon: The regularisation of each window's colour covariance.
    """
    width = alpha.shape[1]
    centre_mask = cv2.dilate(unknown_mask.view(np.uint8), np.ones((3, 3), np.uint8))
    centre_mask[[0, -1]] = centre_mask[:, [0, -1]] = 0
    unknown_indices, window_centres = np.flatnonzero(unknown_mask), np.flatnonzero(centre_mask)
    if not len(unknown_indices) or not len(window_centres):
        return alpha
    offsets = np.array([y * width + x for y in (-1, 0, 1) for x in (-1, 0, 1)])
    window_pixels = window_centres + offsets[:, None]  # 9 × windows
    basis = _compute_colour_basis(image, window_pixels, epsilon)

    # Position k of the windows maps to the unknown pixels one to one, so no scatter is needed.
    window_lookup = np.full(alpha.size + 2 * width + 2, len(window_centres), np.intp)
    window_lookup[window_centres + width + 1] = np.arange(len(window_centres))
    gather_indices = (
        window_lookup[unknown_indices + width + 1 - offsets[:, None]]
        + (len(window_centres) + 1) * np.arange(9)[:, None]
    )
    padded = np.zeros((9, len(window_centres) + 1), np.float32)

    def sum_over_windows(values: Float32Array) -> Float32Array:
        padded[:, :-1] = values
        return padded.take(gather_indices).sum(0)

    def apply_laplacian(matte: Float32Array) -> Float32Array:
        values = matte.take(window_pixels)
        values -= values.mean(0)
        values -= np.einsum("ckw,cw->kw", basis, np.einsum("ckw,kw->cw", basis, values))
        return sum_over_windows(values)

    diagonal = sum_over_windows(8 / 9 - np.einsum("ckw,ckw->kw", basis, basis)) + prior_weight
    residual, update = -apply_laplacian(alpha), np.zeros(len(unknown_indices), np.float32)
    direction, dense_direction = residual / diagonal, np.zeros(alpha.size, np.float32)
    residual_norm = (residual * direction).sum()
    for _ in range(iteration_count):
        if residual_norm < 1e-10:
            break
        dense_direction[unknown_indices] = direction
        product = apply_laplacian(dense_direction) + prior_weight * direction
        step_size = residual_norm / (direction * product).sum()
        update += step_size * direction
        residual -= step_size * product
        preconditioned = residual / diagonal
        previous_norm, residual_norm = residual_norm, (residual * preconditioned).sum()
        direction = preconditioned + residual_norm / previous_norm * direction
    result = alpha.copy()
    result[unknown_mask] = np.clip(alpha[unknown_mask] + update, 0, 1)
    return result


def _compute_colour_basis(
    image: Float32Array, window_pixels: np.ndarray, epsilon: float
) -> Float32Array:
    """Returns each window's centred colours whitened by its covariance, as (3, 9, windows).

    Gram–Schmidt is stable in float32, whereas inverting the covariance is not.
    """
    columns = np.zeros((3, 12, window_pixels.shape[1]), np.float32)
    for channel, column in enumerate(columns):
        values = np.ascontiguousarray(image[..., channel]).take(window_pixels)
        column[:9], column[9 + channel] = values - values.mean(0), epsilon**0.5
        for previous_column in columns[:channel]:
            column -= previous_column * np.einsum("kw,kw->w", previous_column, column)
        column /= np.sqrt(np.einsum("kw,kw->w", column, column))
    return np.ascontiguousarray(columns[:, :9])
