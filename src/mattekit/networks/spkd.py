"""SPKD (Yoon et al. 2020): a plain encoder and decoder, and its student at half the widths."""

from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import make_conv, make_conv_stack, unpool_features


@dataclass(frozen=True)
class SpkdSettings:
    """The defaults are the student."""

    layers: tuple[int, int, int, int, int] = (1, 1, 1, 2, 2)
    widths: tuple[int, int, int, int, int] = (32, 64, 128, 256, 256)
    adapters: bool = False  # project each distilled stage to the teacher's doubled width


TEACHER = SpkdSettings((2, 2, 3, 3, 3), (64, 128, 256, 512, 512))


class Spkd(Network):
    """Outputs `alpha` and the pooled features of stages 2 to 5, `coarse_2` to `coarse_5`.

    `coarse_adapted_2` to `coarse_adapted_5` are those features after the adapters.
    """

    inputs = ("image", "trimap")

    def __init__(self, settings: SpkdSettings) -> None:
        super().__init__()
        stages = zip(pairwise((4, *settings.widths)), settings.layers, strict=True)
        self.encoder = nn.ModuleList(make_conv_stack(a, *[b] * depth) for (a, b), depth in stages)
        self.decoder = nn.ModuleList(
            nn.Sequential(make_conv(*widths, 5, bias=True), nn.BatchNorm2d(widths[1]))
            for widths in pairwise((*settings.widths[::-1], 1))
        )
        self.adapters = nn.ModuleList(
            make_conv(width, 2 * width, 1, bias=True) if settings.adapters else nn.Identity()
            for width in settings.widths[1:]
        )

    def predict(self, x: Tensor) -> Outputs:
        outputs, pool_indices = {}, []
        for level, stage in enumerate(self.encoder, 1):
            x, indices = F.max_pool2d(stage(x), 2, return_indices=True)
            pool_indices.append(indices)
            if level > 1:
                outputs[f"coarse_{level}"] = x
                outputs[f"coarse_adapted_{level}"] = self.adapters[level - 2](x)
        for stage in self.decoder:
            x = stage(unpool_features(x, pool_indices.pop()))
        return outputs | {"alpha": x.float().sigmoid()}

    def count_parameters(self) -> int:
        """Excludes the adapters, which only training uses."""
        return super().count_parameters() - sum(map(Tensor.numel, self.adapters.parameters()))
