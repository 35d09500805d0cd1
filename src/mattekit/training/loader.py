"""Batches from the stream of samples. Loaded batch b is the b-th run of `batch` samples."""

import itertools
from collections import deque
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

from mattekit.training.dataset import TrainingDataset
from mattekit.training.losses.common import Batch

_ECHO_LAG = 16  # loaded batches between two uses of one batch


def load_batches(
    dataset: TrainingDataset,
    step: int,
    rank: int = 0,
    world_size: int = 1,
    worker_count: int = 0,
    device: torch.device | str = "cpu",
) -> Iterator[Batch]:
    """Yields one process's batches from `step` on, as float32 in [0, 1] on `device`.

    With `data.echo` above 1, each loaded batch serves that many steps (data echoing, Choi et al.
    2019). A step's batch depends only on the recipe and the step, so resuming is exact.

    Args:
        dataset: The samples, with their recipe.
        step: The first training step.
        rank, world_size: This process's index, and the number of processes that split a batch.
        worker_count: The number of loader processes; 0 loads in this one.
        device: The device of the yielded tensors.
    """
    batch_size, echo_count = dataset.recipe.batch, dataset.recipe.data.echo
    is_cuda = torch.device(device).type == "cuda"
    history = deque[Batch](maxlen=_ECHO_LAG * (echo_count - 1) + 1)
    next_index = max(0, step // echo_count - _ECHO_LAG * (echo_count - 1))
    indices = (
        list(range(index * batch_size + rank, (index + 1) * batch_size, world_size))
        for index in itertools.count(next_index)
    )
    loader = DataLoader(
        dataset,
        batch_sampler=indices,
        num_workers=worker_count,
        worker_init_fn=_disable_opencv_threads,
        pin_memory=is_cuda,
    )
    loaded_batches = iter(loader)
    for current_step in itertools.count(step):
        newest_index, repetition = divmod(current_step, echo_count)
        while next_index <= newest_index:
            loaded = next(loaded_batches)
            history.append({name: x.to(device, non_blocking=is_cuda) for name, x in loaded.items()})
            next_index += 1
        batch = history[-1 - _ECHO_LAG * repetition % len(history)]
        batch = {name: x / 255 if x.dtype == torch.uint8 else x for name, x in batch.items()}
        rng = np.random.default_rng([dataset.recipe.seed, 8, current_step])
        yield _vary_batch(batch, repetition, rng) if repetition else batch


def _vary_batch(batch: Batch, repetition: int, rng: np.random.Generator) -> Batch:
    """Mirrors an odd `repetition` of a batch, and changes each image's exposure and tint."""
    if repetition % 2:
        batch = {name: x.flip(3) for name, x in batch.items()}
    image = batch["image"]
    log_exposure = rng.normal(0, 0.08, (len(image), 1, 1, 1))
    log_gain = log_exposure + rng.normal(0, 0.03, (len(image), 3, 1, 1))
    gain = torch.from_numpy(np.exp(log_gain, dtype=np.float32)).to(image.device, non_blocking=True)
    return batch | {"image": (image * gain).clamp(0, 1)}


def _disable_opencv_threads(_worker_index: int) -> None:
    cv2.setNumThreads(0)
