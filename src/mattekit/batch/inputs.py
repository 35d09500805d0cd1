"""Expanding the inputs of a batch into files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mattekit.batch.naming import OutputManifest
from mattekit.batch.reruns import classify_file
from mattekit.batch.tasks import FileResult
from mattekit.core.errors import MattekitError
from mattekit.core.files import list_visible_entries
from mattekit.core.validation import require
from mattekit.core.warnings import SkippedInputWarning
from mattekit.data.image_files import walk_files
from mattekit.formats.reading import IMAGE_SUFFIXES
from mattekit.formats.video_containers import VIDEO_SUFFIXES

PIPE = "-"
_UNSUPPORTED_FORMATS = """
    psd psb xcf kra ora exr hdr dpx cin tga dds ktx pcx ico icns pbm pnm pam pfm qoi sgi apng
    jxl jxr wdp j2k j2c jpf jpx dib xbm xpm svg eps pdf ai dcm fits gifv
    dng raw arw cr2 cr3 crw nef nrw orf pef raf rw2 srw x3f 3fr iiq flv ogv mxf y4m dv braw r3d
"""
_UNSUPPORTED_SUFFIXES = {f".{name}" for name in _UNSUPPORTED_FORMATS.split()}
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | _UNSUPPORTED_SUFFIXES
_PLURALS = {"subdirectory": "subdirectories"}


class InputFile(NamedTuple):
    path: Path | None  # None for standard input
    subdirectory: Path = Path()  # relative to the input directory


@dataclass
class InputListing:
    files: list[InputFile] = field(default_factory=list)
    failures: list[FileResult] = field(default_factory=list)
    warnings: list[SkippedInputWarning] = field(default_factory=list)
    skipped_paths: list[Path] = field(default_factory=list)  # which must not be overwritten

    def add_failure(self, path: Path, error: MattekitError) -> None:
        self.failures.append(FileResult(path, None, "failed", error))


def list_inputs(arguments: Sequence[str], output: Path, recursive: bool) -> InputListing:
    """Lists each input file once, in the order given.

    Args:
        arguments: Files, directories or `PIPE`. A directory stands for its images.
        output: The output path. Results of earlier runs are inputs only if their directory is
            named and is not this one.
        recursive: Whether to include subdirectories.
    """
    if PIPE in arguments:
        require(len(arguments) == 1, "- (standard input) cannot be combined with other inputs")
        return InputListing([InputFile(None)])
    listing, files_by_path = InputListing(), dict[str, InputFile]()
    named = {os.path.abspath(path) for path in (*arguments, str(output))}
    for path in map(Path, arguments):
        try:
            files = [InputFile(path)]
            if os.path.isdir(path):
                files = _list_directory(path, output, recursive, named, listing)
            for file in files:
                files_by_path.setdefault(os.path.abspath(str(file.path)), file)
        except MattekitError as error:
            listing.add_failure(path, error)
    listing.files += files_by_path.values()
    return listing


def _list_directory(
    directory: Path, output: Path, recursive: bool, named: set[str], listing: InputListing
) -> list[InputFile]:
    """Returns its images, and adds to `listing` the other media that are not `named`."""
    images, skipped = [], defaultdict[str, list[Path]](list)
    get_subdirectory = cache(lambda parent: parent.relative_to(directory))
    open_manifest, is_output = cache(OutputManifest), directory.resolve() == output.resolve()
    paths = _walk_tree(directory, output, listing) if recursive else list_visible_entries(directory)
    for path in paths:
        suffix, parent, category = path.suffix.lower(), path.parent, None
        if not recursive and os.path.isdir(path):
            category = "subdirectory"
        elif suffix not in MEDIA_SUFFIXES:
            continue
        elif is_output or parent != directory:
            category = classify_file(open_manifest(parent), path)
        if category is None and suffix in IMAGE_SUFFIXES:
            images.append(InputFile(path, get_subdirectory(parent)))
        elif category != "result" and os.path.abspath(path) not in named:
            media_type = "video" if suffix in VIDEO_SUFFIXES else "unsupported file"
            skipped[category or media_type].append(path)
            listing.skipped_paths.append(path)
    summary = " and ".join(format_path_count(*item) for item in skipped.items())
    summary += "; `recursive` includes subdirectories" if "subdirectory" in skipped else ""
    require(bool(images), f"{directory}: contains no images" + (summary and f"; skipped {summary}"))
    if summary:
        listing.warnings.append(SkippedInputWarning(directory, f"skipped {summary}"))
    return images


def _walk_tree(directory: Path, output: Path, listing: InputListing) -> Iterable[Path]:
    """Skips the output directory. An unreadable directory is a failure that stops no other."""
    excluded = output.resolve()

    def select_skipped(directories: list[Path]) -> list[Path]:
        unreadable = [path for path in directories if not os.access(path, os.R_OK | os.X_OK)]
        for path in unreadable:
            listing.add_failure(path, MattekitError(f"{path}: cannot be listed"))
        return unreadable + [path for path in directories if path.resolve() == excluded]

    return walk_files(directory, select_skipped)


def format_path_count(noun: str, paths: list[Path]) -> str:
    """Returns the number of `paths` with `noun`, and the first few names."""
    examples = ", ".join(path.name for path in paths[:3]) + (", ..." if paths[3:] else "")
    return f"{len(paths)} {_PLURALS.get(noun, f'{noun}s') if paths[1:] else noun} ({examples})"
