"""`CutoutOptions`: which parts of the subject to keep, and how to render them.

Python's keyword arguments, the HTTP fields, the command's help and a batch's stored settings
are all derived from these definitions.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from mattekit.core.validation import check_flags, check_type, format_suggestion, require
from mattekit.formats.encoding import (
    FORMATS,
    PNG,
    PSD,
    Format,
    get_format_by_name,
    get_format_by_suffix,
)
from mattekit.imaging.arrays import MAX_PIXELS
from mattekit.imaging.framing import Framing, parse_canvas, parse_margin
from mattekit.matting.backgrounds import Background
from mattekit.matting.selection import Point, parse_box, parse_points


class OptionSpec(NamedTuple):
    help: str
    metavar: str | None = None
    parse: Callable[[Any], Any] = lambda value: value  # validates and normalises a caller's value
    type: type = str  # of its text form: bool, int, str, list (repeated), or Path (may name a file)
    alias: str | None = None  # its name on the command line and in HTTP, if that differs
    supports_video: bool = False


def _define_option(*arguments: Any, default: Any = None, **keywords: Any) -> Any:
    return field(default=default, metadata={"spec": OptionSpec(*arguments, **keywords)})


def _define_flag(help: str, supports_video: bool = False) -> Any:
    return _define_option(help, default=False, type=bool, supports_video=supports_video)


def _parse_depth(depth: Any) -> int:
    check_type("depth", depth, Integral, "8 or 16")
    require(depth in (8, 16), f"depth {depth}: must be 8 or 16")
    return int(depth)


@dataclass(frozen=True)
class CutoutOptions:
    """Normalised values; `parse` accepts the forms that users write. See docs/cutting-out.md."""

    box: tuple[int, ...] | None = _define_option(
        "Keep only the subject in this box.", "X,Y,W,H", parse_box, supports_video=True
    )
    points: tuple[Point, ...] = _define_option(
        "Keep or drop the part at this point. May be repeated.",
        "X,Y[,drop]",
        parse_points,
        list,
        alias="point",
        default=(),
    )
    largest: bool = _define_flag("Keep the largest part.")
    format: Format = _define_option(
        "The file format. Default: the output's suffix, or png.",
        "|".join(FORMATS),
        get_format_by_name,
        default=PNG,
    )
    only_mask: bool = _define_flag("Output the matte, in greyscale.", supports_video=True)
    background: Background | None = _define_option(
        "Composite the subject over this.",
        "COLOUR|FILE|blur",
        Background.parse,
        Path,
        supports_video=True,
    )
    crop: bool = _define_flag("Crop to the subject.")
    canvas: tuple[int, ...] | None = _define_option(
        "Scale the subject to fit this size in pixels.", "WxH", parse_canvas
    )
    margin: str | None = _define_option("The margin around the subject.", "PIXELS|N%", parse_margin)
    centre: bool = _define_flag("Centre even a subject that the photo's edge cuts off.")
    depth: int | None = _define_option(
        "Bits per channel. Default: the photo's.", "8|16", _parse_depth, int
    )
    keep_metadata: bool = _define_flag("Copy EXIF (with any GPS position), XMP and IPTC.")
    max_pixels: float = MAX_PIXELS  # of a framed result; set by the server, not by users

    @classmethod
    def parse(cls, values: dict[str, Any], max_pixels: float = MAX_PIXELS) -> CutoutOptions:
        """Returns the options for a caller's `values`, by name. None stands for the default."""
        parsed = {}
        for name, value in values.items():
            suggestion = "" if name in OPTION_SPECS else format_suggestion(name, OPTION_SPECS)
            require(not suggestion, f"{name}: is not an option; {suggestion}")
            if OPTION_SPECS[name].type is bool:
                check_flags(**{name: value})
            if value is not None:
                parsed[name] = OPTION_SPECS[name].parse(value)
        return cls(**parsed, max_pixels=max_pixels)

    def __post_init__(self) -> None:
        if self.only_mask:
            require(not self.background, "`only_mask` and `background` cannot be combined")
            require(self.format is not PSD, "a PSD holds the photo and its mask; omit `only_mask`")
        require(
            self.format.transparent or not self.is_transparent,
            "JPEG holds no transparency; use png, webp or tiff, or set `background`",
        )
        fits_format = (self.depth or 8) <= self.format.bits
        require(fits_format, f"depth {self.depth}: {self.format.name} holds 8 bits")
        if not self.framing:
            is_unused = self.margin is None and not self.centre
            require(is_unused, "`margin` and `centre` need `crop` or `canvas`")

    @cached_property
    def framing(self) -> Framing | None:
        """None if the result keeps the photo's frame."""
        if not (self.crop or self.canvas):
            return None
        return Framing(self.canvas, self.margin or "0", self.centre, self.max_pixels)

    @property
    def is_transparent(self) -> bool:
        return not (self.only_mask or self.background)

    def get_changed_values(self) -> dict[str, Any]:
        """Returns the options that differ from their defaults, by name."""
        values = {name: getattr(self, name) for name in OPTION_SPECS}
        return {name: value for name, value in values.items() if value != getattr(type(self), name)}

    def check_video_support(self) -> None:
        """Raises if an option is set that applies to photos only."""
        for name, value in self.get_changed_values().items():
            is_supported = OPTION_SPECS[name].supports_video or (name, value) == ("depth", 8)
            require(is_supported, f"`{name}` is for photos, not videos")


OPTION_SPECS: dict[str, OptionSpec] = {
    option.name: option.metadata["spec"] for option in fields(CutoutOptions) if option.metadata
}


def resolve_format_name(path: Path, name: str | None) -> str:
    """Returns the name of the format that `path` implies. Raises if `name` contradicts it."""
    implied = get_format_by_suffix(path)
    is_consistent = name is None or get_format_by_name(name) is implied
    require(is_consistent, f"{path}: its suffix contradicts `format={name}`")
    return implied.name
