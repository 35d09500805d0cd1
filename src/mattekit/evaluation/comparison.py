"""The scores of one or more methods on one set, and their differences."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mattekit.evaluation.bootstrap import compute_bootstrap_interval
from mattekit.evaluation.metrics import METRICS
from mattekit.evaluation.scoring import Evaluation, format_score


class Difference(NamedTuple):
    """A method's mean score minus the baseline's, with its 95% interval if there is one."""

    mean: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Comparison:
    """`methods` maps each model's or directory's name to its scores. The first is the baseline."""

    methods: dict[str, Evaluation]
    groups: Sequence[Hashable]  # per image; images of one group are correlated
    notes: tuple[str, ...] = ()  # deviations that affect comparison with published scores

    @property
    def baseline(self) -> Evaluation:
        return next(iter(self.methods.values()))

    @property
    def metrics(self) -> list[str]:
        """The keys of the metrics that are defined for this protocol and these files."""
        return [key for key, value in self.baseline.mean.items() if value is not None]

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """The differences from the baseline, by method and metric. Negative is better."""
        keys, differences = self.metrics, {}
        baseline, *others = (
            np.array([[row[key] for key in keys] for row in evaluation.scores])
            for evaluation in self.methods.values()
        )
        for name, scores in zip(list(self.methods)[1:], others, strict=True):
            interval = compute_bootstrap_interval(scores - baseline, self.groups)
            bounds = [(None, None)] * len(keys) if interval is None else interval.T.tolist()
            columns = zip(keys, (scores - baseline).mean(0).tolist(), bounds, strict=True)
            differences[name] = {key: Difference(mean, *limits) for key, mean, limits in columns}
        return differences

    def format_rows(self) -> list[list[str]]:
        """Returns the table's cells: the headings, then a row per metric and method."""
        rows = [["Metric", "Method", "Mean", "Difference", "95% interval"]]
        for key in self.metrics:
            for name, evaluation in self.methods.items():
                label, difference, interval = METRICS[key], "", ""
                if name in self.differences:
                    mean, low, high = self.differences[name][key]
                    label, difference = "", format_score(key, mean, "+")
                    limits = (format_score(key, limit, "+") for limit in (low, high))
                    interval = "–" if low is None else " to ".join(limits)
                rows.append(
                    [label, name, format_score(key, evaluation.mean[key]), difference, interval]
                )
        return rows

    def format_lines(self) -> list[str]:
        """Returns the lines that `mattekit eval` prints."""
        if len(self.methods) == 1:
            mean = self.baseline.mean
            table = [f"{METRICS[key]:8}{format_score(key, mean[key])}" for key in self.metrics]
        else:
            rows = self.format_rows()
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            formats = [f"{align}{width}" for align, width in zip("<<>><", widths, strict=True)]
            table = ["  ".join(map(format, row, formats, strict=False)).rstrip() for row in rows]
        return [self.baseline.title, *table, *self.notes]

    def __str__(self) -> str:
        return "\n".join(self.format_lines())

    def to_json(self) -> dict[str, Any]:
        """Returns the object that `mattekit eval --json` prints."""
        baseline = self.baseline
        header = {
            "protocol": baseline.protocol,
            "size": baseline.size,
            "count": len(baseline.pairs),
        }
        notes = {"notes": self.notes} if self.notes else {}
        if len(self.methods) == 1:
            return header | baseline.to_json() | notes
        methods = [
            {"name": name, "difference": self._serialise_differences(name)} | evaluation.to_json()
            for name, evaluation in self.methods.items()
        ]
        return header | {"methods": methods} | notes

    def _serialise_differences(self, name: str) -> dict[str, Any] | None:
        if name not in self.differences:
            return None
        return {key: difference._asdict() for key, difference in self.differences[name].items()}
