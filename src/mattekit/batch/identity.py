"""The stored identity of a result: the values of the models and options that determine it."""

import json
import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mattekit.core.digests import compute_file_digest
from mattekit.formats.encoding import Format
from mattekit.matting.backgrounds import Background
from mattekit.matting.options import CutoutOptions
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.predictors import resolve_subjects

SETTINGS_VERSION = 1  # increment it when the same models and options give different results
# The protobuf encoding of an `external_data` entry with the key "location", up to its value.
_LOCATION_ENTRY = re.compile(rb"\n\x08location\x12([\x80-\xff]?[\0-\x7f])")


def describe_settings(
    pipeline: Pipeline, options: CutoutOptions, with_trimap: bool
) -> dict[str, Any]:
    """Returns JSON values by documented option name. Options at their defaults are omitted."""
    config, model = pipeline.config, pipeline.model
    paths = pipeline.list_model_files(with_trimap)
    paths += find_weight_files(model.path) if model else []
    values = {"version": SETTINGS_VERSION, "model": [*map(compute_file_digest, paths)]}
    if not with_trimap:
        subjects = resolve_subjects(model, config.subject) if model else ()
        values["quality"] = config.quality
        values["subject"] = subjects[0] if len(subjects) == 1 else config.subject
        if size := config.parse_size():
            values["model_size"] = str(size)
    if model and model.encoding.input:
        values |= {"model_input": model.encoding.input, "model_output": model.encoding.output}
    return json.loads(json.dumps(values | options.get_changed_values(), default=_encode_value))


def _encode_value(value: Background | Format) -> str:
    return value.compute_digest() if isinstance(value, Background) else value.name


def find_weight_files(model_path: Path) -> Iterator[Path]:
    """Yields each file of external weights that an ONNX file refers to, without parsing it."""
    with (
        model_path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        names = set()
        for match in _LOCATION_ENTRY.finditer(data):
            length = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(match[1]))
            names.add(os.fsdecode(data[match.end() : match.end() + length]))
    return (model_path.parent / name for name in sorted(names))
