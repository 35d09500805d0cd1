"""Copies a label set without its most uncertain labels, and without those with little subject.

Usage: python recipes/select_labels.py LABELS OUTPUT
"""

import shutil
import sys
from pathlib import Path

from mattekit.adaptation.label_set import LabelSet
from mattekit.formats.reading import read_matte

DROPPED = 0.15  # of the labels
LEAST_AREA = 0.02  # of the photo


def main(labels: Path, output: Path) -> None:
    ranked = LabelSet(labels, overwrite=False).ranked
    for record in ranked[round(DROPPED * len(ranked)) :]:
        files = Path("image", record.image), Path("alpha", f"{record.name}.png")
        if read_matte(labels / files[1]).mean() >= 255 * LEAST_AREA:
            for file in files:
                (output / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(labels / file, output / file)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
