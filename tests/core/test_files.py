import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from types import SimpleNamespace

import pytest

from mattekit import MattekitError
from mattekit.core import files, locks

WRITER = """
import pathlib, sys
from mattekit.core import files
root = pathlib.Path(sys.argv[1])
with files.write_atomically(root / "a.png") as file, files.reserve_temporary_path(root) as inner:
    file.write_bytes(b"a")
    inner.mkdir()
    (inner / "frame.png").touch()
    print(flush=True)
    input()
"""


def make_failing_function(code):
    def raise_error(*arguments):
        raise OSError(code, os.strerror(code))

    return raise_error


@pytest.mark.parametrize("hard_links", [True, False])
def test_exactly_one_concurrent_exclusive_write_succeeds(tmp_path, monkeypatch, hard_links):
    if not hard_links:
        monkeypatch.setattr(os, "link", make_failing_function(errno.EPERM))
    all_written = Barrier(4)

    def write_file(content):
        try:
            with files.write_atomically(tmp_path / "a", overwrite=False) as temporary_path:
                temporary_path.write_text(content)
                all_written.wait(10)
        except files.OutputExistsError:
            return None
        return content

    with ThreadPoolExecutor(4) as pool:
        successful_writes = [content for content in pool.map(write_file, "1234") if content]
    assert successful_writes == [(tmp_path / "a").read_text()]
    assert os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize("killed", [True, False])
def test_temporary_files_are_removed_only_after_writer_exits(tmp_path, killed):
    (tmp_path / ".mine.partial").touch()
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        if killed:
            writer.kill()
            writer.wait()
        files.write_bytes(tmp_path / "b.png", b"b")
        assert len(list(tmp_path.glob("*.partial"))) == (1 if killed else 3)
        writer.communicate(None if killed else b"\n")
    assert sorted(os.listdir(tmp_path)) == [
        ".mine.partial",
        *([] if killed else ["a.png"]),
        "b.png",
    ]


def test_inputs_are_identified_by_path_where_inode_is_zero(tmp_path, monkeypatch):
    for name in "input", "output":
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("input")
    monkeypatch.setattr(Path, "stat", lambda _: SimpleNamespace(st_dev=1, st_ino=0))
    inputs = files.ProtectedInputs([tmp_path / "input"])
    inputs.check_output(tmp_path / "output", overwrite=True)
    for name in "input", "link":
        with pytest.raises(MattekitError, match="is an input"):
            inputs.check_output(tmp_path / name, overwrite=True)


def test_directory_is_listed_once_for_many_writes(tmp_path, monkeypatch):
    listed_directories = []
    monkeypatch.setattr(os, "listdir", lambda directory: listed_directories.append(directory) or [])
    for index in range(20):
        files.write_bytes(tmp_path / str(index), b"")
    assert listed_directories == [tmp_path]


def test_cleanup_keeps_temporary_files_without_lock_support(tmp_path, monkeypatch):
    monkeypatch.setattr(locks.fcntl, "flock", make_failing_function(errno.ENOLCK))
    with files.write_atomically(tmp_path / "a") as temporary_path:
        temporary_path.write_text("a")
        files.remove_stale_temporaries(tmp_path)
    assert os.listdir(tmp_path) == ["a"]
