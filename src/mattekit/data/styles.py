"""Composition styles (Ye et al. 2023) as plans, which pair foregrounds with backgrounds.

A plan is a pure function of the pool sizes, the seed and the epoch. It reads no images.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mattekit.core.errors import MattekitError
from mattekit.core.validation import format_suggestion, require

Style = Literal["dim", "gca", "triplet", "quadruplet"]
IndexArray = NDArray[np.int64]

_NO_SOURCE = -1


class PlanEntry(NamedTuple):
    sources: tuple[int, ...]  # one foreground, or two with the top one first
    background: int


class Plan:
    """A sequence of entries, stored as one array so that millions take little memory."""

    def __init__(self, rows: IndexArray) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> PlanEntry:
        top, bottom, background = self._rows[index].tolist()
        return PlanEntry((top,) if bottom == _NO_SOURCE else (top, bottom), background)

    def __iter__(self) -> Iterator[PlanEntry]:
        return (self[index] for index in range(len(self)))


def make_plan(
    style: Style,
    foreground_count: int,
    background_count: int,
    count: int,
    seed: int = 0,
    epoch: int = 0,
    shuffle: bool = True,
) -> Plan:
    """Returns the plan of one epoch (Algorithms 1 to 4).

    Args:
        style: The composition style.
        foreground_count, background_count: The pool sizes.
        count: The exact number of entries. The last group is truncated to fit.
        seed, epoch: Non-negative integers that determine the plan.
        shuffle: If false, a group's entries are consecutive, as in the paper's Table 7.
    """
    require(style in get_args(Style), f"style {style}: {format_suggestion(style, get_args(Style))}")
    minimum = 1 if style == "dim" else 2
    if foreground_count < minimum:
        raise MattekitError(f"style {style} needs {minimum} foregrounds, not {foreground_count}")
    require(min(background_count, count) >= 1, "count and the background count must be at least 1")
    require(seed >= 0 and epoch >= 0, "seed and epoch cannot be negative")
    rng = np.random.default_rng([seed, 2, epoch])
    if style in ("dim", "gca"):
        # Each epoch continues from the previous epoch's position in the pool.
        top = (np.arange(count) + epoch * count % foreground_count) % foreground_count
        is_combined = rng.random(count) < (0.5 if style == "gca" else 0.0)
        bottom = np.where(is_combined, rng.integers(foreground_count, size=count), _NO_SOURCE)
    else:
        group_size = 3 if style == "triplet" else 4
        first, second = _sample_pairs(foreground_count, math.ceil(count / group_size), rng)
        no_source = np.full_like(first, _NO_SOURCE)
        top = np.column_stack([first, second, first, second][:group_size]).ravel()[:count]
        bottom = np.column_stack([no_source, no_source, second, first][:group_size]).ravel()[:count]
    rows = np.column_stack([top, bottom, rng.integers(background_count, size=count)])
    return Plan(rows[rng.permutation(count)] if shuffle else rows)


def _sample_pairs(pool_size: int, count: int, rng: Generator) -> tuple[IndexArray, IndexArray]:
    """Samples pairs of distinct foregrounds in random order, without repeats until all are used.

    Pair k joins foreground k mod n with the one ⌊k/n⌋ + 1 positions later, cyclically. This indexes
    every pair once without enumerating them.
    """
    pair_count = pool_size * (pool_size - 1) // 2
    round_count, remainder = divmod(count, pair_count)
    rounds = []
    if round_count:
        rounds = [rng.permuted(np.tile(np.arange(pair_count), (round_count, 1)), axis=1).ravel()]
    pair_indices = np.concatenate([*rounds, rng.choice(pair_count, remainder, replace=False)])
    first = pair_indices % pool_size
    second = (first + pair_indices // pool_size + 1) % pool_size
    swap = rng.random(count) < 0.5
    return np.where(swap, second, first), np.where(swap, first, second)


@dataclass(frozen=True)
class PlanStatistics:
    """The fractions, in [0, 1], of the paper's Figure 4."""

    combined: float  # of samples, those made of two foregrounds
    useless: float  # of samples, those left once every A + B ⇌ AB (+ BA) is taken out
    correlated: float  # of the foregrounds in use, those that follow Equation 13
    twinned: float  # of combined samples, those whose twin is in the plan too


def compute_plan_statistics(plan: Plan) -> PlanStatistics:
    """Returns the statistics of `plan`.

    The paper gives no test for Equation 13. Here a foreground satisfies it if it is ever combined,
    and its single and combined counts are on the same side of their means.
    """
    singles = Counter(entry.sources[0] for entry in plan if len(entry.sources) == 1)
    pairs = Counter(entry.sources for entry in plan if len(entry.sources) == 2)
    members = Counter(source for pair in pairs.elements() for source in pair)
    used = sorted(singles.keys() | members.keys())
    counts = np.array([[counter[source] for source in used] for counter in (singles, members)])
    signs = np.sign(counts - counts.mean(1, keepdims=True))
    twinned = sum(count for (a, b), count in pairs.items() if a != b and (b, a) in pairs)
    return PlanStatistics(
        combined=pairs.total() / len(plan),
        useless=_count_residue(singles, pairs) / len(plan),
        correlated=float(np.mean((signs[0] == signs[1]) & (counts[1] > 0))),
        twinned=twinned / max(1, pairs.total()),
    )


def _count_residue(singles: Counter[int], pairs: Counter[tuple[int, int]]) -> int:
    """Counts the samples left after removing Equation 11's reactions and Equation 12's twins."""
    singles, reactions = singles.copy(), Counter[tuple[int, int]]()

    def apply_reaction(pair: tuple[int, int], limit: int) -> None:
        a, b = pair
        count = min(limit, singles[a], singles[b]) if a != b else min(limit, singles[a] // 2)
        singles[a] -= count
        singles[b] -= count
        reactions[min(a, b), max(a, b)] += count

    twins = {(min(p), max(p)): (pairs[p], pairs[p[::-1]] * (p[0] != p[1])) for p in pairs}
    for pair, counts in twins.items():  # use the fewest sources that cover the twins
        apply_reaction(pair, max(counts))
    for pair, counts in twins.items():  # the remaining sources belong to triplets
        apply_reaction(pair, min(counts))
    remaining = sum(max(0, n - reactions[pair]) for pair, counts in twins.items() for n in counts)
    return singles.total() + remaining
