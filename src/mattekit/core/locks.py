"""Lock files that the operating system releases when their process ends, however it ends."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_UNSUPPORTED_ERRORS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP}


@contextmanager
def lock_file(path: Path, wait: bool = False) -> Iterator[bool]:
    """Holds a lock file against other threads and processes, and removes it afterwards.

    Yields whether the lock is exclusive, which is False on a file system without locks.

    Args:
        path: The lock file.
        wait: Whether to wait for another holder, instead of raising BlockingIOError.
    """
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            exclusive = _acquire_lock(descriptor, wait)
            # The last holder may have removed the file between our opening and locking it.
            if _is_same_file(path, descriptor):
                break
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)
    owner_pid = os.getpid()
    _held_descriptors.add(descriptor)
    try:
        yield exclusive
    finally:
        if os.getpid() == owner_pid:
            _held_descriptors.discard(descriptor)
            _release_lock(path, descriptor)


def _is_same_file(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except FileNotFoundError:
        return False


_held_descriptors: set[int] = set()

if sys.platform == "win32":
    import msvcrt

    def _acquire_lock(descriptor: int, wait: bool) -> bool:
        while True:  # LK_LOCK would give up after ten attempts, a second apart
            try:
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                return True
            except PermissionError as error:
                if not wait:
                    raise BlockingIOError(errno.EAGAIN, "is locked") from error
            time.sleep(0.02)

    def _release_lock(path: Path, descriptor: int) -> None:
        os.close(descriptor)
        with suppress(OSError):  # Windows refuses if the next holder has opened it
            path.unlink()

else:
    import fcntl

    def _acquire_lock(descriptor: int, wait: bool) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            if error.errno in _UNSUPPORTED_ERRORS:
                return False
            raise
        return True

    def _release_lock(path: Path, descriptor: int) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)

    def _close_inherited_locks() -> None:
        """A data loader's worker can outlive a killed trainer, and must not keep its locks."""
        while _held_descriptors:
            os.close(_held_descriptors.pop())

    os.register_at_fork(after_in_child=_close_inherited_locks)
