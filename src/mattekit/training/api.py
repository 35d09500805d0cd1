"""`train`, `load_network` and `register_network`."""

from __future__ import annotations  # so that `inspect.signature` works without PyTorch

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mattekit.core.progress import ProgressCallback, ignore_progress
from mattekit.core.validation import PathLike, check_callbacks, require, to_path
from mattekit.training.arguments import (
    TorchDevice,
    guard_pytorch_use,
    make_path_entries,
    merge_overrides,
    resolve_name_or_path,
    to_absolute_path,
)

if TYPE_CHECKING:
    from mattekit.networks.base import Network
    from mattekit.networks.catalogue import LossName
    from mattekit.training.loop import TrainResult


def train(
    recipe: PathLike,
    output: PathLike,
    *,
    data: PathLike | Sequence[PathLike] | None = None,
    images: PathLike | None = None,
    labels: PathLike | None = None,
    foregrounds: PathLike | Sequence[PathLike] | None = None,
    backgrounds: PathLike | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    start: PathLike | None = None,
    teacher: PathLike | None = None,
    seed: int | None = None,
    device: TorchDevice | None = None,
    overrides: Mapping[str, Any] | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> TrainResult | None:
    """Trains a recipe into a run directory, or resumes that run.

    Under `torchrun`, only the first process gets the result. Arguments other than None override the
    recipe.

    Args:
        recipe: A built-in recipe's name, or a TOML file.
        output: The run directory.
        data: One or more sets of labelled photos.
        images, labels: A directory of photos, and the directory of their mattes.
        foregrounds: One or more sets of foregrounds to compose.
        backgrounds: A directory of photos without people.
        steps, minutes: The budget. Pass at most one.
        start: A run, `.safetensors` file or bundled model with the initial weights.
        teacher: A run whose outputs are additional targets.
        seed: The random seed, below 2³².
        device: `auto`, `cpu`, `cuda` or `mps`.
        overrides: Values for any dotted recipe keys, such as `{"data.size": 256}`.
        on_progress: Receives the used fraction of the budget, in [0, 1], and a description.
    """
    check_callbacks(on_progress=on_progress)
    require((images is None) == (labels is None), "`images` and `labels` must be passed together")
    require(steps is None or minutes is None, "`steps` and `minutes` are two budgets; pass one")
    sets = make_path_entries("data", data)
    if images is not None:
        path = to_absolute_path("images", images)
        sets.append({"path": path, "labels": to_absolute_path("labels", labels)})
    options = {
        "data.sets": sets or None,
        "data.composed.foregrounds": make_path_entries("foregrounds", foregrounds) or None,
        "data.backgrounds": to_absolute_path("backgrounds", backgrounds),
        "budget.steps": steps,
        "budget.minutes": minutes,
        "start": None if start is None else resolve_name_or_path("start", start),
        "teacher": None if teacher is None else resolve_name_or_path("teacher", teacher),
        "seed": seed,
        "machine.device": device,
    }
    recipe, directory = resolve_name_or_path("recipe", recipe), to_path("output", output)
    with guard_pytorch_use("train"):
        from mattekit.training import loop, recipe_files

        settings = recipe_files.load_recipe(recipe, merge_overrides(overrides, options))
        return loop.run_training(settings, directory, on_progress)


def load_network(model: PathLike, **settings: Any) -> Network:
    """Returns a `torch.nn.Module` in evaluation mode. `Network.forward` documents its use.

    Args:
        model: A bundled model, run or `.safetensors` file; or a network's name, for a new one.
        settings: For a new network, the keys of a recipe's `[network]` table.
    """
    model = resolve_name_or_path("model", model)
    with guard_pytorch_use("load_network"):
        from mattekit.networks import catalogue
        from mattekit.training import weights

        if model in catalogue.NETWORKS:
            return catalogue.build_network(model, **settings).eval()
        require(not settings, f"{model}: a trained model has its own settings; pass none")
        return weights.load_network(model)[0]


def register_network(
    name: str, network_class: type[Network], settings: Any = None, loss: LossName = "generic"
) -> None:
    """Registers a custom network for the recipes and model files of this process.

    Args:
        name: The value of `network.name` that selects it.
        network_class: A subclass of `Network`. Its constructor takes `settings`, if there are any.
        settings: A dataclass instance with the defaults, which `[network]` may override.
        loss: The name of a built-in loss.
    """
    with guard_pytorch_use("register_network"):
        from mattekit.networks import catalogue

        catalogue.register_spec(name, network_class, settings, loss)
