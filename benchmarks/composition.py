"""Samples per second of the crop-only renderer, against the full-size reference pipeline.

Usage: python benchmarks/composition.py. It generates its foregrounds and uses one core.
"""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from mattekit.data import CompositionDataset
from mattekit.data.augmentation import sample_augmentation
from mattekit.data.loading import load_rgba
from mattekit.data.synthetic import synthesize_foreground
from mattekit.data.textures import generate_texture
from mattekit.formats.encoding import write_image
from mattekit.formats.reading import read_photo
from mattekit.imaging.arrays import resize_image, to_uint8

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reference_pipeline import render_reference_sample

SAMPLE_COUNT, POOL_SIZE, TARGET_SPEEDUP = 24, 8, 5


def write_pools(directory: Path, width: int) -> None:
    """Writes JPEG foregrounds and mattes, as in the Adobe set, and backgrounds of COCO's size."""
    rng = np.random.default_rng(0)
    for index in range(POOL_SIZE):
        rgba = resize_image(synthesize_foreground("hair", 384, rng), width * 3 // 4, width)
        write_image(directory / "fg" / f"{index}.jpg", np.ascontiguousarray(rgba[..., :3]))
        write_image(directory / "alpha" / f"{index}.jpg", np.ascontiguousarray(rgba[..., 3]))
        write_image(directory / "bg" / f"{index}.jpg", to_uint8(generate_texture(640, rng)[:480]))


def make_reference_sampler(dataset: CompositionDataset, decode: bool) -> Callable[[int], object]:
    """Returns a sampler on the reference pipeline. GCA's loader decodes files for each sample."""
    pools = dataset.pools

    def get_sample(index: int) -> object:
        entry, rng = dataset.get_plan()[index], np.random.default_rng([dataset.seed, 3, 0, index])
        layers = [pools.get_foreground(source) for source in entry.sources]
        parameters = sample_augmentation(layers, dataset.size, dataset.augment, rng)
        rgbas, background = [layer.rgba for layer in layers], pools.get_background(entry.background)
        if decode:
            rgbas = [load_rgba(pools.foregrounds[source]) for source in entry.sources]
            background = read_photo(pools.backgrounds[entry.background]).rgb
        return render_reference_sample(
            rgbas, background, parameters, dataset.size, "rcf", dataset.augment, rng
        )

    return get_sample


def measure_rate(get_sample: Callable[[int], object]) -> float:
    start = time.perf_counter()
    for index in range(SAMPLE_COUNT):
        get_sample(index)
    return SAMPLE_COUNT / (time.perf_counter() - start)


def main() -> None:
    cv2.setNumThreads(0)
    print("Foreground  Crop only   Full  Ratio  Without a cache: crop only   full")
    for width in (960, 1920, 3840):
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            write_pools(directory, width)
            dataset = CompositionDataset(directory, directory / "bg", count=SAMPLE_COUNT)
            uncached = CompositionDataset(
                directory, directory / "bg", count=SAMPLE_COUNT, cache_megabytes=0
            )
            for warming in (dataset, uncached):
                measure_rate(warming.__getitem__)
            crop_rate = measure_rate(dataset.__getitem__)
            uncached_crop_rate = measure_rate(uncached.__getitem__)
            uncached_full_rate = measure_rate(make_reference_sampler(dataset, True))
            full_rate = measure_rate(make_reference_sampler(dataset, False))
            cached = f"{crop_rate:10.1f} {full_rate:6.1f} {crop_rate / full_rate:6.1f}"
            print(f"{width:10} {cached} {uncached_crop_rate:27.1f} {uncached_full_rate:6.1f}")
            if width == 1920:
                ratio, memory_fraction = crop_rate / full_rate, measure_memory(directory)
    print(f"At 1920 pixels: {ratio:.1f} times the full-size pipeline (target {TARGET_SPEEDUP})")
    print(f"Memory in use over the cache limit: {memory_fraction:.2f} (at most 1)")
    sys.exit(ratio < TARGET_SPEEDUP or memory_fraction > 1)


def measure_memory(directory: Path, megabytes: int = 30) -> float:
    """Returns the memory in use as a fraction of a cache that fits a third of the pool."""
    dataset = CompositionDataset(
        directory, directory / "bg", count=SAMPLE_COUNT, cache_megabytes=megabytes
    )
    tracemalloc.start()
    measure_rate(dataset.__getitem__)
    allocated = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return allocated / (megabytes * 2**20)


if __name__ == "__main__":
    main()
