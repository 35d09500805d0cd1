"""Progress on stderr: a live bar in a terminal, and an occasional line in a log."""

import logging
import math
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

# Receives the completed fraction, in [0, 1], and a short description of the current step.
ProgressCallback = Callable[[float, str], None]
LOGGER = logging.getLogger("mattekit")  # at level ERROR, no progress or warning is printed
_LOG_INTERVAL = 30  # seconds


def ignore_progress(fraction: float, detail: str) -> None:
    """The default `ProgressCallback`."""


class ProgressBar:
    """A context manager that shows the completed fraction of some work, and the time left.

    The estimate starts at the first update, so work that a resumed run skips does not distort it.
    """

    def __init__(self, title: str) -> None:
        self._title, self._quiet = title, not LOGGER.isEnabledFor(logging.WARNING)
        self._start_time = self._log_time = time.monotonic()
        self._initial_fraction = self._fraction = math.inf
        self._display: Any = None

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._display:
            self._display.stop()

    def update(self, fraction: float, detail: str) -> None:
        """A `ProgressCallback`. Work that is complete at its first update shows nothing."""
        if self._quiet or (fraction >= 1 and not self._display):
            return
        now = time.monotonic()
        if fraction < self._fraction:  # the first update, or the first of another phase
            self._start_time, self._initial_fraction = now, fraction
        self._fraction, gained = fraction, fraction - self._initial_fraction
        text = f"{self._title} {min(fraction, 1):.0%}"
        if gained > 0:
            seconds = (now - self._start_time) * max(0.0, 1 - fraction) / gained
            text += f", {timedelta(seconds=round(seconds))} left"
        text += f": {detail}"
        if sys.stderr.isatty():
            self._display = self._display or _start_display()
            self._display.update(self._display.task_ids[0], completed=fraction, description=text)
        elif now - self._log_time >= _LOG_INTERVAL:
            self._log_time = now
            print(text, file=sys.stderr, flush=True)


def _start_display() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(24), TextColumn("{task.description}", markup=False)
    # Results must reach a redirected stdout, and otherwise print above the bar.
    display = Progress(*columns, console=Console(stderr=True), redirect_stdout=sys.stdout.isatty())
    display.add_task("", total=1.0)
    display.start()
    return display
