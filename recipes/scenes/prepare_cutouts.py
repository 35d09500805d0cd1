"""Selects the DUTS subjects that the frame does not cut, as foregrounds for `compose --scenes`.

OUT/things has the WordNet classes whose masks show no people, and OUT/subjects the others.
Usage: python recipes/scenes/prepare_cutouts.py DUTS OUT
"""

import re
import shutil
import sys
from pathlib import Path

import cv2

from mattekit.data.layouts import find_labelled_images
from mattekit.data.pools import choke_matte

ANIMALS_AND_FOOD = r"n0(1|2[0-5]|7[67])"
# Clocks, appliances, tableware, cosmetics, stationery, electronics, seats and cars.
PRODUCTS = (
    "03063599|03085013|03196217|03211117|03271574|03337140|03400231|03584254|03594945|03670208|"
    "03676483|03690938|03761084|03770679|03775546|03777568|03782006|03793489|03797390|03908714|"
    "03916031|03950228|03991062|04004767|04074963|04116512|04131690|04254120|04256520|04263257|"
    "04285008|04330267|04344873|04392985|04442312|04557648|04591713"
)
THINGS = re.compile(f"{ANIMALS_AND_FOOD}|n({PRODUCTS})")
MIN_COVERAGE, MAX_BORDER_COVERAGE = 0.12, 0.005


def main(source_directory: Path, output_directory: Path) -> None:
    for item in find_labelled_images(source_directory):
        mask = cv2.imread(str(item.label), cv2.IMREAD_GRAYSCALE)
        border_level = max(mask[[1, -2]].mean(), mask[:, [1, -2]].mean())
        if mask.mean() < 255 * MIN_COVERAGE or border_level > 255 * MAX_BORDER_COVERAGE:
            continue
        directory = output_directory / ("things" if THINGS.match(item.name) else "subjects")
        for part in ("image", "alpha"):
            (directory / part).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(item.image, directory / "image" / item.image.name)
        # The masks are binary, and include about a pixel of background.
        alpha = choke_matte(cv2.GaussianBlur(mask, (0, 0), 0.8), 1.5)
        cv2.imwrite(str(directory / "alpha" / f"{item.name}.png"), alpha)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
