"""Writes a video file or a PNG sequence, which appears only once it is complete."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path

import av

from mattekit.core.files import (
    ProtectedInputs,
    reserve_temporary_path,
    translate_write_errors,
    write_atomically,
)
from mattekit.core.locks import lock_file
from mattekit.core.validation import PathLike, check_type, to_path
from mattekit.formats.encoding import encode_image
from mattekit.imaging.arrays import PixelArray
from mattekit.video.colour import convert_to_srgb
from mattekit.video.demuxing import translate_ffmpeg_errors
from mattekit.video.encoding import VideoWriter
from mattekit.video.reading import Clip, Frame


@contextmanager
def open_video_writer(path: Path, clip: Clip, overwrite: bool) -> Iterator[VideoWriter]:
    """Yields a writer for the frames of `clip`. `path` appears if the block succeeds."""
    suffix = path.suffix.lower()
    options = {} if suffix == ".webm" else {"movflags": "+faststart"}
    with (
        write_atomically(path, overwrite) as temporary_path,
        translate_ffmpeg_errors(path, "written"),
        av.open(
            f"file:{temporary_path.resolve()}", "w", suffix[1:], container_options=options
        ) as output,
    ):
        yield (writer := VideoWriter(clip, output, suffix))
        writer.flush()


class PngWriter:
    """Writes `1.png`, `2.png` and so on into a directory."""

    def __init__(self, directory: Path) -> None:
        self._directory, self.frame_count = directory, 0

    def write_frame(self, pixels: PixelArray, frame: Frame) -> None:
        """Writes `pixels`, the result for `frame`: (H, W) or (H, W, 3 or 4), uint8 or uint16."""
        if frame.photo.profile and pixels.ndim == 3:  # video editors ignore a PNG's profile
            pixels = pixels.copy()
            pixels[..., :3] = convert_to_srgb(pixels[..., :3], frame.colour_tags)
        self.frame_count += 1
        (self._directory / f"{self.frame_count}.png").write_bytes(encode_image(pixels))


def frame_path(pattern: PathLike, number: int) -> Path:
    """Returns the path of frame `number`, from 1: `out/clip.png` gives `out/clip_000001.png`."""
    check_type("number", number, Integral, "an integer")
    path = to_path("pattern", pattern)
    return path.with_stem(f"{path.stem}_{number:06d}")


def list_frames(pattern: Path) -> list[Path]:
    """Returns the existing files of the sequence, in order."""
    regex = re.compile(re.escape(pattern.stem) + r"_\d{6,}\.png", re.IGNORECASE)
    return sorted(path for path in pattern.parent.glob("*") if regex.fullmatch(path.name))


def is_incomplete(pattern: Path) -> bool:
    """Returns whether a process was killed while it renamed the frames of this sequence."""
    return os.path.exists(_get_hidden_path(pattern, "incomplete"))


def check_png_sequence(pattern: Path, inputs: ProtectedInputs, overwrite: bool) -> list[Path]:
    """Returns the frames that a new sequence would replace. Raises MattekitError if it may not.

    Those of an incomplete sequence may always be replaced.
    """
    existing, overwrite = list_frames(pattern), overwrite or is_incomplete(pattern)
    for path in existing:
        inputs.check_output(path, overwrite)
    return existing


@contextmanager
def open_png_sequence(
    pattern: Path, inputs: ProtectedInputs, overwrite: bool
) -> Iterator[PngWriter]:
    """Replaces an older sequence entirely, so that no stale frame follows a shorter one."""
    with (
        translate_write_errors(pattern.parent),
        reserve_temporary_path(pattern.parent) as directory,
    ):
        directory.mkdir()
        yield (writer := PngWriter(directory))
        with lock_file(_get_hidden_path(pattern, "lock"), wait=True):
            existing = check_png_sequence(pattern, inputs, overwrite)
            (marker := _get_hidden_path(pattern, "incomplete")).touch()
            for path in existing:
                path.unlink()
            for number in range(1, writer.frame_count + 1):
                os.replace(directory / f"{number}.png", frame_path(pattern, number))
            marker.unlink()


def _get_hidden_path(pattern: Path, suffix: str) -> Path:
    digest = hashlib.sha256(os.fsencode(pattern.stem.lower())).hexdigest()[:32]
    return pattern.with_name(f".{digest}.{suffix}")
