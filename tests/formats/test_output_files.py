"""Bit depth, metadata and layers of written files, read back by other libraries."""

import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, IptcImagePlugin
from psd_tools import PSDImage

import mattekit
from mattekit.formats.encoding import encode_image
from mattekit.formats.reading import read_photo
from support import (
    composite_colours,
    encode_pixels,
    make_disc_matte,
    make_icc_profile,
    quantize_matte,
)

ALPHA, TAG = make_disc_matte(96, 128), ExifTags.Base
PHOTO = composite_colours(ALPHA)
PHOTO_16_BIT = np.minimum(PHOTO * 257.0, 65300) + np.random.default_rng(0).integers(
    99, size=PHOTO.shape
)
PHOTO_16_BIT = PHOTO_16_BIT.astype(np.uint16)
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF
xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><r:Description xmlns:own="urn:studio"
xmlns:tiff="http://ns.adobe.com/tiff/1.0/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
xmlns:g="http://ns.google.com/photos/1.0/image/" tiff:Orientation="6" g:Data="SECRET" own:Job="J42">
<xmp:Thumbnails><r:Alt><r:li>SECRET</r:li></r:Alt></xmp:Thumbnails><xmp:Rating>4</xmp:Rating>
<e:ImageRegion xmlns:e="http://iptc.org/std/Iptc4xmpExt/2008-02-29/">SECRET</e:ImageRegion>
<own:Proof>%b</own:Proof></r:Description></r:RDF></x:xmpmeta>""" % (b"SECRET" * 60)


@pytest.fixture
def save_cutout(key_model, tmp_path):
    def save_file(photo, suffix, **options):
        path = tmp_path / f"out.{suffix}"
        mattekit.Matter(key_model, "fast").save(photo, path, overwrite=True, **options)
        return path

    return save_file


def read_unchanged(path):
    if path.suffix == ".tif":
        return tifffile.imread(path)
    stored = cv2.imread(path, cv2.IMREAD_UNCHANGED)
    return np.dstack([stored[..., 2::-1], stored[..., 3:]])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("shape", [(1, 1), (700, 301, 3), (700, 301, 4)])
def test_encoders_are_lossless(suffix, shape):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)[::-1, ::-1]
    assert np.array_equal(Image.open(io.BytesIO(encode_image(pixels, suffix))), pixels)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("source", ["array", "png", "tiff", "rotated tiff"])
def test_16_bit_photo_gives_16_bit_output(save_cutout, source, suffix):
    photo = {
        "array": PHOTO_16_BIT,
        "png": cv2.imencode(".png", PHOTO_16_BIT[..., ::-1])[1].tobytes(),
    }.get(source)
    if photo is None:
        is_rotated = source != "tiff"
        tags = [(274, "H", 1, 6 if is_rotated else 1)]
        tifffile.imwrite(photo := io.BytesIO(), np.rot90(PHOTO_16_BIT, is_rotated), extratags=tags)
    rgba = read_unchanged(save_cutout(photo, suffix))
    opaque, mixed = rgba[..., 3] == 65535, abs(ALPHA - 0.5) < 0.3
    assert opaque.sum() > 1000
    assert np.array_equal(rgba[opaque, :3], PHOTO_16_BIT[opaque])
    assert not rgba[:5].any()
    assert rgba[mixed, 1].mean() < 5000  # the green fringe is gone
    assert (rgba[mixed, 3] % 257).any()
    assert np.array_equal(
        read_unchanged(save_cutout(photo, suffix, background="red"))[opaque], PHOTO_16_BIT[opaque]
    )
    assert read_unchanged(save_cutout(photo, suffix, depth=8)).dtype == np.uint8


def test_grey_keeps_16_bits_and_mask_defaults_to_8(save_cutout):
    grey = np.ascontiguousarray(PHOTO_16_BIT[..., 0])
    assert np.array_equal(
        read_unchanged(save_cutout(encode_pixels(grey), "png"))[48, 60:68, 1], grey[48, 60:68]
    )
    for depth, dtype in (None, np.uint8), (16, np.uint16):
        assert (
            read_unchanged(save_cutout(PHOTO_16_BIT, "tif", only_mask=True, depth=depth)).dtype
            == dtype
        )


def make_camera_jpeg():
    """Returns a rotated JPEG with SECRET wherever cameras and editors store previews or regions."""
    exif = Image.Exif()
    exif.update({TAG.Orientation: 6, TAG.Copyright: "© Zoë".encode(), 0xC634: b"SECRET"})
    exif[0x8769] = {TAG.DateTimeOriginal: "2024:05:06 07:08:09", TAG.MakerNote: b"SECRET"}
    exif[0x8825] = {1: "N"}
    iptc = b"\x1c\x02\x78\x00\x07Caption\x1c\x02\xca\x00\x06SECRET"
    resources = b"".join(
        b"8BIM" + struct.pack(">HHI", key, 0, len(data)) + data + bytes(len(data) % 2)
        for key, data in ((0x0404, iptc), (0x040C, b"SECRET"))
    )
    segment = b"\xff\xed" + struct.pack(">H", len(resources) + 16) + b"Photoshop 3.0\0" + resources
    block = exif.tobytes() + b"SECRET"  # at the thumbnail's offset
    return encode_pixels(
        np.rot90(PHOTO), "JPEG", exif=block, xmp=XMP, extra=segment, dpi=(300, 300)
    )


@pytest.mark.parametrize("suffix", ["png", "webp", "jpg", "tif", "psd"])
def test_metadata_is_kept_without_previews_or_orientation(save_cutout, suffix):
    assert b"J42" not in save_cutout(make_camera_jpeg(), suffix, background="red").read_bytes()
    path = save_cutout(make_camera_jpeg(), suffix, background="red", keep_metadata=True)
    content = path.read_bytes()
    assert not any(
        marker in content for marker in (b"SECRET", b"SECRET".hex().encode(), b"Orientat")
    )
    assert all(marker in content for marker in ("© Zoë".encode(), b'Job="J42"', b"Rating>4<"))
    if suffix == "psd":
        assert b"Caption" in content
        return
    with Image.open(path) as image:
        exif = image.getexif()
        assert (image.size, exif[TAG.Orientation], exif.get_ifd(0x8825)) == ((128, 96), 1, {1: "N"})
        assert exif.get_ifd(0x8769) == {TAG.DateTimeOriginal: "2024:05:06 07:08:09"}
        if suffix in ("jpg", "tif"):
            assert IptcImagePlugin.getiptcinfo(image) == {(2, 120): b"Caption"}
    reread = read_photo(path, with_metadata=True)
    assert (b"Caption" in reread.metadata.iptc) == (suffix != "webp")
    assert b"J42" in reread.metadata.xmp
    assert reread.metadata.exif[0x8825] == {1: "N"}
    assert reread.dpi == pytest.approx((300, 300), abs=0.1)


def test_damaged_xmp_is_omitted_with_notice():
    photo = read_photo(encode_pixels(PHOTO, "JPEG", xmp=XMP[:200]), with_metadata=True)
    assert photo.metadata.xmp == b""
    assert photo.notices == ("has damaged XMP data, which was left out",)


def test_psd_stores_original_photo_with_layer_mask(save_cutout, key_model):
    profile = make_icc_profile("p3", 2.2)
    path = save_cutout(encode_pixels(PHOTO, icc_profile=profile), "psd")
    with Image.open(path) as image:
        assert image.info["icc_profile"] == profile  # Pillow skips layers that have masks
        assert np.array_equal(np.asarray(image)[[0, 48], [0, 64]], [(255, 255, 255), (255, 0, 0)])
    (layer,) = PSDImage.open(path)
    assert np.array_equal(np.asarray(layer.topil(apply_icc=False))[..., :3], PHOTO)
    matte = mattekit.matte(
        encode_pixels(PHOTO, icc_profile=profile), model=key_model, quality="fast"
    )
    assert np.array_equal(layer.mask.topil(), quantize_matte(matte))


def test_psd_supports_16_bits_framing_and_background(save_cutout):
    document = PSDImage.open(
        save_cutout(PHOTO_16_BIT, "psd", crop=True, margin=2, background="blue")
    )
    assert (document.depth, [layer.name for layer in document]) == (16, ["Background", "Photo"])
    assert document[1].mask.size == document.size
    left, top = (np.subtract((128, 96), document.size) + 1) // 2
    expected = PHOTO_16_BIT[top : top + document.height, left : left + document.width]
    assert np.array_equal(np.rint(document[1].numpy("color") * 65535), expected)


def test_iptc_is_read_from_long_typed_tiff_tag():
    """Photoshop gives that tag the type LONG."""
    caption, file = b"\x1c\x02\x78\x00\x07Caption", io.BytesIO()
    tag = (33723, "I", 3, np.frombuffer(caption, "<u4").tolist())
    tifffile.imwrite(file, np.zeros((8, 8, 3), np.uint8), extratags=[tag])
    assert read_photo(file.getvalue(), with_metadata=True).metadata.iptc == caption
