"""The base class of all networks."""

from typing import ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Outputs = dict[str, Tensor]


class Network(nn.Module):
    """A matting network that accepts images of any size.

    Subclasses implement `predict`. `forward` normalises the image, pads it to a multiple of
    `size_multiple`, and crops the full-size outputs to the original size.
    """

    inputs: ClassVar[tuple[str, ...]] = ("image",)
    exports: tuple[str, ...] = ("alpha",)  # the (N, 1, H, W) outputs of its ONNX file
    size_multiple: int = 32  # divides the height and width of the input to `predict`
    fixed_statistics: bool = False  # batch norm keeps its running statistics while training
    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: tuple[float, ...] = IMAGENET_MEAN, std: tuple[float, ...] = IMAGENET_STD
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules() if self.fixed_statistics else ():
            if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm):
                module.training = False
        return self

    def forward(self, image: Tensor, trimap: Tensor | None = None) -> Outputs:
        """Returns named outputs, always including `alpha`, (N, 1, H, W).

        Outputs whose name starts with `coarse` have a lower resolution and are not cropped.

        Args:
            image: RGB, (N, 3, H, W), in [0, 1].
            trimap: (N, 1, H, W), with 0 for background, 0.5 for unknown and 1 for foreground; or
                the mask, if `inputs` names one.
        """
        height, width = image.shape[-2:]
        multiple = self.size_multiple
        right, bottom = ((n + multiple - 1) // multiple * multiple - n for n in (width, height))
        padding = (0, right, 0, bottom)
        x = (image - self.mean) / self.std
        for guide in self.inputs[1:]:
            if trimap is None:
                raise ValueError(f"{type(self).__name__} needs a {guide} as its second tensor")
            x = torch.cat([x, trimap], dim=1)
        if not torch.jit.is_tracing() and not any(padding):  # type: ignore[attr-defined]
            return self.predict(x)
        outputs = self.predict(F.pad(x, padding, mode="replicate"))
        for name, value in outputs.items():
            if not name.startswith("coarse"):
                outputs[name] = value.narrow(2, 0, height).narrow(3, 0, width)
        return outputs

    def predict(self, x: Tensor) -> Outputs:
        """Returns the outputs for the normalised, padded image; channel 3 of `x` is any trimap."""
        raise NotImplementedError

    def backbone_parameters(self) -> list[nn.Parameter]:
        """Returns the parameters with pretrained weights, which get a lower learning rate."""
        return []

    def count_parameters(self) -> int:
        """Returns the number of parameters, frozen ones included."""
        return sum(parameter.numel() for parameter in self.parameters())
