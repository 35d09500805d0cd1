"""Argument validation. Every failure is a MattekitError that starts with the argument's `name`."""

import difflib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from types import UnionType
from typing import Any

import numpy as np

from mattekit.core.errors import MattekitError

PathLike = str | os.PathLike[str]


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Returns a hint for an unknown `name`: the closest of `choices`, or all of them."""
    names = list(choices)
    matches = difflib.get_close_matches(name, names, n=1)
    return f"did you mean {matches[0]}?" if matches else f"choose from {', '.join(names)}"


def require(condition: bool, message: str) -> None:
    """Raises MattekitError with `message` unless `condition` holds."""
    if not condition:
        raise MattekitError(message)


def check_type(
    name: str, value: object, expected_type: type | UnionType, type_description: str
) -> None:
    """Raises unless `value` has `expected_type`, which `type_description` states for the message.

    A bool does not count as a number.
    """
    if not isinstance(value, expected_type) or (
        isinstance(value, bool) and expected_type is not bool
    ):
        raise MattekitError(f"{name}: must be {type_description}, not {type(value).__name__}")


def check_flags(**flags: object) -> None:
    for name, value in flags.items():
        check_type(name, value, bool, "True or False")


def check_callbacks(**callbacks: object) -> None:
    """Raises unless each keyword argument is callable."""
    for name, value in callbacks.items():
        require(callable(value), f"{name}: must be a function, not {type(value).__name__}")


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    """Raises unless `value` is one of `choices`, and suggests the closest."""
    check_type(name, value, str, f"one of {', '.join(choices)}")
    require(value in choices, f"{name} {value}: is unknown; {format_suggestion(value, choices)}")


def to_path(name: str, value: PathLike) -> Path:
    check_type(name, value, str | os.PathLike, "a path")
    require("\0" not in os.fspath(value), f"{name}: a path cannot contain a null character")
    return Path(value)


def to_list(value: Any) -> list[Any]:
    """Normalises one item, an iterable of items or None to a list."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return list(value) if is_collection else [] if value is None else [value]


def parse_pixels(name: str, value: object, pattern: str, separator: str = ",") -> tuple[int, ...]:
    """Parses pixel coordinates or sizes, rounded to integers.

    Args:
        name: The argument's name, for the error message.
        value: A sequence of numbers, or a string of numbers joined by `separator`.
        pattern: The expected fields, such as "X,Y".
    """
    parts = value.lower().split(separator) if isinstance(value, str) else value
    if isinstance(parts, list | tuple) or (isinstance(parts, np.ndarray) and parts.ndim == 1):
        with suppress(ValueError, OverflowError):
            numbers = [round(float(part)) for part in parts if isinstance(part, str | Real)]
            if len(numbers) == len(parts) == len(pattern.split(separator)):
                return tuple(numbers)
    raise MattekitError(f"{name} {str(value)[:40]}: must be {pattern}, in pixels")
