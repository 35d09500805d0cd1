"""The device, precision, threads and loader processes that training uses."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import cv2
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import Tensor, nn

from mattekit.core.errors import MattekitError
from mattekit.training.recipe import MachineSettings


def select_device(machine: MachineSettings) -> str:
    """Returns `machine.device`, with `auto` resolved. Raises if it is unavailable."""
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    device: str = machine.device
    if device == "auto":
        device = next((name for name, is_available in availability.items() if is_available), "cpu")
    elif not availability.get(device, True):
        raise MattekitError(f"device {device}: PyTorch finds none here; try `device=cpu`")
    return device


def make_accelerator(machine: MachineSettings) -> Accelerator:
    """Returns an accelerator with the device and the precision of `machine`."""
    device = select_device(machine)
    precision = _select_precision(device) if machine.precision == "auto" else machine.precision
    if precision == "fp16" and device == "cpu":
        raise MattekitError("machine.precision fp16 needs a GPU; use bf16 or fp32")
    if not (os.environ.get("OMP_NUM_THREADS") or os.environ.get("MKL_NUM_THREADS")):
        # PyTorch counts the host's cores and ignores a container's quota.
        torch.set_num_threads(min(torch.get_num_threads(), _count_cpus_per_process()))
    # accelerate caches its first settings for the process, and has no public reset.
    AcceleratorState._reset_state(reset_partial_state=True)
    return Accelerator(cpu=device == "cpu", mixed_precision=precision.replace("fp32", "no"))


def _select_precision(device: str) -> str:
    """Half precision is faster only where the hardware supports it natively."""
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    has_bfloat16 = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return "bf16" if has_bfloat16 else "fp32"


def configure_network(network: nn.Module, accelerator: Accelerator) -> None:
    """Moves the network to the device, in the layout and precision that are fastest there."""
    network.to(accelerator.device)
    if accelerator.device.type != "mps":
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if accelerator.device.type == "cpu" and accelerator.mixed_precision == "bf16":
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d) and _is_slow_in_bfloat16(layer):
                layer.forward = partial(_forward_in_float32, layer)  # type: ignore[method-assign]


def _is_slow_in_bfloat16(layer: nn.Conv2d) -> bool:
    """Strided, dilated and 5×5 depthwise convolutions backpropagate up to 100 times slower."""
    is_basic = (layer.kernel_size, layer.stride, layer.dilation) == ((3, 3), (1, 1), (1, 1))
    return layer.groups > 1 and layer.weight.requires_grad and not is_basic


def _forward_in_float32(layer: nn.Conv2d, x: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return type(layer).forward(layer, x.float())


@contextmanager
def set_cudnn_benchmark(enabled: bool) -> Iterator[None]:
    """Sets whether cuDNN benchmarks its algorithms for each new input shape, which takes seconds.

    That speeds up training batches, which have one shape, and slows down photos of many sizes.
    """
    previous, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, enabled
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = previous


def count_workers(machine: MachineSettings, accelerator: Accelerator) -> int:
    """Returns the number of loader processes. On a CPU they would compete with the network."""
    if machine.workers >= 0:
        return machine.workers
    return 0 if accelerator.device.type == "cpu" else _count_cpus_per_process() - 1


def _count_cpus_per_process() -> int:
    """Uses OpenCV's count, which respects a container's quota and CPU affinity."""
    return max(1, cv2.getNumberOfCPUs() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
