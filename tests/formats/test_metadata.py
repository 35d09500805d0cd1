"""Malformed or large metadata is handled within limits, and discarded data is reported."""

import io
import itertools
import os
import struct
import tracemalloc
from contextlib import suppress

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from mattekit import MattekitError
from mattekit.formats.reading import read_photo
from support import encode_pixels, save_image

PIXELS = np.random.default_rng(0).integers(256, size=(4, 8, 3), dtype=np.uint8)
TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 7: 1, 10: 8, 12: 8}


def make_exif_block(entries):
    """Encodes `entries`, a mapping of tag to (type, count, bytes)."""
    table, tail, end = b"", b"", 14 + 12 * len(entries)
    for tag, (tag_type, count, value) in sorted(entries.items()):
        if len(value) > 4:
            value, tail = struct.pack("<I", end + len(tail)), tail + value
        table += struct.pack("<HHI4s", tag, tag_type, count, value)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4) + tail


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("tag", [256, 282, 296, 305, 34665])
def test_mistyped_tag_does_not_affect_orientation(format, tag):
    valid_tags = {
        274: (3, 1, b"\6\0"),
        282: (5, 1, struct.pack("<II", 300, 1)),
        296: (3, 1, b"\2\0"),
    }
    for tag_type, count, byte in itertools.product(TYPE_SIZES, (1, 3), (b"\0", b"7", b"\xff")):
        exif = make_exif_block(
            valid_tags | {tag: (tag_type, count, byte * count * TYPE_SIZES[tag_type])}
        )
        assert read_photo(encode_pixels(PIXELS, format, exif=exif)).shape == (8, 4)


@pytest.mark.parametrize("entry", [(1, 1, b"\6"), (2, 2, b"6\0"), (4, 1, b"\6\0\0\0")], ids=str)
def test_mistyped_orientation_is_applied(entry):
    assert read_photo(encode_pixels(PIXELS, "JPEG", exif=make_exif_block({274: entry}))).shape == (
        8,
        4,
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_invalid_exif_is_ignored(format):
    assert read_photo(encode_pixels(PIXELS, format, exif=b"Exif\0\0junk junk")).shape == (4, 8)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_jpeg_with_any_exif_byte_corrupted_is_decoded():
    exif = Image.Exif()
    exif.update({282: 300, 283: 300, 296: 3})
    block = exif.tobytes()
    for offset, value in itertools.product(range(6, len(block)), (0, 2, 255)):
        corrupted = block[:offset] + bytes([value]) + block[offset + 1 :]
        assert read_photo(encode_pixels(PIXELS, "JPEG", exif=corrupted)).shape == (4, 8)


def test_png_with_large_xmp_is_decoded():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<li>layer</li>" * 300_000, zip=True)
    assert np.array_equal(read_photo(encode_pixels(PIXELS, pnginfo=text)).rgb, PIXELS)


@pytest.mark.parametrize(
    "body",
    [
        '<a b=""/>' * 222_000,
        "<a " + " ".join(f'b{i}=""' for i in range(99_000)) + "/>",
        " " * 5_000_000,
    ],
    ids=["elements", "attributes", "bytes"],
)
def test_oversized_xmp_is_omitted_in_bounded_memory(body):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", f"<x>{body}</x>", zip=True)
    content = encode_pixels(PIXELS, pnginfo=chunks)
    tracemalloc.start()
    try:
        photo = read_photo(content, with_metadata=True)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert photo.notices == ("has XMP data over the size limit, which was left out",)
    assert peak_bytes < 30e6


@pytest.mark.parametrize("method", ["add_itxt", "add_text"])
def test_png_metadata_limit_covers_all_chunks(method):
    chunks = PngImagePlugin.PngInfo()
    for key in "abc":
        getattr(chunks, method)(key, " " * 6_000_000, zip=True)
    with pytest.raises(MattekitError, match="metadata expands to over 16 MB"):
        read_photo(encode_pixels(PIXELS, pnginfo=chunks))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_resolution_follows_orientation_and_has_no_default(format):
    exif = Image.Exif()
    exif[274] = 6
    assert read_photo(encode_pixels(PIXELS, format, exif=exif)).dpi is None
    content = encode_pixels(PIXELS, format, exif=exif, dpi=(300, 150))
    assert read_photo(content).dpi == pytest.approx((150, 300), abs=0.1)


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "AVIF"])
def test_resolution_is_read_from_exif(format):
    exif = Image.Exif()
    exif.update({282: 100, 283: 100, 296: 3})
    assert read_photo(encode_pixels(PIXELS, format, exif=exif)).dpi == pytest.approx((254, 254))


@pytest.mark.parametrize(
    ("suffix", "channels"), [(".png", 1), (".png", 3), (".tif", 1), (".tif", 3), (".ppm", 3)]
)
def test_depth_reduction_is_reported(suffix, channels):
    def read_notices(pixels):
        return read_photo(cv2.imencode(suffix, pixels[..., :channels])[1].tobytes()).notices

    assert read_notices(PIXELS) == ()
    assert read_notices(PIXELS.astype("u2") * 257) == ("has 16 bits a channel, which became 8",)


def test_mpo_preview_gives_no_notice():
    content = encode_pixels(PIXELS, "MPO", save_all=True, append_images=[Image.new("RGB", (2, 2))])
    assert read_photo(content).notices == ()


def test_binary_files_are_read_and_left_open(tmp_path):
    path, (reader, writer) = save_image(tmp_path / "a.png", PIXELS), os.pipe()
    os.write(writer, path.read_bytes()), os.close(writer)
    unrewound_buffer = io.BytesIO()
    unrewound_buffer.write(path.read_bytes())
    with path.open("rb") as file, open(reader, "rb") as pipe:
        for source in file, file, pipe, unrewound_buffer:
            assert np.array_equal(read_photo(source).rgb, PIXELS)
            assert not source.closed
    with path.open() as text, pytest.raises(MattekitError, match=r"a\.png: is open as text"):
        read_photo(text)


@pytest.mark.parametrize(("kind", "line"), [("exif", "00\n"), ("iptc", "00 ")])
def test_raw_profile_of_short_lines_has_bounded_memory(kind, line):
    info = PngImagePlugin.PngInfo()
    info.add_text(f"Raw profile type {kind}", f"\n{kind}\n1\n" + line * 1_000_000, zip=True)
    content = encode_pixels(np.zeros((8, 8, 3), np.uint8), pnginfo=info)
    tracemalloc.start()
    with suppress(MattekitError):
        read_photo(content, with_metadata=True)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 30e6
