"""Runs one adaption: label, hold out, train, validate, and keep the better model."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mattekit.adaptation.holdout import mark_holdout
from mattekit.adaptation.identity import extract_changes, identify_files
from mattekit.adaptation.inputs import find_inputs, list_frames
from mattekit.adaptation.migration import migrate_record
from mattekit.adaptation.pseudo_labels import Labeller
from mattekit.adaptation.record import ADAPTION_VERSION, AdaptionDirectory, AdaptionRecord, Verdict
from mattekit.adaptation.report import render_report
from mattekit.adaptation.teacher_pass import PseudoLabelCache, label_frames
from mattekit.adaptation.teachers import load_teacher
from mattekit.adaptation.training_set import (
    make_training_recipe,
    relocate_training_set,
    write_training_set,
)
from mattekit.adaptation.validation import (
    Score,
    compare_scores,
    make_untrained_verdict,
    score_model,
)
from mattekit.core.digests import compute_file_digest
from mattekit.core.errors import ErrorCallback
from mattekit.core.files import ProtectedInputs, read_bytes, remove_paths
from mattekit.core.progress import ProgressCallback
from mattekit.core.store import stage_files
from mattekit.core.validation import require
from mattekit.data.layouts import LabelledImage, find_labelled_images
from mattekit.matting.coarse import SubjectKind
from mattekit.runtime.bundled import find_model_file, list_bundled_models
from mattekit.runtime.external import ModelInput, ModelOutput
from mattekit.training import hardware, loop
from mattekit.training.export import export_onnx
from mattekit.training.recipe import Recipe
from mattekit.training.recipe_files import list_built_in_recipes, load_recipe
from mattekit.training.run import RunDirectory
from mattekit.training.weights import load_network

_DEFAULT_RECIPES = {"people": "adapt", "any": "adapt-any"}
_TEACHER_TIME_FRACTION = 0.3
_MAX_VALIDATION_PHOTOS = 200
_OVERHEAD_SECONDS = 9.0  # for starting the trainer, exporting and writing the report


@dataclass(frozen=True)
class AdaptionJob:
    """The options of `mattekit adapt`; see docs/adapting.md."""

    photos: Path
    output: Path
    minutes: float = 10.0
    model: str = "student"
    teacher: str = "teacher"
    teacher_input: ModelInput | None = None
    teacher_output: ModelOutput = "probability"
    teacher_size: int | str | None = None
    subject: SubjectKind = "people"
    check: Path | None = None
    auxiliary: bool = True
    self_adjusting: bool = True
    recipe: str | None = None  # by default, the one for the subject
    overrides: Mapping[str, Any] = field(default_factory=dict)
    overwrite: bool = False

    def __post_init__(self) -> None:
        require(0 < self.minutes < math.inf, "`minutes` must be above 0")
        require(
            self.auxiliary or self.self_adjusting,
            "`auxiliary` and `self_adjusting` are both off, so nothing would be learnt",
        )


def run_adaption(
    job: AdaptionJob,
    on_error: ErrorCallback,
    on_progress: ProgressCallback,
    clock: Callable[[], float],
) -> Verdict:
    """Writes the better of the starting and the adapted model to `job.output`.

    Args:
        job: The options.
        on_error: Called for each photo that cannot be read.
        on_progress: Receives the progress of the teacher's pass, then of training.
        clock: Returns the seconds of `job.minutes` that have elapsed.
    """
    require(os.environ.get("WORLD_SIZE", "1") == "1", "adapt runs as one process, not in torchrun")
    directory = AdaptionDirectory(job.output)
    recipe_name, default_recipe, recipe = _load_recipes(job)
    hardware.select_device(recipe.machine)
    photos = find_inputs(job.photos, excluded=[job.output], videos=True)
    frames = list_frames(photos, on_error)
    checks = _find_check_images(job.check) if job.check else []
    teacher = load_teacher(
        job.teacher, "cpu", job.teacher_input, job.teacher_output, job.teacher_size, job.subject
    )
    cache, start_weights = PseudoLabelCache(directory.cache, Labeller(teacher)), Path(recipe.start)
    inputs = ProtectedInputs([start_weights, find_model_file(job.teacher, ".onnx")])
    for path in (directory.onnx, directory.weights):
        inputs.check_output(path, overwrite=True)
    teacher_identity = teacher.identity
    if job.teacher in list_bundled_models():  # an upgrade changes its digest and its default size
        size = {"teacher_size": teacher.identity["teacher_size"]} if job.teacher_size else {}
        teacher_identity = {"teacher": job.teacher} | size
    is_bundled = job.model in list_bundled_models()
    settings = extract_changes(replace(recipe, machine=default_recipe.machine), default_recipe)
    identity = {
        "subject": job.subject,
        "photos": identify_files(photos),
        "model": job.model if is_bundled else compute_file_digest(start_weights),
        "teacher": teacher_identity,
        "check mattes": identify_files(check.label or check.image for check in checks),
        "minutes": job.minutes,
        "recipe": recipe_name,
        "settings": settings,
    }

    with directory.open_locked() as record:
        if record.version < ADAPTION_VERSION and record.training_minutes and not job.overwrite:
            record = migrate_record(record, directory, identity, teacher, recipe, default_recipe)
        record = _resume_or_reset(directory, record, identity, job.overwrite)
        if record.verdict.summary:
            return record.verdict
        start_onnx = _prepare_start_onnx(job, directory)

        def score_start_model(cases: Sequence[LabelledImage]) -> tuple[list[Score], float]:
            start_time = clock()
            return score_model(start_onnx, cases) if cases else [], clock() - start_time

        # Scored first, so that a fault in the check images stops the job before any work.
        before, scoring_seconds = score_start_model(checks)
        if not record.training_minutes:
            deadline = 60 * job.minutes * _TEACHER_TIME_FRACTION + scoring_seconds
            images = [check.image for check in checks]
            labelled = label_frames(
                frames, images, cache, recipe.seed, on_error, on_progress, deadline, clock
            )
            cause = "holds no readable photo" + (" besides the check images" if checks else "")
            require(bool(labelled), f"{job.photos}: {cause}")
            record.photos = tuple(labelled if checks else mark_holdout(labelled))
        if not any(photo.is_training_sample for photo in record.photos):
            record.verdict = make_untrained_verdict(record)
            report = render_report(record.verdict)
            _write_results(directory, record, start_onnx, start_weights, report)
            return record.verdict

        held_out = [cache.get_labelled_image(photo) for photo in record.photos if photo.held]
        cases = checks or held_out[:_MAX_VALIDATION_PHOTOS]
        if not checks:
            before, scoring_seconds = score_start_model(cases)
        if not record.training_minutes:
            with_backgrounds = recipe.data.augment.enabled and not recipe.data.backgrounds
            write_training_set(record.photos, cache, directory.training_set, with_backgrounds)
            reserved_seconds = _OVERHEAD_SECONDS + 1.5 * scoring_seconds + 0.01 * len(record.photos)
            remaining_seconds = 60 * job.minutes - clock() - reserved_seconds
            record.training_minutes = max(remaining_seconds, 1) / 60
        result = _train_student(
            _append_terms(recipe, teacher.terms), directory, record, on_progress
        )
        after = score_model(result.model, cases)
        record.verdict = compare_scores(record, before, after, result.steps, len(frames))
        adapted_files = result.model, find_model_file(directory.training, ".safetensors")
        files = adapted_files if record.verdict.adapted else (start_onnx, start_weights)
        report = render_report(record.verdict, cases, before, after)
        _write_results(directory, record, *files, report)
        return record.verdict


def _load_recipes(job: AdaptionJob) -> tuple[str, Recipe, Recipe]:
    """Returns the name of a built-in recipe, that recipe, and the job's, which modifies it."""
    network, description = load_network(job.model)
    require("trimap" not in network.inputs, f"{job.model}: needs a trimap, so cannot be adapted")
    # `pretrained` gives the backbone its lower learning rate.
    pretrained = {"pretrained": True} if "pretrained" in description.network else {}
    model_settings = {
        "network": description.network | pretrained,
        "export.size": description.size,
        "export.terms": description.terms,
    }
    start = {"start": os.path.abspath(find_model_file(job.model, ".safetensors"))}
    switches = {"loss.labels": job.auxiliary, "loss.self_adjusting": job.self_adjusting}
    disabled_losses = {key: 0 for key, is_enabled in switches.items() if not is_enabled}
    name = job.recipe if job.recipe in list_built_in_recipes() else _DEFAULT_RECIPES[job.subject]
    overrides = {**model_settings, **job.overrides, **start, **disabled_losses}
    recipe = load_recipe(job.recipe or name, overrides)
    return name, load_recipe(name, model_settings | start), recipe


def _find_check_images(directory: Path) -> list[LabelledImage]:
    images = find_labelled_images(directory)
    has_photos = not any(image.is_foreground for image in images)
    require(has_photos, f"{directory}: needs photos beside its mattes")
    return images[:: math.ceil(len(images) / _MAX_VALIDATION_PHOTOS)]


def _resume_or_reset(
    directory: AdaptionDirectory, record: AdaptionRecord, identity: dict[str, Any], overwrite: bool
) -> AdaptionRecord:
    """Writes and returns `record` or a new one. The pseudo-label cache is kept in either case."""
    if overwrite or not record.training_minutes:
        directory.write_record(record := AdaptionRecord(job=identity))
        remove_paths(directory.training_set, directory.training)
        return record
    for key, value in identity.items():
        require(
            record.job.get(key) == value,
            f"{directory.path}: was started with other {key}; repeat that, "
            "choose another directory, or set `overwrite`",
        )
    directory.write_record(record)  # it may have been migrated
    return record


def _prepare_start_onnx(job: AdaptionJob, directory: AdaptionDirectory) -> Path:
    """Returns the starting model's ONNX file, which is exported if only weights were given."""
    path = find_model_file(job.model, ".onnx")
    if path.suffix != ".onnx":
        export_onnx(*load_network(path), path := directory.training_set / "start.onnx")
    return path


def _append_terms(recipe: Recipe, teacher_terms: str) -> Recipe:
    terms = recipe.export.terms
    for sentence in (teacher_terms, "Adapted to further photos."):
        terms += "" if sentence in terms else f" {sentence}"
    return replace(recipe, export=replace(recipe.export, terms=terms))


def _train_student(
    recipe: Recipe,
    directory: AdaptionDirectory,
    record: AdaptionRecord,
    on_progress: ProgressCallback,
) -> loop.TrainResult:
    """Starts the training run, or continues it with the recipe that it has stored."""
    run = RunDirectory(directory.training)
    start_digest = compute_file_digest(Path(recipe.start))
    if run.checkpoint.exists():
        stored = relocate_training_set(run.read_recipe(), directory.training_set)
        recipe = replace(stored, start=recipe.start, machine=recipe.machine)
        if start_digest != record.start_digest:  # an upgrade has replaced the bundled weights
            recipe = replace(recipe, optimizer=replace(recipe.optimizer, retain=0))
    else:
        record.start_digest = start_digest
        recipe = make_training_recipe(recipe, record, directory.training_set)
    directory.write_record(record)
    run.accept_start(recipe)
    result = loop.run_training(recipe, run.path, on_progress)
    assert result, "a single process has the result"
    return result


def _write_results(
    directory: AdaptionDirectory, record: AdaptionRecord, onnx: Path, weights: Path, report: str
) -> None:
    contents = {
        directory.weights: read_bytes(weights),
        directory.onnx: read_bytes(onnx),
        directory.report: report.encode(errors="replace"),
    }
    with stage_files(contents):
        remove_paths(*contents)  # those of an earlier job, which must not mix with these
    directory.write_record(record)
