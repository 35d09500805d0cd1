"""An adaption's directory, and its record of the job and the outcome. See docs/formats.md."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mattekit.adaptation.teacher_pass import CACHE_PARTS, LabelledFrame
from mattekit.core.files import read_json
from mattekit.core.settings import parse_settings
from mattekit.core.store import check_directory_ownership, lock_directory, write_json

ADAPTION_VERSION = 2


@dataclass(frozen=True)
class Verdict:
    adapted: bool = False  # when false, the adaption's model is the starting one
    summary: str = ""  # empty until the job has finished
    against: str = ""  # "check" or "teacher"; empty if there were no validation photos
    count: int = 0  # of the validation photos
    before: float = 0.0  # MAD of the starting model
    after: float = 0.0  # MAD of the adapted model
    steps: int = 0


@dataclass
class AdaptionRecord:
    version: int = ADAPTION_VERSION
    job: dict[str, Any] = field(default_factory=dict)  # the values that a resume must repeat
    start_digest: str = ""  # of the starting weights, which an upgrade replaces if they are bundled
    photos: tuple[LabelledFrame, ...] = ()
    training_minutes: float = 0.0  # 0 until the training set is written
    verdict: Verdict = field(default_factory=Verdict)


class AdaptionDirectory:
    """The paths of an adaption's files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record, self.report = path / "adaption.json", path / "report.html"
        self.onnx, self.weights = path / "model.onnx", path / "model.safetensors"
        self.cache, self.training_set = path / "teacher", path / "lessons"
        self.training = path / "training"

    @contextmanager
    def open_locked(self) -> Iterator[AdaptionRecord]:
        """Locks the directory and yields its record, which is empty for a new adaption."""
        check_directory_ownership(self.record, "an adaption")
        with lock_directory(self.path, [f"teacher/{part}" for part in CACHE_PARTS]):
            stored = read_json(self.record, ADAPTION_VERSION) if self.record.exists() else {}
            yield parse_settings(AdaptionRecord, stored)

    def write_record(self, record: AdaptionRecord) -> None:
        write_json(self.record, asdict(record))
