"""Shared loss helpers. Mattes and trimaps are (N, 1, H, W), colours (N, 3, H, W), in [0, 1]."""

from typing import Protocol

from torch import Tensor

from mattekit.networks.base import IMAGENET_STD, Outputs

Batch = dict[str, Tensor]
LossTerms = dict[str, Tensor]  # named, weighted scalars whose sum is the loss


class Objective(Protocol):
    def __call__(self, outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
        """Returns the loss terms. `progress` is the fraction of the budget used, in [0, 1]."""


def get_unknown_region(batch: Batch) -> Tensor:
    """Returns a float mask of the trimap's unknown region, including soft values near 0.5."""
    return ((batch["trimap"] - 0.5).abs() < 0.25).float()


def compute_composition_error(alpha: Tensor, batch: Batch, normalised: bool = False) -> Tensor:
    """Returns α̂F + (1 − α̂)B − I, where I is the composite before any noise or blur.

    Args:
        alpha: The prediction α̂, (N, 1, H, W).
        batch: Provides `alpha`, `foreground` and `background`.
        normalised: Whether to divide by ImageNet's standard deviation.
    """
    error = (alpha - batch["alpha"]) * (batch["foreground"] - batch["background"])
    return error / batch["alpha"].new_tensor(IMAGENET_STD).view(1, 3, 1, 1) if normalised else error


def compute_charbonnier(error: Tensor) -> Tensor:
    """Returns a smooth approximation of the absolute value of `error`."""
    return (error.square() + 1e-12).sqrt()
