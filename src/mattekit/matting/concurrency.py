"""Processing photos concurrently, so that decoding, networks and encoding overlap."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from numbers import Integral

import numpy as np

from mattekit.core.errors import MattekitError
from mattekit.core.parallel import WeightedSemaphore, get_cpu_count, map_ordered
from mattekit.core.validation import check_type, require
from mattekit.formats.reading import Photo, count_pixels

MAX_CONCURRENT_PIXELS = 50_000_000  # concurrent photos take no more memory than one of this size


def allocate_cores(photo_count: int, jobs: int | None = None) -> tuple[int, int]:
    """Returns the number of workers, and the threads of each one's networks (0 for all cores).

    Args:
        photo_count: The number of photos.
        jobs: The maximum number of workers. Default: the number of cores.
    """
    if jobs is not None:
        check_type("jobs", jobs, Integral, "an integer")
        require(jobs > 0, f"`jobs` {jobs}: must be at least 1")
    worker_count = max(1, min(photo_count, jobs or get_cpu_count()))
    return worker_count, max(1, get_cpu_count() // worker_count) if worker_count > 1 else 0


def map_photos[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    get_source: Callable[[Item], object],
    worker_count: int,
) -> Iterator[Result]:
    """Yields `function(item)` in order. Large photos, from `get_source`, run in turn."""
    semaphore = WeightedSemaphore(MAX_CONCURRENT_PIXELS)

    def process_item(item: Item) -> Result:
        pixel_count = _peek_pixel_count(get_source(item)) if worker_count > 1 else 0
        with semaphore.reserve_weight(pixel_count):
            return function(item)

    return map_ordered(process_item, items, worker_count)


def _peek_pixel_count(source: object) -> int:
    """Returns 0 for a pipe, whose header cannot be read twice, and for an invalid source."""
    if isinstance(source, np.ndarray | Photo):
        return int(np.prod(source.shape[:2]))
    if isinstance(source, bytes) or (isinstance(source, os.PathLike) and os.path.isfile(source)):
        with suppress(MattekitError):
            return count_pixels(source)
    return 0
