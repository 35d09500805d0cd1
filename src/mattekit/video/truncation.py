"""Detects truncated files, which FFmpeg reads to their end without an error.

Each container states the sizes of its parts, so the file must not end inside one.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from av.container import InputContainer

from mattekit.core.errors import MattekitError, format_error
from mattekit.video.demuxing import get_format_name

_MATROSKA_SEGMENT = bytes.fromhex("18538067")


def make_truncation_error(path: Path, cause: str = "the file is truncated") -> MattekitError:
    return MattekitError(f"{path}: is incomplete: {cause}")


def check_file_size(path: Path, container: InputContainer) -> None:
    """Raises MattekitError if the file is shorter than its headers or its index state."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            is_truncated = _TRUNCATION_CHECKS[get_format_name(container)](file, size)
    except OSError as error:
        raise MattekitError(f"{path}: cannot be read: {format_error(error)}") from error
    indices = [stream.index_entries for stream in container.streams]
    last_entries = [index[len(index) - 1] for index in indices if len(index)]
    if is_truncated or any(entry.pos + entry.size > size for entry in last_entries):
        raise make_truncation_error(path)


def _read_at(file: BinaryIO, position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)


def _is_mov_truncated(file: BinaryIO, size: int) -> bool:
    position, box = 0, b""
    while position + 8 <= size:
        header = _read_at(file, position, 16)
        length, box = int.from_bytes(header[:4]), header[4:8]
        length = int.from_bytes(header[8:]) if length == 1 else length
        if length < 8:  # 0 means "to the end of the file"
            return False
        position += length
    # Cameras append trailers that are not boxes, so only the boxes that hold media count.
    return box == b"moof" or (position > size and box in (b"mdat", b"moov"))


def _is_matroska_truncated(file: BinaryIO, size: int) -> bool:
    position = 0
    while position < size:
        header = _read_at(file, position, 12).ljust(12, b"\xff")
        id_width = 9 - header[0].bit_length()
        width = 9 - header[id_width].bit_length()
        if id_width > 4 or width > 8:  # not an element, but padding
            return False
        unknown_length = (1 << 7 * width) - 1
        length = int.from_bytes(header[id_width : id_width + width]) & unknown_length
        position += id_width + width
        # A live recording leaves a size unknown, but the children of that element have theirs.
        if length != unknown_length:
            position += length
            if header.startswith(_MATROSKA_SEGMENT):
                break
    return position > size


def _is_avi_truncated(file: BinaryIO, size: int) -> bool:
    position = 0
    while (header := _read_at(file, position, 8)).startswith(b"RIFF"):
        length = int.from_bytes(header[4:], "little")
        if length == 0xFFFFFFFF:  # written to a pipe
            return False
        position += 8 + length
        if position > size:
            return True
        position += length % 2
    return False


def _is_asf_truncated(file: BinaryIO, size: int) -> bool:
    header_size = int.from_bytes(_read_at(file, 16, 8), "little")
    if header_size > size:
        return True
    return header_size + int.from_bytes(_read_at(file, header_size + 16, 8), "little") > size


def _is_transport_stream_truncated(file: BinaryIO, size: int) -> bool:
    """The last packets must begin with the sync byte. M2TS puts 4 bytes before it."""
    tail = _read_at(file, max(0, size - 3 * 204), 3 * 204)
    layouts = ((188, 188), (188, 192), (204, 204))
    return not any(tail[-offset::-stride][:3] == b"GGG" for offset, stride in layouts)


def _is_program_stream_truncated(file: BinaryIO, size: int) -> bool:
    tail = _read_at(file, max(0, size - (1 << 20)), 1 << 20)
    position = tail.rfind(b"\0\0\1\xba")  # the last pack header
    if position < 0:
        return False
    header = tail[position : position + 14].ljust(14, b"\0")
    position += 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12  # MPEG-2 or MPEG-1
    while tail.startswith(b"\0\0\1", position) and not tail.startswith(b"\xb9", position + 3):
        position += 6 + int.from_bytes(tail[position + 4 : position + 6])
    return position > len(tail)


_TRUNCATION_CHECKS: dict[str, Callable[[BinaryIO, int], bool]] = {
    "mov": _is_mov_truncated,
    "matroska": _is_matroska_truncated,
    "avi": _is_avi_truncated,
    "asf": _is_asf_truncated,
    "mpegts": _is_transport_stream_truncated,
    "mpeg": _is_program_stream_truncated,
}
