"""Feature extractors: any timm model, and FBNetV2, which timm lacks."""

import logging
from functools import partial
from typing import Any

import timm
import torch
from timm.layers import make_divisible
from timm.models._efficientnet_blocks import SqueezeExcite
from timm.models._efficientnet_builder import decode_arch_def
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn

from mattekit.core.errors import MattekitError, format_error
from mattekit.networks.base import IMAGENET_MEAN, IMAGENET_STD

FBNETV2, RESNET34 = "fbnetv2_l2", "resnet34.a1_in1k"
STRIDES = (2, 4, 8, 16, 32)

# FBNetV2-L2 (Wan et al. 2020) in timm's block notation, one string for each scale.
_FBNETV2_STAGES = (
    "ds_r1_k3_s1_c16",
    "ir_r1_k5_s2_e5.5_c24 ir_r1_k5_s1_e2_c24 ir_r1_k3_s1_e2_c24 ir_r1_k5_s1_e2_c24",
    "ir_r1_k5_s2_e5.333_c40_se0.25 ir_r1_k5_s1_e3.6_c32_se0.25 ir_r2_k5_s1_e4.5_c32_se0.25",
    "ir_r1_k5_s2_e5.75_c64 ir_r1_k3_s1_e2.125_c64 ir_r1_k3_s1_e3.125_c64 ir_r1_k3_s1_e5_c112 "
    "ir_r1_k5_s1_e2.5_c112_se0.25 ir_r1_k5_s1_e1.786_c112_se0.25 ir_r1_k5_s1_e2.786_c112_se0.25 "
    "ir_r2_k5_s1_e3.786_c112_se0.25",
    "ir_r1_k3_s2_e5.571_c184_se0.25 ir_r2_k5_s1_e2.826_c184_se0.25 ir_r2_k5_s1_e4.87_c184_se0.25 "
    "cn_r1_k1_s1_c224_nre",
)


def _create_fbnetv2() -> nn.Module:
    make_se_layer = partial(SqueezeExcite, gate_layer="hard_sigmoid", rd_round_fn=make_divisible)
    return MobileNetV3Features(
        decode_arch_def([stage.split() for stage in _FBNETV2_STAGES]),
        stem_size=16,
        act_layer=nn.Hardswish,
        se_layer=make_se_layer,
        se_from_exp=True,
    )


def create_timm_model(name: str, pretrained: bool, **options: Any) -> Any:
    """Calls `timm.create_model`, and raises its failures as `MattekitError`."""
    if ":" in name or not timm.is_model(name):  # a prefix such as hf-hub: would download
        raise MattekitError(f"backbone {name}: timm has no such model; see timm.list_models()")
    # timm warns about classifier weights, which a feature extractor does not load.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (OSError, RuntimeError) as error:
        hint = "; network.pretrained=false starts from random weights" if pretrained else ""
        raise MattekitError(f"backbone {name}: {format_error(error)}{hint}") from error


class Backbone(nn.Module):
    """Extracts five feature maps, at 1/2 to 1/32 of the input, with any timm model.

    A scale that the model lacks (transformers and ConvNeXt start at 1/4) is resampled from the
    nearest one.

    Args:
        name: A timm model name, or `fbnetv2_l2`.
        pretrained: Whether to load ImageNet weights.
        frozen_count: Number of leading scales, 0 to 5, whose weights and statistics are frozen.
    """

    def __init__(self, name: str, pretrained: bool, frozen_count: int = 0) -> None:
        super().__init__()
        self.model: Any = (
            _create_fbnetv2() if name == FBNETV2 else _create_extractor(name, pretrained)
        )
        config = getattr(self.model, "pretrained_cfg", {})
        self.mean = tuple(config.get("mean", IMAGENET_MEAN))
        self.std = tuple(config.get("std", IMAGENET_STD))
        self.has_imagenet_weights = name != FBNETV2
        self.channels_last = str(getattr(self.model, "output_fmt", "")).endswith("NHWC")
        info: Any = self.model.feature_info
        strides, widths = info.reduction(), info.channels()
        self.feature_indices = [_find_nearest_stride(strides, stride) for stride in STRIDES]
        self.channels: list[int] = [widths[index] for index in self.feature_indices]
        self.frozen_modules: list[nn.Module] = []
        if frozen_count:
            self.frozen_modules = self._trace_modules(self.feature_indices[frozen_count - 1])
        for module in self.frozen_modules:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)

    def _trace_modules(self, index: int) -> list[nn.Module]:
        """Returns the modules that run before feature map `index` is complete."""
        finished: list[nn.Module] = []
        outputs: list[tuple[Any, int]] = []

        def record_output(module: nn.Module, _: Any, output: Any) -> None:
            finished.append(module)
            outputs.append((output, len(finished)))

        hooks = [module.register_forward_hook(record_output) for module in self.model.modules()]
        with torch.no_grad():
            feature = self.model.eval()(torch.zeros(1, 3, 64, 64))[index]
        self.model.train()
        for hook in hooks:
            hook.remove()
        module_count = next((count for output, count in outputs if output is feature), None)
        if module_count is None:
            raise MattekitError("this backbone cannot be frozen in part; set network.frozen=0")
        return finished[:module_count]

    def train(self, mode: bool = True) -> Backbone:
        super().train(mode)
        for module in self.frozen_modules:
            module.training = False
        return self

    def forward(self, x: Tensor) -> list[Tensor]:
        """Takes a (N, 3, H, W) image normalised by `mean` and `std`; 32 must divide H and W."""
        features = self.model(x)
        strides = self.model.feature_info.reduction()
        pyramid = []
        for stride, index in zip(STRIDES, self.feature_indices, strict=True):
            feature = features[index].permute(0, 3, 1, 2) if self.channels_last else features[index]
            if strides[index] != stride:
                size = (x.shape[2] // stride, x.shape[3] // stride)
                feature = nn.functional.interpolate(feature, size, mode="bilinear")
            pyramid.append(feature)
        return pyramid


def _find_nearest_stride(strides: list[int], target: int) -> int:
    """Returns the index of the stride whose ratio to `target` is closest to 1; the last on ties."""
    ratios = [max(stride / target, target / stride) for stride in strides]
    return min(reversed(range(len(ratios))), key=ratios.__getitem__)


def _create_extractor(name: str, pretrained: bool) -> Any:
    """Creates a timm feature extractor that accepts any input size."""
    options: dict[str, Any] = {}
    if name.startswith(("vit_", "deit", "eva")):
        options = {"dynamic_img_size": True, "dynamic_img_pad": True}
    elif name.startswith("swin"):
        options = {"strict_img_size": False}
    return create_timm_model(name, pretrained, features_only=True, **options)
