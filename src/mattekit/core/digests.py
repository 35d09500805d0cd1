"""Detecting changed files, first by their status and then by their content."""

import hashlib
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from mattekit.core.files import compute_short_digest


def get_file_stamp(path: Path) -> str:
    """Returns text that changes when `path` is written, even if its mtime is then restored."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def compute_file_digest(path: Path) -> str:
    """Returns the short digest of `path`, or "" if it is unreadable or a pipe."""
    try:
        return _hash_file(path, get_file_stamp(path)) if os.path.isfile(path) else ""
    except OSError:
        return ""


def combine_digests(texts: Iterable[str]) -> str:
    """Returns one short digest for the sequence `texts`."""
    return compute_short_digest(os.fsencode(" ".join(texts)))


@lru_cache(maxsize=256)
def _hash_file(path: Path, stamp: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
