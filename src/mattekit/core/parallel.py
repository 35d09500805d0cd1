"""Thread-pool helpers. NumPy, OpenCV, Pillow and ONNX Runtime release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import cast

import cv2


def get_cpu_count() -> int:
    """Returns the usable CPU count within container limits, capped at 8: more gain little."""
    return min(8, cv2.getNumberOfCPUs())


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Like `map`, on `thread_count` threads, with at most 3 pending items per thread."""
    if thread_count <= 1:
        yield from map(function, items)
        return
    pool, pending = ThreadPoolExecutor(thread_count), deque[Future[Result]]()
    try:
        iterator = iter(items)
        while True:
            try:
                pending.append(pool.submit(function, next(iterator)))
            except StopIteration:
                break
            except Exception as error:  # raised in its turn, after the earlier results
                pending.append(failure := Future[Result]())
                failure.set_exception(error)
                break
            if len(pending) > 3 * thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch_items[Item](items: Iterator[Item], count: int = 2) -> Generator[Item]:
    """Yields `items` in order, computing up to `count` of them ahead on another thread."""
    pool, sentinel = ThreadPoolExecutor(1), object()
    try:
        pending = deque(pool.submit(next, items, sentinel) for _ in range(count))
        while (item := pending.popleft().result()) is not sentinel:
            pending.append(pool.submit(next, items, sentinel))
            yield cast(Item, item)
    finally:
        pool.shutdown(cancel_futures=True)


class WeightedSemaphore:
    """Limits the total weight that threads hold. A weight above `capacity` is held alone."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._reserved = capacity, 0
        self._queue_lock, self._condition = threading.Lock(), threading.Condition()

    @contextmanager
    def reserve_weight(self, weight: int) -> Iterator[None]:
        """Blocks until `weight` fits in the capacity, and holds it during the block."""
        # Waiting with `_queue_lock` held prevents small weights from starving a large one.
        with self._queue_lock, self._condition:
            self._condition.wait_for(
                lambda: not self._reserved or self._reserved + weight <= self._capacity
            )
            self._reserved += weight
        try:
            yield
        finally:
            with self._condition:
                self._reserved -= weight
                self._condition.notify_all()
