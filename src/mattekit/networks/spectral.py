"""The spectrally normalised blocks and decoder of GCA, MGM and MatteFormer."""

from functools import partial
from typing import cast

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from mattekit.networks.blocks import Activation, make_conv

make_leaky_relu = partial(nn.LeakyReLU, 0.2)


def apply_spectral_norm(
    layer: nn.Conv2d | nn.ConvTranspose2d, zero_from: int | None = None
) -> nn.Module:
    """Applies Xavier initialisation and spectral norm, zeroing input channels from `zero_from`."""
    nn.init.xavier_uniform_(layer.weight)
    if zero_from is not None:
        layer.weight.data[:, zero_from:] = 0
    return spectral_norm(layer, dim=0)


def make_spectral_conv(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Module:
    """Returns the result of `make_conv` with spectral normalisation."""
    return apply_spectral_norm(make_conv(in_channels, out_channels, kernel_size, stride))


def make_spectral_upconv(width: int) -> nn.Module:
    """Returns a transposed convolution that upsamples by 2."""
    return apply_spectral_norm(nn.ConvTranspose2d(width, width, 4, 2, 1, bias=False))


def make_skip_block(in_channels: int, out_channels: int) -> nn.Sequential:
    """Returns two convolutions, each with ReLU before batch norm, as in the released code."""
    return nn.Sequential(
        *(make_spectral_conv(in_channels, out_channels), nn.ReLU(), nn.BatchNorm2d(out_channels)),
        *(make_spectral_conv(out_channels, out_channels), nn.ReLU(), nn.BatchNorm2d(out_channels)),
    )


def make_shortcut(resample: nn.Module, in_channels: int, out_channels: int) -> nn.Sequential:
    """Returns the projection shortcut of a residual block that changes the resolution."""
    conv = make_spectral_conv(in_channels, out_channels, 1)
    return nn.Sequential(resample, conv, nn.BatchNorm2d(out_channels))


class Residual(nn.Module):
    """Two convolutions plus a shortcut. The convolutions' output is initially zero."""

    def __init__(
        self, conv: nn.Module, out_channels: int, shortcut: nn.Module, activation: Activation
    ) -> None:
        super().__init__()
        width = cast(int, conv.out_channels)
        second = (make_spectral_conv(width, out_channels), nn.BatchNorm2d(out_channels))
        nn.init.zeros_(cast(Tensor, second[1].weight))
        self.body = nn.Sequential(conv, nn.BatchNorm2d(width), activation(), *second)
        self.shortcut, self.activation = shortcut, activation()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.body(x) + self.shortcut(x))


def make_identity_blocks(width: int, count: int, activation: Activation) -> list[nn.Module]:
    """Returns `count` residual blocks of `width` channels, with identity shortcuts."""
    return [
        Residual(make_spectral_conv(width, width), width, nn.Identity(), activation)
        for _ in range(count)
    ]


def make_decoder_stages() -> nn.ModuleList:
    """Returns five stages, from 512 channels at 1/32 to 32 channels at full size."""
    stages = nn.ModuleList()
    for in_channels, out_channels, count in (
        (512, 256, 1),
        (256, 128, 2),
        (128, 64, 2),
        (64, 32, 1),
    ):
        shortcut = make_shortcut(nn.Upsample(scale_factor=2.0), in_channels, out_channels)
        block = Residual(make_spectral_upconv(in_channels), out_channels, shortcut, make_leaky_relu)
        other_blocks = make_identity_blocks(out_channels, count, make_leaky_relu)
        stages.append(nn.Sequential(block, *other_blocks))
    last_stage = nn.Sequential(make_spectral_upconv(32), nn.BatchNorm2d(32), make_leaky_relu())
    return stages.append(last_stage)


def to_alpha(logits: Tensor) -> Tensor:
    """Maps logits to [0, 1] with tanh, as the released code does."""
    return (logits.float().tanh() + 1) / 2
