"""Renders scores as one self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mattekit.evaluation.comparison import Comparison
from mattekit.evaluation.metrics import METRICS, Scores, apply_known_regions
from mattekit.evaluation.scoring import Evaluation, format_score
from mattekit.formats import html_pages
from mattekit.formats.reading import read_photo
from mattekit.imaging.arrays import (
    Float32Array,
    UInt8Array,
    limit_side,
    resize_image,
    to_float32,
    to_uint8,
)
from mattekit.imaging.trimaps import UNKNOWN

# The RGB that each kind of error subtracts from white, to leave red and blue.
_FALSE_FOREGROUND = np.array([0.05, 0.75, 0.9], np.float32)
_FALSE_BACKGROUND = np.array([0.95, 0.6, 0.1], np.float32)
_ERROR_LEGEND = (
    "In an error map, red is background that was kept and blue is subject that was lost."
)
_MAX_COMPARED_IMAGES = 24
_CROP_SIZE = 240  # in pixels


def render_report(comparison: Comparison, photos: Sequence[Path | None]) -> str:
    """Renders one method's images worst first, or several methods' by largest disagreement.

    Images are ranked by MAD, or by SAD under the protocol that lacks MAD.
    """
    baseline, is_comparison = comparison.baseline, len(comparison.methods) > 1
    key = "mad" if baseline.protocol == "whole" else "sad"
    scores = np.array(
        [[row[key] for row in evaluation.scores] for evaluation in comparison.methods.values()]
    )
    order = np.argsort(
        -(np.ptp(scores, axis=0) if is_comparison else scores[0]), kind="stable"
    ).tolist()
    if is_comparison:
        table = html_pages.render_table(*comparison.format_rows())
        legend = (
            f"The images whose {METRICS[key]} differs most between the methods. Under each, the "
            "part where the mattes differ most is shown unreduced."
        )
        sections = [
            _render_comparison_section(comparison, index, photos[index], key)
            for index in order[:_MAX_COMPARED_IMAGES]
        ]
    else:
        table = html_pages.render_summary_table(_format_cells(baseline.mean))
        legend = f"Highest {METRICS[key]} first."
        sections = [_render_image_section(baseline, index) for index in order]
    notes = map(html_pages.render_paragraph, (*comparison.notes, f"{legend} {_ERROR_LEGEND}"))
    return html_pages.render_page(
        "Matte scores", [html_pages.render_paragraph(baseline.title), table, *notes, *sections]
    )


def _format_cells(scores: Scores) -> dict[str, str]:
    defined_keys = [key for key in METRICS if scores[key] is not None]
    return {METRICS[key]: format_score(key, scores[key]) for key in defined_keys}


def _load_scored_images(
    evaluation: Evaluation, index: int
) -> tuple[UInt8Array, UInt8Array, UInt8Array]:
    """Returns the prediction, truth and error map of image `index`, as the protocol scores it."""
    predicted, truth, trimap = evaluation.pairs[index].load(evaluation.size)
    error = to_float32(predicted) - to_float32(truth)
    if trimap is not None and evaluation.protocol == "unknown":
        predicted = to_uint8(apply_known_regions(to_float32(predicted), trimap))
        error *= trimap == UNKNOWN
    return predicted, truth, _render_error_map(error)


def _render_image_section(evaluation: Evaluation, index: int) -> str:
    images = zip(
        ("Prediction", "Truth", "Error"), _load_scored_images(evaluation, index), strict=True
    )
    name, scores = evaluation.pairs[index].name, evaluation.scores[index]
    return html_pages.render_section(name, _format_cells(scores), dict(images))


def _render_comparison_section(
    comparison: Comparison, index: int, photo: Path | None, key: str
) -> str:
    cells, mattes, errors = {}, {}, {}
    for name, evaluation in comparison.methods.items():
        cells[f"{name}: {METRICS[key]}"] = format_score(key, evaluation.scores[index][key])
        mattes[f"{name}: matte"], truth, errors[f"{name}: error"] = _load_scored_images(
            evaluation, index
        )
    references = {"Photo": resize_image(read_photo(photo).to_srgb(), *truth.shape)} if photo else {}
    references["Truth"] = truth
    window = _find_disagreement_window(list(mattes.values()))
    crops = {
        f"{caption}, detail": image[window] for caption, image in (references | mattes).items()
    }
    return html_pages.render_section(
        comparison.baseline.pairs[index].name, cells, references | errors, crops
    )


def _find_disagreement_window(mattes: list[UInt8Array]) -> tuple[slice, slice]:
    """Returns the window in which the (H, W) `mattes` differ most."""
    ranges = np.ptp(mattes, axis=0)
    height, width = (min(_CROP_SIZE, side) for side in ranges.shape)
    # A triangular kernel centres the window on a small difference.
    weighted = cv2.blur(
        cv2.blur(to_float32(ranges), (_CROP_SIZE // 2,) * 2), (_CROP_SIZE // 2,) * 2
    )
    x, y = cv2.minMaxLoc(weighted)[3]
    top = min(max(0, y - height // 2), ranges.shape[0] - height)
    left = min(max(0, x - width // 2), ranges.shape[1] - width)
    return np.s_[top : top + height, left : left + width]


def _render_error_map(error: Float32Array) -> UInt8Array:
    """Shrinks each sign separately, or they would cancel. Square roots amplify small errors."""
    parts = (limit_side(np.maximum(part, 0), html_pages.THUMBNAIL_SIZE) for part in (error, -error))
    false_foreground, false_background = (np.sqrt(part)[..., None] for part in parts)
    return to_uint8(
        np.clip(
            1 - false_foreground * _FALSE_FOREGROUND - false_background * _FALSE_BACKGROUND, 0, 1
        )
    )
