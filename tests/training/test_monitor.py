import os
import threading
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mattekit import MattekitError
from mattekit.networks.base import Network
from mattekit.training.event_log import EventLog
from mattekit.training.hardware import set_cudnn_benchmark
from mattekit.training.monitor import Monitor
from mattekit.training.run import RunDirectory


def test_resumed_log_replaces_steps_after_checkpoint(tmp_path):
    first = EventLog(tmp_path, 1)
    for step in (1, 2, 3, 4):
        first.add_scalars(step, {"loss": 1})
    os.truncate(first.path, first.path.stat().st_size - 9)  # as after a full disk
    EventLog(tmp_path, 3).add_scalars(3, {"loss": 2})
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    assert [(event.step, event.value) for event in events] == [(1, 1), (2, 1), (3, 2)]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_disk_raises_on_calling_thread(tmp_path):
    threads = set(threading.enumerate())
    monitor = Monitor(RunDirectory(tmp_path), 0, Mock())
    assert set(threading.enumerate()) <= threads
    monitor.events.path.unlink()
    monitor.events.path.symlink_to("/dev/full")
    with pytest.raises(MattekitError, match=r"tfevents.*: cannot be written: No space left"):
        monitor.log_step(1, 0.5, {"alpha": 1.0}, 1e-3)


def test_validation_disables_cudnn_benchmark(tmp_path):
    flags = []

    class Spy(Network):
        def predict(self, x):
            flags.append(torch.backends.cudnn.benchmark)
            return {"alpha": x[:, :1]}

    sample = {"image": np.zeros((3, 32, 32), "f"), "alpha": np.zeros((1, 32, 32), "f")}
    with set_cudnn_benchmark(True):
        Monitor(RunDirectory(tmp_path), 0, Mock()).validate(Spy(), [sample], 1)
        assert (flags, torch.backends.cudnn.benchmark) == ([False], True)
