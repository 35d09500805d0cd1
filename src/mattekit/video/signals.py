"""Defers a termination signal until the partial result has been removed."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def defer_termination() -> Iterator[Callable[[], None]]:
    """Yields a function to poll, which raises SystemExit once a signal has been received.

    The signal is raised again after the block. One that the program handles is not deferred.
    """
    received: list[int] = []

    def check_signals() -> None:
        if received:
            raise SystemExit(128 + received[0])

    is_main_thread = threading.current_thread() is threading.main_thread()
    unhandled = [number for number in _SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    deferred = unhandled if is_main_thread else []
    for number in deferred:
        signal.signal(number, lambda number, _: received.append(number))
    try:
        yield check_signals
    finally:
        for number in deferred:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
