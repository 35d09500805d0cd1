"""Plots error against time."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from accuracy import ScoreTable
from mattekit.matting.config import QUALITIES

_CURVE_SYSTEMS = (*QUALITIES, "trimap")  # any other system is a separate marker
_PANELS = {"levels": ("Without a trimap", "mad"), "trimap": ("With a trimap", "sad")}


def plot_tables(tables: Mapping[str, ScoreTable], path: Path) -> None:
    """Writes an image to `path`, with a panel for each of `tables`: "levels" or "trimap"."""
    figure = Figure((4.6 * len(tables), 3.4), layout="constrained")
    for axes, part in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True):
        title, metric = _PANELS[part]
        points = {system: (row["ms"], row[metric]) for system, row in tables[part].items()}
        curve = [point for system, point in points.items() if system in _CURVE_SYSTEMS]
        axes.plot(*zip(*curve, strict=True), "o-", label="mattekit")
        for system, point in points.items():
            is_on_curve = system in _CURVE_SYSTEMS
            if not is_on_curve:
                axes.plot(*point, "s", color="dimgrey")
            offset, alignment = ((-4, -13), "right") if is_on_curve else ((6, 5), "left")
            axes.annotate(system, point, offset, textcoords="offset points", ha=alignment)
        times, errors = zip(*points.values(), strict=True)
        axes.set(title=title, xscale="log", xlim=(min(times) / 4, max(times) * 4))
        axes.set(xlabel="Milliseconds per photo", ylabel=f"{metric.upper()} (lower is better)")
        axes.set_ylim(0, 1.2 * max(errors))
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.grid(alpha=0.25)
        axes.legend(loc="lower left", frameon=False)
    figure.savefig(path, dpi=110)
