"""Scores the student before and after its adaption, and selects the better model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from mattekit.adaptation.record import AdaptionRecord, Verdict
from mattekit.data.layouts import LabelledImage
from mattekit.data.loading import load_rgba
from mattekit.formats.html_pages import THUMBNAIL_SIZE
from mattekit.imaging.arrays import UInt8Array, limit_side, to_uint8
from mattekit.matting.matter import Matter


@dataclass(frozen=True)
class Score:
    mad: float  # mean absolute difference, in [0, 1]
    thumbnail: UInt8Array  # of the predicted matte


def score_model(model: Path, cases: Sequence[LabelledImage]) -> list[Score]:
    """Returns a score for each case, at the quality `fast`, for which a student is adapted."""
    matter, scores = Matter(model, "fast", subject="people"), []
    for case in cases:
        rgba = load_rgba(case)
        matte = to_uint8(matter.matte(rgba[..., :3]))
        mad = np.abs(matte.astype(np.int16) - rgba[..., 3]).mean() / 255
        scores.append(Score(float(mad), limit_side(matte, THUMBNAIL_SIZE)))
    return scores


def make_untrained_verdict(record: AdaptionRecord) -> Verdict:
    """Returns the verdict of an adaption that has no photo to train on."""
    is_people = record.job["subject"] == "people"
    subject, no_subject = ("a person", "nobody") if is_people else ("a subject", "no subject")
    if any(photo.person for photo in record.photos):
        cause = f"only one photo shows {subject}, and validation needs another, or check images"
    else:
        cause = f"the teacher finds {no_subject} in the {len(record.photos)} photos that it saw"
    return Verdict(summary=f"kept the starting model: {cause}")


def compare_scores(
    record: AdaptionRecord,
    before: Sequence[Score],
    after: Sequence[Score],
    step_count: int,
    frame_count: int,
) -> Verdict:
    """Returns a verdict that selects the adapted model only if its MAD is lower.

    Args:
        record: The adaption's record.
        before, after: The scores of the starting and of the adapted model.
        step_count: The number of training steps.
        frame_count: The number of input photos and video frames.
    """
    old_mad, new_mad = (fmean(score.mad for score in scores) for scores in (before, after))
    training_groups = [photo.group for photo in record.photos if not photo.held]
    against, reference = "check", f"{len(before)} check mattes"
    if held_groups := {photo.group for photo in record.photos if photo.held}:
        against, reference = "teacher", f"the teacher on {len(before)} held-out photos"
        if held_groups.intersection(training_groups):
            reference += ", which are near-duplicates of the others"
    is_better = new_mad < old_mad
    outcome = "adapted" if is_better else "kept the starting model, as adapting did not help"
    summary = (
        f"{outcome}: MAD went from {old_mad:.4f} to {new_mad:.4f} against {reference}, "
        f"after {step_count} steps on {len(training_groups)} of the {frame_count} photos"
    )
    return Verdict(is_better, summary, against, len(before), old_mad, new_mad, step_count)
