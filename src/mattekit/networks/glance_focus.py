"""The fusion of a three-class map and a local matte, shared by GFM and P3M-Net."""

import torch
from torch import Tensor

from mattekit.networks.base import Outputs
from mattekit.networks.blocks import make_assn_outputs

# The outputs of an imported network, whose authors fuse predictions at two scales.
HYBRID_EXPORTS = ("alpha", "classes", "detail")


def fuse_predictions(probabilities: Tensor, local: Tensor) -> Outputs:
    """Returns `alpha`: `local` where the transition is the most probable class, else 0 or 1.

    The output `classes` is 0, 0.5 or 1 for the most probable class.

    Args:
        probabilities: Background, transition and foreground, (N, 3, H, W), in [0, 1].
        local: The detail decoder's matte, (N, 1, H, W), in [0, 1].
    """
    label = probabilities.argmax(1, keepdim=True)
    _, transition, foreground = probabilities.chunk(3, 1)
    alpha = torch.where(label == 1, local, (label == 2).to(local.dtype))
    fused = {"alpha": alpha, "classes": label.to(local.dtype) / 2}
    return fused | make_assn_outputs(foreground, local, foreground + transition * local)
