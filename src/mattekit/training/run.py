"""A run directory: its recipe, checkpoint and results. See docs/formats.md."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mattekit.core.errors import MattekitError
from mattekit.core.files import compute_short_digest, read_bytes, read_json
from mattekit.core.settings import parse_settings
from mattekit.core.store import check_directory_ownership, lock_directory, write_json
from mattekit.networks import catalogue
from mattekit.networks.base import Network
from mattekit.runtime.bundled import find_model_file
from mattekit.training.recipe import Recipe
from mattekit.training.weights import load_tensors, read_tensors, write_tensors

RUN_VERSION = 1
_BUNDLED_DIGESTS_0_3_0 = {
    "student": "475c596a3d86a021",
    "edges": "cafede0bb56f1a79",
    "trimap": "f050b824cbf3daf5",
}


@dataclass
class TrainingState:
    """The progress of a run, as stored in its checkpoint."""

    step: int = 0
    seconds: float = 0.0
    gradient_norm: float = 0.0  # the running mean, for adaptive clipping
    scaler: dict[str, Any] = dataclasses.field(default_factory=dict)  # float16's loss scale


class RunDirectory:
    def __init__(self, directory: Path) -> None:
        self.path = directory
        self.record = directory / "run.json"
        self.checkpoint = directory / "checkpoint.safetensors"
        self.weights = directory / "model.safetensors"
        self.onnx = directory / "model.onnx"
        self.tensorboard = directory / "tensorboard"
        self.preview = directory / "preview.png"

    def check_resumable(self, recipe: Recipe, data: dict[str, Any]) -> None:
        """Raises unless the directory is new, or contains this same training.

        Args:
            recipe: The recipe to train with.
            data: From `DataSources.summarise_files`.
        """
        check_directory_ownership(self.record, "a run")
        if not self.checkpoint.exists() and not self.weights.exists():
            return  # no weights exist yet, so nothing can be lost
        if not self.checkpoint.exists():
            raise MattekitError(f"{self.path}: has a model but no checkpoint; choose another")
        record = read_json(self.record, RUN_VERSION)
        changes = diff_settings(stored := self.read_recipe(), recipe)
        if recipe.start and stored.start and stored.optimizer.retain:
            if self._has_original_start(recipe, stored, record.get("start_digest")):
                changes.pop("start", None)
            elif recipe.optimizer.retain:
                raise MattekitError(
                    f"{self.path}: was started from other weights than those now in "
                    f"{recipe.start}; restore them, or finish with optimizer.retain=0"
                )
            else:
                changes.pop("optimizer.retain", None)
        for key, (before, now) in changes.items():
            raise MattekitError(
                f"{self.path}: was started with {key} = {before}, not {now}; "
                "repeat that, or choose another output"
            )
        if record.get("data") != data:
            raise MattekitError(f"{self.path}: was started on other files; choose another output")

    def _has_original_start(self, recipe: Recipe, stored: Recipe, digest: str | None) -> bool:
        """Returns whether `recipe.start` holds the initial weights. 0.3.0 stored no `digest`."""
        if digest is None and self.weights.exists():  # they must reproduce the interpolation
            paths = find_model_file(recipe.start, ".safetensors"), self.checkpoint, self.weights
            start, trained, final = (read_tensors(path)[0] for path in paths)
            return all(
                start[name].shape == tensor.shape
                and trained[f"network/{name}"]
                .lerp(start[name].to(tensor), stored.optimizer.retain)
                .allclose(tensor, atol=1e-6)
                for name, tensor in final.items()
                if tensor.is_floating_point() and name in start
            )
        if digest := digest or _BUNDLED_DIGESTS_0_3_0.get(stored.start):
            return digest == _compute_start_digest(recipe)
        return recipe.start == stored.start

    def read_recipe(self) -> Recipe:
        """Returns the stored recipe, with defaults for keys that were added since."""
        recipe = parse_settings(Recipe, read_json(self.record, RUN_VERSION).get("recipe", {}))
        return dataclasses.replace(recipe, network=catalogue.resolve_settings(recipe.network))

    def accept_start(self, recipe: Recipe) -> None:
        """Stores the `start` and `optimizer.retain` of `recipe`, which the caller has verified."""
        if self.record.exists():
            record = read_json(self.record, RUN_VERSION)
            record["recipe"]["start"] = recipe.start
            record["recipe"]["optimizer"]["retain"] = recipe.optimizer.retain
            write_json(self.record, record)

    @contextmanager
    def open_locked(self, recipe: Recipe, data: dict[str, Any]) -> Iterator[None]:
        """Locks the directory against a second trainer, and writes `run.json`."""
        with lock_directory(self.path):
            self.check_resumable(recipe, data)  # again: another process may have trained meanwhile
            record = {"version": RUN_VERSION, "recipe": dataclasses.asdict(recipe), "data": data}
            if recipe.start and recipe.optimizer.retain:
                record["start_digest"] = _compute_start_digest(recipe)
            write_json(self.record, record)
            yield

    def save_checkpoint(
        self, network: Network, optimizer: torch.optim.Optimizer, state: TrainingState
    ) -> None:
        """Atomically writes the tensors of `network` and `optimizer`, with `state`."""
        tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
        for name, parameter in network.named_parameters():
            for key, tensor in optimizer.state.get(parameter, {}).items():
                tensors[f"optimizer/{name}/{key}"] = tensor
        metadata = {"position": json.dumps(dataclasses.asdict(state))}
        write_tensors(self.checkpoint, tensors, metadata)

    def restore_checkpoint(
        self, network: Network, optimizer: torch.optim.Optimizer
    ) -> TrainingState:
        """Loads any checkpoint into `network` and `optimizer`, and returns its state."""
        if not self.checkpoint.exists():
            return TrainingState()
        tensors, metadata = read_tensors(self.checkpoint)
        parameters, weights = dict(network.named_parameters()), {}
        for tensor_name, tensor in tensors.items():
            section, name, *key = tensor_name.split("/")
            if section == "network":
                weights[name] = tensor
            elif name in parameters:
                parameter = parameters[name]  # the moments must have its memory format
                if key != ["step"]:
                    tensor = torch.empty_like(parameter).copy_(tensor)
                elif optimizer.defaults["fused"]:
                    tensor = tensor.to(parameter.device)
                optimizer.state[parameter][key[0]] = tensor
        load_tensors(network, weights, self.checkpoint)
        return parse_settings(TrainingState, json.loads(metadata["position"]))


def _compute_start_digest(recipe: Recipe) -> str:
    return compute_short_digest(read_bytes(find_model_file(recipe.start, ".safetensors")))


def diff_settings(first: Recipe, second: Recipe) -> dict[str, tuple[Any, Any]]:
    """Returns both values of each dotted key that differs and may not change on resuming."""
    before, after = flatten_recipe(first), flatten_recipe(second)
    # Data is compared by its file names, so that it may move between machines.
    path_suffixes = (".root", ".path", ".labels", ".backgrounds", ".textures")
    return {
        key: (before.get(key), value)
        for key, value in after.items()
        if before.get(key) != value
        and not key.startswith(("budget.", "machine.", "export."))
        and not (key.startswith("data.") and key.endswith(path_suffixes))
    }


def flatten_recipe(value: Any, prefix: str = "") -> dict[str, Any]:
    """Returns a recipe, or a part of one, as dotted keys."""
    if isinstance(value, Recipe):
        value = json.loads(json.dumps(dataclasses.asdict(value)))
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {prefix[:-1]: value}
    children = (flatten_recipe(child, f"{prefix}{key}.") for key, child in value.items())
    return {key: leaf for child in children for key, leaf in child.items()}
