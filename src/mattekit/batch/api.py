"""`cutout_files`: the Python form of `mattekit cutout`."""

import os
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from mattekit.batch.inputs import format_path_count, list_inputs
from mattekit.batch.planning import (
    DEFAULT_OUTPUT_DIRECTORY,
    attach_trimaps,
    is_file_output,
    plan_tasks,
)
from mattekit.batch.review import check_review_path, write_review
from mattekit.batch.running import BatchRunner
from mattekit.batch.tasks import FileResult
from mattekit.core.progress import ProgressCallback, ignore_progress
from mattekit.core.validation import (
    PathLike,
    check_callbacks,
    check_flags,
    require,
    to_list,
    to_path,
)
from mattekit.core.warnings import InformationLossWarning, MattekitWarning, emit_warning
from mattekit.formats.decoding import HEIF_SUFFIXES
from mattekit.formats.reading import MULTI_FRAME_NOTICE
from mattekit.formats.video_containers import is_video
from mattekit.matting.backgrounds import Background
from mattekit.matting.concurrency import allocate_cores
from mattekit.matting.config import ModelConfig
from mattekit.matting.matter import extract_model_options
from mattekit.matting.options import CutoutOptions, resolve_format_name
from mattekit.matting.pipeline import Pipeline

_PAGED_SUFFIXES = HEIF_SUFFIXES | {".tif", ".tiff"}  # their frames are pages, not an animation


def cutout_files(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    recursive: bool = False,
    trimap: PathLike | None = None,
    review: PathLike | None = None,
    update: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    on_result: Callable[[FileResult], None] = lambda result: None,
    on_warning: Callable[[MattekitWarning], None] = emit_warning,
    on_progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> list[FileResult]:
    """Cuts out photos and videos into files, and returns a result for each input.

    Invalid arguments raise before any work. A bad file raises nothing: its result has the error.

    Args:
        inputs: Photos, directories of photos, or videos.
        output: A directory or, for one input, a file. Default: `cutouts`.
        recursive: Whether to include subdirectories, which `output` then mirrors.
        trimap: One trimap for all photos, or a directory of them, paired by stem.
        review: An HTML file to write, which lists the results by uncertainty.
        update: Whether to replace outdated results that were not edited.
        overwrite: Whether to replace every existing output. An input is never replaced.
        jobs: The maximum number of concurrent photos. Default: the number of cores.
        on_result: Receives each result as soon as it is known.
        on_warning: Receives each warning. By default it goes to `warnings.warn`.
        on_progress: Receives the completed fraction, in [0, 1], and a description.
        options: The arguments of `Matter`, and the fields of `CutoutOptions`.
    """
    check_flags(recursive=recursive, update=update, overwrite=overwrite)
    check_callbacks(on_result=on_result, on_warning=on_warning, on_progress=on_progress)
    allocate_cores(1, jobs)
    require(inputs is not None, "inputs: must be a path, not None")
    arguments = [_to_text("inputs", path) for path in to_list(inputs)]
    target = None if output is None else _to_text("output", output)
    config = ModelConfig(**extract_model_options(options))
    listing = list_inputs(arguments, Path(target or DEFAULT_OUTPUT_DIRECTORY), recursive)
    has_videos = any(is_video(file.path) for file in listing.files)
    has_photos = not all(is_video(file.path) for file in listing.files)
    if target and is_file_output(target) and not has_videos:
        options["format"] = resolve_format_name(Path(target), options.get("format"))
    parsed = CutoutOptions.parse(options)
    if has_videos:
        parsed.check_video_support()
        require(
            not (trimap or review),
            f"`{'trimap' if trimap else 'review'}` is for photos, not videos",
        )
    if has_photos and parsed.background:
        parsed.background.check_photo_support()
    if review is not None:
        check_review_path(to_path("review", review), overwrite)
    pipeline = Pipeline.load(config)
    pipeline.check_model(with_trimap=trimap is not None)

    tasks, failures = plan_tasks(listing.files, target, parsed), list[FileResult]()
    if trimap is not None:
        tasks, failures = attach_trimaps(tasks, to_path("trimap", trimap))
    for warning in *listing.warnings, *_list_background_warnings(parsed.background, has_photos):
        on_warning(warning)
    protected = listing.skipped_paths
    protected += [parsed.background.path] if parsed.background and parsed.background.path else []
    runner = BatchRunner(
        pipeline, parsed, options.get("background"), update, overwrite, jobs, protected
    )
    results = []
    for result in chain(listing.failures, failures, runner.run_tasks(tasks, on_progress)):
        results.append(result)
        for warning in result.warnings:
            on_warning(warning)
        on_result(result)
    # Among photos of people, one without any is worth a look. Among products it is not.
    subjects = [result for result in results if result.written and not result.is_empty]
    fallbacks = [result.source for result in subjects if result.is_fallback and result.source]
    if 0 < 2 * len(fallbacks) <= len(subjects):
        cause = "nobody was found, so the main subject was kept"
        on_warning(MattekitWarning(format_path_count("photo", fallbacks), cause))
    if review is not None and (tasks or failures):
        write_review(Path(review), results, overwrite)
    return results


def _to_text(name: str, path: Any) -> str:
    """Unlike `Path`, keeps the trailing separator that marks a directory."""
    to_path(name, path)
    return os.fspath(path)


def _list_background_warnings(
    background: Background | None, has_photos: bool
) -> list[MattekitWarning]:
    if not (background and background.image and background.path):
        return []
    is_played = not has_photos and background.path.suffix.lower() not in _PAGED_SUFFIXES
    return [
        InformationLossWarning(background.path, cause)
        for cause in background.image.notices
        if not (is_played and cause == MULTI_FRAME_NOTICE)
    ]
