"""A small trimap network for CPUs, with input features from the matting equation.

The colours of the known foreground and background are propagated into the unknown region, and the
alpha that they imply is input to a U-Net. Its coarse matte selects closer colour samples, and a
last stage corrects the alpha that those imply. No layer runs at full resolution.

The trimap may be soft: a value in [0.3, 0.7] instead of 0.5 is a prior from a coarse matte.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import make_conv, make_conv_bn, rescale_features, unshuffle_pixels
from mattekit.networks.dino import extract_token_maps, load_transformer

_COLOUR_CHANNELS = 16
_TEXTURE_CHANNELS = 16


@dataclass(frozen=True)
class TrimapLightSettings:
    widths: tuple[int, int, int, int] = (16, 32, 48, 64)  # at 1/2, 1/4, 1/8 and 1/16
    transformer: str = ""  # a timm DINOv2 model whose features are added at 1/16, for labelling
    pretrained: bool = False  # whether that transformer loads pretrained weights


class _TransformerBranch(nn.Module):
    """Semantic features for the U-Net, dropped at random in training so that it can be pruned."""

    _OUTPUT_BLOCKS, _FROZEN_BLOCKS, _DROP_RATE = (4, 8, 12), 6, 0.15

    def __init__(self, settings: TrimapLightSettings) -> None:
        super().__init__()
        self.transformer = load_transformer(
            settings.transformer, settings.pretrained, max(self._OUTPUT_BLOCKS), self._FROZEN_BLOCKS
        )
        channels = len(self._OUTPUT_BLOCKS) * self.transformer.embed_dim
        self.read = nn.Sequential(
            make_conv_bn(channels, 256, 1), make_conv(256, settings.widths[3], 1)
        )

    def forward(self, image: Tensor) -> Tensor:
        features = self.read(extract_token_maps(self.transformer, self._OUTPUT_BLOCKS, image))
        if not self.training:
            return features
        return features * (torch.rand_like(features[:, :1, :1, :1]) > self._DROP_RATE)


@torch.no_grad()
def _compute_colour_features(
    image: Tensor, downsampled: Tensor, fg: Tensor, bg: Tensor, prior: Tensor | None = None
) -> Tensor:
    """Returns (N, 16, h, w) features from the matting equation, at half resolution.

    The channels are the implied alpha of each cell's four pixels; the vectors to both colours;
    their contrast; the cell's distance from their mixtures; each colour's support; and both
    weights.

    Args:
        image: The pixel-unshuffled image, (N, 12, h, w).
        downsampled: The image at half resolution, (N, 3, h, w).
        fg, bg: Each pixel's weight as a foreground or background sample, (N, 1, h, w), in [0, 1].
        prior: Added to the output weights. It selects no colour sample, since it may be wrong.
    """
    with torch.autocast(image.device.type, enabled=False):
        levels = [_to_channels_last(torch.cat([downsampled * fg, fg, downsampled * bg, bg], 1))]
        for _ in range(4):
            levels.append(F.avg_pool2d(levels[-1], 2))
        total = levels.pop()
        total = total + 0.3 * F.avg_pool2d(total, 5, 1, 2)
        for level in reversed(levels):
            total = level + 0.15 * rescale_features(total)
        total = total.contiguous()
        epsilon = 1e-7  # without support, the estimated colour is the pixel's own
        fg_support, bg_support = total[:, 3:4] + epsilon, total[:, 7:8] + epsilon
        to_fg = (total[:, 0:3] - total[:, 3:4] * downsampled) / fg_support
        to_bg = (total[:, 4:7] - total[:, 7:8] * downsampled) / bg_support
        axis = to_fg - to_bg
        contrast = _dot_channels(axis, axis) + 0.01
        offset = 0.005 - _dot_channels(axis, to_bg + downsampled)
        red, green, blue = image.chunk(3, 1)
        projection = red * axis[:, 0:1] + green * axis[:, 1:2] + blue * axis[:, 2:3]
        implied_alpha = ((projection + offset) / contrast).clamp(-0.5, 1.5)
        residual = to_bg + axis * implied_alpha.mean(1, keepdim=True).clamp(0, 1)
        magnitudes = torch.cat(
            [contrast, _dot_channels(residual, residual) + 0.001, fg_support, bg_support], 1
        )
        scale = (_dot_channels(to_fg, to_fg) + _dot_channels(to_bg, to_bg) + 0.05).rsqrt()
        if prior is not None:
            fg, bg = fg + prior.relu(), bg + (-prior).relu()
        features = [implied_alpha, to_fg * scale, to_bg * scale, magnitudes.log() * 0.2, fg, bg]
        return torch.cat(features, 1)


@torch.no_grad()
def _compute_texture_features(image: Tensor, downsampled: Tensor) -> Tensor:
    """Returns (N, 16, h, w): contrast-normalised high-pass detail, colour and local contrast."""
    with torch.autocast(image.device.type, enabled=False):
        detail = image - rescale_features(F.avg_pool2d(downsampled, 2)).repeat_interleave(4, 1)
        energy = rescale_features(F.avg_pool2d(detail.square().mean(1, keepdim=True), 4), 4) + 0.002
        return torch.cat([detail * energy.rsqrt(), downsampled, energy.log() * 0.3 + 1], 1)


def _dot_channels(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1, keepdim=True)


def _to_channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = make_conv_bn(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layer(x)


class TrimapLight(Network):
    """Outputs `alpha` and, at 1/2, the first stage's matte `coarse`."""

    inputs = ("image", "trimap")

    def __init__(self, settings: TrimapLightSettings) -> None:
        super().__init__()
        widths = settings.widths
        stem_width = widths[0]
        self.stem = nn.Sequential(
            make_conv_bn(_TEXTURE_CHANNELS + _COLOUR_CHANNELS, 2 * stem_width, 1),
            make_conv_bn(2 * stem_width, stem_width, 1),
            _Residual(stem_width),
        )
        self.downs = nn.ModuleList(
            nn.Sequential(make_conv_bn(a, b, 3, 2), *(_Residual(b) for _ in range(depth)))
            for (a, b), depth in zip(pairwise(widths), (1, 2, 3), strict=True)
        )
        self.narrows = nn.ModuleList(make_conv(b, a, 1) for a, b in pairwise(widths))
        self.ups = nn.ModuleList(make_conv_bn(width, width) for width in widths[:-1])
        self.rough = make_conv(stem_width, 1, 1, bias=True)  # the coarse head
        self.refine = nn.Sequential(
            make_conv_bn(stem_width + _TEXTURE_CHANNELS + _COLOUR_CHANNELS, stem_width, 1),
            _Residual(stem_width),
        )
        self.head = make_conv(stem_width, 8, 1, bias=True)
        for layer in (self.rough, self.head):
            nn.init.normal_(layer.weight, std=0.01)
        self.branch = _TransformerBranch(settings) if settings.transformer else None

    def backbone_parameters(self) -> list[nn.Parameter]:
        return [] if self.branch is None else list(self.branch.transformer.parameters())

    def predict(self, x: Tensor) -> Outputs:
        image, trimap = unshuffle_pixels(x[:, :3]), x[:, 3:]
        downsampled = F.avg_pool2d(x[:, :3], 2)
        fg, bg = F.max_pool2d(1 - trimap, 2) < 0.25, F.max_pool2d(trimap, 2) < 0.25
        fg, bg = fg.to(x.dtype), bg.to(x.dtype)
        texture = _to_channels_last(_compute_texture_features(image, downsampled))
        offset = trimap - 0.5
        prior = 3 * F.avg_pool2d(offset * (offset.abs() < 0.25), 2)
        colour = _compute_colour_features(image, downsampled, fg, bg, prior)
        skips = [self.stem(torch.cat([texture, _to_channels_last(colour)], 1))]
        for stage in self.downs[:-1]:
            skips.append(stage(skips[-1]))
        downsample, *residuals = self.downs[-1].children()
        features = downsample(skips[-1])
        if self.branch is not None:
            features = features + self.branch(x[:, :3])
        for residual in residuals:
            features = residual(features)
        for projection, stage in zip(self.narrows[::-1], self.ups[::-1], strict=True):
            features = stage(rescale_features(projection(features)) + skips.pop())
        coarse = self.rough(features).float() + 0.5

        estimate = (coarse.detach().clamp(0, 1) + fg - bg).clamp(0, 1)
        colour = _compute_colour_features(
            image, downsampled, (estimate * 8 - 7).clamp(min=0), (1 - estimate * 8).clamp(min=0)
        )
        combined = torch.cat(
            [features, texture.to(features), _to_channels_last(colour).to(features)], 1
        )
        correction, gain = self.head(self.refine(combined)).float().contiguous().chunk(2, 1)
        alpha = coarse + correction + gain * (colour[:, :4] - estimate)
        return {"alpha": _clip_alpha(F.pixel_shuffle(alpha, 2)), "coarse": _clip_alpha(coarse)}


class _Clip(torch.autograd.Function):
    """Clips to [0, 1], and passes gradients that move a clipped value back into range.

    Gradients that point outwards are dropped: they never vanish, so the last layers' weights would
    grow until the matte is nearly binary.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        clipped = x.clamp(0, 1)
        ctx.save_for_backward(x - clipped)
        return clipped

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (excess,) = ctx.saved_tensors
        return gradient * (excess * gradient >= 0)


def _clip_alpha(x: Tensor) -> Tensor:
    return _Clip.apply(x) if x.requires_grad else x.clamp(0, 1)
