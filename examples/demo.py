"""Cuts out a portrait, a pet and a product with the default options.

Each row of before-and-after.png shows the photo, its cut-out on a colour, and an enlarged detail
of that cut-out and of its matte. Usage: python examples/demo.py OUTPUT_DIRECTORY

scikit-image ships the photos: astronaut Eileen Collins, by NASA, in the public domain; the cat
Chelsea, by Stefan van der Walt, under CC0; and a coffee cup, by Rachel Michetti, under CC0.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import mattekit

PANEL_SIZE, BACKGROUND_COLOUR = (360, 240), "#2a9d8f"
SAMPLES = {  # a 3:2 photo, and its detail's box: left, top, right, bottom
    "portrait": (data.astronaut()[:320, :480], (125, 5, 335, 145)),
    "pet": (data.chelsea(), (271, 60, 451, 180)),
    "product": (data.coffee(), (300, 45, 510, 185)),
}


def main(output_directory: Path) -> None:
    images, rows = {}, []
    for name, (pixels, detail_box) in SAMPLES.items():
        photo = Image.fromarray(pixels)
        images[name] = cutout = mattekit.cutout(photo)
        composite = mattekit.cutout(photo, background=BACKGROUND_COLOUR)
        matte = cutout.getchannel("A").convert("RGB")
        panels = [image.resize(PANEL_SIZE) for image in (photo, composite)]
        panels += [image.resize(PANEL_SIZE, box=detail_box) for image in (composite, matte)]
        rows.append(np.hstack(panels))
    images["before-and-after"] = Image.fromarray(np.vstack(rows))
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, image in images.items():
        image.save(output_directory / f"{name}.png")
        print(output_directory / f"{name}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
