"""PNG encoder. Pillow's is several times slower, and lacks 16-bit colour."""

import io
import struct
from collections.abc import Iterator

import numpy as np
from PIL.PngImagePlugin import putchunk

from mattekit.formats.deflate import compress_chunks
from mattekit.formats.metadata import EXIF_PREFIX, PNG_IPTC_KEY
from mattekit.formats.output_image import OutputImage
from mattekit.imaging.arrays import PixelArray, split_rows

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by channel count
_FILTER_UP = 2  # the difference from the previous row; compresses photos about as well as Paeth


def encode_png(image: OutputImage) -> bytes:
    """Returns `image` as a PNG of 8 or 16 bits, with its profile and metadata."""
    pixels = np.atleast_3d(image.pixels)
    height, width, channels = pixels.shape
    file = io.BytesIO()
    file.write(b"\x89PNG\r\n\x1a\n")
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels])
    putchunk(file, b"IHDR", header)
    for chunk_type, content in _encode_metadata_chunks(image):
        putchunk(file, chunk_type, content)
    for content in filter(None, compress_chunks(_filter_rows(pixels))):
        putchunk(file, b"IDAT", content)
    putchunk(file, b"IEND")
    return file.getvalue()


def _filter_rows(pixels: PixelArray) -> Iterator[memoryview]:
    big_endian = pixels.dtype.newbyteorder(">")
    previous_row = np.zeros(pixels[0].nbytes, np.uint8)
    for rows in split_rows(len(pixels), pixels.shape[1], 1 << 17):
        strip = np.ascontiguousarray(pixels[rows], big_endian).view(np.uint8)
        strip = strip.reshape(len(strip), -1)
        filtered = np.empty((len(strip), 1 + len(previous_row)), np.uint8)
        filtered[:, 0], filtered[0, 1:] = _FILTER_UP, strip[0] - previous_row
        np.subtract(strip[1:], strip[:-1], out=filtered[1:, 1:])
        previous_row = strip[-1]
        yield filtered.data


def _encode_metadata_chunks(image: OutputImage) -> Iterator[tuple[bytes, bytes]]:
    if image.profile:
        yield b"iCCP", b"".join([b"ICC Profile\0\0", *compress_chunks([image.profile])])
    if image.dpi:
        yield b"pHYs", struct.pack(">IIB", *(round(dpi / 0.0254) for dpi in image.dpi), 1)
    metadata = image.metadata
    if metadata.exif:
        yield b"eXIf", metadata.encode_exif(image.dpi).removeprefix(EXIF_PREFIX)
    if metadata.xmp:
        yield b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + metadata.xmp
    if metadata.iptc:
        resource = metadata.encode_iptc_resource()
        text = "\n".join([f"{PNG_IPTC_KEY}\0", "iptc", f"{len(resource):8}", resource.hex(), ""])
        yield b"tEXt", text.encode()
