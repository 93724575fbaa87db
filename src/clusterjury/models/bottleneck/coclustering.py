"""Cluster the rows and the columns of counts together."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from clusterjury.models.bottleneck.moves import (
    Partition,
    anneal,
    cold_start,
    filled,
    membership,
    merged_by_loss,
)
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.runtime.arrays import Ints, Matrix
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map

# Information-theoretic co-clustering (Dhillon, Mallela and Modha), by single moves.

_SETTLED = 0.001
"""A side rests once no more than this share of it moves."""


def cocluster(
    matrix: Matrix, k: int, k_columns: int, rng: np.random.Generator, index: int = 0
) -> tuple[Ints, Ints]:
    """Rows against single columns, by the cold start of that index; then columns; then both."""
    rows = SparseRows.of(matrix)
    row_labels = cold_start(rows, k, rng, index).labels
    column_labels = anneal(SparseRows.of(rows.pooled(row_labels, k)), k_columns, rng, 4).labels
    return improve_both(matrix, row_labels, column_labels, rng)


def improve_both(
    matrix: Matrix,
    row_labels: Ints,
    column_labels: Ints,
    rng: np.random.Generator,
    rounds: int = 20,
) -> tuple[Ints, Ints]:
    """Raise I(row cluster; column cluster).

    No step lowers the objective or empties a cluster. Empty rows and columns keep their labels.
    """
    by_other_side = SparseRows.of(matrix.T), SparseRows.of(matrix)
    labels = [row_labels, column_labels]
    is_restless = [True, True]
    for side in [0, 1] * rounds:
        if is_restless[side]:
            mine, other = labels[side], labels[1 - side]
            pooled = by_other_side[side].pooled(other, int(other.max()) + 1)
            partition = Partition(SparseRows.of(pooled), mine, int(mine.max()) + 1)
            partition.settle(rng, 2, exact=True)
            is_restless[side] = bool(np.mean(partition.labels != mine) > _SETTLED)
            is_restless[1 - side] |= is_restless[side]
            labels[side] = partition.labels
    return labels[0], labels[1]


# Multi-way distributional clustering (Bekkerman, El-Yaniv and McCallum).
#
# Several variables, such as documents, words and authors, are clustered at once so as to raise the
# sum of I(cluster; cluster) over the pairs that have a table. The first variable's clusters are
# merged step by step while those of the others are split.

_TRIES = 4
"""At each split."""
_HALVINGS = 3
"""The first variable starts this many halvings above its k. Singletons would cost n squared."""


def multiway(tables: Mapping[tuple[int, int], Matrix], ks: Sequence[int], seed: int) -> list[Ints]:
    """The labels of each variable. `tables[u, v]` counts the values of u against those of v."""
    links: list[dict[int, Matrix]] = [{} for _ in ks]
    for (first, second), table in tables.items():
        links[first][second] = sparse.csr_array(table / table.sum())
        links[second][first] = sparse.csr_array(links[first][second].T)
    sizes = [next(iter(linked.values())).shape[0] for linked in links]
    labels = [np.zeros(size, int) for size in sizes]
    rng, start = generator(seed, "start"), min(sizes[0], ks[0] << _HALVINGS)
    labels[0] = anneal(SparseRows.of(*links[0].values()), start, rng, 8).labels

    def rows_of(variable: int) -> SparseRows:
        views = (table @ membership(labels[other]) for other, table in links[variable].items())
        return SparseRows.of(*views)

    for left in reversed(range(_HALVINGS)):
        for variable in range(1, len(ks)):
            wanted = min(ks[variable], max(2, -(-ks[variable] >> max(0, left - 1))))
            while (k := int(labels[variable].max()) + 1) < wanted:
                split = partial(_split, rows_of(variable), labels[variable], min(2 * k, wanted))
                rngs = [generator(seed, variable, k, attempt) for attempt in range(_TRIES)]
                labels[variable] = max(parallel_map(split, rngs), key=Partition.worth).labels
        rows, k = rows_of(0), min(start, ks[0] << left)
        merged = merged_by_loss(Partition(rows, labels[0], int(labels[0].max()) + 1), k)
        labels[0] = Partition(rows, merged, k).settle(rng, 2, exact=True).labels
    for variable in [*range(1, len(ks)), 0] * 4:
        partition = Partition(rows_of(variable), labels[variable], ks[variable])
        labels[variable] = partition.settle(rng, 2, exact=True).labels
    return labels


def _split(rows: SparseRows, labels: Ints, k: int, rng: np.random.Generator) -> Partition:
    """Cut the largest clusters into random halves until there are k, then correct."""
    return Partition(rows, filled(labels, k, rng), k).settle(rng, 3, exact=True)
