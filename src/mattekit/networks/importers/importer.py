"""The mapping between a published checkpoint and mattekit's implementation of its network."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from mattekit.runtime.description import InferenceMode

StateDict = dict[str, Tensor]
Shape = tuple[int, ...]

ADOBE_TERMS = "Adobe's data licence allows no commercial use of weights trained on its set."

# The key suffixes of PyTorch's spectral norm, and those of GCA's implementation.
_SPECTRAL_NORM_SUFFIXES = {
    ".parametrizations.weight.original": ".module.weight_bar",
    ".parametrizations.weight.0._u": ".module.weight_u",
    ".parametrizations.weight.0._v": ".module.weight_v",
}


@dataclass(frozen=True)
class Importer:
    modules: Mapping[str, str]  # network module → checkpoint module; the longest prefix applies
    marker_key: str  # occurs only in this network's checkpoints
    inference: InferenceMode
    terms: str
    unused_prefixes: tuple[str, ...] = ()  # of checkpoint keys that the authors' code never reads
    # The network's settings for a checkpoint's tensors.
    get_settings: Callable[[StateDict], dict[str, Any]] = lambda tensors: {}
    # The network's tensor for a checkpoint key.
    convert_tensor: Callable[[str, StateDict], Tensor] = lambda key, tensors: tensors[key]
    # The checkpoint's shape for a checkpoint key and the network's shape.
    to_checkpoint_shape: Callable[[str, Shape], Shape] = lambda key, shape: shape
    optional_suffixes: tuple[str, ...] = ()  # of keys that the checkpoint may lack

    def to_checkpoint_key(self, key: str) -> str:
        """Returns the checkpoint key for a key of the network's state dict."""
        module = key
        while module and module not in self.modules:
            module = module.rpartition(".")[0]
        key = self.modules[module] + key.removeprefix(module)
        for suffix, checkpoint_suffix in _SPECTRAL_NORM_SUFFIXES.items():
            key = key.replace(suffix, checkpoint_suffix)
        return key


def add_prefixes(prefix: str, checkpoint_prefix: str, names: Mapping[str, str]) -> dict[str, str]:
    """Prepends `prefix` to the keys of `names`, and `checkpoint_prefix` to its values."""
    return {f"{prefix}.{key}": f"{checkpoint_prefix}.{value}" for key, value in names.items()}


def get_release_settings(tensors: StateDict) -> dict[str, Any]:
    return {"as_released": True}
