"""Choosing the subject with a box, points and `largest`."""

import numpy as np
import pytest

import mattekit
from mattekit.formats.reading import Photo
from mattekit.matting.box import BoxPredictor
from mattekit.matting.coarse import CoarseMatte
from mattekit.matting.options import CutoutOptions
from mattekit.matting.selection import select_parts
from support import composite_colours, load_image, make_disc_matte, save_image

PARTS = [make_disc_matte(128, 128, 6, radius) for radius in (0.2, 0.4, 0.3)]
ALPHA = np.hstack(PARTS)


def apply_selection(alpha, **values):
    options = CutoutOptions.parse(values)
    return select_parts(alpha, options.points, options.largest)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"largest": True}, [False, True, False]),
        ({"points": [(64, 64), "320,64"]}, [True, False, True]),
        ({"points": [(64, 64)], "largest": True}, [True, True, False]),
        ({"points": [(192, 64, "drop"), (3, 3, "drop")]}, [True, False, True]),
        ({"points": ["64,64", "320,64", "70,60,drop"]}, [False, False, True]),
        ({"points": ["64,64,drop", "70,60"]}, [True, False, False]),
        ({"points": np.array([[64.2, 63.9]])}, [True, False, False]),
    ],
)
def test_selection_keeps_or_drops_whole_parts(choice, expected):
    result = apply_selection(ALPHA, **choice)
    assert np.array_equal(result, np.hstack([a * b for a, b in zip(PARTS, expected, strict=True)]))


def test_parts_include_loose_hair_but_not_haze():
    alpha = np.kron(ALPHA, np.ones((6, 6), np.float32))  # parts are found at a smaller size
    alpha[20:90, 1150] = 0.2
    alpha[14:18, 1150:1154] = 1  # a bright tip, with a gap before it
    alpha[380:390, 400:1000] = alpha[380:390, 400:1000].clip(0.3)
    result = apply_selection(alpha, largest=True)
    assert np.array_equal(result[:, 768:1536], alpha[:, 768:1536])
    assert not result[:, :600].any()


def test_point_on_background_is_rejected():
    with pytest.raises(mattekit.MattekitError, match="point 3,3 touches no part"):
        apply_selection(ALPHA, points=[(3, 3)])


def test_conflicting_points_are_rejected():
    with pytest.raises(mattekit.MattekitError, match="dropped by a later point on the same part"):
        apply_selection(ALPHA, points=[(64, 64), (70, 60, "drop")])


def test_box_uses_full_working_size(key_model):
    fine = make_disc_matte(128, 128, 1)
    photo = composite_colours(np.pad(fine, ((500, 0), (700, 300))))
    photo[:400] = 255
    matter = mattekit.Matter(key_model, "fast")
    alpha = matter.matte(photo, box=(700, 500, 128, 9999))
    assert np.array_equal(alpha[500:, 700:828], matter.matte(photo[500:, 700:828]))
    assert alpha.sum() == pytest.approx(fine.sum(), rel=0.01)


class ThresholdPredictor:
    """Finds one colour channel, but misses the lower half of a crop narrower than `min_width`."""

    def __init__(self, channel, min_width=0):
        self.channel, self.min_width = channel, min_width

    def predict(self, photo):
        alpha = (photo.rgb[..., self.channel] > 127).astype(np.float32)
        if photo.shape[1] < self.min_width:
            alpha[len(alpha) // 2 :] *= 0.3
        return CoarseMatte.from_alpha(alpha)


def test_context_fills_gaps_in_boxed_person_but_does_not_add_to_other_subject():
    rgb, window = np.zeros((200, 300, 3), np.uint8), np.s_[40:180, 90:150]
    rgb[50:170, 100:140, 0] = rgb[60:80, 142:149, 2] = 255
    crop, people = Photo(rgb[window]), ThresholdPredictor(0, min_width=100)
    alpha = BoxPredictor(people, people, Photo(rgb), window).predict(crop).alpha
    assert alpha[11:129, 11:49].min() == 1
    assert np.array_equal(alpha > 0, crop.rgb[..., 0] > 0)
    alpha = BoxPredictor(ThresholdPredictor(2), people, Photo(rgb), window).predict(crop).alpha
    assert np.array_equal(alpha, crop.rgb[..., 2] > 0)


@pytest.mark.parametrize("box", [(20, 170, 150, 278), (60, 200, 200, 248)])
def test_tight_box_keeps_person_opaque(portrait, box):
    left, top, width, height = box
    window = np.s_[top : top + height, left : left + width]
    is_opaque = mattekit.matte(portrait, quality="fast")[window] > 0.99
    assert mattekit.matte(portrait, quality="fast", box=box)[window][is_opaque].mean() > 0.98


def test_command_matches_python(cli, tmp_path, key_model):
    save_image(tmp_path / "a.png", composite_colours(ALPHA))
    options = "--box=0,0,256,128", "--point=64,64", "--crop", "--quality=fast"
    assert cli("cutout", "a.png", "-o", "b.png", "--model", key_model, *options).code == 0
    matter = mattekit.Matter(key_model, "fast")
    expected = matter.cutout("a.png", box=(0, 0, 256, 128), points=[(64, 64)], crop=True)
    assert np.array_equal(load_image("b.png"), expected)
    assert expected.width == pytest.approx(57, abs=2)
