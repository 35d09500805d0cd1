"""Renders the page that shows a label set's most uncertain mattes, for a person to correct."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mattekit.core.errors import MattekitError
from mattekit.formats.html_pages import (
    THUMBNAIL_SIZE,
    render_page,
    render_paragraph,
    render_section,
)
from mattekit.formats.reading import check_same_size, read_matte, read_photo
from mattekit.imaging.arrays import limit_side
from mattekit.imaging.compositing import composite_uint8

_MAX_SECTIONS = 40


def render_review(labels: Sequence[tuple[str, float, Mapping[str, Path]]]) -> str:
    """Returns HTML. Each label is its name, its uncertainty in [0, 1], and its paths by part."""
    introduction = render_paragraph(
        f"These mattes are model-labelled. Of {len(labels)}, the most uncertain come first. "
        "Correct them in alpha/; labels.jsonl ranks them all."
    )
    sections = [_render_label(*label) for label in labels[:_MAX_SECTIONS]]
    return render_page("Labels to review", [introduction, *sections])


def _render_label(name: str, uncertainty: float, paths: Mapping[str, Path]) -> str:
    cells = {"Uncertainty": f"{uncertainty:.3f}"}
    try:
        photo = read_photo(paths["image"]).to_srgb()
        matte = read_matte(paths["alpha"], is_prediction=True)
        colours = read_photo(paths["foreground"]).rgb
        check_same_size(str(paths["alpha"]), matte.shape, str(paths["foreground"]), colours.shape)
    except MattekitError as error:  # one unreadable correction must not prevent the page
        return render_section(name, cells | {"Error": str(error)}, {})
    photo, matte, colours = (limit_side(image, THUMBNAIL_SIZE) for image in (photo, matte, colours))
    composite = composite_uint8(colours, matte, np.full_like(colours, (60, 200, 90)))
    return render_section(name, cells, {"Photo": photo, "Matte": matte, "On green": composite})
