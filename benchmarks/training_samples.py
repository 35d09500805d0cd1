"""Training samples per second on one core: real photos, cropped to 384 pixels, from a warm cache.

Usage: python benchmarks/training_samples.py SET BACKGROUNDS
SET holds labelled photos of people. The augmentation is that of recipes/teacher.toml.
"""

import sys
import time
from pathlib import Path

import cv2

from mattekit.training.dataset import TrainingDataset
from mattekit.training.recipe_files import load_recipe
from targets import Target, get_exit_status, print_targets

SAMPLE_COUNT, CROP_SIZE = 300, 384
MIN_RATE = 3 * 33  # release 0.3.0 makes 33 samples per second on an AMD Zen 3 core
_RECIPE_PATH = Path(__file__).parents[1] / "recipes/teacher.toml"


def measure_rate(dataset: TrainingDataset) -> float:
    """Returns the samples per second over the first `SAMPLE_COUNT` of `dataset`."""
    start = time.perf_counter()
    for index in range(SAMPLE_COUNT):
        dataset[index]
    return SAMPLE_COUNT / (time.perf_counter() - start)


def main(set_directory: str, background_directory: str) -> int:
    cv2.setNumThreads(0)
    overrides = {
        "data.size": CROP_SIZE,
        "data.backgrounds": background_directory,
        "data.sets": [{"path": set_directory, "zoom": [0.8, 2.0], "content": "portraits"}],
    }
    dataset = TrainingDataset(load_recipe(_RECIPE_PATH, overrides), with_trimaps=False)
    cold_rate, warm_rate = measure_rate(dataset), measure_rate(dataset)
    detail = f"{cold_rate:.1f} with a cold cache"
    target = Target(f"samples per second at {CROP_SIZE} pixels", warm_rate, detail, MIN_RATE)
    return get_exit_status(print_targets([target]))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
