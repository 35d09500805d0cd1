"""Resolving a model's name or path to its file."""

from pathlib import Path

from mattekit.core.errors import MattekitError
from mattekit.core.validation import PathLike

WEIGHTS_DIRECTORY = Path(__file__).parent.parent / "weights"


def list_bundled_models() -> list[str]:
    return sorted(path.stem for path in WEIGHTS_DIRECTORY.glob("*.onnx"))


def find_model_file(model: PathLike, suffix: str) -> Path:
    """Returns the file of `model`.

    Args:
        model: A bundled model's name, a run directory, or a file, which is returned as it is.
        suffix: ".onnx" or ".safetensors".
    """
    if isinstance(model, str) and model in list_bundled_models():
        if not (WEIGHTS_DIRECTORY / f"{model}{suffix}").is_file():
            raise MattekitError(f"{model}: is bundled as ONNX only, for cutout, label and adapt")
        return WEIGHTS_DIRECTORY / f"{model}{suffix}"
    path = Path(model)
    if path.is_dir():
        if not (path / f"model{suffix}").is_file():
            raise MattekitError(f"{path}: holds no model{suffix}; it is not a finished run")
        return path / f"model{suffix}"
    if not path.is_file():
        names = ", ".join(list_bundled_models())
        raise MattekitError(f"{path}: no such file, run or bundled model (bundled: {names})")
    return path
