"""Cuts subjects out of photos, and trains and scores the models that do it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# First, so that telemetry is off before any module or library imports ONNX Runtime.
from mattekit import runtime  # noqa: F401
from mattekit.adaptation.api import adapt, label
from mattekit.batch.api import cutout_files
from mattekit.core.errors import MattekitError
from mattekit.core.warnings import (
    EmptyResultWarning,
    InformationLossWarning,
    MattekitWarning,
    SkippedInputWarning,
)
from mattekit.matting.matter import Matter, cutout, matte
from mattekit.training.api import load_network, register_network, train

if TYPE_CHECKING:
    from mattekit.evaluation import evaluate

__version__ = "0.3.0"
__all__ = [
    "EmptyResultWarning",
    "InformationLossWarning",
    "MattekitError",
    "MattekitWarning",
    "Matter",
    "SkippedInputWarning",
    "adapt",
    "cutout",
    "cutout_files",
    "evaluate",
    "label",
    "load_network",
    "matte",
    "register_network",
    "train",
]
_SUBMODULES = ("data", "evaluation", "networks", "video")


def __getattr__(name: str) -> Any:
    """Imports a public submodule on first use, since some need PyTorch or PyAV."""
    if name == "evaluate":
        return import_module(f"{__name__}.evaluation").evaluate
    if name not in _SUBMODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
