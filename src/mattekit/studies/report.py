"""Writes a study's table, JSON results and plot."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean, stdev

from matplotlib.figure import Figure

from mattekit.core.files import remove_paths
from mattekit.core.store import stage_files
from mattekit.studies.grid import Variant
from mattekit.studies.plan import StudyRequest
from mattekit.studies.scoring import PORTRAIT_SIDE

_RESULTS_VERSION = 1
# Student's t at 97.5%, for 2 to 10 seeds. The last is conservative for more seeds.
_T_QUANTILES = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)


@dataclass(frozen=True)
class Row:
    network: str
    variant: Variant
    scores: dict[str, list[dict[str, float]]]  # by test set, then by seed, then by metric

    def list_sads(self, test: str) -> list[float]:
        return [metrics["sad"] for metrics in self.scores[test]]


def classify_difference(differences: Sequence[float]) -> str:
    """Returns "better" or "worse" if the 95% interval of the mean excludes zero, else "unclear".

    Args:
        differences: For each seed, a row's error minus its baseline's.
    """
    if len(differences) < 2:
        return "one seed"
    quantile = _T_QUANTILES[min(len(differences) - 2, len(_T_QUANTILES) - 1)]
    mean, margin = fmean(differences), quantile * stdev(differences) / len(differences) ** 0.5
    return "unclear" if abs(mean) <= margin else "worse" if mean > 0 else "better"


def write_report(request: StudyRequest, rows: Sequence[Row]) -> str:
    """Writes results.json, plot.png and table.md, and returns the Markdown."""
    results = {"version": _RESULTS_VERSION, "study": request.name, "scale": request.scale}
    results["rows"] = [
        {
            "network": row.network,
            "variant": row.variant.name,
            "paper": row.variant.paper_sads,
            "scores": row.scores,
        }
        for row in rows
    ]
    table = _render_markdown(request, rows)
    contents = {
        request.output / "results.json": json.dumps(results, indent=1).encode(),
        request.output / "plot.png": _render_plot(request.study.title, rows),
        request.output / "table.md": table.encode(errors="replace"),
    }
    with stage_files(contents):
        remove_paths(*contents)  # those of fewer seeds, which must not mix with these
    return table


def _render_markdown(request: StudyRequest, rows: Sequence[Row]) -> str:
    study, tests = request.study, list(rows[0].scores)
    region = "on the unknown region" if study.is_composed else f"at {PORTRAIT_SIDE}×{PORTRAIT_SIDE}"
    seed_counts = sorted({len(row.scores[tests[0]]) for row in rows})
    paragraphs = [
        f"# {study.title}",
        f"After {study.source}, at the {request.scale} scale. {study.note}",
        f"SAD {region}, lower is better: mean ± standard deviation. "
        f"Seeds: {' or '.join(map(str, seed_counts))}. In brackets is the difference from the "
        "first row, which is *unclear* if its 95% interval, paired by seed, holds zero. "
        "The paper's figures are from other data, so compare only their order.",
    ]
    for network, network_rows in groupby(rows, lambda row: row.network):
        group = list(network_rows)
        paper_tests = list(dict.fromkeys(name for row in group for name in row.variant.paper_sads))
        header = [network, *map(_escape_markdown, tests), *(f"Paper, {t}" for t in paper_tests)]
        lines = [header, ["---"] * len(header)]
        for row in group:
            measured = [_format_cell(row, group[0], test) for test in tests]
            published = [str(row.variant.paper_sads.get(test, "")) for test in paper_tests]
            lines.append([row.variant.name, *measured, *published])
        paragraphs.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    return "\n\n".join(paragraphs) + "\n"


def _format_cell(row: Row, baseline: Row, test: str) -> str:
    sads = row.list_sads(test)
    text = f"{fmean(sads):.2f}" + (f" ± {stdev(sads):.2f}" if len(sads) > 1 else "")
    if row is baseline:
        return text
    pairs = zip(sads, baseline.list_sads(test), strict=False)  # the seeds that both rows have
    differences = [sad - baseline_sad for sad, baseline_sad in pairs]
    return f"{text} ({fmean(differences):+.2f}, {classify_difference(differences)})"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&!~$]", r"\\\g<0>", "".join(filter(str.isprintable, text)))


def _render_plot(title: str, rows: Sequence[Row]) -> bytes:
    """Returns a PNG with a dot for each seed and a bar at their mean, in a panel per test set."""
    tests, has_one_network = list(rows[0].scores), len({row.network for row in rows}) == 1
    figure = Figure((2 + 3 * len(tests), 1.3 + 0.32 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(tests), sharey=True, squeeze=False)[0]
    for axes, test in zip(panels, tests, strict=True):
        for index, row in enumerate(rows):
            sads = row.list_sads(test)
            axes.plot(sads, [index] * len(sads), "o", color="C0", alpha=0.5)
            axes.plot(fmean(sads), index, "|", color="black", markersize=15)
        axes.set_title(test, parse_math=False)
        axes.set(xlabel="SAD", ylim=(len(rows) - 0.5, -0.5))
        axes.grid(alpha=0.25)
    labels = [("" if has_one_network else f"{row.network}: ") + row.variant.name for row in rows]
    panels[0].set_yticks(range(len(rows)), labels)
    figure.suptitle(title)
    figure.savefig(buffer := io.BytesIO(), dpi=110, format="png")
    return buffer.getvalue()
