"""Muon (Jordan et al. 2024): SGD with momentum, whose updates are orthogonalised.

The Muon optimisers of PyTorch and timm always orthogonalise in bfloat16, which is about 15 times
slower on a CPU without such instructions. This one calls timm's routine in float32.
"""

from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor

_MOMENTUM = 0.95
_COEFFICIENTS = [(3.4445, -4.7750, 2.0315)]


def orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """Returns `matrix` with its singular values moved close to 1, by five Newton–Schulz steps."""
    return zeropower_via_newtonschulz(matrix, 5, _COEFFICIENTS, eps=1e-12, dtype=torch.float32)


class Muon(torch.optim.AdamW):
    """Muon for the groups marked `orthogonal`, and AdamW for the rest.

    Its steps are scaled to the usual size of Adam's, so one learning rate serves both.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        # AdamW requires a step count in every state.
        for parameter_state in state["state"].values():
            parameter_state.setdefault("step", torch.zeros(()))
        super().__setstate__(state)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"] if group["orthogonal"] else ():
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                nesterov = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
                update = orthogonalise_matrix(nesterov.flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                scale = 0.2 * max(update.shape) ** 0.5
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * scale)
                weight.grad = None  # so that AdamW skips it
        return super().step(closure)
