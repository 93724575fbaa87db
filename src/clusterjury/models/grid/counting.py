"""Choose a hard grid for a table of counts, by information kept against the cost of the labels."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import softmax, xlogy

from clusterjury.criteria.labels import joined
from clusterjury.criteria.partitions import entropy, table_information
from clusterjury.criteria.plateau import most_lasting
from clusterjury.models.bottleneck.moves import membership
from clusterjury.models.bottleneck.twosided import cocluster, improve_both
from clusterjury.models.cells import cell_totals
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import spread_map

WIDEST = 24
"""The most clusters of a side whose number is left open."""

Labels = Sequence[Ints]


def _gain(counts: Matrix, labels: Labels) -> float:
    """Nats that the grid saves on the counts."""
    cells = cell_totals(counts, *labels)
    n, (height, width) = cells.sum(), cells.shape
    shared = table_information(cells)
    return n * shared - (height - 1) * (width - 1) / 2 * math.log1p(2 * math.pi * n / cells.size)


def _cost(side: Ints) -> float:
    """Nats for the labels of one side."""
    return len(side) * entropy(np.bincount(side)) + int(side.max()) / 2 * math.log(len(side))


def _saving(counts: Matrix, labels: Labels) -> float:
    return _gain(counts, labels) - sum(map(_cost, labels))


def _cheapest_merge(cells: Floats, sizes: Ints) -> tuple[float, int, int]:
    """The two rows of cells that lose the least information for each nat of labels saved."""

    def length(table: Floats) -> Floats:
        return xlogy(table.sum(axis=1), table.sum(axis=1)) - xlogy(table, table).sum(axis=1)

    first, second = np.triu_indices(len(cells), 1)
    lost = length(cells[first] + cells[second]) - length(cells)[first] - length(cells)[second]
    prices = lost / length(np.column_stack([sizes[first], sizes[second]]))
    pair = prices.argmin()
    return float(prices[pair]), int(first[pair]), int(second[pair])


def _merging_path(counts: Matrix, start: Labels, fewest: Sequence[int], seed: int) -> list[Labels]:
    """From `start` down to the fewest clusters allowed, one merge at a time."""
    rng, path = generator(seed, "merging"), [start]
    while True:
        labels, cells = list(path[-1]), cell_totals(counts, *path[-1])
        merges = [
            (*_cheapest_merge(table, np.bincount(labels[side])), side)
            for side, table in enumerate((cells, cells.T))
            if len(table) > fewest[side]
        ]
        if not merges:
            return path
        _, kept, gone, side = min(merges)
        labels[side] = joined(labels[side], kept, gone)
        path.append(improve_both(counts, labels[0], labels[1], rng, rounds=2))


def _descend(counts: Matrix, allowed: Sequence[range], seed: int) -> Labels:
    """Merge to the shortest code, then the rows to their most lasting level, then the columns."""

    def shortest(path: list[Labels]) -> Labels:
        return max(path, key=partial(_saving, counts))

    rows, columns = allowed
    start = cocluster(counts, rows[-1], columns[-1], generator(seed, "widest"))
    labels = shortest(_merging_path(counts, start, (rows[0], columns[0]), seed))
    path = _merging_path(counts, labels, (rows[0], columns[-1]), seed)
    options = [(int(step[0].max()) + 1, _gain(counts, step), _cost(step[0])) for step in path]
    labels = path[most_lasting(options, rows[-1])]
    return shortest(_merging_path(counts, labels, (rows[-1], columns[0]), seed))


def choose_grid(counts: Matrix, allowed: Sequence[range | None], repeats: int, seed: int) -> Labels:
    """Labels for all rows and columns. Empty ones join the first cluster."""
    used = [np.flatnonzero(counts.sum(axis=axis)) for axis in (1, 0)]
    core = counts[used[0]][:, used[1]]
    if (core.data % 1).any():  # Weights have no unit, so a typical one is taken as one count.
        core = core / np.median(core.data)
    limits = []
    for ks, size in zip(allowed, core.shape, strict=True):
        ks = ks or range(1, WIDEST + 1)
        limits.append(range(min(ks[0], size), min(ks[-1], size) + 1))
    chosen = _descend(core, limits, seed)
    k, k_columns = [int(side.max()) + 1 for side in chosen]
    rivals = spread_map(
        lambda start: cocluster(core, k, k_columns, generator(seed, start)), range(repeats)
    )
    best = max([chosen, *rivals], key=partial(_saving, core))
    labels = [np.zeros(size, np.int32) for size in counts.shape]
    for side in (0, 1):
        labels[side][used[side]] = best[side]
    return labels


def place_counts(counts: Matrix, labels: Labels, seed: int) -> list[tuple[Ints, Floats]]:
    """For each side, the labels once more counts have had their say, and each label's chance."""
    labels = improve_both(counts, labels[0], labels[1], generator(seed, "placing"), rounds=3)
    cells, placed = cell_totals(counts, *labels) + 0.5, []
    for side, (matrix, table) in enumerate(((counts, cells), (counts.T, cells.T))):
        pooled = matrix @ membership(labels[1 - side])
        odds = pooled @ np.log(table / table.sum(axis=1, keepdims=True)).T
        chances = softmax(odds + np.log(np.bincount(labels[side])), axis=1)
        placed.append((labels[side], chances[np.arange(len(chances)), labels[side]]))
    return placed
