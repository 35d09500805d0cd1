"""The optional files that scenes are made from."""

import math
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import ImageFont

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.files import read_bytes
from mattekit.data.image_files import find_images, walk_files
from mattekit.data.layouts import LabelledImage, find_labelled_images

_FOREGROUND_TYPES = {"directory": (str,), "people": (bool,), "graphic": (bool,)}


@dataclass(frozen=True)
class ForegroundSet:
    """Cut-outs, or images with mattes, that serve as subjects."""

    items: Sequence[LabelledImage]
    people: bool = True  # whether an item may show a person
    graphic: bool = False  # whether the items are flat drawings, which cast no shadow
    weight: float = 1.0  # the sampling weight, relative to the other sets


@dataclass(frozen=True)
class SceneAssets:
    """Files for `render_scene`. Procedural content replaces whatever is empty."""

    foregrounds: Sequence[ForegroundSet] = ()
    backgrounds: Sequence[Path] = ()  # photos without people
    prints: Sequence[Path] = ()  # photos for covers and screens, which may show people
    fonts: Sequence[Path] = ()
    icon_fonts: Sequence[Path] = ()  # fonts with symbols from U+F001 and no Latin letters

    def list_files(self) -> list[Path]:
        items = [item for source in self.foregrounds for item in source.items]
        files = [path for item in items for path in (item.image, item.label) if path]
        return [*files, *self.backgrounds, *self.prints, *self.fonts, *self.icon_fonts]


def load_assets(path: Path) -> SceneAssets:
    """Lists the files in the directories that the TOML file `path` names, relative to itself."""
    content = read_bytes(path)
    try:
        settings = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise MattekitError(f"{path}: is not valid TOML: {format_error(error)}") from error
    _check_types(
        path, settings, dict.fromkeys(("foregrounds", "backgrounds", "prints", "fonts"), (list,))
    )

    def get_directories(key: str) -> list[Path]:
        names = settings.get(key, [])
        if not all(isinstance(name, str) for name in names):
            raise MattekitError(f"{path}: {key} must be a list of directory names")
        return [path.parent / name for name in names]

    backgrounds, prints = (
        [image for directory in get_directories(key) for image in find_images(directory)]
        for key in ("backgrounds", "prints")
    )
    fonts = [font for directory in get_directories("fonts") for font in _list_fonts(directory)]
    text_fonts = list(filter(_has_latin_letters, fonts))
    return SceneAssets(
        [_load_foreground_set(path, table) for table in settings.get("foregrounds", [])],
        backgrounds,
        prints,
        text_fonts,
        [font for font in fonts if font not in text_fonts],
    )


def _check_types(path: Path, table: dict[str, Any], types: dict[str, tuple[type, ...]]) -> None:
    for key, value in table.items():
        if key not in types:
            raise MattekitError(f"{path}: unknown key {key!r}; expected {', '.join(types)}")
        if type(value) not in types[key]:
            raise MattekitError(f"{path}: {key} must be a {types[key][0].__name__}, not {value!r}")


def _load_foreground_set(path: Path, table: object) -> ForegroundSet:
    if not isinstance(table, dict) or "directory" not in table:
        raise MattekitError(f"{path}: each [[foregrounds]] table needs a directory")
    _check_types(path, table, {**_FOREGROUND_TYPES, "weight": (float, int)})
    if not 0 < table.get("weight", 1) < math.inf:
        raise MattekitError(f"{path}: weight must be positive and finite, not {table['weight']}")
    directory = path.parent / table.pop("directory")
    return ForegroundSet(find_labelled_images(directory, foregrounds=True), **table)


def _list_fonts(directory: Path) -> list[Path]:
    fonts = [path for path in walk_files(directory) if path.suffix.lower() in (".otf", ".ttf")]
    if not fonts:
        raise MattekitError(f"{directory}: contains no .otf or .ttf fonts")
    return fonts


def _has_latin_letters(path: Path) -> bool:
    try:
        font = ImageFont.FreeTypeFont(path, 40)
    except OSError as error:
        raise MattekitError(f"{path}: is not a readable font: {format_error(error)}") from error
    return font.getbbox("i") != font.getbbox("W")
