"""`ModelConfig`: which models run, and how."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

from mattekit.core.validation import PathLike, check_choice, check_type, require
from mattekit.runtime.external import ModelInput, ModelOutput, TensorEncoding
from mattekit.runtime.session import Device, check_device
from mattekit.runtime.working_size import WorkingSize

Quality = Literal["fast", "balanced", "best"]
Subject = Literal["auto", "people", "any"]
QUALITIES: tuple[Quality, ...] = get_args(Quality)
SUBJECTS: tuple[Subject, ...] = get_args(Subject)


@dataclass(frozen=True)
class ModelConfig:
    """The validated arguments of `Matter`, which documents them."""

    model: PathLike | None = None
    quality: Quality = "balanced"
    device: Device = "cpu"
    threads: int = 0
    subject: Subject = "auto"
    model_input: ModelInput | None = None
    model_output: ModelOutput = "probability"
    model_size: int | str | None = None

    def __post_init__(self) -> None:
        check_choice("subject", self.subject, SUBJECTS)
        check_choice("quality", self.quality, QUALITIES)
        check_device(self.device)
        check_type("threads", self.threads, Integral, "an integer")
        require(self.threads >= 0, f"threads {self.threads}: cannot be negative")
        self.encoding.validate()
        if self.model is None:
            self.encoding.reject_settings("`model` is not set")
        self.parse_size()

    @property
    def encoding(self) -> TensorEncoding:
        return TensorEncoding(self.model_input, self.model_output)

    def parse_size(self) -> WorkingSize | None:
        return None if self.model_size is None else WorkingSize.parse("model_size", self.model_size)
