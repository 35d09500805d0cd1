"""GFM (Li et al. 2022): a semantic ("glance") decoder and a detail ("focus") decoder."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks.backbones import RESNET34, create_timm_model
from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import adaptive_avg_pool, make_conv, make_conv_stack, rescale_features
from mattekit.networks.glance_focus import HYBRID_EXPORTS, fuse_predictions

_STAGE_WIDTHS = (
    (1024, 512, 512, 256),
    (512, 256, 256, 128),
    (256, 128, 128, 64),
    (128, 64, 64, 64),
)


@dataclass(frozen=True)
class GfmSettings:
    pretrained: bool = True
    as_released: bool = False  # also export the outputs for the authors' two-scale inference


class PyramidPooling(nn.Module):
    """The pyramid pooling module of PSPNet (Zhao et al. 2017), on (N, 512, H, W)."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(make_conv(512, 512, 1) for _ in range(3))
        self.merge = make_conv(2048, 512, 1, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        features = [
            F.interpolate(
                level(adaptive_avg_pool(x, size)), x.shape[2:], mode="bilinear", align_corners=True
            )
            for level, size in zip(self.levels, (1, 3, 5), strict=True)
        ]
        return self.merge(torch.cat([*features, x], 1)).relu()


def _make_decoder(out_channels: int) -> nn.ModuleList:
    head = make_conv_stack(128, 64, 64, out_channels, linear_end=True)
    return nn.ModuleList([*(make_conv_stack(*widths) for widths in _STAGE_WIDTHS), head])


class Gfm(Network):
    """Outputs the three-class `regions`, after a sigmoid; the local matte `detail`; and `alpha`."""

    def __init__(self, settings: GfmSettings) -> None:
        super().__init__((0.0, 0.0, 0.0), (1 / 255,) * 3)  # scales RGB to [0, 255]
        self.encoder = create_timm_model(RESNET34, settings.pretrained, features_only=True)
        self.pyramid = PyramidPooling()
        self.bridge = make_conv_stack(512, 512, 512, 512, dilation=2)
        # Projections of the pooled context for each stage of the glance decoder.
        self.spreads = nn.ModuleList(make_conv_stack(512, width) for width in (256, 128, 64, 64))
        self.glance, self.focus = _make_decoder(3), _make_decoder(1)
        if settings.as_released:
            self.exports = HYBRID_EXPORTS

    def predict(self, x: Tensor) -> Outputs:
        *skips, deepest = self.encoder(x)
        context = self.pyramid(deepest)
        glance = rescale_features(self.glance[0](torch.cat([context, deepest], 1)))
        focus = rescale_features(self.focus[0](torch.cat([self.bridge(deepest), deepest], 1)))
        for index, projection in enumerate(self.spreads, 1):
            pooled = rescale_features(projection(context), 2**index)
            glance = rescale_features(self.glance[index](torch.cat([pooled, glance], 1)))
            focus = rescale_features(self.focus[index](torch.cat([focus, skips.pop()], 1)))
        glance = glance.float()
        fused = fuse_predictions(glance.softmax(1), focus.float().sigmoid())
        return {"regions": glance.sigmoid()} | fused

    def backbone_parameters(self) -> list[nn.Parameter]:
        return list(self.encoder.parameters())
