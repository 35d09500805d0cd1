"""Builds the data of the `styles` study: as many foregrounds as Composition-1k has.

Usage: python benchmarks/foregrounds.py DATA LABELS OUTPUT
DATA is the directory that docs/model-card.md describes. LABELS has `ccp` and `eg1800`, as `label`
writes them. OUTPUT gets 431 foregrounds in `train` and 50 others in `test`, and a fifth of the
backgrounds in `test-backgrounds`, with the rest in `backgrounds`.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

from mattekit.adaptation.label_set import LabelSet
from mattekit.data.image_files import find_images
from mattekit.data.layouts import LabelledImage, find_labelled_images
from mattekit.data.pools import RetouchedSource, load_foreground
from mattekit.formats.encoding import write_image
from mattekit.imaging.arrays import limit_side

TRAIN_COUNT, TEST_COUNT = 431, 50
REAL_SETS = ("objects", "cutouts", "fine", "fur")
REAL_TEST_COUNT = 14  # real mattes are scarce, so they are over-represented in the test set


def select_confident(directory: Path, count: int) -> list[LabelledImage]:
    """Selects `count` evenly spaced items from the less uncertain half of a label set."""
    ranked = LabelSet(directory, overwrite=False).ranked
    names = {record.name for record in ranked[len(ranked) // 2 :]}
    items = [
        item for item in find_labelled_images(directory, foregrounds=True) if item.name in names
    ]
    return items[:: len(items) // count][:count]


def main(data: Path, labels: Path, output_directory: Path) -> None:
    real = [
        item for name in REAL_SETS for item in find_labelled_images(data / name, foregrounds=True)
    ]
    person_count = (TRAIN_COUNT + TEST_COUNT - len(real)) // 2
    head_count = TRAIN_COUNT + TEST_COUNT - len(real) - person_count
    groups = {
        "real": [RetouchedSource(item) for item in real],
        "person": [
            RetouchedSource(item, choke=1)
            for item in select_confident(labels / "ccp", person_count)
        ],
        "head": [
            RetouchedSource(item, choke=1, hair_seed=1)
            for item in select_confident(labels / "eg1800", head_count)
        ],
    }
    rng = np.random.default_rng(0)
    for group, sources in groups.items():
        test_count = REAL_TEST_COUNT if group == "real" else (TEST_COUNT - REAL_TEST_COUNT) // 2
        for position, index in enumerate(rng.permutation(len(sources))):
            path = (
                output_directory
                / ("test" if position < test_count else "train")
                / f"{group}-{index}.png"
            )
            write_image(path, limit_side(load_foreground(sources[index]), 800))
    for index, path in enumerate(find_images(data / "backgrounds")):
        target = output_directory / ("backgrounds" if index % 5 else "test-backgrounds")
        target.mkdir(exist_ok=True)
        shutil.copyfile(path, target / path.name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
