"""Information-theoretic co-clustering (Dhillon, Mallela and Modha), by single moves."""

import numpy as np

from clusterjury.models.bottleneck.annealing import anneal
from clusterjury.models.bottleneck.merging import cold_start
from clusterjury.models.bottleneck.moves import Partition
from clusterjury.models.bottleneck.rows import Rows
from clusterjury.runtime.arrays import Ints, Matrix

_SETTLED = 0.001
"""A side rests once no more than this share of it moves."""


def cocluster(
    matrix: Matrix, k: int, k_columns: int, rng: np.random.Generator, index: int = 0
) -> tuple[Ints, Ints]:
    """Rows against single columns, by the cold start of that index; then columns; then both."""
    rows = Rows.of(matrix)
    row_labels = cold_start(rows, k, rng, index).labels
    column_labels = anneal(Rows.of(rows.pooled(row_labels, k)), k_columns, rng, 4).labels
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
    by_other_side = Rows.of(matrix.T), Rows.of(matrix)
    labels = [row_labels, column_labels]
    is_restless = [True, True]
    for side in [0, 1] * rounds:
        if is_restless[side]:
            mine, other = labels[side], labels[1 - side]
            pooled = by_other_side[side].pooled(other, int(other.max()) + 1)
            partition = Partition(Rows.of(pooled), mine, int(mine.max()) + 1)
            partition.settle(rng, 2, exact=True)
            is_restless[side] = bool(np.mean(partition.labels != mine) > _SETTLED)
            is_restless[1 - side] |= is_restless[side]
            labels[side] = partition.labels
    return labels[0], labels[1]
