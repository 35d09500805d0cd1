"""Turns a stored frame into the displayed one: crop, rotation and pixel aspect ratio."""

import re
from fractions import Fraction

import av
import cv2
import numpy as np
from PIL import Image

from mattekit.imaging.arrays import PixelArray, resize_image


def parse_crop(description: str, height: int, width: int) -> tuple[slice, slice]:
    """Returns the rows and columns that QuickTime's clean aperture or Matroska's crop shows.

    Args:
        description: The result of `describe_stream`.
        height, width: The stored size of a frame.
    """
    match = re.search(r"^ +Frame [Cc]ropping: (\d+)/(\d+)/(\d+)/(\d+)$", description, re.MULTILINE)
    left, right, top, bottom = map(int, match.groups()) if match else (0, 0, 0, 0)
    return slice(top, max(top, height - bottom)), slice(left, max(left, width - right))


def apply_display_matrix(
    pixels: PixelArray, pixel_aspect: Fraction, frame: av.VideoFrame
) -> tuple[PixelArray, Fraction]:
    """Returns (H, W, C) `pixels` and their aspect ratio, rotated and mirrored as `frame` states."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels, pixel_aspect
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):  # x' = ax + cy and y' = bx + dy
        pixels, pixel_aspect, a, d = pixels.transpose(1, 0, 2), 1 / pixel_aspect, c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1], pixel_aspect


def compute_display_shape(height: int, width: int, pixel_aspect: Fraction) -> tuple[int, int]:
    """Returns the height and width in square pixels. One side grows, so that no detail is lost."""
    if pixel_aspect >= 1:
        return height, round(width * pixel_aspect)
    return round(height / pixel_aspect), width


def letterbox_image(pixels: PixelArray, stretch: Fraction, height: int, width: int) -> PixelArray:
    """Returns (height, width, C): the image scaled to fit, and centred on zeros.

    Args:
        pixels: (H, W, C) uint8, or (H, W, 3) uint16.
        stretch: The factor by which the image is widened first.
        height, width: The size of the result.
    """
    stretched_width = pixels.shape[1] * stretch
    scale = min(Fraction(height, len(pixels)), width / stretched_width)
    rows, columns = max(1, round(len(pixels) * scale)), max(1, round(stretched_width * scale))
    if height - rows <= 0.02 * height and width - columns <= 0.02 * width:
        return _resize_frame(pixels, height, width)  # only rounding differs, so no bars are added
    canvas = np.zeros((height, width, pixels.shape[2]), pixels.dtype)
    top, left = (height - rows) // 2, (width - columns) // 2
    canvas[top : top + rows, left : left + columns] = _resize_frame(pixels, rows, columns)
    return canvas


def _resize_frame(pixels: PixelArray, height: int, width: int) -> PixelArray:
    if pixels.shape[:2] == (height, width):
        return pixels
    pixels = np.ascontiguousarray(pixels)
    if pixels.shape[2] == 4:  # Pillow premultiplies, so that hidden colours do not bleed in
        return np.asarray(Image.fromarray(pixels).resize((width, height)))
    if height < len(pixels) or width < pixels.shape[1]:
        return resize_image(pixels, height, width)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_CUBIC)
