"""The training loop."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast

from mattekit.core.errors import MattekitError
from mattekit.core.progress import ProgressCallback, ignore_progress
from mattekit.networks import catalogue
from mattekit.networks.base import Network
from mattekit.runtime.bundled import find_model_file
from mattekit.training import hardware
from mattekit.training.dataset import TrainingDataset
from mattekit.training.export import check_exportable, export_onnx
from mattekit.training.loader import load_batches
from mattekit.training.losses.common import LossTerms, Objective
from mattekit.training.monitor import Monitor
from mattekit.training.objectives import make_objective, needs_trimaps
from mattekit.training.recipe import Recipe
from mattekit.training.run import RunDirectory, TrainingState
from mattekit.training.schedule import clip_gradients, compute_lr_factor, make_optimizer
from mattekit.training.validation import load_validation_samples
from mattekit.training.weights import (
    interpolate_weights,
    load_initial_weights,
    load_network,
    read_tensors,
    save_network,
)

# Reading a loss waits for the device, so on a GPU it is done only once in this many steps.
_DEVICE_LOG_INTERVAL = 25


class _StepLog(NamedTuple):
    step: int
    progress: float
    terms: LossTerms
    rate: float


@dataclass(frozen=True)
class TrainResult:
    model: Path
    steps: int
    validation_mad: float | None  # None when nothing was held out


def run_training(
    recipe: Recipe, directory: Path, on_progress: ProgressCallback = ignore_progress
) -> TrainResult | None:
    """Trains into `directory`, or resumes there. Only rank 0 reports progress and a result."""
    run = RunDirectory(Path(directory))
    dataset = open_dataset(recipe, run)
    accelerator = hardware.make_accelerator(recipe.machine)
    world_size = accelerator.num_processes
    if recipe.batch % world_size or recipe.batch < 2 * world_size:
        raise MattekitError(
            f"batch {recipe.batch} must be a multiple of the {world_size} processes, "
            "with at least 2 samples each"
        )
    if recipe.machine.check_files:
        dataset.sources.check_files(accelerator.process_index, world_size)
    network = _create_network(recipe, run)
    objective = make_objective(recipe, accelerator.device)
    check_exportable(recipe.network)
    accelerator.wait_for_everyone()
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(run.open_locked(recipe, dataset.sources.summarise_files()))
        with hardware.set_cudnn_benchmark(True):
            steps, mad = _fit_network(network, objective, dataset, run, accelerator, on_progress)
        accelerator.end_training()
        if not accelerator.is_main_process:
            return None
        fields = vars(recipe.export) | {"size": recipe.working_size}
        description = catalogue.describe_network(network, recipe.network, **fields)
        save_network(network, description, run.weights)
        export_onnx(*load_network(run.weights), run.onnx)
    return TrainResult(run.onnx, steps, mad)


def open_dataset(recipe: Recipe, run: RunDirectory) -> TrainingDataset:
    """Returns the recipe's dataset. Raises if `run` was started with another recipe or data."""
    dataset = TrainingDataset(recipe, needs_trimaps(recipe))
    run.check_resumable(recipe, dataset.sources.summarise_files())
    return dataset


def _create_network(recipe: Recipe, run: RunDirectory) -> Network:
    torch.manual_seed(recipe.seed)
    is_new = not (recipe.start or run.checkpoint.exists())
    network = catalogue.build_from_settings(recipe.network, pretrained=is_new)
    if recipe.start and not run.checkpoint.exists():
        load_initial_weights(network, recipe.start)
    return network


def _compute_progress(state: TrainingState, dataset: TrainingDataset) -> float:
    """Returns the fraction of the budget that is used."""
    budget = dataset.recipe.budget
    epoch_steps = math.ceil(budget.epochs * dataset.epoch_size / dataset.recipe.batch)
    used = (state.seconds, state.step, state.step)
    limits = (60 * budget.minutes, budget.steps, epoch_steps)
    return max(amount / limit for amount, limit in zip(used, limits, strict=True) if limit)


def _fit_network(
    network: Network,
    objective: Objective,
    dataset: TrainingDataset,
    run: RunDirectory,
    accelerator: Accelerator,
    on_progress: ProgressCallback,
) -> tuple[int, float | None]:
    recipe, is_main, rank = dataset.recipe, accelerator.is_main_process, accelerator.process_index
    world_size, device = accelerator.num_processes, accelerator.device
    if recipe.sync_batch_norm and world_size > 1 and device.type == "cuda":
        torch.nn.SyncBatchNorm.convert_sync_batchnorm(network)
    retain = recipe.optimizer.retain if recipe.start else 0
    start_tensors = read_tensors(find_model_file(recipe.start, ".safetensors"))[0] if retain else {}
    network.fixed_statistics = recipe.freeze_batch_norm
    hardware.configure_network(network.train(), accelerator)
    is_pretrained = recipe.network.get("pretrained", False)
    base_optimizer = make_optimizer(network, recipe.optimizer, is_pretrained)
    state = run.restore_checkpoint(network, base_optimizer)
    if accelerator.scaler and state.scaler:
        accelerator.scaler.load_state_dict(state.scaler)
    model, optimizer = accelerator.prepare(network, base_optimizer)
    if recipe.machine.compile:  # validation has many sizes, so it uses the eager network
        model = torch.compile(model, dynamic=False)
    _require_same_step(state, run, accelerator)
    worker_count = hardware.count_workers(recipe.machine, accelerator)
    batches = load_batches(dataset, state.step, rank, world_size, worker_count, device)
    log_interval = 1 if device.type == "cpu" else _DEVICE_LOG_INTERVAL
    pending: list[_StepLog] = []
    compile_step = state.step if recipe.machine.compile else None
    start_time = time.monotonic() - state.seconds
    last_saved = last_validated = state.seconds

    monitor = Monitor(run, state.step, on_progress) if is_main else None
    while (progress := _compute_progress(state, dataset)) < 1:
        batch = next(batches)
        # Seeded at each step, so that dropout is the same after a resume.
        torch.manual_seed(hash((recipe.seed, state.step, rank)))
        for group in base_optimizer.param_groups:
            group["lr"] = group["peak_lr"] * compute_lr_factor(recipe.optimizer, progress)
        terms = objective(model(*(batch[name] for name in network.inputs)), batch, progress)
        accelerator.backward(sum(terms.values()))
        clip_gradients(network, recipe.optimizer, state, accelerator)
        optimizer.step()
        optimizer.zero_grad()

        if state.step == compile_step:  # compilation time must not count towards the warm-up
            start_time = time.monotonic() - state.seconds
        state.step, state.seconds = state.step + 1, time.monotonic() - start_time
        if world_size > 1:  # all use rank 0's clock, so that they stop at the same step
            state.seconds = float(broadcast(torch.tensor(state.seconds, device=device)))
        new_progress = _compute_progress(state, dataset)
        learning_rate = base_optimizer.param_groups[0]["lr"]
        losses = {name: term.detach() for name, term in terms.items()}
        pending.append(_StepLog(state.step, new_progress, losses, learning_rate))
        save_interval = 60 * recipe.machine.checkpoint_minutes
        must_save = new_progress >= 1 or state.seconds - last_saved >= save_interval
        if must_save or len(pending) >= log_interval:
            _flush_logs(pending, monitor, run)
        if monitor is None:
            continue
        if must_save:
            state.scaler = accelerator.scaler.state_dict() if accelerator.scaler else {}
            run.save_checkpoint(network, base_optimizer, state)
            last_saved = state.seconds
        must_validate = state.seconds - last_validated >= 60 * recipe.machine.validation_minutes
        if must_validate and new_progress < 1:
            monitor.validate(network, load_validation_samples(dataset), state.step)
            last_validated = time.monotonic() - start_time
    if monitor is None:
        return state.step, None
    if retain:  # after the last checkpoint, so that a resumed run does not repeat it
        interpolate_weights(network, start_tensors, retain)
    monitor.validate(network, load_validation_samples(dataset), state.step)
    return state.step, monitor.mad


def _flush_logs(pending: list[_StepLog], monitor: Monitor | None, run: RunDirectory) -> None:
    """Reads the losses of the `pending` steps from the device, checks them and empties the list."""
    for step, progress, terms, rate in pending:
        losses = dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))
        if not math.isfinite(sum(losses.values())):
            raise MattekitError(
                f"{run.path}: the loss is not finite at step {step - 1}; the last "
                "checkpoint is kept; try a lower optimizer.rate"
            )
        if monitor:
            monitor.log_step(step, progress, losses, rate)
    pending.clear()


def _require_same_step(state: TrainingState, run: RunDirectory, accelerator: Accelerator) -> None:
    steps = accelerator.gather(torch.tensor([state.step], device=accelerator.device))
    if steps.min() != steps.max():
        raise MattekitError(f"{run.checkpoint}: differs between machines; share or copy it")
