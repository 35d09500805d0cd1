"""Sorts DUTS into people/, whose masks show people, and things/, whose photos have nobody in them.

Photos that are neither are left out. Usage: python recipes/split_duts.py DUTS OUT
"""

import shutil
import sys
from pathlib import Path

import numpy as np

from mattekit import Matter
from mattekit.data.layouts import find_labelled_images
from mattekit.data.loading import load_rgba


def main(source: Path, output: Path) -> None:
    matter = Matter(quality="fast")
    for item in find_labelled_images(source):
        rgba = load_rgba(item)
        people, mask = matter.matte(rgba[..., :3].copy()), rgba[..., 3] / 255
        if np.minimum(people, mask).sum() > 0.85 * np.maximum(people, mask).sum():
            kind = "people"
        elif (people > 0.3).mean() < 0.001:
            kind = "things"
        else:
            continue
        for part, file in (("image", item.image), ("mask", item.label)):
            (output / kind / part).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, output / kind / part / file.name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
