"""Scalars and images for TensorBoard.

`SummaryWriter` writes on its own thread, which prints a traceback when the disk is full. This
writes on the caller's thread and raises `MattekitError`.
"""

# mypy: disable-error-code="import-untyped"

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import image

from mattekit.core.files import translate_write_errors
from mattekit.imaging.arrays import UInt8Array


class EventLog:
    """A new event file in `directory`. It supersedes older files' events from `first_step` on."""

    def __init__(self, directory: Path, first_step: int) -> None:
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self.path = directory / f"events.out.tfevents.{seconds:010}.{nanoseconds:09}"
        with translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
        self._append_event(Event(file_version="brain.Event:2"))
        self._append_event(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def add_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        """Logs `scalars`, by tag, at `step`."""
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._append_event(Event(step=step, summary=Summary(value=values)))

    def add_image(self, step: int, tag: str, rgb: UInt8Array) -> None:
        """Logs `rgb`, (H, W, 3)."""
        self._append_event(Event(step=step, summary=image(tag, rgb, dataformats="HWC")))

    def _append_event(self, event: Event) -> None:
        event.wall_time = time.time()
        with translate_write_errors(self.path), self.path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
