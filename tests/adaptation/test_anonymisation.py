"""`label` copies no location into image/."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from mattekit.adaptation.anonymisation import remove_metadata
from mattekit.formats.reading import read_photo
from support import (
    composite_colours,
    encode_pixels,
    make_disc_matte,
    make_icc_profile,
    save_image,
)

PIXELS = np.roll(composite_colours(make_disc_matte(48, 64)), 9, 1)
LOCATION = "Rue Secrete"
XMP = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:p="http://ns.adobe.com/photoshop/1.0/" p:City="{LOCATION}"/>
</rdf:RDF></x:xmpmeta>""".encode()


def make_exif():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: LOCATION}
    return exif.tobytes()


def make_png_text():
    info = PngImagePlugin.PngInfo()
    info.add_text("Location", LOCATION)
    return info


@pytest.mark.parametrize(
    ("format", "options", "trailer"),
    [
        *(
            (format, {"exif": make_exif()}, "")
            for format in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF")
        ),
        *((format, {"xmp": XMP}, "") for format in ("JPEG", "WEBP", "AVIF")),
        ("JPEG", {"exif": make_exif(), "progressive": True, "restart_marker_blocks": 2}, ""),
        ("JPEG", {"comment": LOCATION}, ""),
        ("JPEG", {}, f"ftyp video of a motion photo at {LOCATION}"),
        ("PNG", {"pnginfo": make_png_text()}, ""),
    ],
)
def test_location_is_removed_and_pixels_are_kept(format, options, trailer):
    profile = make_icc_profile("p3", 2.2)
    content = encode_pixels(PIXELS, format, icc_profile=profile, **options) + trailer.encode()
    assert LOCATION.encode() in content
    copy, suffix = remove_metadata(content, Path("a.original"))
    assert LOCATION.encode() not in copy
    assert suffix == (".original" if format == "JPEG" else ".png")
    np.testing.assert_array_equal(read_photo(copy).rgb, read_photo(content).rgb)
    assert read_photo(copy).profile == profile


def test_location_in_unparsed_block_is_removed():
    location, maker_note, info = LOCATION.encode(), Image.Exif(), PngImagePlugin.PngInfo()
    maker_note[ExifTags.IFD.Exif] = {ExifTags.Base.MakerNote: location}
    info.add(b"caBX", location)  # Content Credentials
    xml_box = (8 + len(XMP)).to_bytes(4) + b"xml " + XMP
    for content in (
        encode_pixels(PIXELS, "TIFF", tiffinfo={34737: LOCATION}),  # GeoTIFF
        encode_pixels(PIXELS, "WEBP", exif=maker_note.tobytes()),
        encode_pixels(PIXELS, "PNG", pnginfo=info),
        encode_pixels(PIXELS, "PNG") + location,
        encode_pixels(PIXELS, "JPEG2000") + xml_box,
        encode_pixels(PIXELS, "GIF")[:-1] + b"!\xff\x0bXMP DataXMP\x0b" + location + b"\0;",
    ):
        assert location in content
        assert location not in remove_metadata(content, Path("a"))[0]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF"])
def test_file_without_metadata_is_unchanged(format):
    content = encode_pixels(PIXELS, format)
    assert remove_metadata(content, Path("a.original")) == (content, ".original")


@pytest.mark.parametrize("name", ["a.jpg", "a.webp"])
def test_label_set_holds_no_location_and_reruns_cleanly(cli, key_model, name):
    save_image(Path("photos", name), PIXELS, exif=make_exif())
    command = ("label", "photos", "-o", "out", "--teacher", key_model)
    for lost_files in ([], [], ["labels.jsonl", "review.html", ".mattekit-names.jsonl"]):
        for file in lost_files:
            Path("out", file).unlink()
        result = cli(*command)
        assert (result.code, result.err, "out: 1 mattes" in result.out) == (0, "", True)
    assert not any(LOCATION.encode() in path.read_bytes() for path in Path("out").rglob("*.*"))
    assert read_photo(*Path("out/image").iterdir()).shape == (64, 48)
