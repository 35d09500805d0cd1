"""Reads an image file's orientation, resolution, bit depth and colour space."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from mattekit.formats.chunks import read_avif_properties, read_png_chunk
from mattekit.formats.colour_spaces import ADOBE_RGB, BT709, HLG, PQ, ColourSpace

Dpi = tuple[float, float]  # horizontal and vertical

_ORIENTATION_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class ImageHeader:
    """The fields that must be read before the pixels, because loading discards them."""

    bits: int  # per channel, as stored
    is_multi_frame: bool
    cicp: tuple[int, int] | None  # the codes of the primaries and the transfer function
    colour_key: Any  # a PNG's transparent colour, on the scale of Pillow's pixels
    dpi: Dpi | None  # of the upright image


def read_header(image: Image.Image) -> ImageHeader:
    """Reads the header of `image`. Some fields are unavailable if it is already loaded."""
    is_unloaded = getattr(image, "tile", None) or image.format == "AVIF"  # which never has tiles
    file = getattr(image, "fp", None) if is_unloaded else None
    properties = read_avif_properties(file) if file and image.format == "AVIF" else []
    return ImageHeader(
        _read_bit_depth(image, properties),
        # An MPO's other frames are previews, gain maps or the other eye's view.
        image.format != "MPO" and bool(getattr(image, "is_animated", False)),
        _read_cicp(image, file, properties),
        _read_colour_key(image),
        _try_read(_read_dpi, image),
    )


def apply_orientation(image: Image.Image) -> Image.Image:
    """Transposes a loaded `image` by its EXIF or XMP orientation. May return `image` itself.

    `ImageOps.exif_transpose` also rewrites the EXIF block, which fails on mistyped tags.
    """
    method = _ORIENTATION_TRANSPOSES.get(_try_read(_read_orientation, image) or 1)
    return image if method is None else image.transpose(method)


def get_tagged_colour_space(image: Image.Image, header: ImageHeader) -> ColourSpace | None:
    """Returns the colour space that tags specify, or None if an ICC profile or sRGB applies."""
    has_profile = bool(image.info.get("icc_profile"))
    if header.cicp and (image.format == "PNG" or header.cicp[1] in (PQ, HLG) or not has_profile):
        return ColourSpace.from_cicp(*header.cicp)
    if has_profile:
        return None
    return _try_read(
        _read_png_colour_space if image.format == "PNG" else _read_dcf_colour_space, image
    )


def _try_read[T](reader: Callable[[Image.Image], T], image: Image.Image) -> T | None:
    """Returns `reader(image)`, or None if the tags are damaged: viewers ignore those too."""
    try:
        return reader(image)
    except ArithmeticError, LookupError, SyntaxError, TypeError, ValueError, struct.error:
        return None


def _read_orientation(image: Image.Image) -> int:
    value = image.getexif().get(ExifTags.Base.Orientation, 1)
    return value[0] if isinstance(value, bytes) else int(value)


def _read_dpi(image: Image.Image) -> Dpi | None:
    dpi = image.info.get("dpi")
    if dpi is None and image.format == "PNG" and "exif" not in image.info:
        return None  # `getexif` would decode the pixels
    # Where a JPEG's JFIF segment gives no resolution, Pillow may report a default of 72.
    if dpi is None or (image.format in ("JPEG", "MPO") and not image.info.get("jfif_unit")):
        exif, tags = image.getexif(), ExifTags.Base
        scale = {2: 1.0, 3: 2.54}[int(exif.get(tags.ResolutionUnit, 2))]
        x_dpi = exif[tags.XResolution]
        dpi = [scale * float(value) for value in (x_dpi, exif.get(tags.YResolution, x_dpi))]
    x_dpi, y_dpi = map(float, dpi)
    if not (1 < x_dpi < 65535 and 1 < y_dpi < 65535):  # 1 is a placeholder; 65535 is JPEG's limit
        return None
    is_transposed = x_dpi != y_dpi and _read_orientation(image) in (5, 6, 7, 8)
    return (y_dpi, x_dpi) if is_transposed else (x_dpi, y_dpi)


def _get_decoder_arguments(image: Image.Image) -> Any:
    tiles = getattr(image, "tile", None)
    return tiles[0].args if tiles else None


def _read_bit_depth(image: Image.Image, properties: list[tuple[bytes, bytes]]) -> int:
    arguments = _get_decoder_arguments(image)
    if isinstance(image, TiffImageFile):
        return int(image.tag_v2.get(BITSPERSAMPLE, (1,))[0])
    if image.format == "HEIF":
        return int(image.info.get("bit_depth", 8))
    if image.format == "AVIF":
        return next((content[5] for box_type, content in properties if box_type == b"pixi"), 8)
    if image.format == "PPM" and isinstance(arguments, tuple) and isinstance(arguments[-1], int):
        return max(8, arguments[-1].bit_length(), 32 * (image.mode == "F"))
    if image.mode.startswith(("I", "F")):
        return 32 if image.mode == "F" else 16
    return 16 if image.format == "PNG" and str(arguments).endswith(";16B") else 8


def _read_cicp(
    image: Image.Image, file: IO[bytes] | None, properties: list[tuple[bytes, bytes]]
) -> tuple[int, int] | None:
    if image.format == "HEIF" and (nclx := image.info.get("nclx_profile")):
        return nclx["color_primaries"], nclx["transfer_characteristics"]
    if image.format == "PNG" and file and (chunk := read_png_chunk(file, b"cICP", 4)):
        return chunk[0], chunk[1]
    for box_type, content in properties:
        if box_type == b"colr" and content.startswith(b"nclx"):
            return int.from_bytes(content[4:6]), int.from_bytes(content[6:8])
    return None


def _read_colour_key(image: Image.Image) -> Any:
    """Pillow reduces a 16-bit RGB PNG's pixels to 8 bits, but not its transparent colour."""
    key = image.info.get("transparency")
    if image.format == "PNG" and key is not None and _get_decoder_arguments(image) == "RGB;16B":
        return tuple(value >> 8 for value in key)
    return None


def _read_png_colour_space(image: Image.Image) -> ColourSpace | None:
    """Reads gAMA and cHRM. Values close to those of sRGB are treated as sRGB."""
    if "srgb" in image.info:
        return None
    gamma = 1 / image.info.get("gamma", 1 / 2.2)
    primaries = image.info.get("chromaticity", BT709)
    space = ColourSpace(
        BT709 if np.allclose(primaries, BT709, atol=0.005) else primaries,
        None if abs(gamma - 2.2) < 0.1 else gamma,
    )
    with np.errstate(all="raise", under="ignore"):
        space.to_icc_profile()  # fails on degenerate primaries
    return space if 0.5 < gamma < 4 else None


def _read_dcf_colour_space(image: Image.Image) -> ColourSpace | None:
    """Cameras mark Adobe RGB with the interoperability index R03 and embed no profile (DCF 2.0)."""
    if image.format not in ("JPEG", "MPO"):
        return None
    exif = image.getexif()
    is_uncalibrated = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ColorSpace) == 0xFFFF
    index = is_uncalibrated and exif.get_ifd(ExifTags.IFD.Interop).get(
        ExifTags.Interop.InteropIndex
    )
    return ADOBE_RGB if index == "R03" else None
