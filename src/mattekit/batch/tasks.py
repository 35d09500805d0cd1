"""One input of a batch with its output, and the result of processing it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mattekit.batch.naming import OutputManifest
from mattekit.core.errors import MattekitError
from mattekit.core.warnings import EmptyResultWarning, MattekitWarning

Status = Literal["new", "updated", "up to date", "outdated", "failed"]


@dataclass(frozen=True)
class CutoutTask:
    source: Path | None  # None for standard input
    target: Path | None  # None for standard output; for a video, a PNG stands for a sequence
    subdirectory: Path = Path()  # of the source, relative to the input directory
    manifest: OutputManifest | None = None  # if the output is a directory
    trimap: Path | None = None

    @property
    def source_name(self) -> str:
        return str(self.source or "standard input")


@dataclass(frozen=True)
class FileResult:
    """What a batch did with one input."""

    source: Path | None  # None for standard input
    target: Path | None  # None for standard output, or if the input got no output name
    status: Status
    error: MattekitError | None = None  # why it is outdated or has failed
    written: tuple[Path, ...] = ()  # the files that this run wrote
    warnings: tuple[MattekitWarning, ...] = ()
    uncertainty: float | None = None  # of a photo's matte, in [0, 1]
    is_fallback: bool = False  # in this run, "auto" found no people and kept the main subject

    @property
    def is_empty(self) -> bool:
        return any(isinstance(warning, EmptyResultWarning) for warning in self.warnings)
