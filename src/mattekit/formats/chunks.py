"""Parses the PNG chunks and AVIF boxes that Pillow does not report."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

_MAX_META_BYTES = 1 << 24  # bytes; real headers have a few hundred


def read_png_chunk(file: IO[bytes], chunk_type: bytes, length: int) -> bytes | None:
    """Returns the content of the chunk with this type and length, if one precedes the pixels."""
    for chunk in _iterate_chunks(file):
        if chunk == (chunk_type, length):
            return file.read(length)
        if chunk[0] == b"IDAT":
            break
    return None


def exceeds_png_metadata_limit(file: IO[bytes], max_bytes: int) -> bool:
    """Returns whether the compressed text and profile chunks inflate to over `max_bytes`."""
    for chunk_type, length in _iterate_chunks(file):
        if chunk_type not in (b"iCCP", b"iTXt", b"zTXt"):
            continue
        keyword, _, content = file.read(length).partition(b"\0")
        if chunk_type != b"iTXt":
            stream = content[1:]
        else:  # a compression flag and method, a language, a translated keyword, and the text
            stream = content[2:].split(b"\0", 2)[-1] if any(content[:1]) else b""
        with suppress(zlib.error):
            max_bytes -= len(text := zlib.decompressobj().decompress(stream, max_bytes + 1))
            if keyword == b"Raw profile type exif":  # Pillow makes a str object of each line
                max_bytes -= 64 * text.count(b"\n")
        if max_bytes < 0:
            return True
    return False


def _iterate_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yields each PNG chunk's type and length, with `file` positioned at its content."""
    file.seek(8)
    while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
        start, length = file.tell(), int.from_bytes(header[:4])
        yield header[4:], length
        file.seek(start + length + 4)


def read_avif_properties(file: IO[bytes]) -> list[tuple[bytes, bytes]]:
    """Returns (type, content) of each property of the primary image (ISO/IEC 23008-12, 9.3).

    The properties of the alpha plane, thumbnails and gain maps are excluded.
    """
    file.seek(0)
    meta_content = next(
        (
            file.read(min(size, _MAX_META_BYTES))
            for box_type, size in _iterate_boxes(file)
            if box_type == b"meta"
        ),
        b"",
    )
    meta = dict(_parse_boxes(meta_content[4:]))
    property_boxes = _parse_boxes(meta.get(b"iprp", b""))
    properties = _parse_boxes(dict(property_boxes).get(b"ipco", b""))
    primary_item = int.from_bytes(meta.get(b"pitm", b"")[4:])
    return [
        properties[index - 1]
        for box_type, content in property_boxes
        if box_type == b"ipma"
        for item, index in _parse_associations(content)
        if item == primary_item and 0 < index <= len(properties)
    ]


def _iterate_boxes(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yields each box's type and content size, with `file` positioned at its content."""
    while len(header := file.read(8)) == 8:
        size, box_type = struct.unpack(">I4s", header)
        size = int.from_bytes(file.read(8)) - 16 if size == 1 else size - 8
        if size < 0:
            return
        end = file.tell() + size
        yield box_type, size
        file.seek(end)


def _parse_boxes(content: bytes) -> list[tuple[bytes, bytes]]:
    file = io.BytesIO(content)
    return [(box_type, file.read(size)) for box_type, size in _iterate_boxes(file)]


def _parse_associations(content: bytes) -> Iterator[tuple[int, int]]:
    """Yields (item, 1-based property index) from the `content` of an `ipma` box."""
    item_size, index_size = 4 if content[0] else 2, 1 + (content[3] & 1)
    file = io.BytesIO(content[8:])
    while len(header := file.read(item_size + 1)) > item_size:
        for _ in range(header[-1]):
            index = int.from_bytes(file.read(index_size))
            yield int.from_bytes(header[:-1]), index % (1 << 8 * index_size - 1)  # drops a flag bit
