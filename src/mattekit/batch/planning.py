"""Assigning an output path, and any trimap, to each input of a batch."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from mattekit.batch.inputs import MEDIA_SUFFIXES, PIPE, InputFile
from mattekit.batch.naming import OutputManifest, normalise_file_name
from mattekit.batch.reruns import FRAME_NUMBER
from mattekit.batch.tasks import CutoutTask, FileResult
from mattekit.core.errors import MattekitError
from mattekit.core.files import translate_write_errors
from mattekit.core.validation import require
from mattekit.data.image_files import get_stem, index_by_stem, list_images
from mattekit.formats.encoding import OUTPUT_SUFFIXES
from mattekit.formats.video_containers import check_container, is_video
from mattekit.matting.options import CutoutOptions

DEFAULT_OUTPUT_DIRECTORY = Path("cutouts")


def is_file_output(output: str | None) -> bool:
    """Returns whether `output` names a file and not a directory."""
    if output is None or os.path.isdir(output) or output.endswith(("/", os.sep)):
        return False
    return Path(output).suffix.lower() in MEDIA_SUFFIXES


def plan_tasks(
    files: Sequence[InputFile], output: str | None, options: CutoutOptions
) -> list[CutoutTask]:
    """Returns a task for each of `files`. `output` is a file, a directory, `PIPE` or None."""
    if not files:
        return []
    path, first = DEFAULT_OUTPUT_DIRECTORY if output is None else Path(output), files[0]
    is_piped = output == PIPE or (output is None and first.path is None)
    if is_piped or is_file_output(output):
        require(len(files) == 1, f"{output}: takes one input, not {len(files)}; name a directory")
        if is_video(first.path):
            check_container(path, options.is_transparent)
        return [CutoutTask(first.path, None if is_piped else path, first.subdirectory)]
    is_valid = os.path.isdir(path) or not os.path.exists(path)
    require(is_valid, f"{path}: is a file, but a name without an image suffix means a directory")
    suffix = f".{options.format.name}"
    if first.path is None:
        return [CutoutTask(None, path / f"stdin{suffix}")]

    groups, tasks = defaultdict[Path, list[InputFile]](list), dict[InputFile, CutoutTask]()
    directories = _resolve_directories(path, (file.subdirectory for file in files))
    for file in files:
        groups[directories[file.subdirectory]].append(file)
    for directory, group in groups.items():
        manifest, sources = OutputManifest(directory), [file.path for file in group if file.path]
        names = manifest.assign_names(sources, _list_output_names(directory))
        for file, name in zip(group, names, strict=True):
            target = directory / f"{name}{suffix}"
            tasks[file] = CutoutTask(file.path, target, file.subdirectory, manifest)
    return [tasks[file] for file in files]


def attach_trimaps(
    tasks: Sequence[CutoutTask], trimaps: Path
) -> tuple[list[CutoutTask], list[FileResult]]:
    """Returns the tasks with their trimaps, and the failures of those that have none.

    Args:
        tasks: The tasks.
        trimaps: One trimap for all, or a directory that mirrors the inputs and is paired by stem.
    """
    if not trimaps.is_dir():
        return [replace(task, trimap=trimaps) for task in tasks], []
    index_trimaps = cache(lambda path: index_by_stem(list_images(path)) if path.is_dir() else {})
    paired, failures = [], []
    for task in tasks:
        directory = trimaps / task.subdirectory
        if trimap := task.source and index_trimaps(directory).get(get_stem(task.source)):
            paired.append(replace(task, trimap=trimap))
        else:
            message = f"{task.source_name}: has no trimap of the same stem in {directory}"
            failures.append(FileResult(task.source, task.target, "failed", MattekitError(message)))
    return paired, failures


def _resolve_directories(output: Path, subdirectories: Iterable[Path]) -> dict[Path, Path]:
    """Maps subdirectories into `output`, merging names that its file system treats as one."""
    directories, spellings = {}, defaultdict[str, list[Path]](list)
    for subdirectory in dict.fromkeys(subdirectories):
        variants = spellings[normalise_file_name(str(subdirectory))]
        variants.append(directory := output / subdirectory)
        if len(variants) > 1:
            with translate_write_errors(directory):
                for variant in variants:
                    variant.mkdir(parents=True, exist_ok=True)
            directory = next(filter(directory.samefile, variants))
        directories[subdirectory] = directory
    return directories


def _list_output_names(directory: Path) -> set[str]:
    """Returns the names of the images, in any output format, and of the frame sequences."""
    files = map(os.path.splitext, os.listdir(directory)) if os.path.isdir(directory) else ()
    stems = {stem for stem, suffix in files if suffix in OUTPUT_SUFFIXES}
    return stems | {FRAME_NUMBER.sub("", stem) for stem in stems}
