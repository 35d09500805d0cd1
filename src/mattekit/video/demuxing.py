"""Opens a video file and reads its header."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import av.logging
from av.container import InputContainer

from mattekit.core.errors import MattekitError, format_error

type Packet = av.Packet[Any]
# A playlist with a video's suffix would make FFmpeg open the files and URLs that it lists.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf", "protocol_whitelist": "file"}
_LOG_LEVEL_LOCK = threading.Lock()


@contextmanager
def translate_ffmpeg_errors(path: Path, participle: str) -> Iterator[None]:
    """Raises FFmpeg's errors as MattekitError: "`path`: cannot be `participle`: the cause"."""
    try:
        yield
    except av.FFmpegError as error:
        cause = error.strerror or format_error(error)
        raise MattekitError(f"{path}: cannot be {participle}: {cause}") from error


def open_container(path: Path) -> InputContainer:
    with translate_ffmpeg_errors(path, "read as a video"):
        return av.open(f"file:{os.path.abspath(path)}", options=_OPTIONS)


def to_fraction(ratio: av.AVRational, default: Fraction | int = 1) -> Fraction:
    """Returns `ratio`, or `default` if it is unset. FFmpeg's own arithmetic rounds to 32 bits."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(default)


def get_format_name(container: InputContainer) -> str:
    """Returns `mov` (also MP4), `matroska` (also WebM), `avi`, `mpegts`, `mpeg` or `asf`."""
    return container.format.name.partition(",")[0]


def is_default_stream(stream: av.stream.Stream) -> bool:
    """Returns whether players select the stream. In MP4 and MOV the others are disabled."""
    return bool(stream.disposition & av.stream.Disposition.default)


def read_timecode_tags(container: InputContainer, video: av.VideoStream) -> dict[str, str]:
    """Returns `timecode` and `reel_name`, where present, by which editors conform a clip."""
    sources = [container.metadata, *(s.metadata for s in container.streams.data), video.metadata]
    tags = {key.lower(): value for source in sources for key, value in source.items()}
    return {key: tags[key] for key in ("timecode", "reel_name") if key in tags}


def describe_stream(container: InputContainer, index: int) -> str:
    """Returns FFmpeg's text dump of a stream, which is PyAV's only access to its side data."""
    with _LOG_LEVEL_LOCK, av.logging.Capture(False):  # discards what other threads log meanwhile
        level = av.logging.get_level()
        av.logging.set_level(av.logging.INFO)
        try:
            text = container.dumps_format()  # type: ignore[attr-defined]
        finally:
            av.logging.set_level(level)
    sections = re.split(r"^ +Stream #0:", text, flags=re.MULTILINE)[1:]
    return next((section for section in sections if re.match(rf"{index}\b", section)), "")
