"""A teacher on DINOv2 (Oquab et al. 2023), which segments better than ImageNet backbones.

Like ASSN's teacher it has two backbones: the transformer provides semantics at 1/16, and the first
stages of a convolutional network provide edges.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.core.validation import require
from mattekit.networks.backbones import create_timm_model
from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import make_conv, make_conv_bn, rescale_features, unshuffle_pixels
from mattekit.networks.soft_region import make_soft_region_outputs
from mattekit.networks.token_clustering import cluster_tokens

_PATCH_SIZE = 16  # resampled from DINOv2's 14, so that the token grid is at 1/16
_GRID_SIZE = 32  # of the stored positional embeddings, which are resized to each image's


@dataclass(frozen=True)
class DinoSettings:
    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    second_backbone: str = "mobilenetv3_large_100.ra_in1k"  # up to 1/8; frozen
    third_backbone: str = ""  # from 1/4 to 1/16, such as SAM 2's encoder; frozen
    pretrained: bool = True
    taps: tuple[int, ...] = (3, 6, 9, 12)  # the blocks that the decoder reads, from 1
    frozen: int = 8  # number of leading frozen blocks
    cluster_after: int = 0  # later blocks run on clusters of tokens; 0 for no clustering
    widths: tuple[int, int, int, int] = (16, 32, 64, 128)  # the decoder's, at 1/2 to 1/16
    subject: bool = False  # also predict the main subject of any kind
    soft_region: bool = False  # also predict the semi-transparent region of each matte

    def __post_init__(self) -> None:
        require(bool(self.taps) and min(self.taps) >= 1, "network.taps must name blocks, from 1")
        require(self.frozen >= 0, "network.frozen cannot be negative")
        is_valid = 0 <= self.cluster_after < max(self.taps)
        require(is_valid, "network.cluster_after must be from 0 to under the last of network.taps")


def load_transformer(name: str, pretrained: bool, depth: int, frozen: int) -> Any:
    """Returns timm's DINOv2 with 16-pixel patches and `depth` blocks, `frozen` of them frozen."""
    model = create_timm_model(
        name, pretrained, patch_size=_PATCH_SIZE, img_size=_PATCH_SIZE * _GRID_SIZE, num_classes=0
    )
    require(depth <= len(model.blocks), f"network.taps: there are {len(model.blocks)} blocks")
    model.blocks, model.norm = model.blocks[:depth], nn.Identity()
    model.requires_grad_(False).blocks[frozen:].requires_grad_(True)
    return model


def extract_token_maps(
    model: Any, taps: tuple[int, ...], x: Tensor, cluster_after: int = 0
) -> Tensor:
    """Returns the tokens after each block of `taps`, concatenated to (N, C, H/16, W/16).

    Args:
        x: Normalised images, (N, 3, H, W). With clustering, H and W are multiples of 32.
        cluster_after: The last block, from 1, that runs on all tokens; 0 for no clustering.
    """
    patches = model.patch_embed.proj(x)
    positions = model.pos_embed[:, 1:].transpose(1, 2).unflatten(2, (_GRID_SIZE, _GRID_SIZE))
    embedded = patches + _resize_embeddings(positions, patches.shape[2], patches.shape[3])
    class_token = (model.cls_token + model.pos_embed[:, :1]).expand(x.shape[0], -1, -1)
    tokens, outputs = torch.cat([class_token, embedded.flatten(2).transpose(1, 2)], 1), []
    weights = None
    for depth, block in enumerate(model.blocks, 1):
        tokens = block(tokens)
        if depth == cluster_after:
            dense = tokens[:, 1:]
            centres, weights = cluster_tokens(dense, patches.shape[2], patches.shape[3])
            tokens = torch.cat([tokens[:, :1], centres], 1)
        if depth in taps:
            output = tokens[:, 1:]
            if weights is not None:  # each token receives the updates of its clusters
                output = dense + weights @ (output - centres)
            outputs.append(F.layer_norm(output, (model.embed_dim,)))
    grid = torch.cat(outputs, 2).reshape(x.shape[0], patches.shape[2], patches.shape[3], -1)
    return grid.permute(0, 3, 1, 2)


def _resize_embeddings(positions: Tensor, height: int, width: int) -> Tensor:
    """Resizes (1, C, 32, 32) bicubically to (1, C, height, width)."""
    if not torch.jit.is_tracing():  # type: ignore[attr-defined]
        return F.interpolate(positions, (height, width), mode="bicubic")
    # ONNX Runtime's bicubic kernel would take a sixth of the whole network's time on so many
    # channels. Resizing an identity matrix gives the same weights, to apply as two products.
    identity = torch.from_numpy(np.eye(_GRID_SIZE, dtype="f"))[None, None]
    rows = F.interpolate(identity, (height, _GRID_SIZE), mode="bicubic")[0, 0]
    columns = F.interpolate(identity, (_GRID_SIZE, width), mode="bicubic")[0, 0]
    return rows @ (positions @ columns)


def _create_frozen_extractor(name: str, pretrained: bool) -> Any:
    model = create_timm_model(name, pretrained, features_only=True, out_indices=(0, 1, 2))
    return model.requires_grad_(False)


class _UpBlock(nn.Module):
    """Upsamples by 2, as a sum of bilinear upsampling and a pixel shuffle, and merges a skip."""

    def __init__(self, in_channels: int, skip_channels: int, width: int) -> None:
        super().__init__()
        self.parts = make_conv(in_channels, 4 * width, 1)
        self.level = make_conv(in_channels, width, 1)
        self.skip = make_conv_bn(skip_channels, width, 1)
        self.mix = nn.Sequential(make_conv_bn(2 * width, width), make_conv_bn(width, width))

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        # Equal to `pixel_shuffle(self.parts(x), 2)`, which is 4 times slower in ONNX Runtime.
        kernel = self.parts.weight.reshape(-1, 2, 2, self.parts.in_channels).permute(3, 0, 1, 2)
        x = rescale_features(self.level(x)) + F.conv_transpose2d(x, kernel, stride=2)
        mixed: Tensor = self.mix(torch.cat([x, self.skip(skip)], 1))
        return mixed + x


class Dino(Network):
    """Has the outputs of `Assn`.

    With `subject` there are also `subject` and `subject_soft`, beside `alpha` and `soft`, and the
    outputs that only losses read have a second channel for it.
    """

    size_multiple = _PATCH_SIZE

    def __init__(self, settings: DinoSettings) -> None:
        super().__init__()
        self.taps, self.cluster_after = settings.taps, settings.cluster_after
        if self.cluster_after:
            self.size_multiple = 2 * _PATCH_SIZE
        self.transformer = load_transformer(
            settings.backbone, settings.pretrained, max(self.taps), settings.frozen
        )
        self.edges = _create_frozen_extractor(settings.second_backbone, settings.pretrained)
        self.edges.blocks = self.edges.blocks[:3]

        skips = [*self.edges.feature_info.channels(), self.transformer.embed_dim * len(self.taps)]
        skips[0] += 12
        self.third = None
        if settings.third_backbone:
            self.third = _create_frozen_extractor(settings.third_backbone, settings.pretrained)
            info = self.third.feature_info
            require(info.reduction() == [4, 8, 16], "network.third_backbone must start at 1/4")
            skips[1:] = [a + b for a, b in zip(skips[1:], info.channels(), strict=True)]
            self.size_multiple = 32

        half, quarter, eighth, deepest = widths = settings.widths
        self.read = nn.Sequential(
            make_conv_bn(skips[3], 2 * deepest, 1), make_conv_bn(2 * deepest, deepest)
        )
        self.ups = nn.ModuleList(_UpBlock(widths[i + 1], skips[i], widths[i]) for i in range(3))
        channels = 1 + settings.subject
        self.coarse_head = make_conv(deepest, channels, 1, bias=True)
        self.eighth_head = make_conv(eighth, channels, 1, bias=True)
        self.head = make_conv(half, 4 * channels, 3, bias=True)
        self.soft_head = (
            make_conv(quarter, channels, 3, bias=True) if settings.soft_region else None
        )
        soft = ("soft", "subject_soft")[:channels] if settings.soft_region else ()
        self.exports = ("alpha", "subject")[:channels] + soft

    def train(self, mode: bool = True) -> Dino:
        super().train(mode)
        self.edges.eval()
        if self.third is not None:
            self.third.eval()
        return self

    def encode(self, x: Tensor) -> list[Tensor]:
        """Returns feature maps at 1/2, 1/4, 1/8 and 1/16."""
        maps = list(self.edges(x))
        maps.append(extract_token_maps(self.transformer, self.taps, x, self.cluster_after))
        for scale, extra in enumerate([] if self.third is None else self.third(x), 1):
            extra = F.layer_norm(extra.permute(0, 2, 3, 1), [int(extra.shape[1])])
            extra = extra.permute(0, 3, 1, 2)
            maps[scale] = torch.cat([maps[scale], extra.to(maps[scale])], 1)
        return maps

    def predict(self, x: Tensor) -> Outputs:
        half, quarter, eighth, tokens = self.encode(x)
        deepest = self.read(tokens)
        features = self.ups[2](deepest, eighth)
        base = rescale_features(self.eighth_head(features).float(), 8)
        features = self.ups[1](features, quarter)
        soft = {} if self.soft_head is None else make_soft_region_outputs(self.soft_head(features))
        features = self.ups[0](features, torch.cat([half, unshuffle_pixels(x).to(half)], 1))
        logits = base + F.pixel_shuffle(self.head(features).float(), 2)
        mattes, coarse = logits.sigmoid(), self.coarse_head(deepest).float()
        return {
            **dict(zip(("alpha", "subject"), mattes.split(1, 1), strict=False)),
            **soft,
            "logits": logits,
            "detail": mattes,
            "coarse": coarse.sigmoid(),
            "coarse_logits": coarse,
        }

    def backbone_parameters(self) -> list[nn.Parameter]:
        return [*self.transformer.parameters(), *self.edges.parameters()]
