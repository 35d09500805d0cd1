"""GCA Matting (Li and Lu 2020): a U-Net with guided contextual attention."""

from dataclasses import dataclass
from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks import spectral
from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import encode_one_hot_trimap, make_conv
from mattekit.networks.spectral import apply_spectral_norm, make_spectral_conv

_QUERY_CHUNK_SIZE = 2048


@dataclass(frozen=True)
class GcaSettings:
    """There is no `pretrained`: timm has no weights that fit this encoder."""

    attention: bool = True  # false gives the paper's baseline


def _extract_patches(x: Tensor, size: int) -> Tensor:
    """Returns all `size`×`size` patches of (N, C, H, W), as (N, size²·C, positions)."""
    height, width = x.shape[2] - size + 1, x.shape[3] - size + 1
    shifts = product(range(size), repeat=2)
    return torch.cat([x.narrow(2, i, height).narrow(3, j, width) for i, j in shifts], 1).flatten(2)


def _pad_reflect(x: Tensor) -> Tensor:
    return F.pad(x, (1, 1, 1, 1), mode="reflect")


class GuidedContextualAttention(nn.Module):
    """Propagates alpha features between positions whose image features are similar."""

    def __init__(self) -> None:
        super().__init__()
        self.describe = make_conv(128, 64, 1, bias=True)
        norm = nn.BatchNorm2d(128)
        nn.init.constant_(norm.weight, 1e-3)
        self.project = nn.Sequential(make_conv(128, 128, 1), norm)

    def forward(self, features: Tensor, guidance: Tensor, unknown: Tensor) -> Tensor:
        """Returns the updated features. The inputs are at 1/8, and attention runs at 1/16.

        Args:
            features, guidance: Alpha and image features, (N, 128, h, w).
            unknown: The mask of the unknown region, (N, 1, h, w).
        """
        unknown = unknown[:, :, ::2, ::2]
        height, width = unknown.shape[2:]
        queries = _extract_patches(_pad_reflect(self.describe(guidance)[:, :, ::2, ::2]), 3)
        is_unknown = F.max_pool2d(unknown, 3, 1, 1).flatten(2)
        unknown_fraction = unknown.mean((2, 3))[..., None]
        odds = (unknown_fraction / (1 - unknown_fraction).clamp(min=1e-6)).sqrt().clamp(0.1, 10)
        weight = is_unknown * odds + (1 - is_unknown) / odds
        keys = queries * (weight / queries.norm(dim=1, keepdim=True).clamp(min=1e-4))
        # A 4×4 patch at stride 2 is a 2×2 patch of 2×2 cells.
        values = _extract_patches(F.pixel_unshuffle(_pad_reflect(features), 2), 2)

        positions = torch.arange(height * width, device=features.device)

        def attend_chunk(chunk: slice) -> Tensor:
            is_self = positions[chunk, None] == positions
            scores = queries[:, :, chunk].transpose(1, 2) @ keys - 1e4 * is_unknown * is_self
            return values @ scores.softmax(2).transpose(1, 2)

        if torch.jit.is_tracing():  # type: ignore[attr-defined]
            attended = attend_chunk(slice(None))
        else:
            starts = range(0, height * width, _QUERY_CHUNK_SIZE)
            attended = torch.cat([attend_chunk(slice(i, i + _QUERY_CHUNK_SIZE)) for i in starts], 2)
        cells = attended.unflatten(2, (height, width)).chunk(4, 1)
        corners = zip(product(range(2), repeat=2), cells, strict=True)
        summed = torch.stack([F.pad(cell, (j, 1 - j, i, 1 - i)) for (i, j), cell in corners]).sum(0)
        return features + self.project(F.pixel_shuffle(summed, 2)[:, :, 1:-1, 1:-1] / 4)


def _make_stem(
    in_channels: int, out_channels: int, stride: int, zero_from: int | None = None
) -> nn.Sequential:
    layer = apply_spectral_norm(make_conv(in_channels, out_channels, 3, stride), zero_from)
    return nn.Sequential(layer, nn.BatchNorm2d(out_channels), nn.ReLU())


def _make_stage(in_channels: int, out_channels: int, depth: int) -> nn.Sequential:
    shortcut = spectral.make_shortcut(nn.AvgPool2d(2), in_channels, out_channels)
    conv = make_spectral_conv(in_channels, out_channels, 3, 2)
    block = spectral.Residual(conv, out_channels, shortcut, nn.ReLU)
    return nn.Sequential(block, *spectral.make_identity_blocks(out_channels, depth - 1, nn.ReLU))


def make_encoder_stages(in_channels: int) -> nn.ModuleList:
    """Returns five residual stages, each of which downsamples by 2."""
    return nn.ModuleList(
        [
            nn.Sequential(_make_stem(in_channels, 32, 2, zero_from=3), _make_stem(32, 32, 1)),
            nn.Sequential(_make_stem(32, 64, 2), *spectral.make_identity_blocks(64, 3, nn.ReLU)),
            _make_stage(64, 128, 4),
            _make_stage(128, 256, 4),
            _make_stage(256, 512, 2),
        ]
    )


def make_encoder_skips(in_channels: int) -> nn.ModuleList:
    """Returns a skip block for the input of each stage of `make_encoder_stages`."""
    widths = ((in_channels, 32), (32, 32), (64, 64), (128, 128), (256, 256))
    return nn.ModuleList(spectral.make_skip_block(*pair) for pair in widths)


def _make_guidance_encoder() -> nn.Sequential:
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise((3, 16, 32, 128)):
        conv = apply_spectral_norm(nn.Conv2d(in_channels, out_channels, 3, 2, bias=False))
        layers += [nn.ReflectionPad2d(1), conv, nn.ReLU(), nn.BatchNorm2d(out_channels)]
    return nn.Sequential(*layers)


class Gca(Network):
    """Outputs `alpha`."""

    inputs = ("image", "trimap")

    def __init__(self, settings: GcaSettings) -> None:
        super().__init__()
        self.encoder = make_encoder_stages(6)
        self.skips = make_encoder_skips(6)
        self.decoder = spectral.make_decoder_stages()
        self.head = make_conv(32, 1, 3, bias=True)
        self.guidance = _make_guidance_encoder() if settings.attention else None
        count = 2 if settings.attention else 0
        self.attentions = nn.ModuleList(GuidedContextualAttention() for _ in range(count))

    def predict(self, x: Tensor) -> Outputs:
        x = encode_one_hot_trimap(x)
        unknown = x[:, 4:5, ::8, ::8]
        guidance = None if self.guidance is None else self.guidance(x[:, :3])
        skips = []
        for index, (skip, stage) in enumerate(zip(self.skips, self.encoder, strict=True)):
            skips.append(skip(x))
            x = stage(x)
            if index == 2 and guidance is not None:
                x = self.attentions[0](x, guidance, unknown)
        for index, stage in enumerate(self.decoder):
            x = stage(x) + skips.pop()
            if index == 1 and guidance is not None:
                x = self.attentions[1](x, guidance, unknown)
        return {"alpha": spectral.to_alpha(self.head(x))}
