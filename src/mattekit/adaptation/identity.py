"""The values that a command must repeat to resume an adaption. See docs/formats.md."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any


def identify_files(paths: Iterable[Path]) -> list[list[str | int]]:
    """Returns the name and the size in bytes of each file, so that a directory may be moved."""
    return [[path.name, path.exists() and path.stat().st_size] for path in paths]


def extract_changes(value: Any, default: Any = None) -> Any:
    """Returns, as JSON values, the parts of a recipe that differ from `default`.

    A key at its default is omitted, so neither a new key nor a new default changes the result.

    Args:
        value: A recipe, or a part of one.
        default: The same part of the built-in recipe. None stands for the dataclass's defaults.
    """
    if isinstance(value, tuple):
        return [extract_changes(item) for item in value]
    if is_dataclass(value):
        default = vars(default) if default else {item.name: item.default for item in fields(value)}
        value = vars(value)
    if not isinstance(value, dict):
        return value
    default = default or {}
    return {
        key: extract_changes(item, default.get(key))
        for key, item in value.items()
        if item != default.get(key)
    }
