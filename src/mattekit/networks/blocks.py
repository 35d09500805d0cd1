"""Layers that more than one network uses."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

Activation = Callable[[], nn.Module]

_ASPP_WIDTH = 256


def make_conv(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    stride: int = 1,
    *,
    bias: bool = False,
) -> nn.Conv2d:
    """Returns a convolution, padded so that its output size is the input size over `stride`."""
    padding = (kernel_size - 1) // 2
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=bias)


def make_conv_bn(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    stride: int = 1,
    activation: Activation = nn.ReLU,
) -> nn.Sequential:
    """Returns a sequence of convolution, batch norm and activation."""
    conv = make_conv(in_channels, out_channels, kernel_size, stride)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), activation())


def make_conv_stack(*widths: int, linear_end: bool = False, dilation: int = 1) -> nn.Sequential:
    """Returns 3×3 convolutions with bias, each followed by batch norm and ReLU.

    Args:
        widths: The input channel count, then each layer's output channel count.
        linear_end: Whether to omit the last batch norm and ReLU.
        dilation: The dilation of every layer.
    """
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(widths):
        layer = nn.Conv2d(in_channels, out_channels, 3, 1, dilation, dilation)
        layers += [layer, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]
    return nn.Sequential(*(layers[:-2] if linear_end else layers))


def rescale_features(x: Tensor, factor: float = 2.0) -> Tensor:
    """Resamples (N, C, H, W) features bilinearly by `factor`, without aligning corners."""
    return F.interpolate(x, scale_factor=float(factor), mode="bilinear", align_corners=False)


def concat_features(*features: Tensor) -> Tensor:
    """Concatenates (N, C, H, W) features along C, keeping half precision and channels-last."""
    if not torch.jit.is_tracing():  # type: ignore[attr-defined]
        dtype = min((x.dtype for x in features), key=lambda dtype: dtype.itemsize)
        is_channels_last = any(not x.is_contiguous() for x in features)
        memory_format = torch.channels_last if is_channels_last else torch.contiguous_format
        features = tuple(x.to(dtype).contiguous(memory_format=memory_format) for x in features)
    return torch.cat(features, 1)


def unshuffle_pixels(image: Tensor) -> Tensor:
    """Rearranges a (N, 3, H, W) image to (N, 12, H/2, W/2) (space to depth)."""
    if not torch.jit.is_tracing():  # type: ignore[attr-defined]
        return F.pixel_unshuffle(image, 2)
    # ONNX Runtime does this convolution several times faster than the transposition.
    return F.conv2d(image, torch.from_numpy(np.eye(12, dtype="f").reshape(12, 3, 2, 2)), stride=2)


def unpool_features(x: Tensor, indices: Tensor) -> Tensor:
    """Applies max unpooling by 2. PyTorch's own operator cannot be exported to ONNX.

    Args:
        x: Pooled features, (N, C, H, W).
        indices: The indices that `max_pool2d` returned, (N, C, H, W).
    """
    batch_size, channels, height, width = x.shape
    zeros = x.new_zeros(batch_size, channels, 4 * height * width)
    unpooled = zeros.scatter(2, indices.flatten(2), x.flatten(2))
    return unpooled.view(batch_size, channels, 2 * height, 2 * width)


def adaptive_avg_pool(x: Tensor, size: int) -> Tensor:
    """Pools (N, C, H, W) to (N, C, size, size) with two matrix products.

    PyTorch's own adaptive pooling exports to ONNX only for a fixed input size.
    """

    def make_weights(length: int) -> Tensor:
        pixels = torch.arange(length, device=x.device)
        starts = torch.arange(size, device=x.device)[:, None] * length
        inside = (((pixels + 1) * size > starts) & (pixels * size < starts + length)).to(x.dtype)
        return inside / inside.sum(1, keepdim=True)

    return make_weights(x.shape[2]) @ x @ make_weights(x.shape[3]).T


def make_assn_outputs(segmentation: Tensor, detail: Tensor, alpha: Tensor) -> dict[str, Tensor]:
    """Returns the outputs that ASSN's losses require, for a network of another architecture.

    Args:
        segmentation, detail: Predictions, (N, 1, H, W), in [0, 1].
        alpha: A differentiable matte, (N, 1, H, W), in [0, 1].
    """
    coarse = F.avg_pool2d(segmentation, 16)
    logits = {"logits": alpha.logit(1e-4), "coarse_logits": coarse.logit(1e-4)}
    return {"coarse": coarse, "detail": detail} | logits


def encode_one_hot_trimap(x: Tensor) -> Tensor:
    """Replaces the trimap channel of (N, 4, H, W) with background, unknown and foreground masks."""
    background, foreground = (x[:, 3:] < 0.25).to(x.dtype), (x[:, 3:] > 0.75).to(x.dtype)
    return torch.cat([x[:, :3], background, 1 - background - foreground, foreground], 1)


def quantize_trimap_channel(x: Tensor) -> Tensor:
    """Rounds the trimap channel of (N, 4, H, W) to 8 bits, so that 0.5 becomes 128/255."""
    return torch.cat([x[:, :3], (x[:, 3:] * 255 + 0.25).round() / 255], 1)


def add_trimap_channel(layer: nn.Conv2d) -> nn.Conv2d:
    """Returns a copy of an RGB convolution at stride 1, with a zero-initialised fourth channel."""
    extended = make_conv(4, layer.out_channels, layer.kernel_size[0])
    with torch.no_grad():
        extended.weight.zero_()[:, :3] = layer.weight
    return extended


class ASPP(nn.Module):
    """Atrous spatial pyramid pooling (Chen et al. 2017)."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dilations: tuple[int, ...],
        activation: Activation = nn.ReLU,
        *,
        separable: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()

        def make_pointwise() -> nn.Sequential:
            return make_conv_bn(in_channels, _ASPP_WIDTH, 1, activation=activation)

        def make_atrous(dilation: int) -> nn.Sequential:
            width, groups = (in_channels, in_channels) if separable else (_ASPP_WIDTH, 1)
            layer = nn.Conv2d(in_channels, width, 3, 1, dilation, dilation, groups, bias=False)
            branch = nn.Sequential(layer, nn.BatchNorm2d(width), activation())
            return branch.append(make_pointwise()) if separable else branch

        self.branches = nn.ModuleList([make_pointwise(), *map(make_atrous, dilations)])
        self.pooled = nn.Sequential(nn.AdaptiveAvgPool2d(1), make_pointwise())
        width = _ASPP_WIDTH * (len(dilations) + 2)
        merge = make_conv_bn(width, out_channels, 1, activation=activation)
        self.merge = nn.Sequential(merge, nn.Dropout(dropout)) if dropout else merge

    def forward(self, x: Tensor) -> Tensor:
        features = [branch(x) for branch in self.branches]
        return self.merge(torch.cat([*features, self.pooled(x).expand_as(features[0])], 1))
