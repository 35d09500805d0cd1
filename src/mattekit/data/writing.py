"""Writes a composed set to disk. docs/formats.md describes the manifest."""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from mattekit.core.errors import MattekitError
from mattekit.core.files import ProtectedInputs, compute_short_digest, read_json, remove_paths
from mattekit.core.store import Manifest, lock_directory, stage_files, write_json
from mattekit.data.composition import CompositionDataset
from mattekit.data.image_files import list_images
from mattekit.data.layouts import LabelledImage
from mattekit.data.samples import to_channels_last
from mattekit.formats.encoding import encode_image, write_image
from mattekit.imaging.arrays import UInt8Array, resize_to_cover, to_uint8

MANIFEST_VERSION = 1
_MARKER_VERSION = 2
SAMPLE_DIRECTORIES = ("image", "alpha", "trimap", "foreground")
SCENE_CONTENTS = ("things", "subjects")
_MANIFEST, _CONTACT_SHEET, _MARKER = "manifest.jsonl", "contact-sheet.png", ".unfinished.json"
_THUMBNAIL_SIZE, _THUMBNAIL_COUNT, _COLUMN_COUNT = 128, 24, 8
# The text that a marker of version 1 hashed for the settings `augment` and `realism`.
_VERSION_1_AUGMENTATION = (
    r"Augmentation(enabled=\1, resize=0.25, rotation=30.0, rotate_small=False, shear=10.0, "
    r"scale=(0.8, 1.25), flip_vertical=True, hue=40.0, trimap=(1, 29), interpolation='nearest', "
    r"realism=\2, defocus=0.0, motion=0.0, scenery=0.0, loose=0.0, zoom=(0.0, 0.0))"
)


@dataclass(frozen=True)
class Composite:
    name: str
    sources: list[str]  # top first
    background: str
    render: Callable[[], dict[str, UInt8Array]]  # returns an image for each of SAMPLE_DIRECTORIES

    def to_manifest_row(self) -> dict[str, object]:
        return {"name": self.name, "sources": self.sources, "background": self.background}


def list_composites(dataset: CompositionDataset) -> Iterator[Composite]:
    """Yields the samples of the dataset's current epoch."""

    def render_images(index: int) -> dict[str, UInt8Array]:
        sample = dataset[index]
        return {name: to_uint8(to_channels_last(sample[name])) for name in SAMPLE_DIRECTORIES}

    names = [source.name for source in dataset.pools.foregrounds]
    background_names = [
        b.stem if isinstance(b, Path) else b.name for b in dataset.pools.backgrounds
    ]
    for index, entry in enumerate(dataset.get_plan()):
        sources, background = [names[i] for i in entry.sources], background_names[entry.background]
        yield Composite(f"{index:06d}", sources, background, partial(render_images, index))


def list_source_files(dataset: CompositionDataset) -> list[Path]:
    """Returns the files that the dataset reads."""
    items = [source for source in dataset.pools.foregrounds if isinstance(source, LabelledImage)]
    files = [file for source in items for file in (source.image, source.label) if file]
    return files + [source for source in dataset.pools.backgrounds if isinstance(source, Path)]


def write_dataset(
    samples: Iterable[Composite],
    directory: Path,
    inputs: Sequence[Path],
    settings: Mapping[str, object],
    overwrite: bool = False,
    report_progress: Callable[[int], None] = lambda count: None,
) -> None:
    """Writes `samples`, or the rest of an interrupted set. `open_dataset` has the other arguments.

    `report_progress` receives the number of finished samples.
    """
    suffixes = dict.fromkeys(SAMPLE_DIRECTORIES, ".png")
    with open_dataset(directory, suffixes, inputs, settings, overwrite) as (manifest, listed):
        thumbnails: list[UInt8Array] = []
        for count, sample in enumerate(samples, 1):
            files = {name: directory / name / f"{sample.name}.png" for name in SAMPLE_DIRECTORIES}
            is_done = sample.name in listed and all(map(Path.exists, files.values()))
            if is_done and count > _THUMBNAIL_COUNT:
                continue
            images = sample.render()
            if not is_done:
                contents = {path: encode_image(images[name]) for name, path in files.items()}
                with stage_files(contents):
                    if sample.name not in listed:
                        manifest.append(sample.to_manifest_row())
            if count <= _THUMBNAIL_COUNT:
                thumbnails.append(_render_thumbnail(images))
            report_progress(count)
        write_image(directory / _CONTACT_SHEET, _render_contact_sheet(thumbnails))


@contextmanager
def open_dataset(
    directory: Path,
    suffixes: Mapping[str, str],
    inputs: Sequence[Path],
    settings: Mapping[str, object],
    overwrite: bool,
) -> Iterator[tuple[Manifest, dict[str, dict[str, Any]]]]:
    """Locks `directory`, and yields its manifest and the rows of an interrupted run.

    Args:
        directory: The set's directory.
        suffixes: The file suffix for each subdirectory.
        inputs, settings: The input files, and the options as JSON values. An interrupted set is
            continued if both are unchanged.
        overwrite: Whether to remove any other earlier set. Other files are never removed.
    """
    manifest, marker = Manifest(directory / _MANIFEST, MANIFEST_VERSION), directory / _MARKER
    statuses = [(path.name, path.stat()) for path in inputs if path.exists()]
    stamps = [(name, status.st_size, status.st_mtime_ns) for name, status in statuses]
    digest = compute_short_digest(json.dumps(stamps).encode())
    identity = {"version": _MARKER_VERSION, "inputs": digest, "settings": settings}
    with lock_directory(directory, suffixes):
        listed = manifest.read()
        existing_files = _list_existing_files(directory, suffixes, listed)
        if not (marker.exists() and _is_same_job(marker, identity, stamps)):
            if existing_files and not overwrite:
                label = "an unfinished set" if marker.exists() else "a set"
                raise MattekitError(
                    f"{directory}: already contains {label}; pass `overwrite=True` to replace it"
                )
            protected = ProtectedInputs(inputs)
            for path in existing_files:
                protected.check_output(path, overwrite)
            remove_paths(*existing_files)
            listed = {}
            write_json(marker, identity)
        yield manifest, listed
        if listed:  # the interruption may have truncated a line
            manifest.rewrite(manifest.read().values())
        remove_paths(marker)


def _is_same_job(
    marker: Path, identity: dict[str, Any], stamps: list[tuple[str, int, int]]
) -> bool:
    record = read_json(marker, _MARKER_VERSION)
    if record["version"] == 1:  # it holds one digest of the stamps and the settings
        text = ascii((stamps, identity["settings"]))
        text = re.sub(r"(True|False), 'realism': ([^}]+)", _VERSION_1_AUGMENTATION, text)
        return record.get("job") == compute_short_digest(text.encode())
    return record == json.loads(json.dumps(identity))


def _list_existing_files(
    directory: Path, suffixes: Mapping[str, str], listed: Container[str]
) -> list[Path]:
    """Returns the files of the existing set. The manifest is last, since it lists the others."""
    expected = {directory / name: suffix for name, suffix in suffixes.items()}
    images = [path for name in expected if name.exists() for path in list_images(name)]
    own_names = {Path(name).parts[0] for name in suffixes}
    for name in sorted({*SAMPLE_DIRECTORIES, *SCENE_CONTENTS} - own_names):
        if listed and (directory / name).exists():
            raise MattekitError(
                f"{directory}: contains a set with {name}/; choose another directory"
            )
    for path in images:
        if path.stem not in listed or path.suffix != expected[path.parent]:
            raise MattekitError(f"{path}: is not part of a composed set; choose another directory")
    return list(filter(Path.exists, (directory / _CONTACT_SHEET, *images, directory / _MANIFEST)))


def _render_contact_sheet(thumbnails: list[UInt8Array]) -> UInt8Array:
    column_count = min(_COLUMN_COUNT, len(thumbnails))
    thumbnails += [np.zeros_like(thumbnails[0])] * (-len(thumbnails) % column_count)
    return np.vstack([np.hstack(row) for row in batched(thumbnails, column_count, strict=True)])


def _render_thumbnail(images: dict[str, UInt8Array]) -> UInt8Array:
    """Stacks the image and its matte, with the unknown region tinted blue."""
    image, alpha, trimap = (
        resize_to_cover(images[name], _THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
        for name in SAMPLE_DIRECTORIES[:3]
    )
    tint = np.where((trimap > 64) & (trimap < 192), np.maximum(alpha, 110), alpha)
    return np.vstack([image, np.dstack([alpha, alpha, tint])])
