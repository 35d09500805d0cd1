"""MatteFormer (Park et al. 2022): prior-token attention, and a matte refined over three scales."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks import spectral
from mattekit.networks.base import Outputs
from mattekit.networks.blocks import encode_one_hot_trimap
from mattekit.networks.prior_swin import WIDTHS, PriorSwin
from mattekit.networks.progressive import Progressive


@dataclass(frozen=True)
class MatteFormerSettings:
    pretrained: bool = True


class MatteFormer(Progressive):
    dilation_size = 640
    inputs = ("image", "trimap")

    def __init__(self, settings: MatteFormerSettings) -> None:
        super().__init__()
        self.encoder = PriorSwin(settings.pretrained)
        widths = zip((6, WIDTHS[0], *WIDTHS), (32, 32, 64, 128, 256, 512), strict=True)
        self.skips = nn.ModuleList(spectral.make_skip_block(*pair) for pair in widths)
        self.add_decoder()

    def predict(self, x: Tensor) -> Outputs:
        x = encode_one_hot_trimap(x)
        embedding, *stages = self.encoder(x)
        upsampled = F.interpolate(embedding, scale_factor=2.0, mode="bilinear", align_corners=True)
        features = (x, upsampled, *stages)
        skips = [skip(feature) for skip, feature in zip(self.skips, features, strict=True)]
        return self.decode(skips.pop(), skips)

    def backbone_parameters(self) -> list[nn.Parameter]:
        return list(self.encoder.parameters())
