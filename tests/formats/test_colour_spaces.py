"""Saturated colours decode to the same sRGB values from every encoding."""

import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from mattekit import MattekitError
from mattekit.formats import profiles
from mattekit.formats.reading import read_greyscale, read_photo
from support import encode_pixels, make_icc_profile

PATCHES = np.uint8([[(190, 40, 40), (40, 190, 40), (40, 40, 190), (190, 140, 110), (99, 99, 99)]])
CHART = PATCHES.repeat(32, 0).repeat(32, 1)
LINEAR_CHART = ((CHART / 255 + 0.055) / 1.055) ** 2.4
# From linear BT.709, as published in ITU-R BT.2087 and SMPTE EG 432-1.
TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
TO_P3 = [[0.8225, 0.1775, 0.0], [0.0332, 0.9668, 0.0], [0.0171, 0.0724, 0.9105]]


def compute_max_error(content):
    return np.abs(read_photo(content).to_srgb()[16:17, 16::32].astype(int) - PATCHES).max()


def encode_chart(primaries, transfer):
    """Returns the chart's signal in [0, 1], with white at 203 nits for HDR."""
    light = LINEAR_CHART @ np.transpose({9: TO_BT2020, 12: TO_P3}[primaries])
    if transfer == 16:
        root = (light * 203 / 1e4) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * root) / (1 + 18.6875 * root)) ** 78.84375
    if transfer == 18:
        luminance = (LINEAR_CHART @ [0.2126, 0.7152, 0.0722] * 0.203)[..., None]
        scene = light * 0.203 * luminance ** (-0.2 / 1.2)
        high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)
    return 1.055 * light ** (1 / 2.4) - 0.055


def encode_heic(values, primaries, transfer):
    image = pillow_heif.from_bytes("RGB;16", (160, 32), (values * 65535).astype("<u2").tobytes())
    tags = {"color_primaries": primaries, "transfer_characteristics": transfer}
    image.save(content := io.BytesIO(), quality=95, matrix_coefficients=9, **tags)
    return content.getvalue()


def encode_avif(values, primaries, transfer):
    content = encode_pixels(np.rint(values * 255).astype(np.uint8), "AVIF", quality=100, speed=10)
    start = content.index(b"colrnclx") + 8
    return content[:start] + struct.pack(">HH", primaries, transfer) + content[start + 4 :]


def encode_png(values, primaries, transfer):
    content = cv2.imencode(".png", (values[..., ::-1] * 65535).astype("u2"))[1].tobytes()
    chunk = b"cICP" + bytes([primaries, transfer, 0, 1])
    return content[:33] + struct.pack(">I8sI", 4, chunk, zlib.crc32(chunk)) + content[33:]


@pytest.mark.parametrize("encode", [encode_heic, encode_png])
@pytest.mark.parametrize(("primaries", "transfer"), [(9, 16), (9, 18), (12, 16), (12, 13), (9, 13)])
def test_hdr_and_wide_gamut_tags_are_applied(encode, primaries, transfer):
    content = encode(encode_chart(primaries, transfer), primaries, transfer)
    assert compute_max_error(content) <= 5
    assert any("HDR" in notice for notice in read_photo(content).notices) == (transfer != 13)


@pytest.mark.parametrize(("primaries", "transfer"), [(9, 16), (9, 18), (12, 13)])
def test_avif_matches_png_with_same_values_and_tags(primaries, transfer):
    """Pillow decodes AVIF to 8 bits, too few to compare saturated HDR colours with the chart."""
    content = encode_avif(encode_chart(primaries, transfer), primaries, transfer)
    equivalent_png = encode_png(
        np.asarray(Image.open(io.BytesIO(content))) / 255, primaries, transfer
    )
    assert (
        np.abs(
            read_photo(content).to_srgb().astype(int) - read_photo(equivalent_png).to_srgb()
        ).max()
        <= 1
    )


def test_unknown_transfer_function_is_rejected():
    with pytest.raises(MattekitError, match="transfer 17"):
        read_photo(encode_png(CHART / 255, 1, 17))


def test_png_gamma_is_applied_to_photos_but_not_to_mattes():
    def encode_with_gamma(pixels, gamma):
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"gAMA", struct.pack(">I", gamma))
        return encode_pixels(pixels, pnginfo=chunks)

    assert (
        compute_max_error(encode_with_gamma(np.rint(LINEAR_CHART * 255).astype(np.uint8), 100_000))
        <= 2
    )
    assert read_photo(encode_with_gamma(CHART, 45_455)).profile is None
    assert read_photo(encode_with_gamma(CHART, 0)).profile is None
    assert np.array_equal(read_greyscale(encode_with_gamma(CHART[..., 0], 100_000)), CHART[..., 0])


def test_dcf_adobe_rgb_tag_matches_embedded_profile():
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    stored = profiles.convert_colours(CHART, None, make_icc_profile("adobe", 2.2))
    tagged = read_photo(encode_pixels(stored, "JPEG", exif=exif))
    embedded = read_photo(encode_pixels(stored, "JPEG", icc_profile=make_icc_profile("adobe", 2.2)))
    assert np.array_equal(tagged.rgb, embedded.rgb)
    assert np.abs(tagged.to_srgb().astype(int) - embedded.to_srgb()).max() <= 2


@pytest.mark.parametrize("fraction", [0.1, 0.4, 0.67, 0.99])
def test_truncated_profile_is_ignored(fraction):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    truncated = profile[: int(len(profile) * fraction)]
    photo = read_photo(encode_pixels(CHART, icc_profile=truncated))
    assert photo.profile is None
    assert "damaged colour profile" in photo.notices[0]


def test_profile_with_missing_tag_is_ignored():
    profile = make_icc_profile("p3", 1).replace(b"gT", b"xT")
    assert compute_max_error(encode_pixels(CHART, icc_profile=profile)) == 0


def encode_tiff(pixels, **options):
    tifffile.imwrite(content := io.BytesIO(), pixels, **options)
    return content.getvalue()


@pytest.mark.parametrize(
    "layout", [{}, {"byteorder": ">"}, {"tile": (16, 48)}, {"compression": "zlib"}], ids=str
)
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("mode", ["rgb", "rgba", "cmyk"])
def test_planar_tiff_is_decoded(layout, bits, mode):
    fourth_channel = np.full_like(CHART[..., :1], 200)
    pixels = {
        "rgb": [CHART],
        "rgba": [CHART, fourth_channel],
        "cmyk": [255 - CHART, fourth_channel * 0],
    }[mode]
    planes = np.dstack(pixels).transpose(2, 0, 1)
    content = encode_tiff(
        planes if bits == 8 else planes.astype("u2") * 256 + 40,
        photometric="separated" if mode == "cmyk" else "rgb",
        planarconfig="separate",
        **layout,
    )
    photo = read_photo(content)
    assert np.array_equal(photo.rgb, CHART)
    assert photo.alpha is None if mode != "rgba" else (photo.alpha == 200).all()


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">", "rowsperstrip": 5},
        {"tile": (16, 48), "bigtiff": True},
        {"compression": "zlib", "predictor": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_planar_tiff_keeps_16_bits(layout, orientation):
    expected = np.random.default_rng(0).integers(65536, size=(32, 96, 3), dtype=np.uint16)
    planes = np.rot90(expected, orientation == 6).transpose(2, 0, 1)
    tags = [(274, "H", 1, orientation)]
    content = encode_tiff(
        planes, photometric="rgb", planarconfig="separate", extratags=tags, **layout
    )
    assert np.array_equal(read_photo(content, with_rgb16=True).rgb16, expected)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_white_is_zero_tiff_is_inverted(compression, dtype, white):
    grey = CHART[..., 0]
    stored = ((255.0 - grey) * white / 255).astype(dtype)
    content = encode_tiff(stored, photometric="miniswhite", compression=compression)
    assert np.array_equal(read_photo(content).rgb[..., 0], grey)


def test_12_bit_tiff_is_scaled():
    packed = np.uint8([[0x00, 0x08, 0x00, 0xFF, 0xFF, 0xFF]])  # 0, 2048, 4095, 4095
    with io.BytesIO(encode_tiff(packed)) as content:
        with tifffile.TiffFile(content) as file:
            file.pages[0].tags["ImageWidth"].overwrite(4)
            file.pages[0].tags["BitsPerSample"].overwrite(12)
        assert read_photo(content).rgb[..., 0].tolist() == [[0, 128, 255, 255]]


def test_unsupported_tiff_layouts_are_rejected():
    planes = np.stack([CHART[..., 0]] * 2)
    options = {"planarconfig": "separate", "extrasamples": [2], "compression": "zlib"}
    with pytest.raises(MattekitError, match="separate planes"):
        read_photo(encode_tiff(planes, photometric="minisblack", **options))
    with pytest.raises(MattekitError, match="signed"):
        read_photo(encode_tiff(CHART[..., 0].astype("i2") * 128))
