"""The Windows branch of `lock_file`, against a simulation of the documented `msvcrt.locking`."""

import errno
import runpy
import sys
from unittest.mock import Mock

import pytest

from mattekit.core import locks

IS_LOCKED = PermissionError(errno.EACCES, "Permission denied")


@pytest.fixture
def windows(monkeypatch):
    """Returns `lock_file` as Windows defines it, and the mock of `msvcrt`."""
    msvcrt = Mock()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setitem(sys.modules, "msvcrt", msvcrt)
        return runpy.run_path(locks.__file__)["lock_file"], msvcrt


def test_windows_lock_waits_beyond_ten_attempts(windows, tmp_path):
    lock_file, msvcrt = windows
    msvcrt.locking.side_effect = [IS_LOCKED] * 12 + [None]
    with lock_file(tmp_path / "a.lock", wait=True) as is_exclusive:
        assert is_exclusive
    assert [call.args[1] for call in msvcrt.locking.call_args_list] == [msvcrt.LK_NBLCK] * 13
    assert not list(tmp_path.iterdir())


def test_windows_lock_without_wait_raises(windows, tmp_path):
    lock_file, msvcrt = windows
    msvcrt.locking.side_effect = IS_LOCKED
    with pytest.raises(BlockingIOError), lock_file(tmp_path / "a.lock"):
        pass
