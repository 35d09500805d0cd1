"""A run's progress reports, TensorBoard curves, validation and preview images."""

from collections.abc import Iterable

import numpy as np
import torch

from mattekit.core.progress import ProgressCallback
from mattekit.data.samples import Sample, to_channels_last
from mattekit.formats.encoding import write_image
from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image, to_uint8
from mattekit.networks.base import Network
from mattekit.training.event_log import EventLog
from mattekit.training.hardware import set_cudnn_benchmark
from mattekit.training.run import RunDirectory

_PREVIEW_COUNT = 8


class Monitor:
    def __init__(self, run: RunDirectory, step: int, on_progress: ProgressCallback) -> None:
        self.run, self.on_progress = run, on_progress
        self.events = EventLog(run.tensorboard, step + 1)
        self.loss: float | None = None
        self.mad: float | None = None

    def log_step(self, step: int, progress: float, terms: dict[str, float], lr: float) -> None:
        """Logs the loss `terms` and learning rate `lr` of `step`. `progress` is in [0, 1]."""
        total = sum(terms.values())
        self.loss = total if self.loss is None else 0.98 * self.loss + 0.02 * total
        losses = {f"loss/{name}": value for name, value in {"total": total, **terms}.items()}
        self.events.add_scalars(step, losses | {"rate": lr})
        validation_text = "" if self.mad is None else f", validation MAD {self.mad:.4f}"
        self.on_progress(progress, f"step {step}, loss {self.loss:.4f}{validation_text}")

    def validate(self, network: Network, samples: Iterable[Sample], step: int) -> None:
        """Logs the mean absolute error over the image, or over a trimap's unknown region."""
        errors, previews = [], []
        network.eval()
        for sample in samples:
            inputs = [torch.from_numpy(sample[name])[None] for name in network.inputs]
            with torch.no_grad(), set_cudnn_benchmark(False):
                alpha = network(*(x.to(network.mean.device) for x in inputs))["alpha"]
            predicted = alpha[0].float().clamp(0, 1).cpu().numpy()
            region = np.ones(predicted.shape, bool)
            if "trimap" in network.inputs:
                region = sample["trimap"] == 0.5
                predicted = np.where(region, predicted, sample["trimap"])
            errors.append(np.abs(predicted - sample["alpha"])[region].sum() / max(1, region.sum()))
            previews.append(_render_preview(sample["image"], predicted, sample["alpha"]))
        network.train()
        if not errors:
            return
        self.mad = float(np.mean(errors))
        self.events.add_scalars(step, {"validation/mad": self.mad})
        preview = np.hstack(previews[:: max(1, len(previews) // _PREVIEW_COUNT)][:_PREVIEW_COUNT])
        self.events.add_image(step, "validation/preview", preview)
        write_image(self.run.preview, preview)


def _render_preview(
    image: Float32Array, predicted: Float32Array, truth: Float32Array
) -> UInt8Array:
    """Stacks the photo, the predicted matte and the ground truth vertically."""
    images = (image, predicted.repeat(3, 0), truth.repeat(3, 0))
    width = max(1, 224 * image.shape[2] // image.shape[1])
    return np.vstack([resize_image(to_uint8(to_channels_last(x)), 224, width) for x in images])
