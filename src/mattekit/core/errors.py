"""Exceptions for invalid input, and their one-line messages."""

from collections.abc import Callable


class MattekitError(ValueError):
    """Input that mattekit cannot use. The message is one line naming the file and the cause."""


class InputTooLargeError(MattekitError):
    """Input that exceeds a documented size limit."""


type ErrorCallback = Callable[[MattekitError], None]


def format_error(error: BaseException) -> str:
    """Returns the message of a third-party `error` as a single line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return " ".join(str(error).split()) or type(error).__name__


def wrap_file_error(name: object, error: Exception) -> MattekitError:
    """Converts an `error` raised while processing the file `name` to a one-line error."""
    if isinstance(error, MattekitError):
        return error.with_traceback(None)  # its frames would keep the photo in memory
    if isinstance(error, MemoryError):
        return MattekitError(f"{name}: needs more memory than is free")
    return MattekitError(f"{name}: failed with {type(error).__name__}: {format_error(error)}")
