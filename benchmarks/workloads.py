"""Times typical workloads: a large photo, a batch through the command and Python, and a rerun.

Usage: python benchmarks/workloads.py PHOTOS
PHOTOS is a directory of portraits of about 1600 pixels. The exit status is 1 on a miss.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from mattekit.data.image_files import find_images
from mattekit.formats.encoding import write_image
from mattekit.formats.reading import read_photo
from mattekit.imaging.arrays import UInt8Array, limit_side
from processes import resize_to_megapixels
from targets import Target, get_exit_status, print_targets

LARGE_PHOTO_COUNT, MAP_PHOTO_COUNT, RERUN_PHOTO_COUNT = 5, 100, 10_000
_CUTOUT_COMMAND = [sys.executable, "-m", "mattekit", "cutout"]
_MAP_SCRIPT = """
import pathlib, sys, mattekit
for cutout in mattekit.Matter().map(sorted(pathlib.Path(sys.argv[1]).iterdir())): pass
"""


def time_command(*command: object) -> tuple[float, str]:
    """Runs `command`, and returns its elapsed seconds and its stderr. Exits if it fails."""
    start = time.perf_counter()
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{process.args}: exit status {process.returncode}\n{process.stderr}")
    return time.perf_counter() - start, process.stderr.strip()


def measure_large_photo(images: Sequence[UInt8Array], work_directory: Path) -> Target:
    """In the baseline, Pillow decodes the photo, attaches the finished matte and saves a PNG."""
    durations = []
    for index, image in enumerate(images[:LARGE_PHOTO_COUNT]):
        input_path = work_directory / f"large-{index}.jpg"
        output_path = input_path.with_suffix(".png")
        write_image(input_path, resize_to_megapixels(image, 12))
        seconds, _ = time_command(*_CUTOUT_COMMAND, input_path, "-o", output_path)
        matte, start = Image.open(output_path).getchannel("A"), time.perf_counter()
        with Image.open(input_path) as baseline:
            baseline.putalpha(matte)
            baseline.save(work_directory / "baseline.png")
        durations.append((seconds, time.perf_counter() - start))
    ratio = statistics.median(seconds / baseline_seconds for seconds, baseline_seconds in durations)
    detail = "{:.2f} s against {:.2f}".format(*np.median(durations, axis=0))
    name = "12 megapixels, time ratio to Pillow's decoding and saving"
    return Target(name, ratio, detail, maximum=0.6)


def measure_map(images: Sequence[UInt8Array], work_directory: Path) -> Target:
    """Compares `Matter.map` with the command, on one directory of photos of 640 pixels."""
    input_directory, output_directory = work_directory / "map", work_directory / "map-output"
    for index in range(MAP_PHOTO_COUNT):
        write_image(input_directory / f"{index}.jpg", limit_side(images[index % len(images)], 640))
    command_seconds, _ = time_command(*_CUTOUT_COMMAND, input_directory, "-o", output_directory)
    map_seconds, _ = time_command(sys.executable, "-c", _MAP_SCRIPT, input_directory)
    map_rate, command_rate = MAP_PHOTO_COUNT / map_seconds, MAP_PHOTO_COUNT / command_seconds
    name = "Matter.map, throughput ratio to the command"
    detail = f"{map_rate:.1f} photos per second against {command_rate:.1f}"
    return Target(name, map_rate / command_rate, detail, minimum=0.9)


def measure_rerun(images: Sequence[UInt8Array], work_directory: Path) -> Target:
    """A rerun decodes no photo, so the small photos and working size shorten only the first run."""
    thumbnail_path, input_directory = work_directory / "thumbnail.jpg", work_directory / "rerun"
    write_image(thumbnail_path, limit_side(images[0], 32))
    for index in range(RERUN_PHOTO_COUNT):
        (subdirectory := input_directory / str(index // 500)).mkdir(parents=True, exist_ok=True)
        shutil.copy(thumbnail_path, subdirectory / f"{index}.jpg")
    command = [*_CUTOUT_COMMAND, "-r", input_directory, "-o", work_directory / "rerun-output"]
    command += ["--quality", "fast", "--model-size", 32]
    time_command(*command)
    seconds, stderr = time_command(*command)
    summary = f"0 new, {RERUN_PHOTO_COUNT} up to date, 0 failed"
    assert summary in stderr, stderr
    return Target(f"rerun of {RERUN_PHOTO_COUNT:,} photos, seconds", seconds, summary, maximum=5)


def measure_workloads(images: Sequence[UInt8Array], work_directory: Path) -> Iterator[Target]:
    """Yields each workload's target for `images`, and writes its files in `work_directory`."""
    for measure_workload in (measure_large_photo, measure_map, measure_rerun):
        yield measure_workload(images, work_directory)


def main(photo_directory: Path) -> int:
    images = [read_photo(path).rgb for path in find_images(photo_directory)[:MAP_PHOTO_COUNT]]
    with tempfile.TemporaryDirectory() as work_directory:
        return get_exit_status(print_targets(measure_workloads(images, Path(work_directory))))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
