import tracemalloc
from collections import Counter

import numpy as np
import pytest

from mattekit import MattekitError
from mattekit.data.styles import compute_plan_statistics, make_plan

STYLES = ["dim", "gca", "triplet", "quadruplet"]


def sample_sizes(seed):
    rng = np.random.default_rng(seed)
    return int(rng.integers(2, 25)), int(rng.integers(1, 9)), int(rng.integers(1, 400))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("seed", range(10))
def test_plan_has_exact_count_and_valid_indices(style, seed):
    pool_size, background_count, count = sample_sizes(seed)
    plan = list(make_plan(style, pool_size, background_count, count, seed))
    assert len(plan) == count
    assert {source for entry in plan for source in entry.sources} <= set(range(pool_size))
    assert {entry.background for entry in plan} <= set(range(background_count))


@pytest.mark.parametrize(("style", "size"), [("triplet", 3), ("quadruplet", 4)])
@pytest.mark.parametrize("seed", range(15))
def test_equations_14_and_15_hold_over_whole_groups(style, size, seed):
    pool_size, background_count, group_count = sample_sizes(seed)
    plan = make_plan(style, pool_size, background_count, group_count * size, seed)
    single_counts = Counter(entry.sources[0] for entry in plan if len(entry.sources) == 1)
    combined = Counter(s for entry in plan if len(entry.sources) == 2 for s in entry.sources)
    assert combined == Counter({source: n * (size - 2) for source, n in single_counts.items()})
    statistics = compute_plan_statistics(plan)
    assert (statistics.useless, statistics.correlated) == (0, 1)
    assert statistics.combined == pytest.approx((size - 2) / size)


def test_groups_are_consecutive_unless_shuffled():
    ordered = list(make_plan("quadruplet", 9, 50, 40, shuffle=False))
    for start in range(0, 40, 4):
        (a,), (b,), ab, ba = (entry.sources for entry in ordered[start : start + 4])
        assert (ab, ba) == ((a, b), (b, a))
    shuffled = list(make_plan("quadruplet", 9, 50, 40))
    assert shuffled != ordered
    assert sorted(shuffled) == sorted(ordered)


@pytest.mark.parametrize("pool_size", [2, 3, 6, 7])
def test_no_pair_repeats_until_all_are_used(pool_size):
    pairs = pool_size * (pool_size - 1) // 2
    plan = make_plan("triplet", pool_size, 1, 3 * (2 * pairs + 1), shuffle=False)
    combined = [frozenset(entry.sources) for entry in plan if len(entry.sources) == 2]
    assert all(len(pair) == 2 for pair in combined)
    assert len(set(combined[:pairs])) == len(set(combined[pairs : 2 * pairs])) == pairs


def test_large_pool_needs_little_memory():
    tracemalloc.start()
    plan = make_plan("quadruplet", 100_000, 100_000, 96_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(plan) == 96_000
    assert peak < 30e6  # enumerating the pairs would take 80 GB


@pytest.mark.parametrize("style", STYLES)
def test_plan_depends_on_seed_and_epoch(style):
    plans = [tuple(make_plan(style, 20, 20, 50, *key)) for key in ((0, 0), (0, 0), (0, 1), (1, 0))]
    assert plans[0] == plans[1]
    assert len(set(plans)) == 3


def test_dim_cycles_through_pool_across_epochs():
    sources = [
        entry.sources for epoch in range(3) for entry in make_plan("dim", 10, 1, 4, 0, epoch, False)
    ]
    assert sources == [(index % 10,) for index in range(12)]


def test_statistics_match_figure_4():
    dim, gca, triplet, quadruplet = (
        compute_plan_statistics(make_plan(s, 431, 999, 43_100)) for s in STYLES
    )
    assert (dim.combined, dim.useless, dim.correlated) == (0, 1, 0)
    assert gca.combined == pytest.approx(0.5, abs=0.01)
    assert gca.twinned == pytest.approx(0.116, abs=0.012)  # the paper's 11.6%
    assert 0.1 < gca.correlated < 0.6
    assert gca.useless > 0.1
    assert (triplet.twinned, quadruplet.twinned) == (0, 1)


def test_combining_requires_two_foregrounds():
    with pytest.raises(MattekitError, match="needs 2 foregrounds"):
        make_plan("triplet", 1, 1, 3)
