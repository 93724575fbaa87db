"""Join clusters two at a time, by the information lost or by how much they overlap."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import softmax

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.bottleneck.annealing import melting_point, spaced
from clusterjury.models.bottleneck.moves import Matrix, Partition, Rows, Standing
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.tasks import checkpoint


def cut(pairs: Ints, k: int) -> Ints:
    """Each item's group once enough of the (kept, absorbed) pairs are joined to leave k."""
    groups = np.arange(len(pairs) + 1)
    for kept, absorbed in pairs[: len(groups) - k][::-1]:
        groups[absorbed] = groups[kept]
    return without_gaps(groups)


def merge_by_loss(matrix: Matrix, penalty: float = 0.0) -> tuple[Ints, Floats]:
    """Slonim and Tishby's agglomerative bottleneck on the rows: the pairs, and each loss in nats.

    A merge is priced by the move kernel, as one cluster's move into each of the others.
    """
    rows = Rows.of(matrix, penalty=penalty)
    sums = Partition(rows, np.arange(rows.n_rows), rows.n_rows)
    costs = sums.gains(exact=True)
    costs -= costs.diagonal().copy()[:, None]
    costs *= -rows.masses[:, None]
    standing = Standing(sums.table, sums.totals, sums.k)
    clusters = [matrix[[row]] for row in range(rows.n_rows)]

    def join(kept: int, absorbed: int) -> Floats:
        both = clusters[kept] = clusters[kept] + clusters[absorbed]
        # Against an emptied column, the gain is that of standing alone.
        sums.table[both.indices, kept] = sums.totals[0, kept] = 0
        gains = standing.gains(Rows.of(both, penalty=penalty), exact=True)[0]
        sums.table[both.indices, kept], sums.totals[0, kept] = both.data, both.sum()
        return (gains[kept] - gains) * sums.totals[0, kept]

    return _greedily(costs, join)


def merge_by_overlap(partition: Partition) -> Ints:
    """Join first the clusters whose rows waver between them. Large groups then stay whole."""
    rows = spaced(partition.rows.n_rows, max(4096, 40 * partition.k))
    heat = max(0.6 * melting_point(partition), 1e-6)
    chances = softmax(partition.gains(rows) / heat, axis=1)
    chances[chances < 1e-12] = 0  # Their products would be denormal, which is very slow.
    shared = (chances.T @ (chances * partition.rows.masses[rows, None])).astype(float) + 1e-30
    sizes = shared.sum(axis=1)

    def join(kept: int, absorbed: int) -> Floats:
        shared[kept] = shared[:, kept] = shared[kept] + shared[absorbed]
        sizes[kept] += sizes[absorbed]
        return -shared[kept] / (sizes[kept] * sizes) ** 0.75

    return _greedily(-shared / np.outer(sizes, sizes) ** 0.75, join)[0]


def merged_by_loss(partition: Partition, k: int) -> Ints:
    """The labels once the partition's clusters are merged down to k."""
    sums = sparse.csr_array(np.maximum(partition.table[:, : partition.k].T, 0))
    return cut(merge_by_loss(sums)[0], k)[partition.labels]


def _greedily(costs: Floats, join: Callable[[int, int], Floats]) -> tuple[Ints, Floats]:
    """Always the cheapest pair. `join` merges one, and prices the result against every item."""
    n = len(costs)
    np.fill_diagonal(costs, np.inf)
    partners, is_gone = costs.argmin(axis=1), np.zeros(n, bool)
    least = costs[np.arange(n), partners]
    pairs, losses = np.empty((n - 1, 2), int), np.empty(n - 1)
    for step in range(n - 1):
        checkpoint()
        # A row's least cost is a lower bound, which is made good only when it comes first.
        while is_gone[partners[kept := int(least.argmin())]] or (
            least[kept] != costs[kept, partners[kept]]
        ):
            partners[kept] = np.where(is_gone, np.inf, costs[kept]).argmin()
            least[kept] = costs[kept, partners[kept]]
        absorbed = int(partners[kept])
        pairs[step], losses[step] = (kept, absorbed), least[kept]
        is_gone[absorbed], least[absorbed] = True, np.inf
        fresh = np.where(is_gone, np.inf, join(kept, absorbed)).astype(costs.dtype)
        fresh[kept] = np.inf
        costs[kept] = costs[:, kept] = fresh
        is_nearer = fresh < least
        partners[is_nearer], least[is_nearer] = kept, fresh[is_nearer]
        partners[kept], least[kept] = fresh.argmin(), fresh.min()
    return pairs, losses
