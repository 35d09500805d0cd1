"""The losses of the trimap networks, over the trimap's unknown region, which may be empty."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mattekit.networks.base import Outputs
from mattekit.training.losses.common import (
    Batch,
    LossTerms,
    compute_charbonnier,
    compute_composition_error,
    get_unknown_region,
)

_BINOMIAL_TAPS = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)


def _compute_weighted_l1(error: Tensor, weight: Tensor) -> Tensor:
    """Returns the weighted mean absolute error of the batch, summed over colour channels."""
    return (error.abs() * weight).sum() / (weight.sum() + 1e-8)


def _compute_dim_terms(alpha: Tensor, batch: Batch, area: Tensor) -> LossTerms:
    """Returns the loss of Xu et al. 2017, normalised by each image's `area`."""

    def compute_term(error: Tensor) -> Tensor:
        masked = compute_charbonnier(error) * get_unknown_region(batch)
        return 0.5 * (masked.sum((1, 2, 3)) / area).mean()

    return {
        "alpha": compute_term(alpha - batch["alpha"]),
        "composition": compute_term(compute_composition_error(alpha, batch)),
    }


def compute_indexnet_loss(outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
    """Returns DIM's alpha and composition losses, averaged over the unknown region."""
    area = get_unknown_region(batch).sum((1, 2, 3)).clamp(min=1)
    return _compute_dim_terms(outputs["alpha"], batch, area)


def compute_a2u_loss(outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
    """As `compute_indexnet_loss`, with 1 added to the unknown region's area."""
    area = get_unknown_region(batch).sum((1, 2, 3)) + 1
    return _compute_dim_terms(outputs["alpha"], batch, area)


def compute_gca_loss(outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
    """Returns the L1 loss of alpha over the unknown region."""
    return {
        "alpha": _compute_weighted_l1(outputs["alpha"] - batch["alpha"], get_unknown_region(batch))
    }


def compute_laplacian_loss(error: Tensor, weight: Tensor) -> Tensor:
    """Returns weighted L1 over a five-level Laplacian pyramid, where level l has weight 2^l.

    Args:
        error: Prediction minus target, (N, 1, H, W), with H and W at least 64.
        weight: Pixel weights, (N, 1, H, W).
    """
    taps = error.new_tensor(_BINOMIAL_TAPS)

    def apply_blur(x: Tensor) -> Tensor:
        return F.conv2d(F.pad(x, (2, 2, 2, 2), mode="reflect"), taps.outer(taps)[None, None])

    total = error.new_zeros(())
    for level in range(5):
        downsampled = apply_blur(error)[:, :, ::2, ::2]
        upsampled = torch.zeros_like(error)
        upsampled[:, :, ::2, ::2] = downsampled
        total = total + 2**level * _compute_weighted_l1(error - 4 * apply_blur(upsampled), weight)
        error, weight = downsampled, weight[:, :, ::2, ::2]
    return total


def compute_progressive_loss(outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
    """Returns the terms of MGM and MatteFormer.

    The finer heads are supervised on the unknown region until 5% of the budget, on their own bands
    from 15%, and on either at random in between, as in both papers.
    """
    unknown = get_unknown_region(batch)
    scales = [(outputs["alpha_1"], unknown, 2), (outputs["alpha_4"], unknown, 1)]
    if progress >= 0.15 or (progress >= 0.05 and torch.rand(()) < 0.5):
        scales = [
            (outputs["alpha"], outputs["band_1"], 2),
            (outputs["merged_4"], outputs["band_4"], 1),
        ]
    scales.append((outputs["alpha_8"], torch.ones_like(unknown), 1))
    terms = dict.fromkeys(("alpha", "composition", "laplacian"), unknown.new_zeros(()))
    for alpha, weight, factor in scales:
        error = alpha - batch["alpha"]
        composition_error = compute_composition_error(alpha, batch, normalised=True)
        losses = {
            "alpha": _compute_weighted_l1(error, weight),
            "composition": _compute_weighted_l1(composition_error, weight),
            "laplacian": compute_laplacian_loss(error, weight),
        }
        terms = {name: terms[name] + factor / 5 * loss for name, loss in losses.items()}
    return terms


def compute_trimap_light_loss(outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
    """Returns L1 on the matte, on its gradients and on the coarse matte.

    Each crop is weighted by the square root of its unknown area, so that large transparent regions,
    such as veils, do not outweigh edges.
    """
    unknown = get_unknown_region(batch)
    weight = unknown / (unknown.mean((1, 2, 3), keepdim=True) + 0.05).sqrt()
    error = (outputs["alpha"] - batch["alpha"]) * unknown
    gradients = _compute_weighted_l1(error.diff(dim=2), weight[:, :, 1:])
    gradients = gradients + _compute_weighted_l1(error.diff(dim=3), weight[:, :, :, 1:])
    coarse = outputs["coarse"] - F.avg_pool2d(batch["alpha"], 2)
    return {
        "alpha": _compute_weighted_l1(error, weight),
        "gradient": 0.25 * gradients,
        "coarse": 0.4 * _compute_weighted_l1(coarse, F.avg_pool2d(weight, 2)),
    }
