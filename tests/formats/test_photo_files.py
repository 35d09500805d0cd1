"""Every encoding of a photo gives the matte of the plain RGB file."""

import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

import mattekit
from mattekit.formats import decoding, profiles
from mattekit.formats.reading import read_greyscale, read_photo
from support import encode_pixels, load_image, make_icc_profile, save_image

Transpose = Image.Transpose
# For each EXIF orientation, the transpose from the upright to the stored image.
STORAGE_TRANSPOSES = {
    1: None,
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_90,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_270,
}


def compute_mean_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(float) - expected).mean()


def apply_storage_orientation(pixels, orientation):
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif[0x0112] = orientation
    return (image if orientation == 1 else image.transpose(STORAGE_TRANSPOSES[orientation])), exif


@pytest.mark.parametrize("orientation", STORAGE_TRANSPOSES)
def test_result_is_upright_and_has_no_orientation(cli, tmp_path, portrait, key_model, orientation):
    image, exif = apply_storage_orientation(portrait, orientation)
    save_image(tmp_path / "in.jpg", image, exif=exif, quality=98, subsampling=0)
    model_options = ("--model", key_model, "--quality", "fast")
    assert cli("cutout", "in.jpg", "-o", "out.png", *model_options).code == 0
    expected = mattekit.matte(portrait, model=key_model, quality="fast")
    with Image.open("out.png") as result:
        assert not result.getexif()
        assert compute_mean_error(np.asarray(result)[..., 3] / 255, expected) < 0.01


@pytest.mark.parametrize("suffix", ["png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_orientation_is_applied_in_other_formats_and_pil_images(
    tmp_path, portrait, suffix, orientation
):
    image, exif = apply_storage_orientation(portrait, orientation)
    path = save_image(tmp_path / f"in.{suffix}", image, exif=exif, lossless=True)
    assert np.array_equal(read_photo(path).rgb, portrait)
    with Image.open(path) as opened:
        assert np.array_equal(read_photo(opened).rgb, portrait)


def test_input_image_is_not_modified(portrait):
    image, exif = apply_storage_orientation(portrait, 6)
    image.info["exif"] = exif.tobytes()
    before = np.array(image)
    mattekit.cutout(image)
    assert np.array_equal(image, before)
    assert image.getexif()[0x0112] == 6


def write_16_bit(path, rgb):
    cv2.imwrite(str(path), rgb[..., ::-1].astype(np.uint16) * 257)


def write_heic(path, rgb):
    pillow_heif.from_pillow(Image.fromarray(rgb)).save(path, quality=95)


WRITERS = {
    "a.JPG": lambda path, rgb: save_image(path, rgb, quality=98),
    "progressive.jpeg": lambda path, rgb: save_image(path, rgb, quality=98, progressive=True),
    "cmyk.jpg": lambda path, rgb: save_image(
        path, Image.fromarray(rgb).convert("CMYK"), quality=98
    ),
    "cmyk.tif": lambda path, rgb: save_image(path, Image.fromarray(rgb).convert("CMYK")),
    "lab.tif": lambda path, rgb: save_image(path, Image.fromarray(rgb).convert("LAB")),
    "palette.png": lambda path, rgb: save_image(path, Image.fromarray(rgb).quantize(256)),
    "rgba.png": lambda path, rgb: save_image(path, Image.fromarray(rgb).convert("RGBA")),
    "two.mpo": lambda path, rgb: save_image(
        path, rgb, quality=98, save_all=True, append_images=[Image.new("RGB", (64, 64))]
    ),
    "a.avif": lambda path, rgb: save_image(path, rgb, quality=95, speed=10),
    "a.bmp": save_image,
    "png-in-disguise.jpg": lambda path, rgb: save_image(path, rgb, format="PNG"),
    "deep.png": write_16_bit,
    "deep.tiff": write_16_bit,
    "a.heic": write_heic,
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_modes_and_formats_match_plain_rgb(tmp_path, portrait, key_model, name):
    WRITERS[name](tmp_path / name, portrait)
    assert compute_mean_error(read_photo(tmp_path / name).rgb, portrait) < 4
    matter = mattekit.Matter(key_model, "fast")
    assert compute_mean_error(matter.matte(tmp_path / name), matter.matte(portrait)) < 0.01


@pytest.mark.parametrize("name", ["8.png", "16.png", "16.tiff", "16.pgm", "float.tiff"])
def test_grey_is_scaled_not_clipped(tmp_path, portrait, name):
    grey = portrait[..., 1]
    stored = {"8": grey, "16": grey.astype(np.uint16) * 257, "float": grey / np.float32(255)}
    path = save_image(tmp_path / name, stored[name.split(".")[0]])
    assert np.array_equal(read_photo(path).rgb, np.dstack([grey] * 3))


def test_source_transparency_is_kept_and_hidden_colours_are_ignored(portrait):
    rgba = np.dstack([portrait, np.full(portrait.shape[:2], 255, np.uint8)])
    rgba[100:130, 170:200, 3], rgba[140:150, 170:200, 3] = 0, 100  # on the face
    result = np.asarray(mattekit.cutout(encode_pixels(rgba)))
    assert not result[100:130, 170:200].any()
    assert np.array_equal(result[140:150, 170:200], rgba[140:150, 170:200])
    rgba[100:130, 170:200, :3] = (0, 255, 0)
    assert np.array_equal(mattekit.cutout(encode_pixels(rgba)), result)


@pytest.mark.parametrize("mode", ["P", "L", "RGB", "I;16"])
def test_colour_key_is_applied(mode):
    image = Image.new(mode, (8, 8), (0, 0, 0) if mode == "P" else 0)
    image.putpixel((2, 3), (9, 9, 9) if mode in ("RGB", "P") else 9)
    key = image.getpixel((2, 3))
    alpha = read_photo(encode_pixels(image, transparency=key)).alpha
    assert alpha[3, 2] == 0
    assert np.count_nonzero(alpha) == 63


@pytest.mark.parametrize(
    ("bits", "colour_type", "key", "row"),
    [
        (2, 0, "0002", "90"),
        (4, 0, "000f", "f3"),
        (16, 2, "123456789abc", "123456789abc003400780abc"),
    ],
)
def test_colour_key_is_applied_at_other_bit_depths(bits, colour_type, key, row):
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 2, 1, bits, colour_type, 0, 0, 0),
        b"tRNS" + bytes.fromhex(key),
        b"IDAT" + zlib.compress(bytes.fromhex("00" + row)),
        b"IEND",
    ]
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    assert read_photo(png).alpha.tolist() == [[0, 255]]


@pytest.mark.parametrize("space", ["p3", "adobe"])
def test_wide_gamut_keeps_its_values_and_its_profile(cli, tmp_path, portrait, key_model, space):
    portrait = portrait.copy()
    portrait[100:300, 60:300, 0] = 255  # the colour-key model's foreground
    profile = make_icc_profile(space, 2.2)
    path = save_image(
        tmp_path / "in.png", profiles.convert_colours(portrait, None, profile), icc_profile=profile
    )
    assert cli("cutout", path, "-o", "out.png", "--model", key_model, "--quality", "fast").code == 0
    with Image.open("out.png") as result:
        assert result.info["icc_profile"] == profile
    rgba = load_image("out.png")
    opaque = rgba[..., 3] == 255
    assert opaque.mean() > 0.2
    assert np.array_equal(rgba[opaque, :3], load_image(path)[opaque])
    assert (
        compute_mean_error(
            rgba[..., 3] / 255, mattekit.matte(portrait, model=key_model, quality="fast")
        )
        < 0.01
    )


def test_network_input_is_converted_to_srgb(key_model):
    linear = encode_pixels(
        np.full((32, 32, 3), 55, np.uint8), icc_profile=make_icc_profile("p3", 1.0)
    )
    assert mattekit.matte(linear, model=key_model, quality="fast").mean() == pytest.approx(
        0.5, abs=0.02
    )


def test_grey_profile_is_applied_to_photos_but_not_to_mattes():
    content = encode_pixels(
        np.full((4, 4), 55, np.uint8), icc_profile=make_icc_profile("grey", 1.0)
    )
    photo = read_photo(content)
    assert photo.profile is None
    assert photo.rgb == pytest.approx(np.full((4, 4, 3), 128), abs=2)
    assert (read_greyscale(content) == 55).all()


def test_damaged_profile_is_ignored(portrait):
    photo = read_photo(encode_pixels(portrait, icc_profile=b"not a profile"))
    assert photo.profile is None
    assert np.array_equal(photo.to_srgb(), portrait)


@pytest.mark.parametrize("shape", [(350, 350), (1, 1), (17, 3000), (3000, 17), (1, 40000), (2, 3)])
def test_matte_has_input_shape(shape):
    photo = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    alpha = mattekit.matte(photo)
    assert (alpha.shape, alpha.dtype) == (shape, np.float32)
    assert 0 <= alpha.min() <= alpha.max() <= 1
    for background in (None, "blur", photo[:1, :2]):
        assert mattekit.cutout(photo, background=background).size == shape[::-1]


def make_png_with_declared_size(width, height):
    content = bytearray(encode_pixels(np.zeros((1, 1), np.uint8)))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an image"),
        (b"<html>404</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (make_png_with_declared_size(13_000, 13_000), "over the limit of 150 megapixels"),
        (make_png_with_declared_size(90_000, 90_000), "over the limit of 150 megapixels"),
    ],
    ids=["empty", "html", "postscript", "169MP", "8100MP"],
)
def test_cutout_reports_unreadable_file(cli_error, tmp_path, content, cause):
    (tmp_path / "bad.png").write_bytes(content)
    message = cli_error("cutout", "bad.png")
    assert "bad.png" in message
    assert cause in message


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_truncated_file_is_rejected(portrait, format):
    content = encode_pixels(portrait[:128, :128], format)
    with pytest.raises(mattekit.MattekitError):
        read_photo(content[: len(content) // 2])


@pytest.mark.parametrize("chunk_type", [b"IHDR", b"pHYs"])
def test_png_checksum_error_names_chunk(chunk_type):
    content = bytearray(encode_pixels(np.zeros((4, 4), np.uint8), dpi=(72, 72)))
    start = content.index(chunk_type)
    content[start + 4 + int.from_bytes(content[start - 4 : start])] ^= 1
    with pytest.raises(mattekit.MattekitError, match=f"checksum in .*{chunk_type.decode()}"):
        read_photo(content)


def test_damaged_tiff_header_is_reported_as_tiff():
    with pytest.raises(mattekit.MattekitError, match="damaged or unsupported TIFF"):
        read_photo(b"II*\0\x08\0\0\0" + bytes(6))


def test_heic_error_names_missing_extra(tmp_path, portrait, monkeypatch):
    write_heic(tmp_path / "a.heic", portrait[:64, :64])
    monkeypatch.setattr(decoding, "_load_formats", lambda: decoding._FORMATS)
    with pytest.raises(mattekit.MattekitError, match=r"\[heif\]"):
        read_photo(tmp_path / "a.heic")


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((3, 8, 8), np.uint8),
        np.zeros((0, 8, 3), np.uint8),
        np.full((8, 8, 3), 200.0),
        np.full((8, 8, 3), np.nan),
        np.ones((8, 8, 3), int),
        [1, 2],
    ],
)
def test_ambiguous_arrays_are_rejected(array):
    with pytest.raises(mattekit.MattekitError):
        mattekit.matte(array)
