"""IndexNet Matting (Lu et al. 2019): depthwise, non-linear index blocks with context."""

from dataclasses import dataclass

import torch
from timm.models._efficientnet_blocks import InvertedResidual
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks.backbones import create_timm_model
from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import (
    ASPP,
    add_trimap_channel,
    make_conv,
    make_conv_bn,
    quantize_trimap_channel,
)
from mattekit.runtime.description import UNCLIPPED_RANGE

_WIDTHS = (32, 16, 24, 32, 64, 96, 160)  # of the encoder's stages, except the last
_INDEXED_STAGES = (0, 2, 3, 4, 6)  # the stages that end with downsampling


@dataclass(frozen=True)
class IndexNetSettings:
    pretrained: bool = True
    # As the authors' checkpoint needs: blocks pad before their expansion, and unknown is 128/255.
    as_released: bool = False


class IndexBlock(nn.Module):
    """Predicts pooling and unpooling weights for each channel and 2×2 cell."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.positions = nn.ModuleList(
            nn.Sequential(
                make_conv_bn(channels, channels, 4, 2, nn.ReLU6), make_conv(channels, channels, 1)
            )
            for _ in range(4)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the pooling and the unpooling weights, each with the shape of `x`."""
        decoder = torch.stack([position(x) for position in self.positions], 2).sigmoid()
        encoder = decoder.softmax(2)
        return F.pixel_shuffle(encoder.flatten(1, 2), 2), F.pixel_shuffle(decoder.flatten(1, 2), 2)


class IndexNet(Network):
    """Outputs `alpha`, unclipped. `as_released` adds `unclipped`, which is scaled into [0, 1]."""

    inputs = ("image", "trimap")

    def __init__(self, settings: IndexNetSettings) -> None:
        super().__init__()
        self.indices = nn.ModuleDict({str(i): IndexBlock(_WIDTHS[i]) for i in _INDEXED_STAGES})
        self.context = ASPP(320, 160, (2, 4, 8), nn.ReLU6, separable=True, dropout=0.5)
        self.decoder = nn.ModuleList(
            make_conv_bn(2 * width, out_channels, 5, activation=nn.ReLU6)
            for width, out_channels in zip(_WIDTHS, (32, *_WIDTHS), strict=False)
        )
        self.head = nn.Sequential(make_conv_bn(32, 1, 5, activation=nn.ReLU6), make_conv(1, 1, 5))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out")

        mobilenet = create_timm_model("mobilenetv2_100.ra_in1k", settings.pretrained)
        stem = nn.Sequential(add_trimap_channel(mobilenet.conv_stem), mobilenet.bn1)
        self.encoder = nn.ModuleList([stem, *mobilenet.blocks])
        for layer in self.encoder.modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)  # the index blocks do all the downsampling
            if isinstance(layer, InvertedResidual) and settings.as_released:
                layer.conv_pw.padding, layer.conv_dw.padding = (1, 1), (0, 0)
        self.as_released = settings.as_released
        if self.as_released:
            self.exports = ("alpha", "unclipped")  # the authors resize the matte before clipping

    def predict(self, x: Tensor) -> Outputs:
        x, skips = quantize_trimap_channel(x) if self.as_released else x, []
        for index, stage in enumerate(self.encoder[:-1]):
            x, unpool_weights = stage(x), None
            if index in _INDEXED_STAGES:
                pool_weights, unpool_weights = self.indices[str(index)](x)
                x = x * pool_weights
            skips.append((x, unpool_weights))
            if unpool_weights is not None:
                x = 4 * F.avg_pool2d(x, 2)
        x = self.context(self.encoder[-1](x))
        for layer, (skip, unpool_weights) in zip(self.decoder[::-1], skips[::-1], strict=True):
            if unpool_weights is not None:
                x = unpool_weights * F.interpolate(x, scale_factor=2.0)
            x = layer(torch.cat([x, skip], 1))
        alpha = self.head(x).float()
        unclipped = {"unclipped": 0.5 + alpha / UNCLIPPED_RANGE} if self.as_released else {}
        return {"alpha": alpha} | unclipped

    def backbone_parameters(self) -> list[nn.Parameter]:
        return list(self.encoder.parameters())
