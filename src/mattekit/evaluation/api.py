"""`evaluate`: scores models and directories of predictions on a labelled set."""

import os
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from mattekit.core.files import (
    ProtectedInputs,
    compute_short_digest,
    read_bytes,
    reserve_temporary_path,
    translate_write_errors,
    write_bytes,
)
from mattekit.core.progress import ProgressCallback, ignore_progress
from mattekit.core.validation import (
    PathLike,
    check_callbacks,
    check_choice,
    check_flags,
    check_type,
    require,
    to_list,
    to_path,
)
from mattekit.evaluation.cases import EvaluationCase, find_cases, match_case_files
from mattekit.evaluation.comparison import Comparison
from mattekit.evaluation.metrics import Protocol
from mattekit.evaluation.prediction import (
    TRIMAP_EROSION,
    Candidate,
    generate_trimaps,
    write_predictions,
)
from mattekit.evaluation.report import render_report
from mattekit.evaluation.scoring import MattePair, score_pairs
from mattekit.matting.config import ModelConfig, Quality, Subject
from mattekit.runtime.external import ModelInput, ModelOutput, TensorEncoding
from mattekit.runtime.session import Device

MAX_SIZE = 12_000


def evaluate(
    truth: PathLike,
    *,
    models: PathLike | Sequence[PathLike] = (),
    predictions: PathLike | Sequence[PathLike] = (),
    trimaps: PathLike | None = None,
    protocol: Protocol | None = None,
    size: int | None = None,
    quality: Quality = "fast",
    subject: Subject = "auto",
    device: Device = "cpu",
    model_input: ModelInput | None = None,
    model_output: ModelOutput = "probability",
    model_size: int | str | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    on_progress: ProgressCallback = ignore_progress,
) -> Comparison:
    """Scores `models`, then `predictions`, and compares each with the first.

    Args:
        truth: A labelled set in a known layout or, without `models`, a directory of true mattes.
        models: Models as for `Matter`, or quality levels of the bundled models.
        predictions: Directories of predicted mattes.
        trimaps: A directory of trimaps that replace the set's own.
        protocol: Defaults to "unknown" if a model takes a trimap, and otherwise to "whole".
        size: Scores at size×size pixels instead of the files' size.
        quality, subject, device, model_input, model_output, model_size: As for `Matter`.
        report: An HTML file to write, which replaces an existing file only with `overwrite`.
        on_progress: Receives the completed fraction, in [0, 1], and the last image's name.
    """
    truth = to_path("truth", truth)
    trimaps = None if trimaps is None else to_path("trimaps", trimaps)
    report = None if report is None else to_path("report", report)
    models, predictions = _list_paths("models", models), _list_paths("predictions", predictions)
    config = ModelConfig(quality=quality, device=device, subject=subject, model_size=model_size)
    encoding = TensorEncoding(model_input, model_output)
    encoding.validate()
    check_flags(overwrite=overwrite)
    check_callbacks(on_progress=on_progress)
    names = [os.fspath(path) for path in (*models, *predictions)]
    require(bool(names), "nothing to score; name a directory of predictions, or set `models`")
    for name in names:
        require(names.count(name) == 1, f"{name}: is named twice")
    if protocol is not None:
        check_choice("protocol", protocol, get_args(Protocol))
    check_type("size", size, int | None, "an integer")
    require(size is None or 1 <= size <= MAX_SIZE, f"size {size}: must be from 1 to {MAX_SIZE}")

    cases = find_cases(truth, trimaps, need_photos=bool(models))
    prediction_files = [match_case_files(cases, Path(directory)) for directory in predictions]
    candidates = [Candidate(model, config, encoding) for model in models]
    needs_trimaps = any(candidate.needs_trimap for candidate in candidates)
    protocol = protocol or ("unknown" if needs_trimaps else "whole")
    require(
        protocol == "whole" or needs_trimaps or cases[0].trimap is not None,
        "`protocol=unknown` scores a trimap's unknown region; set `trimaps`",
    )
    if report:
        input_files = [
            file for files in (*prediction_files, *(case.files for case in cases)) for file in files
        ]
        input_files += [file for candidate in candidates for file in candidate.files]
        _check_report(report, input_files, overwrite)

    completed_steps, step_count = count(1), len(cases) * (len(models) + len(names))

    def report_progress(name: str) -> None:
        on_progress(next(completed_steps) / step_count, name)

    notes, model_files = [], []
    with TemporaryDirectory(prefix="mattekit-") as directory:
        if needs_trimaps and cases[0].trimap is None:
            cases = generate_trimaps(cases, Path(directory, "trimaps"))
            notes.append(f"Trimaps were made from the true mattes, eroded by {TRIMAP_EROSION}.")
        for index, candidate in enumerate(candidates):
            files, oversized_count = write_predictions(
                candidate, cases, protocol, Path(directory, str(index)), report_progress
            )
            model_files.append(files)
            if oversized_count:
                cause = f"too large to run as its authors do: {oversized_count} of the photos"
                notes.append(f"{names[index]}: {cause}.")
        methods = {}
        for index, files in enumerate(model_files + prediction_files):
            pairs = [
                MattePair(case.name, file, case.truth, case.trimap, index < len(models))
                for case, file in zip(cases, files, strict=True)
            ]
            methods[names[index]] = score_pairs(pairs, protocol, size, report_progress)
        groups = _group_by_truth(cases) if len(methods) > 1 else range(len(cases))
        if (group_count := len(set(groups))) < len(cases):
            notes.append(f"Intervals resample the {group_count} distinct true mattes.")
        comparison = Comparison(methods, groups, tuple(notes))
        if report:
            page = render_report(comparison, [case.photo for case in cases])
            write_bytes(report, page.encode(errors="replace"), overwrite)
    return comparison


def _list_paths(name: str, value: PathLike | Iterable[PathLike]) -> list[PathLike]:
    paths = to_list(value)
    for path in paths:
        check_type(name, path, str | os.PathLike, "a path or a list of paths")
    return paths


def _check_report(path: Path, inputs: list[Path], overwrite: bool) -> None:
    """Raises if the report cannot be written to `path`, before any model runs."""
    ProtectedInputs(inputs).check_output(path, overwrite)
    with translate_write_errors(path), reserve_temporary_path(path.parent) as probe_path:
        probe_path.touch()


def _group_by_truth(cases: Sequence[EvaluationCase]) -> Sequence[Hashable]:
    """Groups cases that share a true matte. If all share one, each case is its own group."""
    digests = [compute_short_digest(read_bytes(case.truth)) for case in cases]
    return digests if len(set(digests)) > 1 else range(len(cases))
