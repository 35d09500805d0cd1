from types import SimpleNamespace

import cv2
import pytest
import torch

from mattekit.training import hardware
from mattekit.training.recipe import MachineSettings

GPU = SimpleNamespace(device=torch.device("cuda"))


@pytest.fixture
def thread_counts(monkeypatch):
    """PyTorch's thread count on a host of 64 cores, in a container that may use 4."""
    counts = [64]
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: 4)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "LOCAL_WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
    return counts


def test_thread_and_worker_counts_respect_cpu_quota(thread_counts, monkeypatch):
    hardware.make_accelerator(MachineSettings(device="cpu"))
    assert thread_counts[-1] == 4
    assert hardware.count_workers(MachineSettings(), GPU) == 3
    for process_count, workers in (("2", 1), ("8", 0)):
        monkeypatch.setenv("LOCAL_WORLD_SIZE", process_count)
        assert hardware.count_workers(MachineSettings(), GPU) == workers


def test_explicit_thread_and_worker_counts_are_kept(thread_counts, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    hardware.make_accelerator(MachineSettings(device="cpu"))
    assert thread_counts[-1] == 64
    assert hardware.count_workers(MachineSettings(workers=12), GPU) == 12
