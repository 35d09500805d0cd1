"""The bundled models against stored outputs, so that no change alters a result unnoticed.

After a deliberate change of weights or stages, run this file with Python to store new outputs.
"""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import mattekit
from mattekit.imaging.arrays import to_uint8
from mattekit.imaging.trimaps import make_trimap

REFERENCE_DIRECTORY = Path(__file__).with_name("references")
PHOTOS = {"portrait": data.astronaut, "pet": data.chelsea, "product": data.coffee}
CASES = [
    *(("portrait", mode) for mode in ("fast", "balanced", "best", "trimap")),
    ("pet", "balanced"),
    ("product", "balanced"),
]


def read_reference(photo_name, mode):
    return np.asarray(Image.open(REFERENCE_DIRECTORY / f"{photo_name}-{mode}.png"))


def compute_matte(photo_name, mode):
    photo = PHOTOS[photo_name]()
    if mode == "trimap":
        trimap = make_trimap(read_reference(photo_name, "best") / 255, 15, 15)
        return to_uint8(mattekit.matte(photo, trimap))
    return to_uint8(mattekit.matte(photo, quality=mode))


@pytest.mark.parametrize(("photo_name", "mode"), CASES)
def test_bundled_models_match_reference_output(photo_name, mode):
    difference = np.abs(
        compute_matte(photo_name, mode) / 255 - read_reference(photo_name, mode) / 255
    )
    # The teacher rounds to 8 bits as it runs, which magnifies differences between CPUs.
    assert difference.mean() < (1e-4 if mode in ("fast", "trimap") else 3e-3)


if __name__ == "__main__":
    REFERENCE_DIRECTORY.mkdir(exist_ok=True)
    for case in CASES:
        Image.fromarray(compute_matte(*case)).save(REFERENCE_DIRECTORY / f"{'-'.join(case)}.png")
