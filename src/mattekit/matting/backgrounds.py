"""New backgrounds for a cut-out: a colour, an image, a video, or the blurred original."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageColor

from mattekit.core.digests import compute_file_digest
from mattekit.core.files import compute_short_digest
from mattekit.core.validation import require
from mattekit.formats.profiles import convert_colours
from mattekit.formats.reading import ImageSource, Photo, read_photo
from mattekit.formats.video_containers import is_video
from mattekit.imaging.arrays import (
    Float32Array,
    UInt8Array,
    limit_side,
    resize_image,
    resize_to_cover,
    to_float32,
    to_uint8,
)
from mattekit.imaging.compositing import composite_uint8
from mattekit.imaging.push_pull import inpaint_push_pull

_BLUR_SIDE = 512


@dataclass(frozen=True, eq=False)
class Background:
    image: Photo | None = None  # opaque; a colour has one pixel; None for a blur or a video
    path: Path | None = None  # the file that it comes from

    @classmethod
    def parse(cls, value: BackgroundChoice) -> Background:
        """Parses `"blur"`, a CSS colour, an (R, G, B) triple, an image or a video's path."""
        if isinstance(value, Background):
            return value
        if isinstance(value, tuple | list):
            return cls(_create_colour_image(tuple(value)))
        if isinstance(value, str):
            if background := cls.parse_name(value):
                return background
            expected = "a colour (white, #00b140), an image file nor blur"
            require(os.path.exists(value), f"{value}: is neither {expected}")
        path = Path(value) if isinstance(value, str | os.PathLike) else None
        if is_video(path):
            return cls(None, path)
        image = read_photo(value)
        if image.alpha is not None:
            rgb = composite_uint8(image.rgb, image.alpha, np.full_like(image.rgb, 255))
            image = replace(image, rgb=rgb, alpha=None)
        return cls(image, path)

    @classmethod
    def parse_name(cls, name: str) -> Background | None:
        """Parses `"blur"` or a CSS colour. Returns None for other text, and opens no file."""
        try:
            colour = None if name.lower() == "blur" else ImageColor.getrgb(name)
        except ValueError:
            return None
        return cls(_create_colour_image(colour) if colour else None)

    @property
    def is_blur(self) -> bool:
        return self.image is None and self.path is None

    def check_photo_support(self) -> None:
        require(not is_video(self.path), f"{self.path}: a video is a background for videos only")

    def compute_digest(self) -> str:
        """Returns a digest of the file, or of the pixels if there is no regular file."""
        if digest := self.path and compute_file_digest(self.path):
            return digest
        if self.image is None:
            return "blur"
        header = str(self.image.shape).encode() + (self.image.profile or b"")
        return compute_short_digest(header + self.image.rgb.tobytes())

    def render(
        self, photo: Photo, alpha: Float32Array, shape: tuple[int, ...] | None = None
    ) -> UInt8Array:
        """Returns the background, (H, W, 3), in the colour space of `photo`.

        Args:
            photo: The photo.
            alpha: Its matte, (H, W), in [0, 1].
            shape: The height and width of a colour or an image. Default: the photo's.
        """
        self.check_photo_support()
        image, shape = self.image, shape or photo.shape
        if image is None:
            return _blur_background(photo, alpha)
        if image.shape == (1, 1):
            colour = convert_colours(image.rgb, image.profile, photo.profile)
            return np.broadcast_to(colour, (*shape, 3))
        return convert_colours(resize_to_cover(image.rgb, *shape), image.profile, photo.profile)


BackgroundChoice = Background | tuple[int, ...] | ImageSource | Photo


def _create_colour_image(values: tuple[int, ...]) -> Photo:
    are_bytes = all(isinstance(value, int | np.integer) and 0 <= value <= 255 for value in values)
    is_opaque = are_bytes and len(values) >= 3 and values[3:] in ((), (255,))
    require(is_opaque, f"background {values}: must be an opaque colour, each channel 0 to 255")
    return Photo(np.array([[values[:3]]], np.uint8))


def _blur_background(photo: Photo, alpha: Float32Array) -> UInt8Array:
    """Inpaints the subject before blurring, or its colours would form a halo."""
    image = to_float32(limit_side(photo.rgb, _BLUR_SIDE))
    weight = cv2.erode(np.square(1 - limit_side(alpha, _BLUR_SIDE)), np.ones((3, 3), np.uint8))
    if photo.alpha is not None:
        opacity = to_float32(limit_side(photo.alpha, _BLUR_SIDE))[..., None]
        image = image * opacity + (1 - opacity)  # over white, as a viewer shows it
    sigma = 0.015 * max(image.shape[:2])
    blurred = cv2.GaussianBlur(inpaint_push_pull(image, weight), (0, 0), sigma)
    return resize_image(to_uint8(blurred), *photo.shape)
