"""Every encoding of a matte or mask is decoded correctly or rejected."""

import cv2
import numpy as np
import pytest
from PIL import Image

from mattekit import MattekitError
from mattekit.formats.reading import read_matte
from mattekit.formats.trimaps import read_trimap
from support import encode_pixels, make_disc_matte, quantize_matte

MATTE = quantize_matte(make_disc_matte(64, 80, softness=6))
MASK = (MATTE > 127).astype(np.uint8)
OPAQUE = np.full_like(MATTE, 255)


def encode_with_opencv(pixels, suffix):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def make_grey_rgba(grey, alpha):
    return np.dstack([grey, grey, grey, alpha])


def test_common_mask_encodings_are_binarised():
    palette = Image.fromarray(MASK).convert("P")
    palette.putpalette([0, 0, 0, 128, 0, 0])
    cutout = np.dstack([np.full((64, 80, 3), (9, 99, 199), np.uint8), MASK * 255])
    for pixels in (MASK, MASK > 0, np.dstack([MASK * 255] * 3), cutout, palette):
        assert np.array_equal(read_matte(encode_pixels(pixels)), MASK * 255)


@pytest.mark.parametrize("maximum", [1, 255])
@pytest.mark.parametrize(
    ("dtype", "suffix", "channels"),
    [("u2", ".png", 1), ("u2", ".png", 3), ("u2", ".tif", 1), ("u2", ".tif", 3), ("i4", ".tif", 1)],
)
def test_small_values_survive_wide_integer_types(maximum, dtype, suffix, channels):
    values = np.dstack([MASK.astype(dtype) * maximum] * channels)
    assert np.array_equal(read_matte(encode_with_opencv(values, suffix)), MASK * 255)
    assert np.array_equal(read_matte(values), MASK * 255)


def test_high_depth_matte_is_scaled():
    assert np.array_equal(read_matte(encode_pixels(MATTE.astype("u2") * 257)), MATTE)
    assert np.array_equal(read_matte(encode_pixels(MATTE / np.float32(255), "TIFF")), MATTE)


@pytest.mark.parametrize("read", [read_matte, read_trimap])
def test_16_bit_class_indices_are_rejected(read):
    with pytest.raises(MattekitError, match="class numbers"):
        read(encode_pixels(MASK.astype("u2") + (MATTE > 0)))


@pytest.mark.parametrize("class_index", [2, 15, 150])
def test_single_class_mask_is_binarised(class_index):
    assert np.array_equal(read_matte(encode_pixels(MASK * class_index)), MASK * 255)


LOWER_HALF = np.arange(64)[:, None] >= 32


@pytest.mark.parametrize(
    "classes",
    [
        MASK * (1 + LOWER_HALF),
        MASK * np.where(LOWER_HALF, 15, 12),
        MASK * np.where(LOWER_HALF, 150, 40),
        MASK + (MATTE > 0),
        np.select([MATTE == 255, MATTE == 0], [1, 2], 3),
        np.select([MASK == 1, MATTE == 0], [15, 0], 255),
    ],
    ids=["adjacent", "sparse", "large", "nested", "no zero", "void band"],
)
def test_multi_class_mask_is_rejected(classes):
    with pytest.raises(MattekitError, match=r"a\.png: holds class numbers"):
        read_matte(encode_pixels(classes.astype(np.uint8)), "a.png")


@pytest.mark.parametrize(
    "matte",
    [
        MATTE // 2,
        MATTE // 64 * 85,
        np.full_like(MATTE, 100),
        np.select([MATTE == 255, MATTE == 0], [255, 0], 128).astype(np.uint8),
        np.rint(3 * make_disc_matte(256, 256, 20, 0.05)).astype(np.uint8),
    ],
    ids=["translucent", "posterised", "uniform", "three levels", "almost empty"],
)
def test_matte_with_few_or_low_levels_is_unchanged(matte):
    assert np.array_equal(read_matte(encode_pixels(matte)), matte)


@pytest.mark.parametrize(
    "classes",
    [
        MASK + (make_disc_matte(64, 80, 1, 0.05) > 0.5),
        MATTE // 16,
        MASK | np.uint8(255) * LOWER_HALF,
    ],
    ids=["small nested class", "resized", "large void"],
)
def test_faint_matte_is_accepted_only_as_prediction(classes):
    assert np.array_equal(read_matte(classes, is_prediction=True), classes)
    with pytest.raises(MattekitError, match="holds class numbers"):
        read_matte(classes)


def test_class_indices_in_red_channel_are_not_read_as_empty():
    assert np.array_equal(read_matte(np.dstack([MASK * 15, MASK * 0, MASK * 0])), MASK * 255)
    with pytest.raises(MattekitError, match="in colour"):
        read_matte(np.dstack([MASK + (MATTE > 0), MASK * 0, MASK * 0]))


def test_alpha_channel_is_never_read_as_class_indices():
    cutout = np.dstack([np.full((64, 80, 3), (9, 99, 199), np.uint8), MASK * 100])
    assert np.array_equal(read_matte(cutout), MASK * 100)


@pytest.mark.parametrize("stray", [254, 128, 0])
@pytest.mark.parametrize(
    ("grey", "expected"), [(MATTE, MATTE), (MASK, MASK * 255)], ids=["255", "1"]
)
def test_grey_matte_with_stray_alpha_is_read_from_grey(stray, grey, expected):
    alpha = OPAQUE.copy()
    alpha[0, :5] = stray
    for pixels in make_grey_rgba(grey, alpha), np.dstack([grey, alpha]):
        assert np.array_equal(read_matte(encode_pixels(pixels)), expected)


def test_grey_cutout_is_read_from_alpha(portrait):
    for grey in OPAQUE, OPAQUE * 0, MATTE, portrait[60:124, 150:230, 1]:
        assert np.array_equal(read_matte(encode_pixels(make_grey_rgba(grey, MATTE))), MATTE)


def test_matte_with_transparent_margin_is_rejected():
    alpha = OPAQUE.copy()
    alpha[:, :12] = 0
    with pytest.raises(MattekitError, match="could be the matte"):
        read_matte(encode_pixels(make_grey_rgba(MASK * 255, alpha)))


def test_colour_photo_is_rejected(portrait):
    with pytest.raises(MattekitError, match="in colour"):
        read_matte(portrait)
