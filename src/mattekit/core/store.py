"""Directories that survive a kill, a full disk or a second process at any point.

Runs, adaptions, studies, label sets and composed sets all follow three rules:

1. One process writes at a time (`lock_directory`).
2. A record is written before the files that it lists, so every file is accounted for, and a
   listed file that is missing is remaining work (`write_json`, `Manifest`).
3. A file appears atomically. Files that belong together are all written before any of them is
   renamed (`stage_files`).
"""

import errno
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.files import (
    list_visible_entries,
    remove_stale_temporaries,
    reserve_temporary_path,
    translate_write_errors,
    write_bytes,
)
from mattekit.core.locks import lock_file

_DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LINE_PREFIX = b'{"version": '


@contextmanager
def lock_directory(directory: Path, subdirectories: Iterable[str] = ()) -> Iterator[None]:
    """Creates `directory` and locks it against other processes.

    Partial files of killed processes are removed from it and from its `subdirectories`.
    A full disk within the block becomes a one-line error, whichever library raises it.
    """
    is_new = not os.path.lexists(directory)
    with ExitStack() as stack:
        if is_new:
            stack.callback(_remove_if_empty, directory)
        with translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(lock_file(directory / ".lock"))
            except BlockingIOError as error:
                raise MattekitError(f"{directory}: another process is writing here") from error
        for path in (directory, *(directory / name for name in subdirectories)):
            remove_stale_temporaries(path)
        try:
            yield
        except OSError as error:
            if error.errno not in _DISK_FULL_ERRORS:
                raise
            raise MattekitError(f"{directory}: cannot be written: {format_error(error)}") from error


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def check_directory_ownership(record: Path, description: str) -> None:
    """Raises if the directory of `record` has files but no `record`, so is not `description`."""
    directory = record.parent
    if directory.exists() and list_visible_entries(directory) and not record.exists():
        raise MattekitError(f"{directory}: is neither empty nor {description}; choose another")


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    write_bytes(path, json.dumps(values, indent=1).encode())


@contextmanager
def stage_files(contents: Mapping[Path, bytes]) -> Iterator[None]:
    """Writes `contents` under hidden names, runs the block, and renames the files in order.

    The block should remove what they replace and record them. A full disk raises before it runs.
    """
    with ExitStack() as stack:
        partials = {}
        for path, content in contents.items():
            with translate_write_errors(path):
                partials[path] = stack.enter_context(reserve_temporary_path(path.parent))
                partials[path].write_bytes(content)
        yield
        for path, partial in partials.items():
            with translate_write_errors(path):
                os.replace(partial, path)


class Manifest:
    """A JSON Lines file with a row for each item. Of two rows with one key, the later applies.

    Args:
        path: The file. The caller holds a lock while it writes.
        version: The format version, with which each line begins.
        key: The field that identifies an item.
    """

    def __init__(self, path: Path, version: int, key: str = "name") -> None:
        self.path, self.version, self._key, self._offset = path, version, key, 0

    def read(self) -> dict[str, dict[str, Any]]:
        """Returns the rows by key, without their version. A truncated line is skipped."""
        self._offset = 0
        return self.read_appended()

    def read_appended(self, skip_damaged: bool = False) -> dict[str, dict[str, Any]]:
        """As `read`, from the end of the last complete line that this object has read."""
        try:
            with open(self.path, "rb") as file:
                is_truncated = file.seek(0, os.SEEK_END) < self._offset
                start, content = file.seek(0 if is_truncated else self._offset), file.read()
        except FileNotFoundError, NotADirectoryError:
            start, content = 0, b""
        except OSError as error:
            raise MattekitError(f"{self.path}: cannot be read: {format_error(error)}") from error
        self._offset, rows = start + content.rfind(b"\n") + 1, dict[str, dict[str, Any]]()
        for line in content.splitlines():
            try:
                row = json.loads(line)
                is_newer = row.pop("version") > self.version
                rows |= {} if is_newer else {row[self._key]: row}
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                has_prefix = _LINE_PREFIX.startswith(line.strip()[: len(_LINE_PREFIX)])
                if skip_damaged or (isinstance(error, json.JSONDecodeError) and has_prefix):
                    continue
                raise MattekitError(f"{self.path}: is damaged: {format_error(error)}") from error
            if is_newer:
                raise MattekitError(f"{self.path}: has a newer version; upgrade mattekit")
        return rows

    def append(self, row: Mapping[str, Any]) -> None:
        """Appends `row`. After a write error, the file has its former length."""
        with translate_write_errors(self.path):
            with self.path.open("a+b") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                separator = b"" if file.read(1) in (b"", b"\n") else b"\n"
            try:
                with self.path.open("ab") as file:
                    file.write(separator + self._encode_row(row))
            except OSError:
                os.truncate(self.path, size)
                raise

    def rewrite(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Atomically replaces all rows by `rows`."""
        write_bytes(self.path, b"".join(map(self._encode_row, rows)))

    def _encode_row(self, row: Mapping[str, Any]) -> bytes:
        return json.dumps({"version": self.version, **row}).encode() + b"\n"
