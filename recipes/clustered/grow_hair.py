"""Writes labelled portraits as RGBA foregrounds with synthetic hair, once for all recipes.

Usage: python recipes/clustered/grow_hair.py LABELS OUTPUT_DIRECTORY
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2

from mattekit.data.layouts import LabelledImage, find_labelled_images
from mattekit.data.pools import RetouchedSource, load_foreground


def write_foreground(output_directory: Path, item: LabelledImage) -> None:
    cv2.setNumThreads(0)
    rgba = load_foreground(RetouchedSource(item, choke=0.7, hair=1))
    cv2.imwrite(str(output_directory / f"{item.name}.png"), cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))


def main(labels: Path, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_foreground, output_directory), find_labelled_images(labels)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
