"""ASSN's building blocks: CIBR and its ablations (section 3.1.3), channel attention (3.1.2)."""

from typing import Literal

import torch
from torch import Tensor, nn

from mattekit.networks.blocks import make_conv

Norm = Literal["cibr", "cibr-serial", "cbr", "cir", "cbir"]


class InstanceNorm(nn.GroupNorm):
    """Instance norm without affine parameters. Unlike PyTorch's, it accepts 1×1 inputs."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.group_norm(x, self.num_groups, eps=self.eps)


class IBNorm(nn.Module):
    """Batch norm on the first half of the channels and instance norm on the rest."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.sizes = [channels // 2, channels - channels // 2]
        self.batch = nn.BatchNorm2d(self.sizes[0])
        self.instance = InstanceNorm(self.sizes[1])

    def forward(self, x: Tensor) -> Tensor:
        first, second = (half.contiguous() for half in x.split(self.sizes, dim=1))
        return torch.cat([self.batch(first), self.instance(second)], 1)


def make_normalised_conv(
    norm: Norm, in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    """Returns a sequence of convolution, the normalisation named by `norm`, and ReLU.

    `cibr` splits the channels between batch and instance norm, as the authors' code does.
    `cibr-serial` (instance, then batch) and `cbir` (the reverse) are the orders of section 4.3.2.
    """
    norms: list[nn.Module]
    match norm:
        case "cibr":
            norms = [IBNorm(out_channels)]
        case "cibr-serial":
            norms = [InstanceNorm(out_channels), nn.BatchNorm2d(out_channels)]
        case "cbir":
            norms = [nn.BatchNorm2d(out_channels), InstanceNorm(out_channels)]
        case "cbr":
            norms = [nn.BatchNorm2d(out_channels)]
        case "cir":
            norms = [InstanceNorm(out_channels)]
    # Every norm cancels a bias. CIBR keeps it to match the published parameter counts.
    conv = make_conv(in_channels, out_channels, kernel_size, stride, bias=norm == "cibr")
    return nn.Sequential(conv, *norms, nn.ReLU(inplace=True))


class ChannelAttention(nn.Module):
    """Multiplies each channel by a predicted weight in (0, 1) (Algorithm 1)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.importance = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            make_conv(channels, channels // 4, 1),
            nn.ReLU(),
            make_conv(channels // 4, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.importance(x)
