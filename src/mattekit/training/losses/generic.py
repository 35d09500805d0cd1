"""A loss for any network, which uses only the output `alpha`."""

import torch
from torch.nn import functional as F

from mattekit.networks.base import Outputs
from mattekit.training.losses.common import Batch, LossTerms, get_unknown_region


def compute_generic_loss(outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
    """Returns L1 and cross-entropy, over the unknown region if the batch has a trimap.

    After a sigmoid, L1 alone often converges to an empty matte.
    """
    alpha, target = outputs["alpha"].float(), batch["alpha"]
    weight = get_unknown_region(batch) if "trimap" in batch else torch.ones_like(target)
    entropy = F.binary_cross_entropy_with_logits(alpha.logit(1e-6), target, reduction="none")
    errors = {"alpha": (alpha - target).abs(), "cross_entropy": entropy}
    area = weight.sum().clamp(min=1)
    return {name: (error * weight).sum() / area for name, error in errors.items()}
