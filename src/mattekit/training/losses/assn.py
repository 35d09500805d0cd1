"""ASSN's losses (section 3.1.4), which can train any network that takes no trimap.

Mattes and pixel weights are (N, 1, H, W), in [0, 1].
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from mattekit.networks.base import Network, Outputs
from mattekit.training.losses.common import Batch, LossTerms
from mattekit.training.recipe import LossSettings

# A σ = 0.8 Gaussian with its tails folded into three taps, as in the authors' code.
_BLUR_TAPS = (0.250221, 0.499558, 0.250221)


def compute_gau(alpha: Tensor) -> Tensor:
    """Returns the paper's Gau: downsampling to 1/16, then a 3×3 blur. H and W are at least 32."""
    downsampled = F.interpolate(alpha, scale_factor=1 / 16, mode="bilinear", align_corners=False)
    taps = alpha.new_tensor(_BLUR_TAPS)
    return F.conv2d(F.pad(downsampled, (1, 1, 1, 1), mode="reflect"), taps.outer(taps)[None, None])


def compute_eac(alpha: Tensor) -> Tensor:
    """Returns the paper's EAC: 3×3 dilation minus 3×3 erosion, with replicated borders."""
    if not alpha.requires_grad:
        padded = F.pad(alpha, (1, 1, 1, 1), mode="replicate")
        return _reduce_3x3(torch.maximum, padded) - _reduce_3x3(torch.minimum, padded)
    # Pooling is vectorised only over channels, so the batch becomes the channel axis.
    signed = (
        torch.cat([alpha, -alpha]).transpose(0, 1).contiguous(memory_format=torch.channels_last)
    )
    dilated, minus_eroded = F.max_pool2d(signed, 3, 1, 1).transpose(0, 1).chunk(2)
    return dilated + minus_eroded


def _reduce_3x3(operation: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
    x = operation(operation(x[..., :-2], x[..., 1:-1]), x[..., 2:])
    return operation(operation(x[..., :-2, :], x[..., 1:-1, :]), x[..., 2:, :])


def make_assn_targets(alpha: Tensor) -> Outputs:
    """Returns the targets of the three outputs for the matte `alpha`."""
    return {"segmentation": compute_gau(alpha), "edge": compute_eac(alpha), "alpha": alpha}


def get_assn_maps(outputs: Outputs) -> Outputs:
    """Returns a network's segmentation result, edge graph and matte."""
    edge = compute_eac(outputs["detail"])
    return {"segmentation": outputs["coarse"], "edge": edge, "alpha": outputs["alpha"]}


def compute_assn_terms(maps: Outputs, targets: Outputs, weight: Tensor | None = None) -> LossTerms:
    """Returns Equations 1 to 3, whose weighted sum is Equation 4.

    Args:
        maps: From `get_assn_maps`.
        targets: From `make_assn_targets`, or a teacher's maps.
        weight: Full-size pixel weights.
    """
    fine, coarse = (1.0, 1.0) if weight is None else (weight, F.avg_pool2d(weight, 16))
    squared = (maps["segmentation"] - targets["segmentation"]).square()
    return {
        "segmentation": 0.5 * (squared * coarse).mean(),
        "edge": ((maps["edge"] - targets["edge"]).abs() * fine).mean(),
        "alpha": ((maps["alpha"] - targets["alpha"]).abs() * fine).mean(),
    }


def compute_self_adjusting_loss(maps: Outputs) -> Tensor:
    """Returns Equation 5, which uses the detached matte as the target of the other outputs."""
    reference = make_assn_targets(maps["alpha"].detach())
    coarse = F.mse_loss(maps["segmentation"], reference["segmentation"])
    return coarse + F.l1_loss(maps["edge"], reference["edge"])


def compute_soft_region_loss(logits: Tensor, alpha: Tensor, weight: Tensor) -> Tensor:
    """Returns cross-entropy at 1/4. A cell's target is 1 if a third of it is semi-transparent."""
    is_soft = ((alpha > 0.03) & (alpha < 0.95)).float()
    target = (3 * F.avg_pool2d(is_soft, 4)).clamp(max=1)
    return F.binary_cross_entropy_with_logits(logits, target, F.avg_pool2d(weight, 4))


def compute_overlap_loss(predicted: Tensor, alpha: Tensor, weight: Tensor) -> Tensor:
    """Returns the mean over images of the absolute error divided by the subject's area."""
    area = torch.maximum(predicted, alpha).mean((1, 2, 3)).detach()
    return (((predicted - alpha).abs() * weight).mean((1, 2, 3)) / (area + 0.01)).mean()


class AssnObjective:
    """Equation 4 against the labels and any teacher's outputs, and Equation 5.

    With a teacher's mattes as the labels, the first is the paper's auxiliary adaption.
    """

    def __init__(self, settings: LossSettings, teacher: Network | None = None) -> None:
        self.settings, self.teacher = settings, teacher

    def __call__(self, outputs: Outputs, batch: Batch, progress: float) -> LossTerms:
        people = _select_people(outputs)
        settings, maps, terms = self.settings, get_assn_maps(people), {}
        if settings.labels:
            weight = torch.ones_like(batch["alpha"]) - settings.doubt * batch.get("uncertainty", 0)
            people_weight = weight * batch["known"][:, :1] if "known" in batch else weight
            terms = self._compute_supervised_terms(
                people, maps, batch["alpha"], people_weight, progress
            )
            if "subject" in outputs:
                subject, weight = _select_subject(outputs), weight * batch["known"][:, 1:]
                subject_terms = self._compute_supervised_terms(
                    subject, get_assn_maps(subject), batch["subject"], weight, progress
                )
                terms["subject"] = torch.stack(list(subject_terms.values())).sum()
            terms = {name: settings.labels * term for name, term in terms.items()}
        if settings.self_adjusting:
            terms["self_adjusting"] = settings.self_adjusting * compute_self_adjusting_loss(maps)
        if self.teacher is not None:
            with torch.no_grad():
                targets = get_assn_maps(_select_people(self.teacher(batch["image"])))
            for name, term in self._apply_weights(compute_assn_terms(maps, targets)).items():
                terms[f"teacher_{name}"] = settings.guidance * term
        return terms

    def _compute_supervised_terms(
        self, outputs: Outputs, maps: Outputs, alpha: Tensor, weight: Tensor, progress: float
    ) -> LossTerms:
        settings, targets = self.settings, make_assn_targets(alpha)
        terms = self._apply_weights(compute_assn_terms(maps, targets, weight))
        if settings.overlap:
            terms["overlap"] = settings.overlap * compute_overlap_loss(maps["alpha"], alpha, weight)
        if "coarse_soft_logits" in outputs:
            soft = compute_soft_region_loss(outputs["coarse_soft_logits"], alpha, weight)
            terms["soft_region"] = settings.soft_region * soft
        if settings.cross_entropy:
            # After a sigmoid, L1 has almost no gradient for a confident error, but cross-entropy
            # has. It blurs the matte where labels disagree, so it is annealed to 0 by 80% of the
            # budget.
            bce = F.binary_cross_entropy_with_logits
            annealing = min(1.0, max(0.0, (0.8 - progress) / 0.4))
            fine = bce(outputs["logits"], alpha, weight) * annealing
            coarse_weight = F.avg_pool2d(weight, 16)
            coarse = bce(outputs["coarse_logits"], targets["segmentation"], coarse_weight)
            terms["cross_entropy"] = settings.cross_entropy * (fine + 0.5 * coarse)
        return terms

    def _apply_weights(self, terms: LossTerms) -> LossTerms:
        return {name: getattr(self.settings, name) * term for name, term in terms.items()}


def _select_people(outputs: Outputs) -> Outputs:
    """Returns channel 0, the people's, of each output."""
    return {name: output[:, :1] for name, output in outputs.items()}


def _select_subject(outputs: Outputs) -> Outputs:
    last = {name: output[:, -1:] for name, output in outputs.items()}
    return last | {"alpha": outputs["subject"]}
