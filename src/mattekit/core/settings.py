"""Parsing the tables of a recipe or a model file into dataclasses, with type checks."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from mattekit.core.errors import MattekitError
from mattekit.core.validation import format_suggestion

_TYPE_NAMES = {bool: "true or false", int: "an integer", float: "a number", str: "text"}


def parse_settings[T](settings_class: type[T], table: object, prefix: str = "") -> T:
    """Returns the dataclass `settings_class`, filled from `table`, whose key is `prefix`."""
    if not isinstance(table, Mapping):
        raise MattekitError(f"{prefix} must be a table, not {table!r}")
    hints = typing.get_type_hints(settings_class)
    values = {}
    for key, value in table.items():
        name = f"{prefix}.{key}" if prefix else key
        if key not in hints:
            raise MattekitError(f"unknown key {name}; {format_suggestion(key, hints)}")
        values[key] = _parse_value(hints[key], value, name)
    return settings_class(**values)


def check_field_types(settings: Any, prefix: str) -> None:
    """Raises unless each field of the dataclass `settings` has its type."""
    for name, hint in typing.get_type_hints(type(settings)).items():
        _parse_value(hint, getattr(settings, name), f"{prefix}.{name}")


def _parse_value(hint: Any, value: Any, name: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return parse_settings(hint, value, name)
    if origin is Literal:
        if value not in arguments:
            raise MattekitError(
                f"{name} cannot be {value!r}; {format_suggestion(str(value), arguments)}"
            )
        return value
    if origin is dict:
        if not isinstance(value, Mapping):
            raise MattekitError(f"{name} must be a table, not {value!r}")
        return dict(value)
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise MattekitError(f"{name} must be a list, not {value!r}")
        hints = arguments[:1] * len(value) if arguments[-1] is Ellipsis else arguments
        if len(hints) != len(value):
            raise MattekitError(f"{name} must have {len(hints)} entries, not {len(value)}")
        return tuple(
            _parse_value(item_hint, entry, name)
            for item_hint, entry in zip(hints, value, strict=True)
        )
    if hint is float and type(value) is int:
        value = float(value)
    if type(value) is not hint or (hint is float and not math.isfinite(value)):
        raise MattekitError(f"{name} must be {_TYPE_NAMES[hint]}, not {value!r}")
    return value
