"""P3M-Net on ViTAE-S (Ma et al. 2023), whose cells run attention and convolution in parallel."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import make_conv
from mattekit.networks.glance_focus import HYBRID_EXPORTS
from mattekit.networks.p3m import Decoder, PoolingEncoder

# Width, cell count, head count and convolution groups.
_STAGES = ((64, 2, 1, 1), (128, 2, 2, 32), (256, 12, 4, 64), (512, 2, 8, 128))
_FEATURE_COUNT = 32  # random features of Performer attention


@dataclass(frozen=True)
class VitaeSettings:
    """There is no `pretrained`: timm has no weights that fit this encoder."""

    # As the authors' checkpoint requires: the Performer adds 1e-8 to its denominator, and the
    # cells' layer norms have an epsilon of 1e-6. Also exports the outputs for two-scale inference.
    as_released: bool = False


class Attention(nn.Module):
    """Self-attention on (N, tokens, C). With one head it is Performer attention, of linear cost."""

    directions: Tensor  # the Performer's random features

    def __init__(self, width: int, head_count: int, epsilon: float = 0.0) -> None:
        super().__init__()
        self.head_count, self.epsilon = head_count, epsilon
        self.read = nn.Linear(width, 3 * width)  # the query, key and value projection
        self.write = nn.Linear(width, width)  # the output projection
        if head_count == 1:
            rows = nn.init.orthogonal_(torch.empty(_FEATURE_COUNT, width), _FEATURE_COUNT**0.5)
            self.register_buffer("directions", rows)

    def forward(self, tokens: Tensor) -> Tensor:
        projections = self.read(tokens).chunk(3, 2)
        if self.head_count == 1:
            return self.write(self._apply_performer(*projections))
        query, key, value = (
            x.unflatten(2, (self.head_count, -1)).transpose(1, 2) for x in projections
        )
        attended = F.scaled_dot_product_attention(query, key, value)
        return self.write(attended.transpose(1, 2).flatten(2))

    def _apply_performer(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Computes φ(q)·φ(k) / (Σ φ(q)·φ(k) + `epsilon`) with softmaxes, which avoid underflow."""
        with torch.autocast(key.device.type, enabled=False):
            query, key = query.float(), key.float()
            key_logits = key @ self.directions.T - key.square().sum(2, keepdim=True) / 2
            logits = query @ self.directions.T + key_logits.logsumexp(1, keepdim=True)
            weights = logits.softmax(2)
            if self.epsilon:  # sum / (sum + epsilon) is the sigmoid of their logs' difference
                log_sum = (
                    logits.logsumexp(2, keepdim=True) - query.square().sum(2, keepdim=True) / 2
                )
                weights = weights * (log_sum - math.log(_FEATURE_COUNT * self.epsilon)).sigmoid()
            return weights @ (key_logits.softmax(1).transpose(1, 2) @ value.float())


class Cell(nn.Module):
    def __init__(self, width: int, head_count: int, groups: int, as_released: bool) -> None:
        super().__init__()
        norm_epsilon, epsilon = (1e-6, 1e-8) if as_released else (1e-5, 0.0)

        def make_grouped_conv(in_channels: int, out_channels: int) -> nn.Conv2d:
            return nn.Conv2d(in_channels, out_channels, 3, 1, 1, groups=groups)

        self.attend = nn.Sequential(
            nn.LayerNorm(width, norm_epsilon), Attention(width, head_count, epsilon)
        )
        self.convolve = nn.Sequential(
            *(make_grouped_conv(width, 4 * width), nn.BatchNorm2d(4 * width), nn.SiLU()),
            *(make_grouped_conv(4 * width, width), nn.BatchNorm2d(width), nn.SiLU()),
            *(make_grouped_conv(width, width), nn.SiLU()),
        )
        self.mix = nn.Sequential(
            nn.LayerNorm(width, norm_epsilon),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(2).transpose(1, 2)
        tokens = tokens + self.attend(tokens) + self.convolve(x).flatten(2).transpose(1, 2)
        return (tokens + self.mix(tokens)).transpose(1, 2).reshape(x.shape)


class _ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Encoder(PoolingEncoder):
    def __init__(self, as_released: bool) -> None:
        super().__init__()
        self.stem = nn.Sequential(make_conv(3, 32, bias=True), nn.ReLU())
        self.stages = nn.ModuleList([nn.Sequential(make_conv(32, 64, bias=True), nn.ReLU())])
        for width, cell_count, head_count, groups in _STAGES:
            first_embedding = [make_conv(64, 64, bias=True), _ChannelNorm(64)]
            embedding = first_embedding if width == 64 else [make_conv(width // 2, width, 1)]
            output_norm = [_ChannelNorm(width)] if width < 512 else []
            cells = [Cell(width, head_count, groups, as_released) for _ in range(cell_count)]
            self.stages.append(nn.Sequential(*embedding, *cells, *output_norm))


class Vitae(Network):
    """Has the outputs of `P3m`."""

    def __init__(self, settings: VitaeSettings) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(settings.as_released), Decoder(reduce_first=True)
        if settings.as_released:
            self.exports = HYBRID_EXPORTS

    def predict(self, x: Tensor) -> Outputs:
        return self.decoder(*self.encoder(x))
