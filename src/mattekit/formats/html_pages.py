"""Builds self-contained HTML pages. Every function escapes the text that it is given."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from mattekit.formats.encoding import encode_image
from mattekit.imaging.arrays import UInt8Array, limit_side

THUMBNAIL_SIZE = 400  # the longer side, in pixels
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; max-width: 1240px; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.05em; margin: 2em 0 .3em; overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums;
  display: block; overflow-x: auto }
th, td { padding: .1em 1.4em .1em 0; text-align: left }
th, figcaption { color: #555; font-weight: normal }
div { display: grid; grid-auto-flow: column; grid-auto-columns: minmax(0, 400px);
  gap: 8px; margin-top: .5em }
figure { margin: 0 } img { max-width: 100%; outline: 1px solid #ccc }
"""


def render_page(title: str, parts: Iterable[str]) -> str:
    """Returns a document of `parts`, which are HTML from this module's other functions."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>"
        f"{''.join(parts)}</html>"
    )


def render_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def render_summary_table(cells: Mapping[str, str]) -> str:
    """Returns a table whose headings are the keys of `cells`, and whose one row is its values."""
    return render_table(list(cells), list(cells.values()))


def render_table(headings: Sequence[str], *rows: Sequence[str]) -> str:
    """Returns a table of `rows` under `headings`."""
    header_cells = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = ("".join(f"<td>{escape(value)}</td>" for value in row) for row in rows)
    return f"<table><tr>{header_cells}</tr>{''.join(f'<tr>{row}</tr>' for row in body)}</table>"


def render_section(
    title: str, cells: Mapping[str, str], *image_rows: Mapping[str, UInt8Array]
) -> str:
    """Returns a heading, a summary table of `cells`, and rows of images keyed by caption."""
    rows = (
        "".join(_render_figure(escape(text), image) for text, image in row.items())
        for row in image_rows
    )
    figures = "".join(f"<div>{row}</div>" for row in rows)
    return f"<section><h2>{escape(title)}</h2>{render_summary_table(cells)}{figures}</section>"


def _render_figure(caption: str, image: UInt8Array) -> str:
    content = base64.b64encode(encode_image(limit_side(image, THUMBNAIL_SIZE))).decode()
    image_tag = f'<img alt="{caption}" src="data:image/png;base64,{content}">'
    return f"<figure>{image_tag}<figcaption>{caption}</figcaption></figure>"
