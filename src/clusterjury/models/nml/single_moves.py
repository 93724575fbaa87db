"""Move one row at a time to the cluster where it costs least."""

import math

import numpy as np

from clusterjury.criteria.multinomial import x_log_x
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel


@helper
def _growth(count: float, weight: float, steps: Floats) -> float:
    """How much x ln x grows from `count` by `weight`. `steps` tabulates that for a weight of 1."""
    if weight == 1 and len(steps):
        return steps[int(count)]
    return x_log_x(count + weight) - x_log_x(count)


@helper
def _spread(size: float, total: float, square: float, floor: float) -> float:
    if size < 1e-9:
        return 0.0
    return size / 2 * math.log(max(square / size - (total / size) ** 2, floor))


@helper
def _shift(
    statistics: Floats, slots: Ints, numbers: Floats, row: int, seen: int, k: int, weight: float
) -> None:
    d = numbers.shape[1]
    statistics[0, k] += weight
    for c in range(slots.shape[1]):
        statistics[slots[row, c], k] += weight
    for i in range(d):
        value = np.float64(numbers[row, i])
        if value == value:
            statistics[seen + i, k] += weight
            statistics[seen + d + i, k] += weight * value
            statistics[seen + 2 * d + i, k] += weight * value * value


@kernel
def move_rows(
    slots: Ints,
    numbers: Floats,
    weights: Floats,
    starts: Ints,
    floors: Floats,
    steps: Floats,
    order: Ints,
    labels: Ints,
    statistics: Floats,
) -> int:
    """Visit the rows in `order`, keeping `labels` and `statistics` current; count the moves.

    A row's cost is its share of the negative log-likelihood. No cluster is ever emptied, since
    the regret, which only a change of k alters, is for splits and merges to weigh.
    """
    n_clusters, d, seen = statistics.shape[1], numbers.shape[1], starts[-1]
    costs, moved = np.empty(n_clusters), 0
    for row in order:
        home, weight = labels[row], weights[row]
        if statistics[0, home] < weight * (1 + 1e-6):
            continue
        _shift(statistics, slots, numbers, row, seen, home, -weight)
        for k in range(n_clusters):
            costs[k] = -_growth(statistics[0, k], weight, steps)
        for c in range(slots.shape[1]):
            slot, gap = slots[row, c], starts[c + 1] - 1
            for k in range(n_clusters if slot != gap else 0):
                observed = max(statistics[0, k] - statistics[gap, k], 0.0)
                level = max(statistics[slot, k], 0.0)
                costs[k] += _growth(observed, weight, steps) - _growth(level, weight, steps)
        for i in range(d):
            value = np.float64(numbers[row, i])
            for k in range(n_clusters if value == value else 0):
                size, total = statistics[seen + i, k], statistics[seen + d + i, k]
                square, added = statistics[seen + 2 * d + i, k], weight * value
                costs[k] += _spread(size + weight, total + added, square + added * value, floors[i])
                costs[k] -= _spread(size, total, square, floors[i])
        best = home
        for k in range(n_clusters):
            if costs[k] < costs[best] - 1e-9:
                best = k
        _shift(statistics, slots, numbers, row, seen, best, weight)
        labels[row] = best
        moved += best != home
    return moved
