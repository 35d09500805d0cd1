"""ASSN's teacher and student (Zhang et al. 2022, section 3.1).

The paper has no layer table. Its released code and parameter count match MODNet's three branches,
which this module implements. docs/papers.md lists each interpretation.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.core.errors import MattekitError
from mattekit.networks.backbones import Backbone
from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import (
    concat_features,
    make_conv,
    make_conv_bn,
    rescale_features,
    unshuffle_pixels,
)
from mattekit.networks.cibr import ChannelAttention, Norm, make_normalised_conv
from mattekit.networks.soft_region import make_soft_region_outputs


@dataclass(frozen=True)
class AssnSettings:
    """The defaults are the student at the paper's widths."""

    backbone: str = "mobilenetv3_large_100.ra_in1k"  # the paper's backbone 2; "" for none
    second_backbone: str = ""  # the paper's backbone 1, which makes a teacher
    pretrained: bool = True
    frozen: int = 0  # number of frozen backbone scales, out of five
    attention: bool = True
    norm: Norm = "cibr"
    bottleneck: int = 0  # width of a 1×1 layer after the attention; 0 for none
    semantic: tuple[int, int] = (112, 40)  # widths at 1/16 and 1/8
    semantic_kernel: int = 5
    semantic_skips: bool = False  # also read the backbone at 1/16 and 1/8
    detail: int = 32
    quarter: tuple[int, ...] = (64, 64, 32)  # the detail branch's widths at 1/4
    half: tuple[int, ...] = (64, 32, 32, 32)  # the detail branch's widths at 1/2
    fusion: int = 32
    heads: tuple[int, int] = (32, 16)  # hidden widths of the detail and alpha heads
    subpixel: bool = False  # run the heads at 1/2, each cell predicting its four pixels
    soft_region: bool = False  # also predict the semi-transparent region

    def __post_init__(self) -> None:
        if not (self.backbone or self.second_backbone):
            raise MattekitError("network.backbone and network.second_backbone are both empty")
        if not 0 <= self.frozen <= 5:
            raise MattekitError(f"network.frozen is {self.frozen}; it must be from 0 to 5")


def _make_stack(norm: Norm, widths: tuple[int, ...]) -> nn.Sequential:
    return nn.Sequential(*(make_normalised_conv(norm, *pair) for pair in pairwise(widths)))


class Encoder(nn.Module):
    """One backbone, or two whose features are summed through 1×1 projections (`edges`)."""

    def __init__(self, settings: AssnSettings) -> None:
        super().__init__()
        main_name, *other_names = filter(None, (settings.backbone, settings.second_backbone))
        self.main = Backbone(main_name, settings.pretrained, settings.frozen)
        self.second = Backbone(other_names[0], settings.pretrained) if other_names else None
        self.edges = nn.ModuleDict()
        if self.second is not None:
            for scale in range(5) if settings.semantic_skips else (0, 1, 4):
                projection = make_conv(self.second.channels[scale], self.main.channels[scale], 1)
                self.edges[str(scale)] = projection
                # Small weights keep a random second backbone from dominating a pretrained one.
                nn.init.normal_(projection.weight, std=0.01)

    def forward(self, x: Tensor) -> list[Tensor]:
        features: list[Tensor] = self.main(x)
        if self.second is not None:
            std, mean = x.new_tensor(self.second.std), x.new_tensor(self.second.mean)
            gain = (x.new_tensor(self.main.std) / std).view(1, 3, 1, 1)
            offset = ((x.new_tensor(self.main.mean) - mean) / std).view(1, 3, 1, 1)
            second_features = self.second(x * gain + offset)
            for scale, projection in self.edges.items():
                index = int(scale)
                features[index] = features[index] + projection(second_features[index])
        return features


class SemanticBranch(nn.Module):
    """Computes semantic features at 1/8 from the deepest encoder features."""

    def __init__(self, settings: AssnSettings, channels: list[int]) -> None:
        super().__init__()
        make_block = partial(make_normalised_conv, settings.norm)
        self.use_skips = settings.semantic_skips
        self.attention = ChannelAttention(channels[4]) if settings.attention else nn.Identity()
        reduced = settings.bottleneck
        self.bottleneck = make_block(channels[4], reduced, 1) if reduced else nn.Identity()
        width_16, width_8 = settings.semantic
        skip_channels = channels if self.use_skips else [0] * 5
        deepest, kernel_size = reduced or channels[4], settings.semantic_kernel
        self.sixteenth = make_block(deepest + skip_channels[3], width_16, kernel_size)
        self.eighth = make_block(width_16 + skip_channels[2], width_8, kernel_size)

    def forward(self, features: list[Tensor]) -> Tensor:
        x: Tensor = self.bottleneck(self.attention(features[4]))
        for layer, skip in ((self.sixteenth, features[3]), (self.eighth, features[2])):
            x = rescale_features(x)
            x = layer(torch.cat([x, skip], 1) if self.use_skips else x)
        return x


class DetailBranch(nn.Module):
    """Computes edge features at 1/2 from the image and the shallow and semantic features."""

    def __init__(self, settings: AssnSettings, channels: list[int]) -> None:
        super().__init__()
        make_block, width = partial(make_normalised_conv, settings.norm), settings.detail
        self.read_half = make_block(channels[0], width, 1)
        self.read_quarter = make_block(channels[1], width, 1)
        self.down = make_block(width + 3, width, 3, 2)
        self.mix = make_block(2 * width, 2 * width)
        in_channels = 2 * width + settings.semantic[1] + 3
        self.at_quarter = _make_stack(settings.norm, (in_channels, *settings.quarter))
        self.at_half = _make_stack(settings.norm, (settings.quarter[-1] + width, *settings.half))

    def forward(self, image: Tensor, features: list[Tensor], semantic: Tensor) -> Tensor:
        shallow = self.read_half(features[0])
        x = self.down(concat_features(F.avg_pool2d(image, 2), shallow))
        x = self.mix(torch.cat([x, self.read_quarter(features[1])], 1))
        x = self.at_quarter(concat_features(x, semantic, rescale_features(image, 0.25)))
        return self.at_half(torch.cat([rescale_features(x), shallow], 1))


class Head(nn.Module):
    """Computes full-size logits from features at 1/2 and the image."""

    def __init__(self, settings: AssnSettings, in_channels: int, width: int) -> None:
        super().__init__()
        self.subpixel = settings.subpixel
        cell_area = 4 if self.subpixel else 1
        self.hidden = make_normalised_conv(settings.norm, in_channels + 3 * cell_area, width)
        self.logits = make_conv(width, cell_area, 3 if self.subpixel else 1, bias=True)

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        if self.subpixel:
            x = self.hidden(concat_features(x, unshuffle_pixels(image)))
            return F.pixel_shuffle(self.logits(x), 2)
        return self.logits(self.hidden(concat_features(rescale_features(x), image)))


class Assn(Network):
    """Outputs `alpha`, `detail` (whose EAC is the edge graph) and the segmentation `coarse`.

    `coarse` is at 1/16. `logits` and `coarse_logits` are `alpha` and `coarse` before the sigmoid.
    `soft_region` adds the output `soft`.
    """

    def __init__(self, settings: AssnSettings) -> None:
        encoder = Encoder(settings)
        super().__init__(encoder.main.mean, encoder.main.std)
        self.encoder = encoder
        self.semantic = SemanticBranch(settings, encoder.main.channels)
        self.detail = DetailBranch(settings, encoder.main.channels)
        make_block, width = partial(make_normalised_conv, settings.norm), settings.semantic[1]
        self.fuse_quarter = make_block(width, settings.fusion, settings.semantic_kernel)
        self.fuse_half = make_block(settings.fusion + settings.half[-1], settings.fusion)
        self.coarse_head = make_conv(width, 1, 3, 2, bias=True)
        self.detail_head = Head(settings, settings.half[-1], settings.heads[0])
        self.alpha_head = Head(settings, settings.fusion, settings.heads[1])
        self.soft_head = None
        if settings.soft_region:
            hidden = make_conv_bn(width + settings.half[-1], 16, 1)
            self.soft_head = nn.Sequential(hidden, make_conv(16, 1, 3, bias=True))
            self.exports = ("alpha", "soft")

    def predict(self, x: Tensor) -> Outputs:
        features = self.encoder(x)
        semantic = self.semantic(features)
        semantic_4 = rescale_features(semantic)
        detail = self.detail(x, features, semantic_4)
        semantic_2 = rescale_features(self.fuse_quarter(semantic_4))
        fused = self.fuse_half(torch.cat([semantic_2, detail], 1))
        logits = self.alpha_head(fused, x).float()
        coarse_logits = self.coarse_head(semantic).float()
        soft_outputs = {}
        if self.soft_head is not None:
            soft_logits = self.soft_head(concat_features(semantic_4, F.avg_pool2d(detail, 2)))
            soft_outputs = make_soft_region_outputs(soft_logits)
        return {
            **soft_outputs,
            "alpha": logits.sigmoid(),
            "logits": logits,
            "detail": self.detail_head(detail, x).float().sigmoid(),
            "coarse": coarse_logits.sigmoid(),
            "coarse_logits": coarse_logits,
        }

    def backbone_parameters(self) -> list[nn.Parameter]:
        candidates = (self.encoder.main, self.encoder.second)
        backbones = [module for module in candidates if module and module.has_imagenet_weights]
        return [parameter for backbone in backbones for parameter in backbone.parameters()]


TEACHER = AssnSettings(second_backbone="fbnetv2_l2")
LIGHT = AssnSettings(
    norm="cbr",
    bottleneck=96,
    semantic=(64, 32),
    semantic_kernel=3,
    semantic_skips=True,
    detail=8,
    quarter=(24, 16),
    half=(16,),
    fusion=8,
    heads=(8, 8),
    subpixel=True,
)
