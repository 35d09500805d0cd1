"""The paired bootstrap (Efron and Tibshirani 1993), for differences between two methods' scores."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_RESAMPLE_COUNT = 10_000


def compute_bootstrap_interval(
    differences: NDArray[Any], groups: Sequence[Hashable]
) -> NDArray[Any] | None:
    """Returns the seeded 95% percentile interval of each column's mean, as (2, M).

    Args:
        differences: (N, M), the score differences of N images in M metrics.
        groups: N keys. Images with equal keys are resampled together; one group gives None.
    """
    group_indices = {group: index for index, group in enumerate(dict.fromkeys(groups))}
    if len(group_indices) < 2:
        return None
    row_groups = [group_indices[group] for group in groups]
    sizes, sums = np.bincount(row_groups), np.zeros((len(group_indices), differences.shape[1]))
    np.add.at(sums, row_groups, differences)
    rng = np.random.default_rng(0)
    resamples = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLE_COUNT))
    means = [sums[resample].sum(0) / sizes[resample].sum() for resample in resamples]
    return np.percentile(means, (2.5, 97.5), axis=0)
