"""Checks for the optional extras, without importing them."""

from importlib.util import find_spec

from mattekit.core.validation import require

_MODULES_BY_EXTRA = {
    "psd": ["psd_tools"],
    "train": ["torch", "timm", "accelerate", "onnx"],
    "video": ["av"],
    "web": ["fastapi", "uvicorn", "python_multipart"],
}


def has_extra(extra: str) -> bool:
    """Returns whether the modules of `extra` are installed."""
    return all(map(find_spec, _MODULES_BY_EXTRA[extra]))


def require_extra(extra: str, feature: str) -> None:
    """Raises an error that names `feature` unless `extra` is installed."""
    hint = f"pip install '.[{extra}]' in a clone"
    require(has_extra(extra), f"{feature} needs the [{extra}] extra: {hint}")
