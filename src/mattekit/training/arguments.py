"""What `train` and `adapt` do before importing PyTorch: convert arguments, and check for it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.extras import require_extra
from mattekit.core.validation import PathLike, check_type, to_list, to_path

TorchDevice = Literal["auto", "cpu", "cuda", "mps"]


def resolve_name_or_path(name: str, value: PathLike) -> str:
    """Makes a path object absolute. A string is unchanged, since it may be a built-in name."""
    check_type(name, value, str | os.PathLike, "a name or a path")
    return value if isinstance(value, str) else os.path.abspath(value)


def to_absolute_path(name: str, value: PathLike | None) -> str | None:
    return None if value is None else os.path.abspath(to_path(name, value))


def make_path_entries(
    name: str, paths: PathLike | Sequence[PathLike] | None
) -> list[dict[str, Any]]:
    """Returns a recipe's `{"path": ...}` entries for one or more directories."""
    return [{"path": to_absolute_path(name, path)} for path in to_list(paths) if path is not None]


def merge_overrides(
    overrides: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns `overrides`, updated with the `options` that are not None. Keys are dotted."""
    overrides = {} if overrides is None else overrides
    check_type("overrides", overrides, Mapping, 'a dict such as {"data.size": 256}')
    for key in overrides:
        check_type("a key of overrides", key, str, "a string")
    return {**overrides, **{key: value for key, value in options.items() if value is not None}}


@contextmanager
def guard_pytorch_use(feature: str) -> Iterator[None]:
    """Requires the [train] extra for `feature`, and converts OSError to `MattekitError`."""
    require_extra("train", feature)
    try:
        yield
    except OSError as error:
        raise MattekitError(f"{error.filename or 'PyTorch'}: {format_error(error)}") from error
