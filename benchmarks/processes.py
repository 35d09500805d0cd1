"""Time and memory of whole `mattekit cutout` processes. Linux only: memory is read from /proc."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2

from accuracy import Case
from mattekit.core.parallel import get_cpu_count
from mattekit.formats.encoding import write_image
from mattekit.imaging.arrays import UInt8Array, limit_side
from mattekit.matting.config import QUALITIES
from targets import Target

BATCH_SIZES = (100, 1000)
_PRINT_STATUS_SCRIPT = """
import atexit, mattekit.cli
atexit.register(lambda: print(open("/proc/self/status").read()))
mattekit.cli.main()
"""


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_utilisation: float  # in [0, 1], over all cores
    peak_gigabytes: float


def parse_gigabytes(status: str, field: str) -> float:
    """Returns the memory `field`, such as "VmRSS", from the text of a /proc/PID/status file."""
    return int(status.rpartition(f"{field}:")[2].split()[0]) * 1024 / 1e9


def resize_to_megapixels(image: UInt8Array, megapixels: float) -> UInt8Array:
    """Returns `image`, (H, W, 3), with an area of `megapixels` and the same aspect ratio."""
    scale = (megapixels * 1e6 / (image.shape[0] * image.shape[1])) ** 0.5
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)


def measure_cutout(*arguments: object) -> ResourceUsage:
    """Runs `mattekit cutout` with `arguments`. The output must be new, or no work is done."""
    command = [sys.executable, "-c", _PRINT_STATUS_SCRIPT, "cutout", *map(str, arguments)]
    start, times_before = time.perf_counter(), os.times()
    stdout = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, times_after = time.perf_counter() - start, os.times()
    cpu_seconds = times_after.children_user - times_before.children_user
    cpu_seconds += times_after.children_system - times_before.children_system
    utilisation = cpu_seconds / seconds / get_cpu_count()
    return ResourceUsage(seconds, utilisation, parse_gigabytes(stdout, "VmHWM"))


def measure_batches(cases: Sequence[Case], work_directory: Path) -> Iterator[Target]:
    """Cuts out a directory of each of `BATCH_SIZES`, which repeats `cases` at 640 pixels."""
    for index, case in enumerate(cases):
        write_image(work_directory / f"{index}.jpg", limit_side(case.image, 640))
    usages = []
    for photo_count in BATCH_SIZES:
        (input_directory := work_directory / f"batch-{photo_count}").mkdir()
        for index in range(photo_count):
            source = work_directory / f"{index % len(cases)}.jpg"
            (input_directory / f"{index}.jpg").symlink_to(source)
        usages.append(measure_cutout(input_directory, "-o", f"{input_directory}-output"))
    (small_count, large_count), (small_batch, large_batch) = BATCH_SIZES, usages
    detail = f"{large_count / large_batch.seconds:.1f} photos per second, at 640 pixels"
    yield Target("batch, CPU utilisation", large_batch.cpu_utilisation, detail, minimum=0.85)
    yield Target(
        f"batch, peak memory ratio of {large_count:,} photos to {small_count:,}",
        large_batch.peak_gigabytes / small_batch.peak_gigabytes,
        f"{large_batch.peak_gigabytes:.2f} GB",
        maximum=1.1,
    )


def measure_large_photos(cases: Sequence[Case], work_directory: Path) -> Iterator[Target]:
    """Cuts out the most semi-transparent of `cases` at 12 and 48 megapixels, at every level."""
    image = max(cases, key=lambda case: ((case.truth > 5) & (case.truth < 250)).mean()).image
    paths = {megapixels: work_directory / f"{megapixels}-megapixels.jpg" for megapixels in (12, 48)}
    for megapixels, path in paths.items():
        write_image(path, resize_to_megapixels(image, megapixels))
    for quality in QUALITIES:
        smaller, larger = (
            measure_cutout(path, "-o", path.with_suffix(f".{quality}.png"), "--quality", quality)
            for path in paths.values()
        )
        name = f"48 megapixels, {quality}"
        yield Target(f"{name}, GB", larger.peak_gigabytes, "peak resident size", maximum=2)
        ratio = larger.seconds / smaller.seconds
        detail = f"{larger.seconds:.1f} s against {smaller.seconds:.1f}"
        yield Target(f"{name}, time ratio to 12 megapixels", ratio, detail, maximum=4)
