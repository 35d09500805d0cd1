"""The manifest of an output directory: which input owns which output name.

An output is named after its input's stem. Inputs that share a stem keep their suffix and, if
needed, get a number: `a`, `a-jpg`, `a-jpg-2`. The manifest holds digests instead of names, so a
directory that is passed on reveals no path. docs/formats.md gives its format.
"""

import os
import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from mattekit.core.digests import combine_digests, compute_file_digest
from mattekit.core.files import translate_write_errors
from mattekit.core.locks import lock_file
from mattekit.core.store import Manifest
from mattekit.core.validation import require

MANIFEST_NAME = ".mattekit-names.jsonl"
MANIFEST_VERSION = 2
_LOCK_NAME = f".{1:032x}.lock"  # a name that `remove_stale_temporaries` removes
type Record = dict[str, Any]


class _Entry(NamedTuple):
    """A line of the manifest, by its stored keys. The strings are digests."""

    output: str  # of the output's name, without suffix
    variant: int  # see `_format_variant`
    folder: str  # of the input's directory, relative to the output directory
    file: str  # of the input's file name
    content: str  # of the input's bytes
    notes: dict[str, Record]  # the caller's record of each output, by suffix


class OutputManifest:
    """The manifest of `directory`, which need not exist. Safe across threads and processes."""

    def __init__(self, directory: Path) -> None:
        self._directory, real_path = directory, os.path.realpath(directory)
        self._manifest = Manifest(directory / MANIFEST_NAME, MANIFEST_VERSION, key="output")
        self._hash_directory = cache(lambda parent: _hash_relative_path(parent, real_path))
        self._entries: dict[str, _Entry] = {}
        self._thread_lock = threading.Lock()
        self._read_new_entries()
        self._initial_entries = dict(self._entries)

    def assign_names(
        self,
        sources: Sequence[Path],
        existing_names: Iterable[str],
        is_copy_of: Callable[[Path, str], bool] | None = None,
    ) -> list[str]:
        """Returns an output name, without suffix, for each source. They differ on any file system.

        A source gets the name recorded for its path; else that recorded for its file name and
        content, since it has moved; else the first name that no other input owns.

        Args:
            sources: All inputs of this run.
            existing_names: The outputs in the directory. The name of a deleted one is free.
            is_copy_of: Returns whether an output that the manifest lacks holds a copy of a source.
        """
        names, taken = dict[int, str](), set[str]()
        existing = set(map(_hash_name, existing_names))
        owned = existing & self._entries.keys()
        stem_counts = Counter(_hash_name(source.stem) for source in sources)
        entries_by_file = defaultdict[str, list[_Entry]](list)
        for entry in reversed(self._entries.values()):
            entries_by_file[entry.file].append(entry)

        def list_recorded_names(source: Path, has_moved: bool = False) -> Iterator[str]:
            directory, file = self._locate_source(source)
            for entry in entries_by_file[file]:
                is_copy = has_moved and entry.content == (compute_file_digest(source) or None)
                if is_copy or entry.folder == directory:
                    yield _format_variant(source, entry.variant)

        def list_copies(source: Path) -> Iterator[str]:
            variants = (_format_variant(source, number) for number in count(1))
            for name in (
                source.stem,
                *takewhile(lambda name: _hash_name(name) in existing, variants),
            ):
                if is_copy_of and _hash_name(name) not in owned and is_copy_of(source, name):
                    yield name

        def list_free_names(source: Path, numbers: Iterable[int]) -> Iterator[str]:
            variants = (_format_variant(source, number) for number in numbers)
            return (name for name in variants if _hash_name(name) not in owned)

        def assign_first(list_names: Callable[[Path], Iterable[str]]) -> list[int]:
            assigned = []
            for index, source in enumerate(sources):
                for name in () if index in names else list_names(source):
                    if _hash_name(name) not in taken:
                        names[index] = name
                        taken.add(_hash_name(name))
                        assigned.append(index)
                        break
            return assigned

        assign_first(list_recorded_names)
        for index in assign_first(lambda source: list_recorded_names(source, has_moved=True)):
            with self.lock_entry(sources[index], names[index]) as write_entry:
                write_entry(self._entries[_hash_name(names[index])].notes)
        assign_first(list_copies)
        assign_first(
            lambda source: list_free_names(
                source, [0] if stem_counts[_hash_name(source.stem)] == 1 else []
            )
        )
        assign_first(lambda source: list_free_names(source, count(1)))
        return [names[index] for index in range(len(sources))]

    def get_records(self, name: str, source: Path | None = None) -> dict[str, Record]:
        """Returns the records of the output `name` by suffix, unless `source` does not own it."""
        entry = self._entries.get(_hash_name(name))
        return entry.notes if entry and (not source or self._is_owner(source, entry)) else {}

    @contextmanager
    def lock_entry(self, source: Path, name: str) -> Iterator[Callable[[dict[str, Record]], None]]:
        """Locks the manifest, and yields a function that records `source` as the owner of `name`.

        That function merges its argument into `get_records`. Raises if a concurrent run has given
        the name to another input.
        """
        key = _hash_name(name)
        variant = next(number for number in count() if _format_variant(source, number) == name)
        identity = key, variant, *self._locate_source(source), compute_file_digest(source)

        def write_entry(records: dict[str, Record]) -> None:
            entry = _Entry(*identity, self.get_records(name, source) | records)
            if entry != self._entries.get(key):
                self._manifest.append(entry._asdict())
                self._read_new_entries()

        with self._thread_lock, translate_write_errors(self._manifest.path):
            self._directory.mkdir(parents=True, exist_ok=True)
            with lock_file(self._directory / _LOCK_NAME, wait=True):
                self._read_new_entries()
                entry = self._entries.get(key)
                is_unchanged = entry == self._initial_entries.get(key)
                require(
                    entry is None or is_unchanged or self._is_owner(source, entry),
                    f"{source}: a concurrent run gave the name {name} to another input; run again",
                )
                yield write_entry

    def record_owner(self, source: Path, name: str) -> None:
        """Records that the output `name` belongs to `source`."""
        with self.lock_entry(source, name) as write_entry:
            write_entry({})

    def _read_new_entries(self) -> None:
        for key, row in self._manifest.read_appended(skip_damaged=True).items():
            if row.keys() == set(_Entry._fields):
                self._entries[key] = _Entry(**row)

    def _locate_source(self, source: Path) -> tuple[str, str]:
        file_name = unicodedata.normalize("NFC", source.name)
        return self._hash_directory(source.parent), combine_digests([file_name])

    def _is_owner(self, source: Path, entry: _Entry) -> bool:
        return (entry.folder, entry.file) == self._locate_source(source)


def normalise_file_name(name: str) -> str:
    """Returns text that is equal for all names that some file system treats as one."""
    return unicodedata.normalize("NFC", name).casefold()


def _hash_name(name: str) -> str:
    return combine_digests([normalise_file_name(name)])


def _format_variant(source: Path, number: int) -> str:
    """Returns `a`, `a-jpg`, `a-jpg-2` and so on, for `number` from 0."""
    if number == 0:
        return source.stem
    return f"{source.stem}-{source.suffix[1:]}" + (f"-{number}" if number > 1 else "")


def _hash_relative_path(directory: Path, start: str) -> str:
    path = os.path.realpath(directory)
    if os.path.splitdrive(path)[0] == os.path.splitdrive(start)[0]:
        path = os.path.relpath(path, start)
    return combine_digests([unicodedata.normalize("NFC", Path(path).as_posix())])
