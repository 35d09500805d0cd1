"""Synthetic hair and matte erosion."""

import numpy as np
import pytest

from mattekit.data.hair import grow_hair
from mattekit.data.layouts import find_labelled_images
from mattekit.data.pools import RetouchedSource, load_foreground
from support import composite_colours, make_disc_matte, quantize_matte, write_labelled_set

HAIR_COLOUR, SHIRT_COLOUR = np.array([120, 60, 20]), np.array([20, 60, 220])


def make_head(height=240, width=180):
    alpha = make_disc_matte(height, width, 1.5, 0.28)
    alpha[height // 2 + 40 :, 20:-20] = 1
    colours = np.where(
        np.arange(height)[:, None, None] < height // 2 + 30, HAIR_COLOUR, SHIRT_COLOUR
    )
    return np.dstack([composite_colours(np.ones_like(alpha), colours), quantize_matte(alpha)])


def is_semi_transparent(alpha):
    return (alpha > 10) & (alpha < 245)


@pytest.mark.parametrize("seed", range(8))
def test_strands_extend_hair_in_its_colour(seed):
    original = make_head()
    grown = grow_hair(original, np.random.default_rng(seed))
    assert (
        is_semi_transparent(grown[:150, :, 3]).sum()
        > 2 * is_semi_transparent(original[:150, :, 3]).sum()
    )
    red, green, blue = np.median(grown[(grown[..., 3] > 25) & (original[..., 3] == 0), :3], axis=0)
    assert red > green > blue
    assert (grown[100:220, 70:110, 3] == 255).all()
    assert np.array_equal(grown, grow_hair(original, np.random.default_rng(seed)))


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (40, 40)])
@pytest.mark.parametrize("level", [0, 255])
def test_foreground_without_outline_keeps_matte(shape, level):
    rgba = np.full((*shape, 4), level, np.uint8)
    assert (grow_hair(rgba, np.random.default_rng(0))[..., 3] == level).all()


@pytest.mark.parametrize("pixels", [0.5, 1, 2.5])
def test_choke_erodes_outline(tmp_path, pixels):
    item = find_labelled_images(write_labelled_set(tmp_path, 1, size=200))[0]
    original, choked = (
        load_foreground(source)[100, :, 3] / 255 for source in (item, RetouchedSource(item, pixels))
    )
    assert original.sum() - choked.sum() == pytest.approx(2 * pixels, abs=0.1)
