"""Atomic file writes, and file reads that raise one-line errors."""

import functools
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.locks import lock_file

_TEMPORARY_PATTERN = re.compile(r"(\.[0-9a-f]{32})\.(?:partial|lock)")


class OutputExistsError(MattekitError):
    """An output path that exists while overwriting is disabled."""


def _make_exists_error(path: Path) -> OutputExistsError:
    return OutputExistsError(f"{path}: already exists; set `overwrite=True` to replace it")


@contextmanager
def write_atomically(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yields a temporary path, and renames it to `path` if the block succeeds.

    Args:
        path: The destination. Missing parent directories are created.
        overwrite: If false, raises OutputExistsError when `path` exists before or after the
            block, so exactly one of several concurrent writers succeeds.
    """
    if not overwrite and os.path.lexists(path):
        raise _make_exists_error(path)
    with translate_write_errors(path), reserve_temporary_path(path.parent) as temporary_path:
        yield temporary_path
        if overwrite:
            os.replace(temporary_path, path)
        else:
            rename_if_absent(temporary_path, path)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Converts an OSError in the block to a MattekitError that names `path`."""
    try:
        yield
    except OSError as error:
        raise MattekitError(f"{path}: cannot be written: {format_error(error)}") from error


@contextmanager
def reserve_temporary_path(directory: Path) -> Iterator[Path]:
    """Yields an unused hidden path in `directory`, and removes that file or directory afterwards.

    A lock file marks the path as in use. If its process is killed, the next process that writes
    to `directory` removes both.
    """
    directory.mkdir(parents=True, exist_ok=True)
    _remove_stale_temporaries_once(directory.absolute())
    name = f".{uuid.uuid4().hex}"
    temporary_path = directory / f"{name}.partial"
    with lock_file(directory / f"{name}.lock", wait=True):
        try:
            yield temporary_path
        finally:
            remove_paths(temporary_path)


def rename_if_absent(source: Path, path: Path) -> None:
    """Atomically renames `source` to `path`, or raises OutputExistsError if `path` exists."""
    try:
        os.link(source, path)
    except FileExistsError:
        raise _make_exists_error(path) from None
    except OSError:  # FAT, exFAT and some network shares have no hard links
        with lock_file(path.with_name(f".{uuid.UUID(int=0).hex}.lock"), wait=True):
            if os.path.lexists(path):
                raise _make_exists_error(path) from None
            os.replace(source, path)
    else:
        source.unlink()


def remove_stale_temporaries(directory: Path) -> None:
    """Removes the temporary paths in `directory` whose processes were killed."""
    try:
        names = {
            match[1]
            for name in os.listdir(directory)
            if (match := _TEMPORARY_PATTERN.fullmatch(name))
        }
    except OSError:
        return
    for name in names:
        # An error means that the writer is running, or that another user owns the files.
        with (
            suppress(OSError, MattekitError),
            lock_file(directory / f"{name}.lock") as is_exclusive,
        ):
            if is_exclusive:
                remove_paths(directory / f"{name}.partial")


# Listing the directory before each write would take time quadratic in the number of files.
_remove_stale_temporaries_once = functools.lru_cache(maxsize=4096)(remove_stale_temporaries)


def remove_paths(*paths: Path) -> None:
    """Removes files or directory trees in the given order, ignoring missing ones."""
    for path in paths:
        with translate_write_errors(path):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def list_visible_entries(directory: Path) -> list[Path]:
    """Returns the entries of `directory` sorted by name, except hidden ones."""
    try:
        entries = sorted(directory.iterdir())
    except OSError as error:
        raise MattekitError(f"{directory}: cannot be listed: {format_error(error)}") from error
    return [path for path in entries if not path.name.startswith(".") and path.name != "__MACOSX"]


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise MattekitError(f"{path}: cannot be read: {format_error(error)}") from error


def compute_short_digest(content: bytes) -> str:
    """Returns the first 16 hexadecimal digits of the SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()[:16]


def read_json(path: Path, max_version: int) -> dict[str, Any]:
    """Reads the JSON object at `path`, whose `version` must not exceed `max_version`."""
    try:
        record = json.loads(read_bytes(path))
        if record["version"] <= max_version:
            return dict(record)
    except MattekitError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise MattekitError(f"{path}: is damaged: {format_error(error)}") from error
    raise MattekitError(f"{path}: has version {record['version']}; upgrade mattekit")


def write_bytes(path: Path, content: bytes, overwrite: bool = True) -> None:
    """Writes `content` to `path`, as `write_atomically` does."""
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_bytes(content)


class ProtectedInputs:
    """Input files, which must not be overwritten through any path or link."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._identities = {_get_file_identity(path) for path in paths} - {None}

    def check_output(self, path: Path, overwrite: bool) -> None:
        """Raises if `path` is an input, is a directory, or exists while `overwrite` is false."""
        if _get_file_identity(path) in self._identities:
            raise MattekitError(
                f"{path}: is an input, and is never overwritten; choose another name"
            )
        if os.path.isdir(path):
            raise MattekitError(f"{path}: is a directory, and a file would be written there")
        if os.path.lexists(path) and not overwrite:
            raise _make_exists_error(path)


def _get_file_identity(path: Path) -> tuple[int, int] | str | None:
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    # `st_ino` identifies a file only if nonzero. Some Windows file systems always report 0.
    if status.st_ino:
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))
