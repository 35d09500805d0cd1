"""Fault injection: interrupts a command at each of its writes, by a kill or a full disk."""

import errno
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from mattekit.core import files


def snapshot_directory(directory):
    """Maps the relative path of every file under `directory`, hidden or not, to its bytes."""
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def find_temporary_files(directory):
    return [name for name in snapshot_directory(directory) if name.endswith((".partial", ".lock"))]


@contextmanager
def intercept_writes(hook, directory):
    """Calls `hook(allocates_space)` before each write, rename or removal under `directory`."""
    write, open_file, replace, unlink = Path.write_bytes, Path.open, os.replace, Path.unlink

    def is_intercepted(path):
        return Path(path).absolute().is_relative_to(Path(directory).absolute())

    def write_with_hook(path, content):
        if is_intercepted(path):
            write(path, content[: len(content) // 2])
            hook(True)
        return write(path, content)

    def open_with_hook(path, mode="r", *arguments, **options):
        if mode == "ab" and is_intercepted(path):
            hook(True)
        return open_file(path, mode, *arguments, **options)

    def replace_with_hook(source, path):
        if is_intercepted(path):
            hook(False)
        replace(source, path)

    def unlink_with_hook(path, missing_ok=False):
        if is_intercepted(path) and path.exists() and not path.name.endswith((".partial", ".lock")):
            hook(False)
        unlink(path, missing_ok)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_with_hook)
        patch.setattr(Path, "open", open_with_hook)
        patch.setattr(os, "replace", replace_with_hook)
        patch.setattr(Path, "unlink", unlink_with_hook)
        yield


def restore_snapshot(directory, state):
    shutil.rmtree(directory, ignore_errors=True)
    for name, content in state.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_bytes(content)
    files._remove_stale_temporaries_once.cache_clear()  # as in a new process


def simulate_kills(command, directory, allocation_filter=(True, False)):
    """Restores `directory` to each state in which a kill could leave it, yielding after each."""
    states = []
    with intercept_writes(
        lambda allocates: states.append((allocates, snapshot_directory(directory))), directory
    ):
        result = command()
    assert result.code == 0, result.err
    assert len(states) > 5
    for allocates, state in states:
        if allocates in allocation_filter:
            restore_snapshot(directory, state)
            yield


def simulate_full_disks(command, directory):
    """Runs `command` with space for 0, 1, 2, … writes, yielding after each failure."""
    initial_state = snapshot_directory(directory)
    for write_limit in range(1000):
        writes = []

        def hook(allocates_space, write_limit=write_limit, writes=writes):
            if not allocates_space:
                return
            writes.append(None)
            if len(writes) > write_limit:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        restore_snapshot(directory, initial_state)
        with intercept_writes(hook, directory):
            result = command()
        if len(writes) <= write_limit:
            assert (result.code, write_limit > 2) == (0, True), result.err
            return
        assert (result.code, "No space left" in result.err) == (1, True), result.err
        assert not find_temporary_files(directory)
        yield
