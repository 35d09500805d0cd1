"""The new background of each frame: a colour, a blur, an image, an animation or another video."""

import os
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from PIL import ImageSequence

from mattekit.core.errors import MattekitError
from mattekit.formats.decoding import open_image
from mattekit.formats.reading import Photo, read_photo
from mattekit.formats.video_containers import is_video
from mattekit.imaging.arrays import resize_image, resize_to_cover
from mattekit.matting.backgrounds import Background
from mattekit.video.geometry import compute_display_shape
from mattekit.video.reading import Clip, Frame

type Timed[T] = Generator[tuple[float, T]]  # each item with its end time, in seconds
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")


class VideoBackground:
    """A background for a clip's frames. A moving one plays at its own speed, and loops."""

    def __init__(self, background: Background) -> None:
        self._source = _loop_background(background)
        self._end_time, self._current = next(self._source)
        self._fitted: Background | None = None

    def advance_to(self, seconds: float, frame: Frame) -> Background:
        """Returns the background for `frame`, whose time, `seconds`, must not decrease."""
        while seconds + 1e-3 >= self._end_time:
            (self._end_time, self._current), self._fitted = next(self._source), None
        self._fitted = self._fitted or _fit_pixel_aspect(self._current, frame)
        return self._fitted

    def close(self) -> None:
        self._source.close()


def _loop_background(background: Background) -> Timed[Background]:
    path, offset = background.path, 0.0
    if path is None or not (is_video(path) or _is_animated(path)):
        yield float("inf"), background
        return
    while True:
        with closing(_read_video(path) if is_video(path) else _read_animation(path)) as images:
            for end_time, image in images:
                yield offset + end_time, Background.parse(image)
        offset += end_time


def _read_video(path: Path) -> Timed[Photo]:
    with Clip(path, square_pixels=True) as clip:
        frames = clip.read_frames()
        if (first := next(frames, None)) is None:
            raise MattekitError(f"{path}: has no frames")
        current = first
        for following in frames:
            yield float((following.pts - first.pts) * clip.time_base), current.photo
            current = following
        yield float((current.pts + current.duration - first.pts) * clip.time_base), current.photo


def _is_animated(path: Path) -> bool:
    if not os.path.isfile(path):  # a pipe cannot be read again
        return False
    with open_image(path, str(path)) as image:
        return image.format in _ANIMATED_FORMATS and bool(getattr(image, "is_animated", False))


def _read_animation(path: Path) -> Timed[Photo]:
    end_time = 0.0
    with open_image(path, str(path)) as animation:
        for index, image in enumerate(ImageSequence.Iterator(animation)):
            if index == 0 and image.info.get("default_image"):
                continue  # an APNG's fallback for viewers that do not animate
            photo = read_photo(image.convert("RGBA"), str(path))
            milliseconds = image.info.get("duration", 0)
            end_time += (milliseconds if milliseconds > 10 else 100) / 1000  # as browsers do
            yield end_time, photo


def _fit_pixel_aspect(background: Background, frame: Frame) -> Background:
    """Squeezes an image, so that it has its own proportions once a player stretches the frame."""
    image, shape = background.image, frame.photo.shape
    if image is None or image.shape == (1, 1) or frame.pixel_aspect == 1:
        return background
    displayed = resize_to_cover(image.rgb, *compute_display_shape(*shape, frame.pixel_aspect))
    return Background(replace(image, rgb=resize_image(displayed, *shape)))
