"""Information-theoretic co-clustering (Dhillon, Mallela and Modha), by single moves."""

import numpy as np
from scipy import sparse

from clusterjury.models.bottleneck.annealing import anneal
from clusterjury.models.bottleneck.moves import Matrix, Partition, Rows, membership
from clusterjury.runtime.arrays import Ints


def cocluster(
    matrix: Matrix, k: int, k_columns: int, rng: np.random.Generator, *, penalty: float = 0.0
) -> tuple[Ints, Ints]:
    """From a cold start: rows against single columns, columns against those rows, then both."""
    matrix = sparse.csr_array(matrix)
    row_labels = anneal(Rows.of(matrix), k, rng).labels
    column_labels = anneal(Rows.of(matrix.T @ membership(row_labels)), k_columns, rng).labels
    return improve_both(matrix, row_labels, column_labels, rng, penalty=penalty)


def improve_both(
    matrix: Matrix,
    row_labels: Ints,
    column_labels: Ints,
    rng: np.random.Generator,
    *,
    penalty: float = 0.0,
    rounds: int = 20,
    tolerance: float = 0.001,
) -> tuple[Ints, Ints]:
    """Raise N I(row cluster; column cluster) - penalty (n_rows H(rows) + n_columns H(columns)).

    N is the matrix's sum, and H the entropy of the clusters' shares of the rows or the columns.
    No step lowers the objective or empties a cluster. Empty rows and columns keep their labels.
    """
    sides = [sparse.csr_array(matrix), sparse.csr_array(matrix.T)]
    labels = [row_labels, column_labels]
    for _ in range(rounds):
        moved = 0.0
        for side in (0, 1):
            mine, other = labels[side], labels[1 - side]
            pooled = sides[side] @ membership(other)
            rows = Rows.of(pooled, penalty=penalty, sizes=np.ones(len(mine)))
            partition = Partition(rows, mine, int(mine.max()) + 1).settle(rng, 2, exact=True)
            moved = max(moved, float(np.mean(partition.labels != mine)))
            labels[side] = partition.labels
        if moved <= tolerance:
            break
    return labels[0], labels[1]
