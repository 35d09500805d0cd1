"""Samples frames at equal intervals of a video, to serve as photos."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from mattekit.formats.reading import Photo
from mattekit.video.reading import Clip

_FRAMES_PER_SECOND, _MAX_FRAMES = 8, 800


def sample_frames(path: Path) -> list[tuple[str, Callable[[], Photo | None]]]:
    """Returns a name and a reader for each of up to 800 frames, which have square pixels.

    A reader decodes only its own frame. It returns None past the last frame, as where the audio
    is longer than the video.
    """
    with Clip(path) as clip:
        seconds, rate = clip.timeline.duration, min(_FRAMES_PER_SECOND, float(clip.frame_rate))
    frame_count = max(1, min(_MAX_FRAMES, int(seconds * rate)))
    times = [seconds * index / frame_count for index in range(frame_count)]
    return [(f"{path.name} at {time:.2f} s", partial(_read_frame, path, time)) for time in times]


def _read_frame(path: Path, seconds: float) -> Photo | None:
    with Clip(path, square_pixels=True) as clip:
        frame = clip.read_frame_at(seconds)
    return frame.photo if frame else None
