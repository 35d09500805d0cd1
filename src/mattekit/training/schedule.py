"""The optimiser, its learning-rate schedule, and gradient clipping."""

import math

import torch
from accelerate import Accelerator

from mattekit.networks.base import Network
from mattekit.training.muon import Muon
from mattekit.training.recipe import OptimizerSettings
from mattekit.training.run import TrainingState


def make_optimizer(
    network: Network, settings: OptimizerSettings, pretrained: bool
) -> torch.optim.AdamW:
    """Returns AdamW, without weight decay on biases and norm scales.

    With `settings.muon`, Muon updates the hidden matrices that are not `pretrained`.
    """
    pretrained_ids = {id(parameter) for parameter in network.backbone_parameters() if pretrained}
    partitions: dict[tuple[bool, bool, bool], list[torch.nn.Parameter]] = {}
    for parameter in network.parameters():
        in_backbone, is_matrix = id(parameter) in pretrained_ids, parameter.ndim > 1
        use_muon = settings.muon and is_matrix and not in_backbone and min(parameter.shape[:2]) >= 8
        if parameter.requires_grad:
            partitions.setdefault((in_backbone, is_matrix, use_muon), []).append(parameter)
    groups = [
        {
            "params": parameters,
            "peak_lr": settings.backbone_rate if in_backbone else settings.rate,
            "weight_decay": settings.weight_decay if is_matrix else 0.0,
            "orthogonal": use_muon,
        }
        for (in_backbone, is_matrix, use_muon), parameters in sorted(partitions.items())
    ]
    optimizer_class = Muon if settings.muon else torch.optim.AdamW
    # A fused step skips float16 overflows itself, which Muon's update would not do.
    fused = not settings.muon or network.mean.device.type == "cpu"
    return optimizer_class(groups, betas=settings.betas, fused=fused)


def compute_lr_factor(settings: OptimizerSettings, progress: float) -> float:
    """Returns the fraction of the peak learning rate at `progress`, which is in [0, 1]."""
    if progress < settings.warmup:
        return max(0.01, progress / settings.warmup)
    if settings.schedule == "step":
        return settings.decay ** sum(progress >= milestone for milestone in settings.milestones)
    return 0.5 + 0.5 * math.cos(math.pi * (progress - settings.warmup) / (1 - settings.warmup))


def clip_gradients(
    network: Network, settings: OptimizerSettings, state: TrainingState, accelerator: Accelerator
) -> None:
    """Applies the fixed and the adaptive limit, and updates the running mean norm in `state`."""
    if settings.clip_entries:
        accelerator.clip_grad_value_(network.parameters(), settings.clip_entries)
    if not (settings.clip or settings.adaptive_clip):
        return
    limit = min(settings.clip or math.inf, 2 * state.gradient_norm or math.inf)
    norm_tensor = accelerator.clip_grad_norm_(network.parameters(), limit)
    if settings.adaptive_clip and math.isfinite(norm := float(norm_tensor)):
        state.gradient_norm = 0.999 * (state.gradient_norm or norm) + 0.001 * norm
