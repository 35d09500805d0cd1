"""SPKD's loss (Yoon et al. 2020): the student matches the teacher's feature similarities."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from mattekit.core.validation import require
from mattekit.networks.base import Network, Outputs
from mattekit.training.losses.common import (
    Batch,
    LossTerms,
    compute_charbonnier,
    get_unknown_region,
)
from mattekit.training.recipe import Similarity


def compute_spatial_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Returns the mean squared difference of the cosine similarities between positions.

    ‖AᵀA − BᵀB‖² = ‖AAᵀ‖² + ‖BBᵀ‖² − 2‖ABᵀ‖² avoids the matrix of all pairs of positions.

    Args:
        student, teacher: Features, (N, C, positions). C may differ.
    """
    a, b = F.normalize(student, dim=1), F.normalize(teacher, dim=1)
    aa, bb, ab = ((x @ y.mT).square().sum((1, 2)) for x, y in ((a, a), (b, b), (a, b)))
    return (aa + bb - 2 * ab).mean() / a.shape[2] ** 2


def compute_channel_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Like `compute_spatial_loss`, for the cosine similarities between channels."""
    require(
        student.shape[1] == teacher.shape[1],
        "channel similarity needs network.adapters, and a teacher of twice the student's widths",
    )
    a, b = F.normalize(student, dim=2), F.normalize(teacher, dim=2)
    return F.mse_loss(a @ a.mT, b @ b.mT)


def compute_batch_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Like `compute_spatial_loss`, for the similarities between the images of the batch."""
    a, b = student.flatten(1), teacher.flatten(1)
    return F.mse_loss(F.normalize(a @ a.T), F.normalize(b @ b.T))


_SIMILARITY_LOSSES = {
    "spatial": compute_spatial_loss,
    "channel": compute_channel_loss,
    "batch": compute_batch_loss,
}


class SimilarityObjective:
    """SPKD's objective. Without a teacher, only the alpha error in the unknown region."""

    def __init__(self, teacher: Network | None, similarities: Sequence[Similarity]) -> None:
        self.teacher, self.similarities = teacher, similarities

    def __call__(self, outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
        unknown = get_unknown_region(batch)

        def compute_error(target: Tensor) -> Tensor:
            errors = compute_charbonnier(unknown * (outputs["alpha"] - target))
            return errors.sum() / unknown.sum().clamp(1)

        if self.teacher is None:
            return {"alpha": compute_error(batch["alpha"])}
        with torch.no_grad():
            targets = self.teacher(batch["image"], batch["trimap"])
        terms = {
            "alpha": compute_error(batch["alpha"]) / 2,
            "teacher": compute_error(targets["alpha"]) / 2,
        }
        for name in self.similarities:
            prefix = "coarse_adapted" if name == "channel" else "coarse"
            pairs = ((outputs[f"{prefix}_{n}"], targets[f"coarse_{n}"]) for n in range(2, 6))
            errors = [
                _SIMILARITY_LOSSES[name](a.float().flatten(2), b.flatten(2)) for a, b in pairs
            ]
            terms[name] = torch.stack(errors).sum()
        return terms
