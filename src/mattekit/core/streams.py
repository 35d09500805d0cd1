"""Standard input and output, whose failures become one-line errors."""

import io
import os
import sys

from mattekit.core.errors import MattekitError, format_error


def enable_stdout_escaping() -> None:
    """Makes stdout escape the characters that its encoding lacks, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def read_stdin() -> bytes:
    if sys.stdin is None:
        raise MattekitError("standard input: is closed")
    return sys.stdin.buffer.read()


def check_binary_stdout() -> None:
    """Raises if stdout is closed or is a terminal."""
    if sys.stdout is None:
        raise MattekitError("standard output: is closed")
    if sys.stdout.isatty():
        raise MattekitError("standard output is a terminal; redirect it, or pass -o FILE")


def write_stdout(content: str | bytes) -> None:
    """Writes and flushes `content`. After a write error, further output is discarded."""
    if sys.stdout is None:
        return
    try:
        if isinstance(content, str):
            sys.stdout.write(content)
        else:
            remaining = memoryview(content)
            while remaining:  # an unbuffered stream may accept a partial write
                remaining = remaining[sys.stdout.buffer.write(remaining) :]
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more at exit, and would print the same failure with a traceback.
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), sys.stdout.fileno())
        raise MattekitError(f"standard output: cannot be written: {format_error(error)}") from error
