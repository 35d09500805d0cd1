"""Decodes the TIFF layouts that Pillow or OpenCV opens but misreads."""

import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffTags
from PIL.TiffImagePlugin import (
    BITSPERSAMPLE,
    COMPRESSION,
    PHOTOMETRIC_INTERPRETATION,
    PLANAR_CONFIGURATION,
    SAMPLEFORMAT,
    SAMPLESPERPIXEL,
    TiffImageFile,
)

_UNCOMPRESSED, _LZW = 1, 5
_PLANAR, _WHITE_IS_ZERO, _BLACK_IS_ZERO, _SIGNED = 2, 0, 1, 2
# Width, height, compression, orientation, rows per strip, predictor, tile width and tile height.
_LAYOUT_TAGS = (256, 257, 259, 274, 278, 317, 322, 323)
_SEGMENT_TAGS = {273, 279, 324, 325}  # the offsets and byte counts of strips and of tiles


def prepare_planar_tiff(image: Image.Image) -> None:
    """Selects libtiff for a planar `image` that is not loaded yet.

    Pillow's own decoder, which it uses for uncompressed files, assumes 8 bits per plane.
    """
    if not isinstance(image, TiffImageFile) or not image.tile:
        return
    tags = image.tag_v2
    if tags.get(PLANAR_CONFIGURATION) != _PLANAR:
        return
    if image.mode in ("LA", "La", "PA"):
        raise ValueError("its grey and alpha are stored as separate planes; save it interleaved")
    if tags.get(COMPRESSION, _UNCOMPRESSED) == _UNCOMPRESSED:
        tags[COMPRESSION] = _LZW  # only selects the decoder: libtiff reads the file's own tag
        image._setup()  # the public switch, READ_LIBTIFF, would affect every thread
        tags[COMPRESSION] = _UNCOMPRESSED


def split_planar_tiff(file: IO[bytes]) -> Iterator[bytes]:
    """Yields a grey TIFF for each RGB plane of a 16-bit `file`, or nothing if it is interleaved.

    OpenCV misreads such a file. Each result is the same data with a new directory appended.
    """
    file.seek(0)
    tags = TiffImageFile(file).tag_v2
    if tags.get(PLANAR_CONFIGURATION) != _PLANAR:
        return
    file.seek(8)
    body, order = file.read(), "<" if tags.prefix == b"II" else ">"
    for plane in range(3):
        fields = {tag: (tags[tag],) for tag in _LAYOUT_TAGS if tag in tags}
        fields |= {BITSPERSAMPLE: (16,), PHOTOMETRIC_INTERPRETATION: (_BLACK_IS_ZERO,)}
        for tag in tags.keys() & _SEGMENT_TAGS:
            count = len(tags[tag]) // tags[SAMPLESPERPIXEL]
            fields[tag] = tags[tag][plane * count : (plane + 1) * count]
        arrays, entries = b"", b""
        for tag, values in sorted(fields.items()):
            value = values[0] if len(values) == 1 else 8 + len(body) + len(arrays)
            entries += struct.pack(f"{order}HHII", tag, TiffTags.LONG, len(values), value)
            arrays += struct.pack(f"{order}{len(values)}I", *values)
        header = tags.prefix + struct.pack(f"{order}HI", 42, 8 + len(body) + len(arrays))
        directory = struct.pack(f"{order}H", len(fields)) + entries + bytes(4)
        yield b"".join([header, body, arrays, directory])


def read_grey_values(image: Image.Image) -> NDArray[Any]:
    """Returns a grey `image` of over 8 bits as (H, W), with black at 0 and 12 bits scaled to 16."""
    values = np.asarray(image)
    if not isinstance(image, TiffImageFile):
        return values
    tags = image.tag_v2
    bits = tags.get(BITSPERSAMPLE, (1,))[0]
    if bits == 12 and values.max() > 1:
        values = (values << 4) | (values >> 8)
    if bits == 16 and tags.get(SAMPLEFORMAT, (1,))[0] == _SIGNED and values.max() > 255:
        raise ValueError("its values are signed, so black is not defined; save it unsigned")
    if tags.get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO:
        return 1 - values if image.mode == "F" else ~values
    return values
