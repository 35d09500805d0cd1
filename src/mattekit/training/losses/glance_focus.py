"""The losses of GFM and P3M-Net. The trimap is the target of their three-class output."""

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


def _compute_pyramid_loss(error: Tensor) -> Tensor:
    """Returns L1 over five levels and the residual of the Laplacian pyramid of `error`."""
    taps = torch.arange(-2, 3, device=error.device).square().neg().exp().to(error.dtype)
    kernel = taps + taps[:, None]  # a cross, not a Gaussian, as in the authors' code
    total = error.new_zeros(())
    for _ in range(5):
        padded = F.pad(error, (2, 2, 2, 2), mode="replicate")
        blurred = F.conv2d(padded, (kernel / kernel.sum())[None, None])
        total, error = total + (error - blurred).abs().mean(), F.avg_pool2d(blurred, 2)
    return total + error.abs().mean()


def _compute_matte_terms(outputs: Outputs, batch: Batch, normalised: bool) -> LossTerms:
    unknown = get_unknown_region(batch)
    local, fused = unknown * (outputs["detail"] - batch["alpha"]), outputs["alpha"] - batch["alpha"]
    colour = compute_composition_error(outputs["alpha"], batch, normalised)
    return {
        "local": compute_charbonnier(local).sum() / (unknown.sum() + 1)
        + _compute_pyramid_loss(local),
        "fused": compute_charbonnier(fused).mean() + _compute_pyramid_loss(fused),
        "composition": compute_charbonnier(colour).sum(1).mean(),
    }


def _compute_class_loss(logits: Tensor, batch: Batch) -> Tensor:
    return F.cross_entropy(logits, (2 * batch["trimap"][:, 0]).round().long())


def compute_gfm_loss(outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
    """Returns GFM's terms. As in its code, the cross-entropy treats sigmoid outputs as logits."""
    terms = _compute_matte_terms(outputs, batch, normalised=False)
    terms["classes"] = _compute_class_loss(outputs["regions"], batch)
    return {name: term / 4 for name, term in terms.items()}


def compute_p3m_loss(outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
    """Returns P3M-Net's terms, which include the cross-entropy of three side outputs."""
    terms = _compute_matte_terms(outputs, batch, normalised=True)
    side_loss = sum(_compute_class_loss(outputs[f"regions_{scale}"], batch) for scale in (8, 4, 2))
    return {
        "classes": (3 * _compute_class_loss(outputs["regions"], batch) + side_loss) / 6,
        "local": 2 * terms["local"],
        "fused": 3 * terms["fused"],
        "composition": terms["composition"],
    }
