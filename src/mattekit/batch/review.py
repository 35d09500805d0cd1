"""The review page, which lists a batch's results with the most uncertain first."""

import os
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np

from mattekit.batch.reruns import read_result
from mattekit.batch.tasks import FileResult
from mattekit.core.errors import wrap_file_error
from mattekit.core.files import ProtectedInputs, write_bytes
from mattekit.core.validation import require
from mattekit.formats.html_pages import (
    THUMBNAIL_SIZE,
    render_page,
    render_paragraph,
    render_section,
)
from mattekit.formats.profiles import convert_colours
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import UInt8Array, limit_side
from mattekit.imaging.framing import scale_pixels
from mattekit.matting.concurrency import allocate_cores, map_photos
from mattekit.matting.rendering import flatten_alpha

_MAX_SECTIONS = 40
_TITLE = "Cut-outs to review"
_GREEN = np.array([60, 200, 90], np.uint8)


def check_review_path(path: Path, overwrite: bool) -> bool:
    """Raises if `path` must not be written. Returns whether an existing file may be replaced."""
    require(path.suffix.lower() in (".html", ".htm"), f"{path}: `review` takes a name in .html")
    if os.path.isfile(path) and not overwrite:
        with path.open("rb") as file:
            overwrite = f"<title>{_TITLE}</title>".encode() in file.read(1024)
    ProtectedInputs(()).check_output(path, overwrite)
    return overwrite


def write_review(path: Path, results: Sequence[FileResult], overwrite: bool) -> None:
    """Writes the page to `path`, with thumbnails of the worst `results` and links to all."""
    ranked = [result for result in results if result.uncertainty is not None]
    ranked.sort(key=lambda result: (-(result.uncertainty or 0), str(result.source)))
    introduction = (
        f"{len(ranked)} results, with the most uncertain first. Uncertainty is the fraction of the "
        "subject that is semi-transparent or that refinement changed. An empty result has 1."
    )
    errors = [f"{result.status.title()}: {result.error}" for result in results if result.error]
    parts, worst = [*map(render_paragraph, [introduction, *errors])], ranked[:_MAX_SECTIONS]
    worker_count, _ = allocate_cores(len(worst))
    parts += map_photos(_render_result, worst, lambda result: result.source, worker_count)
    rows = "".join(_render_row(result, path.parent) for result in ranked)
    header = "<tr><th>Uncertainty</th><th>Photo</th><th>Result</th></tr>"
    parts.append(f"<h2>All results</h2><table>{header}{rows}</table>")
    content = render_page(_TITLE, parts).encode(errors="backslashreplace")
    write_bytes(path, content, check_review_path(path, overwrite))


def _render_result(result: FileResult) -> str:
    cells, images = {"Uncertainty": f"{result.uncertainty:.3f}", "Result": str(result.target)}, {}
    for caption, path in ("Photo", result.source), ("Result", result.target):
        try:
            if path and os.path.isfile(path):
                images[caption] = _create_thumbnail(read_result(path))
        except Exception as error:  # one damaged file must not prevent the page
            cells["Error"] = str(wrap_file_error(path, error))
    return render_section(str(result.source or "standard input"), cells, images)


def _create_thumbnail(photo: Photo) -> UInt8Array:
    """Returns a reduced copy in sRGB, composited over green."""
    rgb = limit_side(photo.rgb, THUMBNAIL_SIZE)
    if photo.alpha is None:
        return convert_colours(rgb, photo.profile, None)
    rgba = scale_pixels(np.dstack([photo.rgb, photo.alpha]), *rgb.shape[:2])
    rgba[..., :3] = convert_colours(rgba[..., :3], photo.profile, None)
    return flatten_alpha(rgba, np.broadcast_to(_GREEN, rgb.shape))


def _render_row(result: FileResult, start: Path) -> str:
    links = (_render_link(path, start) if path else "" for path in (result.source, result.target))
    return f"<tr><td>{result.uncertainty:.3f}</td><td>{'</td><td>'.join(links)}</td></tr>"


def _render_link(path: Path, start: Path) -> str:
    try:
        url = quote(os.fsencode(Path(os.path.relpath(path, start)).as_posix()))
    except ValueError:  # on another Windows drive
        url = path.absolute().as_uri()
    return f'<a href="{escape(url)}">{escape(str(path))}</a>'
