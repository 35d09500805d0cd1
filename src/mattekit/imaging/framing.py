"""Framing: cropping to the subject, and fitting it on a canvas."""

import math
import re
from dataclasses import dataclass
from numbers import Integral

import cv2
import numpy as np

from mattekit.core.errors import InputTooLargeError
from mattekit.core.validation import parse_pixels, require
from mattekit.imaging.arrays import (
    MAX_PIXELS,
    Float32Array,
    PixelArray,
    quantize_values,
    resize_image,
    to_uint8,
)

Window = tuple[slice, slice]
_MIN_OPACITY = 64  # of 255; a component that stays below it does not widen the frame
_CUT_OFF_FRACTION = 0.05  # a subject with this fraction of its side on the photo's edge is cut off


@dataclass(frozen=True)
class _Axis:
    """Along one axis, a photo's pixel at `p` goes to `p * scale + offset` in the result."""

    length: int  # of the result
    scale: float
    offset: float

    def compute_spans(self, side: int) -> tuple[slice, int, int]:
        """Returns the visible part of a photo's `side` pixels, and its bounds in the result."""
        first = max(0, math.floor(-self.offset / self.scale))
        last = min(side, math.ceil((self.length - self.offset) / self.scale))
        start, end = (round(index * self.scale + self.offset) for index in (first, last))
        start = min(start, self.length - 1)
        return slice(first, last), start, max(end, start + 1, 1)


@dataclass(frozen=True)
class Placement:
    """Where a photo lies in the result."""

    rows: _Axis
    columns: _Axis

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.length, self.columns.length

    def apply(self, pixels: PixelArray, border: int = cv2.BORDER_CONSTANT) -> PixelArray:
        """Returns `pixels`, of the photo's size, in the result's frame, padded by `border`."""
        rows, top, bottom = self.rows.compute_spans(pixels.shape[0])
        columns, left, right = self.columns.compute_spans(pixels.shape[1])
        height, width = self.shape
        part = scale_pixels(pixels[rows, columns], bottom - top, right - left)
        part = part[max(0, -top) : height - top, max(0, -left) : width - left]
        paddings = (max(0, padding) for padding in (top, height - bottom, left, width - right))
        return cv2.copyMakeBorder(part, *paddings, border)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Framing:
    canvas: tuple[int, ...] | None = None  # width and height; None crops without scaling
    # Pixels, or a percentage of the canvas's shorter side or, without one, the subject's longer.
    margin: str = "0"
    centre: bool = False  # also a subject that the photo's edge cuts off
    max_pixels: float = MAX_PIXELS

    def __post_init__(self) -> None:
        if self.canvas:
            self._check_size(*self.canvas)
            has_room = min(self.canvas) > 2 * self._compute_margin(min(self.canvas))
            require(has_room, f"margin {self.margin}: leaves no room on the canvas")

    def get_max_pixel_count(self, pixels: int) -> int:
        """Returns the approximate maximum size of the result, for a photo of `pixels` pixels."""
        side = math.isqrt(pixels)
        return (
            math.prod(self.canvas) if self.canvas else (side + 2 * self._compute_margin(side)) ** 2
        )

    def compute_placement(self, alpha: Float32Array, window: Window = np.s_[:, :]) -> Placement:
        """Returns where the photo lies in the result.

        Args:
            alpha: The matte, (H, W), in [0, 1].
            window: The part that was predicted. A side on which it cuts the subject off gets no
                margin and lies on the result's edge, so that a portrait does not float.
        """
        opacity = to_uint8(alpha)
        spans = _find_bounds(opacity) or (slice(0, len(alpha)), slice(0, alpha.shape[1]))
        sides, predicted = [span.stop - span.start for span in spans], opacity[window]
        margin = self._compute_margin(min(self.canvas) if self.canvas else max(sides))
        cuts = [
            [
                not self.centre and np.count_nonzero(edge > 127) > _CUT_OFF_FRACTION * side
                for edge in edges
            ]
            for edges, side in ((predicted[[0, -1]], sides[1]), (predicted[:, [0, -1]].T, sides[0]))
        ]
        margins = [margin * cut.count(False) for cut in cuts]
        lengths = self.canvas[::-1] if self.canvas else np.add(sides, margins).tolist()
        self._check_size(*lengths[::-1])
        scale = float(min(np.subtract(lengths, margins) / sides))
        axes = []
        for length, span, side, (before, after) in zip(lengths, spans, sides, cuts, strict=True):
            fraction = 0.5 if before == after else float(after)  # of the padding
            start = round((length - side * scale) * fraction)
            axes.append(_Axis(length, scale, start - span.start * scale))
        return Placement(*axes)

    def _compute_margin(self, side: int) -> int:
        value = float(self.margin.removesuffix("%"))
        return round(value * side / 100 if self.margin.endswith("%") else value)

    def _check_size(self, width: int, height: int) -> None:
        if width * height > self.max_pixels:
            limit = f"{self.max_pixels / 1e6:g} megapixels"
            raise InputTooLargeError(
                f"the framed result: {width}×{height} is over the limit of {limit}"
            )


def parse_canvas(value: tuple[int, int] | str) -> tuple[int, ...]:
    """Parses a width and a height in pixels, from WxH or from a pair."""
    width, height = parse_pixels("canvas", value, "WxH", "x")
    require(min(width, height) > 0, f"canvas {width}x{height}: has no pixels")
    return width, height


def parse_margin(value: int | str) -> str:
    """Returns `value`, such as 20, "20px" or "5%", in the form of `Framing.margin`."""
    text = str(value) if isinstance(value, Integral | str) else ""
    is_valid = re.fullmatch(r"\d{1,5}(px)?|(100|\d\d?(\.\d+)?)%", text) is not None
    require(is_valid, f"margin {str(value)[:40]}: must be pixels (20) or up to 100% (5%)")
    return text.removesuffix("px")


def _find_bounds(opacity: PixelArray) -> Window | None:
    """Returns the bounding box of the subject, including faint hair that is attached to it."""
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(opacity)
    solid = np.zeros(count, bool)
    solid[np.asarray(labels, np.int32)[opacity >= _MIN_OPACITY]] = True
    if not solid.any():
        return None
    left, top, width, height = boxes[solid, :4].T
    rows = slice(int(top.min()), int((top + height).max()))
    return rows, slice(int(left.min()), int((left + width).max()))


def scale_pixels(pixels: PixelArray, height: int, width: int) -> PixelArray:
    """Resizes uint8 or uint16 `pixels`. RGBA is premultiplied, or its edges would darken."""
    if pixels.shape[:2] == (height, width):
        return pixels

    def resize_plane(values: PixelArray) -> PixelArray:
        if height < len(values) or width < values.shape[1]:
            return resize_image(values, height, width)
        return cv2.resize(values, (width, height), interpolation=cv2.INTER_CUBIC)

    if pixels.shape[2:] != (4,):
        return resize_plane(pixels)
    peak = np.float32(np.iinfo(pixels.dtype).max)
    result = np.empty((height, width, 4), pixels.dtype)
    alpha = pixels[..., 3] / peak
    weight = resize_plane(alpha).clip(0)
    result[..., 3] = quantize_values(weight, pixels.dtype)
    inverse = (result[..., 3] > 0) / (weight.clip(1e-6) * peak)
    for channel in range(3):
        colour = resize_plane(pixels[..., channel] * alpha).clip(0) * inverse
        result[..., channel] = quantize_values(colour, pixels.dtype)
    return result
