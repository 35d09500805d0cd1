"""Networks stored as safetensors files, which contain no code."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.files import write_bytes
from mattekit.core.validation import PathLike
from mattekit.networks import catalogue
from mattekit.networks.base import Network
from mattekit.runtime.bundled import find_model_file
from mattekit.runtime.description import ModelDescription

_OPTIONAL_PREFIXES = ("soft_head.", "branch.")


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """Atomically writes `tensors` and `metadata` to the safetensors file `path`."""
    contiguous = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, save(contiguous, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Returns the tensors and the metadata of the safetensors file `path`."""
    try:
        with safe_open(path, "pt") as file:  # type: ignore[no-untyped-call, unused-ignore]
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise MattekitError(f"{path}: is not a safetensors file: {format_error(error)}") from error


def save_network(
    network: Network, description: ModelDescription, path: Path, half: bool = False
) -> None:
    """Writes the weights with `description`. `half` stores matrices in 16 bits."""
    tensors = {
        name: tensor.half() if half and tensor.ndim > 1 and tensor.numel() > 256 else tensor
        for name, tensor in network.state_dict().items()
    }
    write_tensors(path, tensors, description.to_metadata())


def load_tensors(network: Network, tensors: dict[str, Tensor], path: Path) -> None:
    """Loads `tensors`, which were read from `path`. All names and shapes must match."""
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    for name in sorted(shapes.keys() | tensors.keys()):
        if name not in tensors or shapes.get(name) != tensors[name].shape:
            raise MattekitError(
                f"{path}: contains another network; the first mismatched tensor is {name}"
            )
    network.load_state_dict(tensors)


def load_initial_weights(network: Network, model: str) -> None:
    """Loads the weights of a run or bundled model as the starting point of training.

    The soft-region head and a refiner's transformer may be missing from either side.
    """
    path = find_model_file(model, ".safetensors")
    stored, initial = read_tensors(path)[0], network.state_dict()
    optional = {name for name in stored | initial if name.startswith(_OPTIONAL_PREFIXES)}
    tensors = {name: stored[name] for name in stored if name in initial or name not in optional}
    defaults = {name: initial[name] for name in optional & initial.keys()}
    load_tensors(network, defaults | tensors, path)


def get_imported_settings(model: str, name: object) -> dict[str, Any]:
    """Returns the settings that network `name` needs to start from `model`, if it was imported."""
    try:
        path = find_model_file(model, ".safetensors")
        with safe_open(path, "pt") as file:  # type: ignore[no-untyped-call, unused-ignore]
            stored = ModelDescription.from_metadata(file.metadata(), path).network
    except MattekitError, SafetensorError, OSError:
        return {}  # a resumed run needs no file; `load_initial_weights` reports its errors
    if stored.get("name") != name or not stored.get("as_released"):
        return {}
    return {key: stored[key] for key in ("as_released", "shared") if key in stored}


def interpolate_weights(network: Network, tensors: dict[str, Tensor], fraction: float) -> None:
    """Interpolates weights and norm statistics towards `tensors` by `fraction`, in [0, 1]."""
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point() and name in tensors:
            tensor.lerp_(tensors[name].to(tensor), fraction)


def load_network(model: PathLike) -> tuple[Network, ModelDescription]:
    """Loads a run, a `.safetensors` file or a bundled model, in evaluation mode."""
    path = find_model_file(model, ".safetensors")
    if path.suffix == ".onnx":
        raise MattekitError(f"{path}: ONNX cannot be trained; name its run or .safetensors file")
    tensors, metadata = read_tensors(path)
    description = ModelDescription.from_metadata(metadata, path)
    try:
        network = catalogue.build_from_settings(description.network, pretrained=False)
    except MattekitError as error:
        raise MattekitError(f"{path}: {error}") from error
    load_tensors(network, tensors, path)
    return network.eval(), description
