"""`adapt` and `label`: they validate their arguments, and import the rest only when called."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from mattekit.core.errors import ErrorCallback, MattekitError
from mattekit.core.progress import ProgressCallback, ignore_progress
from mattekit.core.validation import (
    PathLike,
    check_callbacks,
    check_choice,
    check_flags,
    check_type,
    to_path,
)
from mattekit.matting.coarse import SUBJECT_OUTPUTS, SubjectKind
from mattekit.runtime.external import ModelInput, ModelOutput
from mattekit.runtime.session import Device
from mattekit.training.arguments import (
    TorchDevice,
    guard_pytorch_use,
    merge_overrides,
    resolve_name_or_path,
    to_absolute_path,
)


@dataclass(frozen=True)
class AdaptResult:
    model: Path
    report: Path
    adapted: bool  # when false, `model` is the starting one, which scored no worse
    summary: str
    errors: list[MattekitError]  # of the photos that could not be used


@dataclass(frozen=True)
class LabelResult:
    review: Path
    uncertainty: dict[str, float]  # of each label in the set, by name, the highest first
    labelled_by: list[str]
    outdated: dict[str, int]  # counts the kept mattes of other models: replaceable or protected
    errors: list[MattekitError]  # of the photos that could not be labelled


def adapt(
    photos: PathLike,
    output: PathLike,
    *,
    minutes: float = 10,
    model: PathLike = "student",
    teacher: PathLike = "teacher",
    teacher_input: ModelInput | None = None,
    teacher_output: ModelOutput = "probability",
    teacher_size: int | str | None = None,
    subject: SubjectKind = "people",
    check: PathLike | None = None,
    auxiliary: bool = True,
    self_adjusting: bool = True,
    recipe: PathLike | None = None,
    backgrounds: PathLike | None = None,
    seed: int | None = None,
    device: TorchDevice | None = None,
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    on_error: ErrorCallback | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> AdaptResult:
    """Adapts `model` to unlabelled photos, and keeps the result only if it scores better.

    Args:
        photos: A directory of photos or videos, or one video.
        output: The adaption's directory. An existing one is resumed.
        minutes: The time for the whole job, above 0.
        model: The student: a bundled name, a run or a .safetensors file.
        teacher, teacher_input, teacher_output, teacher_size, subject: As for `label`.
        check: Labelled photos to validate on, instead of held-out pseudo-labels.
        auxiliary, self_adjusting: Whether to use each of the paper's two adaptions.
        recipe: A built-in name or a file. Default: "adapt", or "adapt-any" for any subject.
        backgrounds: A directory of photos without a subject. Default: crops of `photos`.
        seed, device, overrides: As for `train`.
        overwrite: Whether to restart an existing adaption. Cached pseudo-labels are reused.
        on_error: Called for each photo that cannot be used, which stops no other.
        on_progress: Receives the completed fraction of labelling, then of training, and a text.
    """
    start_time, errors = time.monotonic(), list[MattekitError]()
    record_error = _record_errors(errors, on_error)
    check_callbacks(on_progress=on_progress)
    check_type("minutes", minutes, Real, "a number")
    check_flags(auxiliary=auxiliary, self_adjusting=self_adjusting, overwrite=overwrite)
    check_choice("subject", subject, tuple(SUBJECT_OUTPUTS))
    options = {
        "data.backgrounds": to_absolute_path("backgrounds", backgrounds),
        "seed": seed,
        "machine.device": device,
    }
    with guard_pytorch_use("adapt"):
        from mattekit.adaptation.job import AdaptionJob, run_adaption
        from mattekit.adaptation.record import AdaptionDirectory

        job = AdaptionJob(
            photos=to_path("photos", photos),
            output=to_path("output", output),
            minutes=float(minutes),
            model=resolve_name_or_path("model", model),
            teacher=resolve_name_or_path("teacher", teacher),
            teacher_input=teacher_input,
            teacher_output=teacher_output,
            teacher_size=teacher_size,
            subject=subject,
            check=None if check is None else to_path("check", check),
            auxiliary=auxiliary,
            self_adjusting=self_adjusting,
            recipe=None if recipe is None else resolve_name_or_path("recipe", recipe),
            overrides=merge_overrides(overrides, options),
            overwrite=overwrite,
        )
        verdict = run_adaption(
            job, record_error, on_progress, lambda: time.monotonic() - start_time
        )
    directory = AdaptionDirectory(job.output)
    return AdaptResult(directory.onnx, directory.report, verdict.adapted, verdict.summary, errors)


def label(
    photos: PathLike,
    output: PathLike,
    *,
    masks: PathLike | None = None,
    teacher: PathLike | None = None,
    teacher_input: ModelInput | None = None,
    teacher_output: ModelOutput = "probability",
    teacher_size: int | str | None = None,
    subject: SubjectKind = "people",
    edge_model: PathLike = "edges",
    device: Device = "cpu",
    overwrite: bool = False,
    on_error: ErrorCallback | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> LabelResult:
    """Writes model-labelled mattes and foregrounds, from a teacher, from rough masks, or both.

    Args:
        photos: A directory of photos, or one photo.
        output: The label set's directory. An existing one is extended.
        masks: A directory of rough masks, paired with the photos by stem.
        teacher: A bundled name, a run or an ONNX file. Default: "teacher", or none with `masks`.
        teacher_input, teacher_output, teacher_size: As `model_input` and so on for `Matter`.
        subject: What the teacher finds.
        edge_model: The model that refines the edges.
        device: As for `Matter`.
        overwrite: Whether to redo uncorrected labels whose photo, mask or models have changed.
        on_error: Called for each photo that cannot be labelled, which stops no other.
        on_progress: Receives the completed fraction, in [0, 1], and a description.
    """
    from mattekit.adaptation.inputs import find_inputs
    from mattekit.adaptation.label_set import LabelSet
    from mattekit.adaptation.pseudo_labels import Labeller
    from mattekit.adaptation.teachers import load_teacher
    from mattekit.data.layouts import pair_masks

    errors = list[MattekitError]()
    record_error = _record_errors(errors, on_error)
    check_callbacks(on_progress=on_progress)
    check_flags(overwrite=overwrite)
    check_choice("subject", subject, tuple(SUBJECT_OUTPUTS))
    photos, output = to_path("photos", photos), to_path("output", output)
    masks = None if masks is None else to_path("masks", masks)
    paths = find_inputs(photos, excluded=[output, *([masks] if masks else [])])
    mask_paths, model = pair_masks(paths, photos, masks) if masks else {}, None
    if teacher or not masks:
        name = resolve_name_or_path("teacher", teacher or "teacher")
        model = load_teacher(name, device, teacher_input, teacher_output, teacher_size, subject)
    labeller = Labeller(model, resolve_name_or_path("edge_model", edge_model), device)
    with LabelSet.open_locked(output, overwrite) as labels:
        for done_count, error in enumerate(labels.add_photos(paths, labeller, mask_paths), 1):
            if error:
                record_error(error)
            on_progress(done_count / len(paths), f"{done_count} of {len(paths)}")
        records = labels.write_ranking()
    uncertainties = {record.name: record.doubt for record in records}
    authors = sorted({record.labelled_by for record in records})
    return LabelResult(labels.review, uncertainties, authors, dict(labels.outdated), errors)


def _record_errors(errors: list[MattekitError], on_error: ErrorCallback | None) -> ErrorCallback:
    """Returns a callback that appends to `errors`, and then calls any `on_error`."""
    if on_error is not None:
        check_callbacks(on_error=on_error)

    def record_error(error: MattekitError) -> None:
        errors.append(error)
        if on_error:
            on_error(error)

    return record_error
