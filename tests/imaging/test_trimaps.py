import cv2
import numpy as np
import pytest
from PIL import Image

from mattekit import MattekitError
from mattekit.formats.trimaps import read_trimap
from mattekit.imaging.trimaps import make_trimap, normalise_trimap
from support import encode_pixels, make_disc_matte, make_exact_trimap

CLEAN = make_exact_trimap(make_disc_matte(96, 128, 24))


def paint_trimap(grey=128, black=0, white=255):
    return np.select([CLEAN == 0, CLEAN == 255], [black, white], grey).astype(np.uint8)


@pytest.mark.parametrize(
    "source",
    [
        *(paint_trimap(grey) for grey in (40, 64, 102, 127, 192, 220)),
        paint_trimap(126, 16, 235),
        encode_pixels(np.dstack([paint_trimap(102)] * 3)),
        encode_pixels(Image.fromarray(paint_trimap(127)).convert("RGBA")),
        encode_pixels(Image.fromarray(paint_trimap()).convert("P")),
        encode_pixels(paint_trimap().astype(np.uint16) * 257),
        encode_pixels(paint_trimap(), "JPEG", quality=80),
        normalise_trimap(CLEAN),
    ],
    ids=lambda source: type(source).__name__,
)
def test_trimap_encodings_are_quantized(source):
    assert np.array_equal(read_trimap(source), CLEAN)


@pytest.mark.parametrize("grey", [102, 128, 190])
def test_blur_does_not_move_boundaries(grey):
    soft = cv2.GaussianBlur(paint_trimap(grey), (3, 3), 0.6)
    assert len(np.unique(soft)) > 10
    assert (read_trimap(soft) != CLEAN).mean() < 0.001


def test_two_greys_are_both_unknown():
    two_greys = paint_trimap(64)
    two_greys[:48] = paint_trimap(192)[:48]
    assert np.array_equal(read_trimap(two_greys), CLEAN)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (CLEAN // 127, "class numbers"),
        (np.dstack([CLEAN, 255 - CLEAN, 0 * CLEAN]), "in colour"),
        (np.dstack([CLEAN] * 4), "partly transparent"),
    ],
)
def test_ambiguous_trimap_error_names_cause(pixels, cause):
    with pytest.raises(MattekitError, match=cause):
        read_trimap(encode_pixels(pixels))


def test_generated_trimaps_follow_gca():
    alpha = np.zeros((20, 40), np.float32)
    alpha[:, 20:] = 1
    assert make_trimap(alpha, 7, 3)[0].tolist() == [0] * 19 + [128] * 4 + [255] * 17
    assert 128 not in make_trimap(alpha, 1, 1)
    assert normalise_trimap(np.uint8([0, 128, 255])).tolist() == [0, 0.5, 1]
