"""Runs a model on a test set."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mattekit.core.validation import PathLike
from mattekit.evaluation.cases import EvaluationCase
from mattekit.evaluation.metrics import Protocol
from mattekit.formats.reading import check_same_size, read_matte, read_photo
from mattekit.formats.trimaps import read_trimap
from mattekit.imaging.arrays import UInt8Array, to_float32, to_uint8
from mattekit.imaging.trimaps import FOREGROUND, make_trimap
from mattekit.matting.authors_inference import (
    fits_single_pass,
    predict_portrait,
    predict_with_trimap,
)
from mattekit.matting.config import QUALITIES, ModelConfig
from mattekit.matting.matter import Matter
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.processing import crop_opaque_photo
from mattekit.runtime.description import ModelDescription
from mattekit.runtime.external import TensorEncoding
from mattekit.runtime.model import load_model

TRIMAP_EROSION = 25  # the diameter in pixels, as in GFM's trimaps
_JPEG_NOISE = 8  # in 8-bit levels; PPM-100 stores its mattes as JPEG


class Candidate:
    """A model to score. It holds no weights, so that only one model is loaded at a time.

    Args:
        choice: A model as for `Matter`, or a quality level of the bundled models.
        config: The settings that all candidates share.
        encoding: It applies only to an external model.
    """

    def __init__(self, choice: PathLike, config: ModelConfig, encoding: TensorEncoding) -> None:
        if isinstance(choice, str) and choice in QUALITIES and not os.path.exists(choice):
            model, self.config = None, replace(config, quality=choice)
        else:
            model = load_model(choice, config.device, 0, encoding)
            self.config = replace(
                config,
                model=choice,
                model_input=model.encoding.input,
                model_output=model.encoding.output,
            )
        self.description = model.description if model else ModelDescription()
        self.needs_trimap = "trimap" in self.description.inputs
        pipeline = Pipeline(self.config, model)
        pipeline.check_model(self.needs_trimap)  # so that a mistake shows before any model runs
        self.files = pipeline.list_model_files(self.needs_trimap)


def write_predictions(
    candidate: Candidate,
    cases: Sequence[EvaluationCase],
    protocol: Protocol,
    directory: Path,
    on_done: Callable[[str], None],
) -> tuple[list[Path], int]:
    """Returns a matte file for each case, and the count of photos too large for one pass.

    Args:
        candidate: The model.
        cases: The test images, with their photos.
        protocol: Under "unknown", an imported MGM takes the trimap's foreground as its mask.
        directory: The directory to write to.
        on_done: Receives the name of each finished case.
    """
    description, files, oversized_count = candidate.description, list[Path](), 0
    is_imported = description.inference != "none"
    matter = Matter(**asdict(candidate.config))
    model: Any = matter.pipeline.model
    for case in cases:
        assert case.photo, "models need cases with photos"
        photo = read_photo(case.photo)
        trimap = read_trimap(case.trimap) if case.trimap else None
        if trimap is not None:
            check_same_size(str(case.trimap), trimap.shape, str(case.photo), photo.shape)
        check_same_size(str(case.truth), read_matte(case.truth).shape, str(case.photo), photo.shape)
        runs_at_full_size = fits_single_pass(description, photo.shape)
        oversized_count += is_imported and len(description.inputs) > 1 and not runs_at_full_size
        # An imported MGM takes the dataset's mask, for which `Matter` has no parameter.
        if candidate.needs_trimap or not is_imported:
            alpha = matter.matte(photo, trimap if candidate.needs_trimap else None)
        elif "mask" not in description.inputs or trimap is None or protocol == "whole":
            mask = read_matte(case.mask) if case.mask else None
            alpha = predict_portrait(model, crop_opaque_photo(photo), mask)
        elif runs_at_full_size:
            alpha = predict_with_trimap(model, crop_opaque_photo(photo), trimap)
        else:
            mask = np.uint8(255) * (trimap == FOREGROUND)
            alpha = predict_portrait(model, crop_opaque_photo(photo), mask)
        files.append(_write_greyscale(to_uint8(alpha), directory, len(files)))
        on_done(case.name)
    return files, oversized_count


def generate_trimaps(cases: Sequence[EvaluationCase], directory: Path) -> list[EvaluationCase]:
    """Returns `cases` with trimaps derived from their true mattes and written to `directory`."""
    result = []
    for index, case in enumerate(cases):
        truth = read_matte(case.truth)
        truth = np.where(truth <= _JPEG_NOISE, 0, np.where(truth >= 255 - _JPEG_NOISE, 255, truth))
        trimap = make_trimap(to_float32(truth), TRIMAP_EROSION, TRIMAP_EROSION)
        result.append(replace(case, trimap=_write_greyscale(trimap, directory, index)))
    return result


def _write_greyscale(grey: UInt8Array, directory: Path, index: int) -> Path:
    directory.mkdir(exist_ok=True)
    Image.fromarray(grey).save(path := directory / f"{index}.png", compress_level=1)
    return path
