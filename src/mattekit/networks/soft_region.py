"""The soft region: the pixels that a network predicts to be semi-transparent, as in hair."""

from torch import Tensor

from mattekit.networks.base import Outputs
from mattekit.networks.blocks import rescale_features


def make_soft_region_outputs(logits: Tensor) -> Outputs:
    """Returns the full-size probabilities, and the logits for the loss.

    Args:
        logits: (N, C, H/4, W/4). Channel 0 is for the people, and channel 1 for the main subject.
    """
    logits = logits.float()
    maps = rescale_features(logits.sigmoid(), 4).split(1, 1)
    return dict(zip(("soft", "subject_soft"), maps, strict=False), coarse_soft_logits=logits)
