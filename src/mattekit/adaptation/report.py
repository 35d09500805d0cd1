"""Renders the page that shows the validation photos before and after an adaption."""

from collections.abc import Sequence

import numpy as np

from mattekit.adaptation.record import Verdict
from mattekit.adaptation.validation import Score
from mattekit.data.layouts import LabelledImage
from mattekit.data.loading import load_rgba
from mattekit.formats import html_pages
from mattekit.imaging.arrays import limit_side

_MAX_SECTIONS = 16


def render_report(
    verdict: Verdict,
    cases: Sequence[LabelledImage] = (),
    before: Sequence[Score] = (),
    after: Sequence[Score] = (),
) -> str:
    """Returns HTML. `before` and `after` have a score for each of `cases`."""
    parts = [html_pages.render_paragraph(verdict.summary[:1].upper() + verdict.summary[1:] + ".")]
    rows = sorted(zip(cases, before, after, strict=True), key=lambda row: row[2].mad - row[1].mad)
    if rows:
        legend = "From the largest gain to the largest loss. MAD is the mean absolute difference."
        parts.append(html_pages.render_paragraph(legend))
    reference = "Check matte" if verdict.against == "check" else "Teacher (model-labelled)"
    for index in np.unique(np.linspace(0, len(rows) - 1, min(_MAX_SECTIONS, len(rows))).round()):
        case, old_score, new_score = rows[int(index)]
        rgba = limit_side(load_rgba(case), html_pages.THUMBNAIL_SIZE)
        images = {
            "Photo": rgba[..., :3],
            "Before": old_score.thumbnail,
            "After" if verdict.adapted else "After (not kept)": new_score.thumbnail,
            reference: rgba[..., 3],
        }
        cells = {"MAD before": f"{old_score.mad:.4f}", "MAD after": f"{new_score.mad:.4f}"}
        parts.append(html_pages.render_section(case.name, cells, images))
    return html_pages.render_page("Before and after adaption", parts)
