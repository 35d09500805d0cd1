"""The progressive refinement decoder of MGM and MatteFormer."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks import spectral
from mattekit.networks.base import Network, Outputs
from mattekit.networks.blocks import make_conv, make_conv_bn, rescale_features


def dilate_mask(mask: Tensor, diameter: int) -> Tensor:
    """Dilates a (N, 1, H, W) mask by OpenCV's ellipse, decomposed into rectangles."""
    element = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    centre, dilated = diameter // 2, mask
    for row in np.unique(element, axis=0):
        columns = np.flatnonzero(row).tolist()
        rows = np.flatnonzero((element >= row).all(axis=1)).tolist()
        padding = (centre - columns[0], columns[-1] - centre, centre - rows[0], rows[-1] - centre)
        horizontal = F.max_pool2d(F.pad(mask, padding), (1, len(columns)), 1)
        dilated = torch.maximum(dilated, F.max_pool2d(horizontal, (len(rows), 1), 1))
    return dilated


def resize_nearest(x: Tensor, height: int, width: int) -> Tensor:
    """Resizes (N, C, H, W) as PyTorch's nearest mode does. ONNX Runtime's rounds differently."""
    for axis, length in ((2, height), (3, width)):
        positions = torch.arange(length, device=x.device).float() * (x.shape[axis] / length)
        x = x.index_select(axis, positions.long())
    return x


class Progressive(Network):
    """Outputs a matte per head (`alpha_8`, `alpha_4`, `alpha_1`) and their merges.

    `merged_4` takes `alpha_4` within the mask `band_4`, and `alpha` takes `alpha_1` within
    `band_1`.
    """

    dilation_size = 0  # if nonzero, bands are dilated at this size, so they scale with the image

    def add_decoder(self) -> None:
        self.decoder = spectral.make_decoder_stages()
        self.heads = nn.ModuleDict()
        for scale, width in ((8, 128), (4, 64), (1, 32)):
            hidden = make_conv_bn(width, 32, activation=spectral.make_leaky_relu)
            self.heads[str(scale)] = nn.Sequential(hidden, make_conv(32, 1, bias=True))

    def decode(self, x: Tensor, skips: list[Tensor]) -> Outputs:
        """Returns the outputs for features `x` at 1/32 and `skips` from full size to 1/16."""
        outputs = {}
        for scale, stage in zip((16, 8, 4, 2, 1), self.decoder, strict=True):
            x = stage(x) + skips.pop()
            if str(scale) in self.heads:
                logits = self.heads[str(scale)](x)
                outputs[f"alpha_{scale}"] = spectral.to_alpha(rescale_features(logits, scale))
        merged = outputs["alpha_8"]
        for scale, name, diameter in ((4, "merged_4", 15), (1, "alpha", 7)):
            band = outputs[f"band_{scale}"] = self._compute_band(merged, diameter)
            merged = outputs[name] = torch.where(band > 0, outputs[f"alpha_{scale}"], merged)
        return outputs

    @torch.no_grad()
    def _compute_band(self, alpha: Tensor, diameter: int) -> Tensor:
        """Returns the dilated mask of 0 < `alpha` < 1. Training samples a diameter per image."""
        soft = ((alpha >= 1 / 255) & (alpha <= 254 / 255)).to(alpha.dtype)
        if self.dilation_size:
            soft = resize_nearest(soft, self.dilation_size, self.dilation_size)
        if self.training:
            diameters = torch.randint(1, 30 if diameter == 15 else 15, (len(soft),)).tolist()
            dilated = torch.cat(list(map(dilate_mask, soft[:, None], diameters, strict=True)))
        else:
            dilated = dilate_mask(soft, diameter)
        return resize_nearest(dilated, *alpha.shape[2:]) if self.dilation_size else dilated
