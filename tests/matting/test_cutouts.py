"""What a cut-out holds, and what it must not."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageDraw

import mattekit
from mattekit.formats import profiles
from support import (
    composite_colours,
    encode_pixels,
    load_image,
    make_disc_matte,
    make_icc_profile,
    save_image,
    write_colour_key_model,
)

ALPHA = make_disc_matte()
PHOTO = composite_colours(ALPHA)


@pytest.fixture
def key_options(key_model):
    """Options under which the matte is exactly the red channel."""
    return {"model": key_model, "quality": "fast"}


def test_all_source_types_give_same_result(tmp_path, portrait):
    path, expected = save_image(tmp_path / "a.png", portrait), mattekit.cutout(portrait)
    assert expected.mode == "RGBA"
    for source in (path, str(path), path.read_bytes(), Image.fromarray(portrait), portrait / 255):
        assert np.array_equal(mattekit.cutout(source), expected)


def test_colour_is_straight_not_premultiplied(key_options):
    rgba = np.asarray(
        mattekit.cutout(composite_colours(ALPHA, np.full(3, 255), np.zeros(3)), **key_options)
    )
    half = np.abs(rgba[..., 3].astype(int) - 128) < 20
    assert half.any()
    assert rgba[half, :3].min() > 240


def test_foreground_estimation_removes_fringe(key_options):
    result = np.asarray(mattekit.cutout(PHOTO, background="white", **key_options)).astype(int)
    assert (result[..., 1] - result[..., 2]).max() < 14  # 64 without estimating the colour


@pytest.mark.parametrize(
    "background", ["white", "#0000ff", (1, 2, 3), "blur", np.zeros((5, 9, 4), np.uint8)], ids=str
)
def test_background_is_opaque_and_keeps_subject(key_options, background):
    rgba = np.dstack(
        [PHOTO, np.where(np.arange(128) < 9, 0, 255).astype(np.uint8) * np.ones((128, 1), np.uint8)]
    )
    result = mattekit.cutout(rgba, background=background, **key_options)
    assert result.mode == "RGB"
    assert np.array_equal(np.asarray(result)[ALPHA == 1], PHOTO[ALPHA == 1])


def test_background_image_keeps_aspect_ratio(key_options):
    wide = np.zeros((20, 60, 3), np.uint8)
    wide[:, 20:40] = (0, 0, 200)
    result = np.asarray(mattekit.cutout(PHOTO, background=wide, **key_options))
    assert (result[ALPHA == 0] == (0, 0, 200)).all()


def test_blur_background_has_no_halo(key_options):
    stripes = np.zeros((128, 128, 3))
    stripes[:, ::2, 1] = 255
    alpha = make_disc_matte(softness=1)
    result = np.asarray(
        mattekit.cutout(
            composite_colours(alpha, background=stripes), background="blur", **key_options
        )
    )
    assert result[alpha == 0, 0].max() < 12
    assert result[:10, 10:-10, 1].std() < 10


def test_background_is_converted_to_photo_colour_space(key_options):
    p3, adobe = make_icc_profile("p3", 2.2), make_icc_profile("adobe", 2.2)
    colour = np.uint8([[[40, 160, 90]]])
    image = encode_pixels(
        np.tile(profiles.convert_colours(colour, None, adobe), (4, 4, 1)), icc_profile=adobe
    )
    for background in ("#28a05a", image):
        result = mattekit.cutout(
            encode_pixels(PHOTO, icc_profile=p3), background=background, **key_options
        )
        corner = np.asarray(result)[:1, :1]
        assert np.abs(corner.astype(int) - colour).max() > 15
        assert np.abs(profiles.convert_colours(corner, p3, None).astype(int) - colour).max() <= 4


@pytest.mark.parametrize("suffix", ["png", "webp", "tiff"])
def test_output_holds_no_background_data(cli, tmp_path, key_model, suffix):
    image, exif = Image.fromarray(PHOTO), Image.Exif()
    ImageDraw.Draw(image).text((4, 2), "SECRET 42", fill="black")
    exif[0x010E], exif.get_ifd(0x8825)[1] = "SECRET", "N"
    save_image(tmp_path / "in.webp", image, lossless=True, exif=exif, xmp=b"SECRET")
    key_options = ("--model", key_model, "--quality", "fast")
    assert cli("cutout", "in.webp", "-o", f"out.{suffix}", *key_options).code == 0
    rgba = load_image(f"out.{suffix}")
    assert not rgba[:14].any()
    assert not rgba[rgba[..., 3] == 0].any()
    assert b"SECRET" not in (tmp_path / f"out.{suffix}").read_bytes()
    with Image.open(f"out.{suffix}") as result:
        assert 0x8825 not in result.getexif()


def test_matter_pickle_includes_weights(tmp_path):
    matter = mattekit.Matter(model=write_colour_key_model(tmp_path / "m.onnx"))
    content = pickle.dumps(matter)
    (tmp_path / "m.onnx").unlink()
    assert np.array_equal(pickle.loads(content).matte(PHOTO), matter.matte(PHOTO))
    assert len(pickle.dumps(mattekit.Matter())) < 1000


def test_matter_is_thread_safe(portrait):
    matter, photos = mattekit.Matter(), [portrait[: 200 + 30 * i] for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(matter.cutout, photos))
    assert results == [matter.cutout(photo) for photo in photos]
