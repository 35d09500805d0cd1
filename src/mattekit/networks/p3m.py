"""P3M-Net (Li et al. 2021): global and local decoders that exchange features at every scale."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks.backbones import RESNET34, create_timm_model
from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import (
    make_conv,
    make_conv_bn,
    make_conv_stack,
    rescale_features,
    unpool_features,
)
from mattekit.networks.glance_focus import HYBRID_EXPORTS, fuse_predictions


@dataclass(frozen=True)
class P3mSettings:
    pretrained: bool = True
    as_released: bool = False  # also export the outputs for the authors' two-scale inference


class Tripartite(nn.Module):
    """TFI: merges global, local and encoder features after one shared projection."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = make_conv(width, width // 2, 1)
        self.merge = make_conv_bn(3 * width // 2, width)

    def forward(self, *features: Tensor) -> Tensor:
        return self.merge(torch.cat([self.project(x) for x in features], 1))


class Bipartite(nn.Module):
    """sBFI and dBFI: merge in the shallowest or the deepest encoder features."""

    def __init__(self, width: int, encoder_width: int) -> None:
        super().__init__()
        self.own = make_conv(width, width // 2, 1)
        self.other = make_conv(encoder_width, width // 2, 1)
        self.merge = make_conv_bn(width, width)

    def forward(self, x: Tensor, encoded: Tensor, scale: int = 1) -> Tensor:
        encoded = rescale_features(self.other(encoded), scale) if scale > 1 else self.other(encoded)
        return x + self.merge(torch.cat([self.own(x), encoded], 1))


class Decoder(nn.Module):
    """The global (`wide`) and local (`near`) decoders.

    With `reduce_first`, as for ViTAE, each stage reduces its channels in its first layer.
    """

    def __init__(self, reduce_first: bool) -> None:
        super().__init__()
        stem_width = 32 if reduce_first else 64

        def make_stages() -> list[nn.Module]:
            widths = ((512, 256), (256, 128), (128, 64), (64, 64))
            return [make_conv_stack(a, *[b if reduce_first else a] * 2, b) for a, b in widths]

        last_stage = make_conv_stack(
            64, stem_width, stem_width, stem_width if reduce_first else 3, linear_end=True
        )
        self.wide = nn.ModuleList([*make_stages(), last_stage])
        self.near = nn.ModuleList([*make_stages(), make_conv_stack(64, stem_width, stem_width)])
        self.wide_head = make_conv(stem_width, 3, bias=True) if reduce_first else nn.Identity()
        self.near_head = make_conv(stem_width, 1, bias=True)
        self.joins = nn.ModuleList(Tripartite(width) for width in (256, 128, 64, 64))
        self.shallow = nn.ModuleList(Bipartite(width, stem_width) for width in (128, 64, 64))
        self.deep = nn.ModuleList(Bipartite(width, 512) for width in (128, 64, 64))
        self.sides = nn.ModuleList(make_conv(width, 3) for width in (128, 64, 64))

    def forward(self, features: list[Tensor], pool_indices: list[Tensor]) -> Outputs:
        outputs, deepest = {}, features[5]
        semantic, local = rescale_features(self.wide[0](deepest)), self.near[0](deepest)
        for stage, scale in enumerate((16, 8, 4, 2), 1):
            local = unpool_features(local, pool_indices[5 - stage])
            local = self.joins[stage - 1](semantic, local, features[5 - stage])
            if stage > 1:
                local = self.shallow[stage - 2](local, F.max_pool2d(features[0], 2, scale))
                semantic = self.deep[stage - 2](semantic, deepest, 32 // scale)
                side_logits = self.sides[stage - 2](semantic).float()
                outputs[f"regions_{scale}"] = rescale_features(side_logits, scale)
            semantic, local = rescale_features(self.wide[stage](semantic)), self.near[stage](local)
        regions = outputs["regions"] = self.wide_head(semantic).float()
        detail = self.near_head(unpool_features(local, pool_indices[0]))
        return outputs | fuse_predictions(regions.softmax(1), detail.float().sigmoid())


class PoolingEncoder(nn.Module):
    """An encoder that applies max pooling before each stage and keeps the indices."""

    stem: nn.Sequential
    stages: nn.ModuleList
    pooling = (2, 2, 0)  # kernel size, stride and padding

    def forward(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Returns six feature maps, from full size to 1/32, and the five poolings' indices."""
        features, pool_indices = [self.stem(x)], []
        for stage in self.stages:
            x, indices = F.max_pool2d(features[-1], *self.pooling, return_indices=True)
            features.append(stage(x))
            pool_indices.append(indices)
        return features, pool_indices


class PoolingResNet(PoolingEncoder):
    """ResNet-34 with max pooling in place of strides."""

    pooling = (3, 2, 1)

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        model: Any = create_timm_model(RESNET34, pretrained, num_classes=0)
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
        self.stem = nn.Sequential(model.conv1, model.bn1, model.act1)
        layers = (model.layer1, model.layer2, model.layer3, model.layer4)
        self.stages = nn.ModuleList([nn.Identity(), *layers])


class P3m(Network):
    """Outputs the three-class logits `regions`, the local matte `detail` and their fusion `alpha`.

    `regions_8`, `regions_4` and `regions_2` are side outputs.
    """

    def __init__(self, settings: P3mSettings) -> None:
        super().__init__()
        self.encoder, self.decoder = PoolingResNet(settings.pretrained), Decoder(reduce_first=False)
        if settings.as_released:
            self.exports = HYBRID_EXPORTS

    def predict(self, x: Tensor) -> Outputs:
        return self.decoder(*self.encoder(x))

    def backbone_parameters(self) -> list[nn.Parameter]:
        return list(self.encoder.parameters())
