"""A2U Matting (Dai et al. 2021): affinity-aware downsampling and upsampling."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks.backbones import RESNET34, create_timm_model
from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import (
    ASPP,
    adaptive_avg_pool,
    add_trimap_channel,
    make_conv,
    make_conv_bn,
    quantize_trimap_channel,
)

_make_conv_bn_leaky = partial(make_conv_bn, activation=nn.LeakyReLU)


@dataclass(frozen=True)
class A2uSettings:
    pretrained: bool = True
    shared: bool = True  # all channels share one pair of filters
    as_released: bool = False  # the authors' checkpoint encodes unknown as 128/255


def apply_downsampling_filter(x: Tensor, kernel: Tensor) -> Tensor:
    """Applies a 6×6 filter at stride 2, summing nine shifted views of 2×2 cells to save memory.

    Args:
        x: Features, (N, C, H, W).
        kernel: Weights that broadcast to (N, C, 36, H/2, W/2).
    """
    height, width = x.shape[2] // 2, x.shape[3] // 2
    cells = F.pixel_unshuffle(F.pad(x, (2, 2, 2, 2)), 2).unflatten(1, (-1, 4))
    total = x.new_zeros(())
    for i, j in product(range(3), repeat=2):
        offset = 12 * i + 2 * j
        taps = torch.cat([kernel.narrow(2, offset, 2), kernel.narrow(2, offset + 6, 2)], 2)
        total = total + (cells.narrow(3, i, height).narrow(4, j, width) * taps).sum(2)
    return total


def apply_upsampling_filter(x: Tensor, kernel: Tensor) -> Tensor:
    """Upsamples by 2, with a separate 3×3 filter for each output pixel.

    Args:
        x: Features, (N, C, H, W).
        kernel: Weights, (N, 9, 4, H, W).
    """
    height, width = x.shape[2:]
    padded, total = F.pad(x, (1, 1, 1, 1))[:, :, None], x.new_zeros(())
    for i, j in product(range(3), repeat=2):
        total = total + padded.narrow(3, i, height).narrow(4, j, width) * kernel[:, None, 3 * i + j]
    return F.pixel_shuffle(total.flatten(1, 2), 2)


class AffinityAware(nn.Module):
    """Downsamples features by 2 and predicts the decoder's upsampling kernels."""

    def __init__(self, channels: int, shared: bool) -> None:
        super().__init__()
        filter_count = 1 if shared else channels
        self.filters = nn.ModuleList(
            make_conv(channels, filter_count, 1, bias=True) for _ in range(2)
        )
        self.norms = nn.ModuleList(nn.GroupNorm(32, channels) for _ in range(2))
        self.down, self.up = (make_conv(channels, 36, 1, bias=True) for _ in range(2))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        pooled, mean = adaptive_avg_pool(x, 6), x.mean((2, 3), keepdim=True)
        left_factor, right_factor = (
            F.leaky_relu(
                norm(apply_downsampling_filter(x, head(pooled).flatten(2)[..., None, None]))
            )
            for head, norm in zip(self.filters, self.norms, strict=True)
        )
        affinity = (left_factor * right_factor).sum(1, keepdim=True) / x.shape[1] ** 0.5
        down_kernel = (affinity * self.down(mean)).softmax(1)
        up_kernel = (affinity * self.up(mean)).sigmoid().unflatten(1, (9, 4)).softmax(1)
        return apply_downsampling_filter(x, down_kernel[:, None]), up_kernel


class _BasicBlock(nn.Module):
    """A residual block with the layer names of timm's ResNet, whose weights it loads."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = make_conv(in_channels, out_channels), nn.BatchNorm2d(out_channels)
        self.conv2, self.bn2 = make_conv(out_channels, out_channels), nn.BatchNorm2d(out_channels)
        projection = (make_conv(in_channels, out_channels, 1, stride), nn.BatchNorm2d(out_channels))
        self.downsample = nn.Sequential(*(projection if in_channels != out_channels else ()))

    def apply_first_conv(self, x: Tensor) -> Tensor:
        return F.leaky_relu(self.bn1(self.conv1(x)))

    def apply_second_conv(self, x: Tensor, hidden: Tensor) -> Tensor:
        return F.leaky_relu(self.bn2(self.conv2(hidden)) + self.downsample(x))

    def forward(self, x: Tensor) -> Tensor:
        return self.apply_second_conv(x, self.apply_first_conv(x))


def _make_stage(in_channels: int, out_channels: int, depth: int, stride: int = 1) -> nn.Sequential:
    first = _BasicBlock(in_channels, out_channels, stride)
    return nn.Sequential(first, *(_BasicBlock(out_channels, out_channels) for _ in range(1, depth)))


class A2u(Network):
    """Outputs `alpha`, unclipped."""

    inputs = ("image", "trimap")
    size_multiple = 16

    def __init__(self, settings: A2uSettings) -> None:
        super().__init__()
        self.as_released = settings.as_released
        self.samplers = nn.ModuleList(
            AffinityAware(channels, settings.shared) for channels in (64, 64, 128, 256)
        )
        self.context = ASPP(256, 256, (6, 12, 18), nn.LeakyReLU, separable=True, dropout=0.5)
        widths = ((4, 64), (64, 64), (64, 128), (128, 256))
        self.skips = nn.ModuleList(_make_conv_bn_leaky(*pair) for pair in widths)
        widths = ((64, 32), (64, 64), (128, 64), (256, 128))
        self.decoder = nn.ModuleList(_make_stage(*pair, 2) for pair in widths)
        self.head = nn.Sequential(_make_conv_bn_leaky(32, 1), make_conv(1, 1))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.xavier_normal_(layer.weight, nn.init.calculate_gain("leaky_relu"))

        resnet = create_timm_model(RESNET34, settings.pretrained)
        input_conv = add_trimap_channel(resnet.conv1)
        self.stem = nn.Sequential(input_conv, resnet.bn1, nn.LeakyReLU())
        self.stages = nn.ModuleList()
        resnet_stages = (resnet.layer1, resnet.layer2, resnet.layer3[:4])
        for pair, source in zip(pairwise((64, 64, 128, 256)), resnet_stages, strict=True):
            self.stages.append(stage := _make_stage(*pair, len(source), stride=2))
            stage.load_state_dict(source.state_dict())

    def predict(self, x: Tensor) -> Outputs:
        x = quantize_trimap_channel(x) if self.as_released else x
        features_2, kernel_1 = self.samplers[0](self.stem(x))
        features_4, kernel_2 = self.samplers[1](features_2)
        features, kernels = [x, features_2, self.stages[0](features_4)], [kernel_1, kernel_2]
        for sampler, stage in zip(self.samplers[2:], self.stages[1:], strict=True):
            block, other_blocks = stage[0], stage[1:]  # type: ignore[index]
            downsampled, kernel = sampler(block.apply_first_conv(features[-1]))
            features.append(other_blocks(block.apply_second_conv(features[-1], downsampled)))
            kernels.append(kernel)
        x = self.context(features.pop())
        for skip, blocks in zip(self.skips[::-1], self.decoder[::-1], strict=True):
            x = blocks(apply_upsampling_filter(x, kernels.pop()) + skip(features.pop()))
        return {"alpha": self.head(x).float()}

    def backbone_parameters(self) -> list[nn.Parameter]:
        return [*self.stem.parameters(), *self.stages.parameters()]
