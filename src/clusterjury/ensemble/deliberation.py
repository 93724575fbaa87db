"""Bekkerman, Scholz and Viswanathan's deliberation, for a table of counts.

There are m clusterings of the rows and m of the columns. Each is improved against all those of
the other side at once, which raises the sum of I(row cluster; column cluster) over all pairs.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from clusterjury.models.bottleneck.moves import Partition, membership, random_labels
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.runtime.arrays import Ints, Matrix
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map


def default_column_clusters(k: int, n_columns: int) -> int:
    return min(n_columns, 16 * -(-(2 * k + 16) // 16))


def group_columns(rows: SparseRows, labels: Ints, k: int, rng: np.random.Generator) -> Ints:
    """At most k clusters of the columns, by how their sums spread over the clusters of the rows."""
    columns, k = SparseRows.of(rows.pooled(labels, int(labels.max()) + 1)), min(k, rows.n_columns)
    return Partition(columns, random_labels(columns.n_rows, k, rng), k).settle(rng, 4).labels


def deliberate(
    rows: SparseRows,
    labelings: Sequence[Ints],
    seed: int,
    rounds: int = 2,
    k_columns: int | None = None,
) -> list[Ints]:
    """The row labelings afterwards. Rows labelled -1 get a cluster."""
    matrix, penalty = rows.matrix, rows.penalty
    transposed = sparse.csr_array(matrix.T)
    k = max(int(labels.max()) + 1 for labels in labelings)
    width = k_columns or default_column_clusters(k, rows.n_columns)

    def first_columns(member: int) -> Ints:
        return group_columns(rows, labelings[member], width, generator(seed, "columns", member))

    def improve(pooled: SparseRows, side: Sequence[Ints], turn: int, member: int) -> Ints:
        labels, rng = side[member], generator(seed, "turn", turn, member)
        return Partition(pooled, labels, int(labels.max()) + 1).settle(rng, 3, 0.01).labels

    def view(side: int, labels: Ints) -> Matrix:
        return (matrix, transposed)[side] @ membership(labels)

    members = range(len(labelings))
    sides = [list(labelings), parallel_map(first_columns, members)]
    for turn in range(2 * rounds - 1):
        side = turn % 2
        # Each view gives a row the same mass, so side by side they act as their sum.
        views = sparse.hstack(parallel_map(partial(view, side), sides[1 - side]), "csr")
        pooled = SparseRows.of(views, penalty=0.0 if side else penalty)
        del views
        improved = partial(improve, pooled, sides[side], turn)
        sides[side] = parallel_map(improved, members, "deliberating")
    return sides[0]
