"""Reading a PyTorch checkpoint without running any code from it."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch

from mattekit.core.errors import MattekitError, format_error
from mattekit.networks.importers.importer import StateDict
from mattekit.networks.importers.legacy_format import convert_to_zip


def read_checkpoint(path: Path) -> StateDict:
    """Returns the state dict on the CPU, without a `state_dict` wrapper or `module.` prefix."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            is_zip = file.peek(2).startswith(b"PK")
            archive = file if is_zip else convert_to_zip(file.read())
            content = torch.load(archive, map_location="cpu", weights_only=True)
    except Exception as error:  # a corrupt pickle or archive can raise any exception
        raise MattekitError(f"{path}: {_describe_error(error)}") from error
    state = content.get("state_dict", content) if isinstance(content, Mapping) else None
    if not (state and isinstance(state, Mapping) and all(map(_is_named_tensor, state.items()))):
        raise MattekitError(f"{path}: contains no named tensors, at the top or under state_dict")
    return {key.removeprefix("module."): tensor.detach() for key, tensor in state.items()}


def _is_named_tensor(item: tuple[object, object]) -> bool:
    key, value = item
    is_dense = (
        isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_meta
    )
    return isinstance(key, str) and is_dense


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"cannot be read: {format_error(error)}"
    if match := re.search(r"GLOBAL ([\w.]+)", str(error)):
        return (
            f"contains {match[1]} besides tensors, and loading that could run code; "
            "if you trust the file, save its state_dict alone, as docs/importing.md shows"
        )
    return "is not a PyTorch checkpoint of tensors, or is corrupt"
