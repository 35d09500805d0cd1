import numpy as np
import pytest

from mattekit.formats.reading import Photo
from mattekit.matting.options import CutoutOptions
from mattekit.matting.output import render_output
from support import composite_colours, make_disc_matte


def make_rectangle_matte(rows, columns):
    alpha = np.zeros((100, 200), np.float32)
    alpha[slice(*rows), slice(*columns)] = 1
    return alpha


def render_framed(alpha, background=None, **options):
    options = CutoutOptions.parse(options | {"background": background})
    return render_output(Photo(composite_colours(alpha)), alpha, options).pixels


def measure_bounds(rgba):
    """Returns the height and width, and the subject's top, bottom, left and right."""
    ys, xs = np.nonzero(rgba[..., 3] > 127)
    return *rgba.shape[:2], ys.min(), ys.max() + 1, xs.min(), xs.max() + 1


@pytest.mark.parametrize(
    ("framing", "expected"),
    [
        ({"crop": True}, (20, 40, 0, 20, 0, 40)),
        ({"crop": True, "margin": 30}, (80, 100, 30, 50, 30, 70)),  # wider than the photo allows
        ({"crop": True, "margin": "10%"}, (28, 48, 4, 24, 4, 44)),
        ({"canvas": "20x30"}, (30, 20, 10, 20, 0, 20)),
        ({"canvas": (200, 300), "margin": "10%"}, (300, 200, 110, 190, 20, 180)),
    ],
)
def test_interior_subject_is_centred(framing, expected):
    assert (
        measure_bounds(render_framed(make_rectangle_matte((10, 30), (5, 45)), **framing))
        == expected
    )


def test_cut_off_subject_is_anchored_unless_centred():
    bust = make_rectangle_matte((60, 100), (80, 120))
    assert measure_bounds(render_framed(bust, crop=True, margin=5)) == (45, 50, 5, 45, 5, 45)
    assert measure_bounds(render_framed(bust, canvas="100x200", margin=10)) == (
        200,
        100,
        120,
        200,
        10,
        90,
    )
    assert measure_bounds(render_framed(bust, canvas="100x200", margin=10, centre=True))[2:4] == (
        60,
        140,
    )


def test_crop_includes_attached_hair_but_not_faint_speck():
    alpha = make_rectangle_matte((40, 60), (80, 120))
    alpha[30:40, 100] = alpha[5, 5] = 0.02
    assert render_framed(alpha, crop=True).shape == (30, 40, 4)


@pytest.mark.parametrize("canvas", ["37x41", "500x400"])
def test_scaling_preserves_edge_colour(canvas):
    rgba = render_framed(make_disc_matte(softness=2), canvas=canvas, margin=4)
    assert rgba[rgba[..., 3] > 30, 0].min() > 235
    assert not rgba[rgba[..., 3] == 0].any()
    mask = render_framed(make_disc_matte(softness=2), only_mask=True, canvas=canvas, margin=4)
    assert np.abs(mask.astype(int) - rgba[..., 3]).max() <= 2


@pytest.mark.parametrize(("background", "corner"), [("blue", (0, 0, 255)), ("blur", (0, 255, 0))])
def test_background_fills_canvas(background, corner):
    result = render_framed(make_disc_matte(), background, canvas="600x100")
    assert (result.shape, tuple(result[0, 0])) == ((100, 600, 3), pytest.approx(corner, abs=9))


def test_result_has_canvas_size():
    rng = np.random.default_rng(0)
    for _ in range(200):
        alpha = np.float32(rng.random(rng.integers(1, 40, 2)) < rng.choice([0, 0.01, 0.5]))
        width, height = rng.choice([1, 2, 7, 90], 2)
        assert render_framed(alpha, only_mask=True, canvas=(width, height)).shape == (height, width)
