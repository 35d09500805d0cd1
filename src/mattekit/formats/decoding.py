"""Opens image files with Pillow, enforcing size limits and raising one-line errors."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from mattekit.core.errors import InputTooLargeError, MattekitError, format_error
from mattekit.formats.chunks import exceeds_png_metadata_limit
from mattekit.formats.tiff_reader import split_planar_tiff
from mattekit.imaging.arrays import MAX_PIXELS

HEIF_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
_PIXEL_LIMIT_TEXT = f"{MAX_PIXELS // 1_000_000} megapixels"
_MAX_PNG_METADATA_MEGABYTES = 16
# An allowlist, so that a file's content cannot select a decoder that starts a subprocess (EPS).
_FORMATS = ("WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")

# Photoshop's XMP and printer profiles exceed Pillow's default of 1 MB per compressed chunk.
PngImagePlugin.MAX_TEXT_CHUNK = max(
    PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_METADATA_MEGABYTES << 20
)


class _TolerantJpegFile(JpegImagePlugin.JpegImageFile):
    """A JPEG, or the first image of an MPO, that opens even if its EXIF block is damaged."""

    def _read_dpi_from_exif(self) -> None:
        """Skips Pillow's step, which rejects some damaged EXIF blocks and has no public switch."""


@contextmanager
def open_image(source: object, name: str) -> Iterator[Image.Image]:
    """Yields `source` as an undecoded PIL image. Any error in the block becomes a MattekitError.

    Args:
        source: A path, a file's bytes, a binary file or a PIL image.
        name: The prefix of error messages.
    """
    try:
        if isinstance(source, Image.Image):
            check_pixel_limit(source.height, source.width, name)
            yield source
            return
        with _open_file(source, name) as file:
            image = _parse_header(file, name)
            check_pixel_limit(image.height, image.width, name)
            yield image
    except MattekitError:
        raise
    except Image.DecompressionBombError as error:
        raise InputTooLargeError(f"{name}: is over the limit of {_PIXEL_LIMIT_TEXT}") from error

    except Exception as error:  # decoders raise arbitrary types on a damaged file
        raise MattekitError(f"{name}: cannot be read: {format_error(error)}") from error


def check_pixel_limit(height: int, width: int, name: str) -> None:
    """Raises if the image `name` has no pixels, or more than MAX_PIXELS."""
    if height * width > MAX_PIXELS:
        raise InputTooLargeError(
            f"{name}: {width}×{height} is over the limit of {_PIXEL_LIMIT_TEXT}"
        )
    if height * width == 0:
        raise MattekitError(f"{name}: has no pixels")


def decode_rgb16(file: IO[bytes], format: str) -> NDArray[Any]:
    """Decodes a PNG, TIFF or HEIF `file` to upright (H, W, 3) uint16. Pillow keeps only 8 bits."""
    file.seek(0)
    if format == "HEIF":
        from pillow_heif import open_heif

        return np.atleast_3d(np.array(open_heif(file, convert_hdr_to_8bit=False)))[..., :3]
    if format == "TIFF":
        planes = [
            _decode_with_opencv(plane, cv2.IMREAD_GRAYSCALE) for plane in split_planar_tiff(file)
        ]
        if planes:
            return np.dstack(planes)
        file.seek(0)
    return _decode_with_opencv(file.read(), cv2.IMREAD_COLOR)[..., ::-1]


def _decode_with_opencv(content: bytes, flags: int) -> NDArray[Any]:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | flags)
    if pixels is None:
        raise ValueError("its 16-bit values cannot be decoded")
    return pixels


def _parse_header(file: IO[bytes], name: str) -> Image.Image:
    """Opens `file`. `Image.open` alone would report a damaged header as an unknown format."""
    signature = file.read(16)
    if signature.startswith(b"\x89PNG"):
        if exceeds_png_metadata_limit(file, _MAX_PNG_METADATA_MEGABYTES << 20):
            limit = f"{_MAX_PNG_METADATA_MEGABYTES} MB"
            raise InputTooLargeError(f"{name}: its compressed metadata expands to over {limit}")
        file.seek(0)
        return PngImagePlugin.PngImageFile(file)
    file.seek(0)
    if signature.startswith(b"\xff\xd8\xff"):
        return _TolerantJpegFile(file)
    try:
        return Image.open(file, formats=_load_formats())
    except UnidentifiedImageError as error:
        if Path(name).suffix.lower() in HEIF_SUFFIXES and "HEIF" not in _load_formats():
            cause = "HEIC files need mattekit's [heif] extra"
        elif signature.startswith(tuple(TiffImagePlugin.PREFIXES)):
            cause = "is a damaged or unsupported TIFF; save it as RGB with 8 or 16 bits"
        else:
            cause = "is not an image in a format that mattekit reads"
        raise MattekitError(f"{name}: {cause}") from error


def _open_file(source: object, name: str) -> IO[bytes]:
    """Returns a new seekable file. Given a path, Pillow corrupts rotated uncompressed TIFFs."""
    if isinstance(source, str | os.PathLike):
        file = open(source, "rb")  # noqa: SIM115
        if file.seekable():
            return file
        with file:
            return io.BytesIO(file.read())
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, io.TextIOBase):
        raise MattekitError(f'{name}: is open as text; open it with "rb"')
    if not hasattr(source, "read"):
        accepted_types = "a path, bytes, a binary file, a PIL image or an array"
        raise MattekitError(f"an image must be {accepted_types}, not {type(source).__name__}")
    stream: Any = source
    if hasattr(stream, "seekable") and stream.seekable():
        stream.seek(0)  # as Pillow does, so that a buffer that was just written can be read
    return io.BytesIO(stream.read())


@cache
def _load_formats() -> tuple[str, ...]:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        return _FORMATS
    register_heif_opener()
    return (*_FORMATS, "HEIF")
