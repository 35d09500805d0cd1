import threading
import time

import pytest

from mattekit.core.parallel import WeightedSemaphore, map_ordered, prefetch_items


@pytest.mark.parametrize("threads", [1, 3])
def test_map_ordered_keeps_order_and_bounds_read_ahead(threads):
    consumed = []

    def generate_items():
        for number in range(200):
            consumed.append(number)
            yield number

    for number, square in enumerate(map_ordered(lambda n: n * n, generate_items(), threads)):
        assert square == number**2
        assert len(consumed) <= number + 1 + 3 * threads
    assert len(consumed) == 200


def test_prefetch_raises_errors_in_order():
    items = prefetch_items(1 // number for number in (1, 1, 0))
    assert [next(items), next(items)] == [1, 1]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_semaphore_runs_small_weights_concurrently_and_large_ones_alone():
    semaphore, running, snapshots, barrier = (
        WeightedSemaphore(10),
        [],
        [],
        threading.Barrier(2, timeout=20),
    )

    def hold_weight(weight):
        with semaphore.reserve_weight(weight):
            running.append(weight)
            if weight == 5:
                barrier.wait()
            time.sleep(0.01)
            snapshots.append(list(running))
            running.remove(weight)

    (
        list(map_ordered(hold_weight, [5, 5], 4)),
        list(map_ordered(hold_weight, [4, 30, 4, 7, 4, 30], 4)),
    )
    assert all(sum(weights) <= 10 or len(weights) == 1 for weights in snapshots)
