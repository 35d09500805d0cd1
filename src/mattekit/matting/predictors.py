"""Predictors: from a photo to its coarse matte, for each kind of model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mattekit.core.validation import require
from mattekit.formats.profiles import convert_colours
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import compute_working_shape, limit_side, resize_image
from mattekit.matting.authors_inference import predict_portrait
from mattekit.matting.coarse import (
    CoarseMatte,
    SubjectKind,
    clip_sigmoid_tails,
    predict_coarse_mattes,
)
from mattekit.matting.config import Subject
from mattekit.matting.roi import apply_roi_pass
from mattekit.matting.subject_choice import (
    choose_subject,
    has_opaque_region,
    is_negligible,
    resembles_scenery,
)
from mattekit.runtime.external import ExternalModel
from mattekit.runtime.model import Model
from mattekit.runtime.working_size import WorkingSize

_SEARCH_SIZE = WorkingSize(608)  # resolves distant figures, if a pass finds no subject


class Predictor(Protocol):
    def predict(self, photo: Photo) -> CoarseMatte:
        """Returns the coarse matte of the opaque `photo`, at any resolution."""


def create_predictor(
    model: Model | ExternalModel, subject: Subject, size: WorkingSize | None, roi_below: float
) -> Predictor:
    """Returns the predictor that runs `model`.

    Args:
        model: A model that takes no trimap.
        subject: What to predict, if the model has a choice.
        size: The working size, or None for the model's own.
        roi_below: A subject in at most this fraction of the photo gets a second pass; 0 for none.
    """
    size, subjects = size or WorkingSize(model.description.size), resolve_subjects(model, subject)
    if isinstance(model, ExternalModel):
        return ExternalPredictor(model, size, roi_below)
    if model.description.inference != "none":
        return ImportedPredictor(model)
    return NetworkPredictor(model, size, roi_below, subjects)


def resolve_subjects(model: Model | ExternalModel, subject: Subject) -> tuple[SubjectKind, ...]:
    """Returns the kinds of subject that `model` predicts when it is asked for `subject`."""
    if isinstance(model, ExternalModel):
        return ("any",)  # whatever it was trained on
    if "subject" in model.outputs:
        return ("people", "any") if subject == "auto" else (subject,)
    hint = "omit `subject` to get what it was trained on"
    require(subject != "any", f"{model.path}: has no output for subject any; {hint}")
    return ("people",)


@dataclass(frozen=True)
class NetworkPredictor:
    """Runs a bundled model, or one that mattekit exported."""

    model: Model
    size: WorkingSize
    roi_below: float
    subjects: tuple[SubjectKind, ...]

    def predict(self, photo: Photo) -> CoarseMatte:
        first = self._run_first_pass(photo, self.size)
        coarse = self._run_roi_pass(photo, first)
        can_search = self.size.side < _SEARCH_SIZE.side <= math.sqrt(math.prod(photo.shape))
        if not (self.roi_below and can_search):
            return coarse
        if is_negligible(coarse.alpha):
            searched = self._run_roi_pass(photo, self._run_first_pass(photo, _SEARCH_SIZE))
            return searched if searched.alpha.max() >= coarse.alpha.max() else coarse
        if first.is_fallback and resembles_scenery(first.alpha):
            (people,) = predict_coarse_mattes(self.model, photo, _SEARCH_SIZE, ["people"])
            people = self._run_roi_pass(photo, people)
            return people if has_opaque_region(people.alpha) else coarse
        return coarse

    def _run_first_pass(self, photo: Photo, size: WorkingSize) -> CoarseMatte:
        coarse, *others = predict_coarse_mattes(self.model, photo, size, self.subjects)
        if others and choose_subject(coarse.alpha, others[0].alpha) == "any":
            return replace(others[0], is_fallback=True)
        return coarse

    def _run_roi_pass(self, photo: Photo, first: CoarseMatte) -> CoarseMatte:
        subject = "any" if first.is_fallback else self.subjects[0]

        def predict_crop(crop: Photo) -> CoarseMatte:
            return predict_coarse_mattes(self.model, crop, self.size, [subject], mirror=True)[0]

        coarse = apply_roi_pass(photo, first, predict_crop, self.size.side, self.roi_below)
        return replace(coarse, is_fallback=first.is_fallback)


@dataclass(frozen=True)
class ExternalPredictor:
    """Runs an ONNX file that has no mattekit description."""

    model: ExternalModel
    size: WorkingSize
    roi_below: float

    def predict(self, photo: Photo) -> CoarseMatte:
        coarse = self._run_model(photo, np.s_[:, :])
        return apply_roi_pass(
            photo,
            coarse,
            lambda crop: self._run_model(crop, np.s_[:, ::-1]),
            self.size.side,
            self.roi_below,
        )

    def _run_model(self, photo: Photo, flip: tuple[slice, slice]) -> CoarseMatte:
        rgb = convert_colours(limit_side(photo.rgb, 2048), photo.profile, None)
        alpha = self.model.predict_alpha(np.ascontiguousarray(rgb[flip]), self.size)[flip]
        # A square output is restored to the photo's aspect ratio.
        shape = compute_working_shape(*photo.shape, round(alpha.size**0.5), multiple=1)
        return CoarseMatte.from_alpha(clip_sigmoid_tails(resize_image(alpha, *shape)))


@dataclass(frozen=True)
class ImportedPredictor:
    """Runs an imported checkpoint with its authors' test-time procedure."""

    model: Model

    def predict(self, photo: Photo) -> CoarseMatte:
        return CoarseMatte.from_alpha(predict_portrait(self.model, photo))


@dataclass(frozen=True)
class FallbackPredictor:
    """Loads and runs a second predictor only if the first finds no subject."""

    primary: Predictor
    load_fallback: Callable[[], Predictor]

    def predict(self, photo: Photo) -> CoarseMatte:
        coarse = self.primary.predict(photo)
        return self.load_fallback().predict(photo) if is_negligible(coarse.alpha) else coarse
