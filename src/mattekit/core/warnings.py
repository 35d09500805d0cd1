"""Warnings: what a user should know about a result that was still produced."""

import os
import warnings
from pathlib import Path


class MattekitWarning(UserWarning):
    """Its text is `name`, such as that of a file, and then `cause`."""

    def __init__(self, name: object, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = str(name), cause

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}"


class EmptyResultWarning(MattekitWarning):
    """The result holds no subject."""


class InformationLossWarning(MattekitWarning):
    """The result lacks part of the input, such as further frames, bit depth or metadata."""


class SkippedInputWarning(MattekitWarning):
    """An input directory holds media that were not processed."""


def emit_warning(warning: MattekitWarning) -> None:
    """Passes `warning` to `warnings.warn`, attributed to the code that called mattekit."""
    warnings.warn(warning, skip_file_prefixes=(f"{Path(__file__).parents[1]}{os.sep}",))
