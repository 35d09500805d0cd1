"""Comparing an existing output with its record in the manifest, and recording a new one.

docs/formats.md lists the keys of a record.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mattekit.batch.migration import upgrade_record
from mattekit.batch.naming import OutputManifest, Record
from mattekit.batch.tasks import CutoutTask
from mattekit.core.digests import combine_digests, compute_file_digest, get_file_stamp
from mattekit.core.errors import MattekitError
from mattekit.core.files import read_bytes
from mattekit.core.validation import require
from mattekit.formats.reading import Photo, read_photo

FRAME_NUMBER = re.compile(r"_\d{6,}$")  # ends the stem of a video's frame


class Inspection(NamedTuple):
    record: Record
    outdated_cause: str | None = None  # None if the output is up to date
    is_edited: bool = False


class OutputTracker:
    """The record of one task's output. Create it before the task's inputs are read.

    Args:
        task: A task that has a manifest.
        settings: The result of `describe_settings`.
        legacy_digests: The result of `compute_legacy_digests`.
    """

    def __init__(
        self, task: CutoutTask, settings: dict[str, Any], legacy_digests: set[str]
    ) -> None:
        assert task.manifest and task.source and task.target
        self._manifest, self._source, self._target = task.manifest, task.source, task.target
        self._settings, self._legacy_digests = settings, legacy_digests
        self._inputs = [task.source, task.trimap] if task.trimap else [task.source]
        self._input_stamps = [*map(get_file_stamp, self._inputs)]
        self._input_digest: str | None = None
        self._inspected_stamps: dict[Path, str] = {}
        self._record: Record = {}

    def inspect_output(self, paths: Sequence[Path]) -> Inspection | None:
        """Compares the existing output files `paths` with their record. None if either is missing.

        Files are read only if their size or times have changed.
        """
        record = self._get_record()
        if not (record and paths):
            return None
        for path in self._inputs:
            if not os.access(path, os.R_OK):
                read_bytes(path)  # raises an error that names the cause
        self._inspected_stamps = {path: get_file_stamp(path) for path in paths}
        stamp = combine_digests([*self._input_stamps, *self._inspected_stamps.values()])
        are_regular = all(map(os.path.isfile, self._inputs))
        if are_regular and (record.get("stamp"), record.get("settings")) == (stamp, self._settings):
            return Inspection(record)

        digests = [*map(compute_file_digest, paths)]
        self._record = record = _resolve_record(record, digests)
        if isinstance(record.get("settings"), str) and record["settings"] in self._legacy_digests:
            record["settings"] = self._settings
        recorded = set(record.get("outputs", ()))
        changed = [
            path for path, digest in zip(paths, digests, strict=True) if digest not in recorded
        ]
        if not recorded:
            return None
        output_count = len(record["outputs"])
        present_count = sum(  # a file with a higher frame number does not replace a missing one
            path == self._target or 0 < int(path.stem.rpartition("_")[2]) <= output_count
            for path in paths
        )
        if present_count < output_count:
            cause = f"has {present_count} of its {output_count} frames"
        elif damaged := next((path for path in changed if not _is_decodable(path)), None):
            cause = "is damaged" if damaged == self._target else f"{damaged.name} is damaged"
        elif not are_regular or record.get("inputs") != self.hash_inputs():
            cause = f"{' or '.join(map(str, self._inputs))} has changed"
        elif record.get("settings") != self._settings:
            cause = _describe_changes(record.get("settings"), self._settings)
        else:
            with suppress(MattekitError), self._lock_record() as write_record:  # may be read-only
                write_record(record | {"stamp": stamp})
            return Inspection(record)
        return Inspection(record, cause, not all(map(_is_truncated, changed)))

    def hash_inputs(self) -> str:
        """Returns the digest of the photo and its trimap, as they were at the first call."""
        if self._input_digest is None:
            self._input_digest = combine_digests(map(compute_file_digest, self._inputs))
        return self._input_digest

    def check_unmodified(self) -> None:
        """Raises if an output file has changed since `inspect_output`."""
        for path, stamp in self._inspected_stamps.items():
            require(get_file_stamp(path) == stamp, f"{path}: changed during this run, and is kept")

    def record_output(
        self,
        digests: dict[Path, str],
        values: dict[str, Any],
        check_target: Callable[[], None] = lambda: None,
        write_files: Callable[[], None] = lambda: None,
    ) -> None:
        """Writes files under the manifest's lock, so that they are recognised even after a kill.

        Args:
            digests: The digest of each file.
            values: Further keys of the record.
            check_target: Raises if the files must not be written.
            write_files: Writes them, unless they exist already.
        """
        record = {"inputs": self.hash_inputs(), "settings": self._settings, **values}
        record["outputs"] = [*digests.values()]
        with self._lock_record() as write_record:
            check_target()
            write_record((self._record or self._get_record()) | {"stamp": "", "pending": record})
            write_files()
            stamps = [*self._input_stamps, *map(get_file_stamp, digests)]
            write_record(record | {"stamp": combine_digests(stamps)})

    def _get_record(self) -> Record:
        return self._manifest.get_records(self._target.stem, self._source).get(
            self._target.suffix, {}
        )

    @contextmanager
    def _lock_record(self) -> Iterator[Callable[[Record], None]]:
        with self._manifest.lock_entry(self._source, self._target.stem) as write_entry:
            yield lambda record: write_entry({self._target.suffix: record})


def classify_file(manifest: OutputManifest, path: Path) -> str | None:
    """Returns "result" or "edited result" if `manifest` lists the name of `path`, or else None."""
    for name in path.stem, FRAME_NUMBER.sub("", path.stem):
        record = manifest.get_records(name).get(path.suffix, {})
        if record and (name == path.stem or "uncertainty" not in record):
            digest = compute_file_digest(path)
            is_known = digest in _resolve_record(record, [digest]).get("outputs", ())
            # Version 1 stored no digest for a single frame.
            return "result" if is_known or "frames" in record else "edited result"
    return None


def read_result(path: Path) -> Photo:
    """Decodes the output file `path`. Of a PSD, it reads the composite image."""
    if path.suffix.lower() == ".psd":
        from mattekit.formats.psd import read_composite

        return read_composite(path)
    return read_photo(path)


def _resolve_record(record: Record, digests: list[str]) -> Record:
    """Returns the record of an interrupted write if the files match it, or else the earlier one."""
    pending = record.get("pending")
    if isinstance(pending, dict) and pending["outputs"] == digests:
        return dict(pending)
    return {
        key: value for key, value in upgrade_record(record, digests).items() if key != "pending"
    }


def _is_decodable(path: Path) -> bool:
    try:
        read_result(path)
    except Exception:  # the PSD reader raises many types
        return False
    return True


def _is_truncated(path: Path) -> bool:
    """An undecodable TIFF or PSD does not count: it may be an editor's unsupported variant."""
    content = read_bytes(path)
    if content.startswith(b"\x89PNG"):
        return b"IEND" not in content
    if content.startswith(b"RIFF"):
        return len(content) < 8 + int.from_bytes(content[4:8], "little")
    return not content or (content.startswith(b"\xff\xd8") and not _is_decodable(path))


def _describe_changes(stored: object, current: dict[str, Any]) -> str:
    if not isinstance(stored, dict) or stored.get("version") != current["version"]:
        return "was made with other options or models, or by another release"
    names = sorted(name for name in stored | current if stored.get(name) != current.get(name))
    return f"was made with another value of {', '.join(f'`{name}`' for name in names)}"
