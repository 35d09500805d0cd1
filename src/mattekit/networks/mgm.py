"""MGM (Yu et al. 2021): a coarse binary mask guides a matte that is refined over three scales."""

from dataclasses import dataclass

from torch import Tensor

from mattekit.networks import gca
from mattekit.networks.base import Outputs
from mattekit.networks.blocks import ASPP, make_assn_outputs
from mattekit.networks.progressive import Progressive


@dataclass(frozen=True)
class MgmSettings:
    """There is no `pretrained`: timm has no weights that fit this encoder."""


class Mgm(Progressive):
    inputs = ("image", "mask")

    def __init__(self, settings: MgmSettings) -> None:
        super().__init__()
        self.encoder, self.context = gca.make_encoder_stages(4), ASPP(512, 512, (2, 4, 8))
        self.skips = gca.make_encoder_skips(4)
        self.add_decoder()

    def predict(self, x: Tensor) -> Outputs:
        skips = []
        for skip, stage in zip(self.skips, self.encoder, strict=True):
            skips.append(skip(x))
            x = stage(x)
        outputs = self.decode(self.context(x), skips)
        return outputs | make_assn_outputs(outputs["alpha_8"], outputs["alpha_1"], outputs["alpha"])
