"""Join clusters two at a time, by the information lost or by how much they overlap."""

from collections.abc import Callable

import numpy as np

from clusterjury.criteria.labels import cut
from clusterjury.models.bottleneck.annealing import anneal, melting_point, reheat, spaced
from clusterjury.models.bottleneck.kernels import merge_losses
from clusterjury.models.bottleneck.moves import Partition
from clusterjury.models.bottleneck.rows import Rows
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.tasks import checkpoint, row_blocks

_ENOUGH_ROWS = 25_000


def merge_by_loss(partition: Partition, k: int = 1) -> tuple[Ints, Floats]:
    """Slonim and Tishby's agglomerative bottleneck, down to k: the pairs, and each loss in nats.

    It uses up the partition's sums.
    """
    table, totals, n = partition.table, partition.totals, partition.k

    def losses(first: int, last: int) -> Floats:
        checkpoint()
        return merge_losses(table, totals, partition.rows.signs, first, last)[:, :n]

    def join(kept: int, absorbed: int) -> Floats:
        table[:, kept] += table[:, absorbed]
        totals[:, kept] += totals[:, absorbed]
        return losses(kept, kept + 1)[0]

    costs = np.empty((n, n), np.float32)
    for block in row_blocks(n, 64):
        costs[block] = losses(block.start, block.stop)
    return _greedily(costs, join, k)


def merge_by_overlap(partition: Partition, k: int = 1) -> Ints:
    """Join first the clusters whose rows waver between them. Large groups then stay whole."""
    rows = spaced(partition.rows.n_rows, max(4096, 40 * partition.k))
    chances = partition.gains(rows)
    chances -= chances.max(axis=1, keepdims=True)
    chances /= max(0.6 * melting_point(partition), 1e-6)
    # Products of smaller chances would be denormal, which is very slow.
    chances = np.exp(np.maximum(chances, -30)) * (chances > -28)
    chances /= chances.sum(axis=1, keepdims=True)
    shared = (chances.T @ (chances * partition.rows.masses[rows, None])).astype(float) + 1e-30
    sizes = shared.sum(axis=1)

    def join(kept: int, absorbed: int) -> Floats:
        shared[kept] = shared[:, kept] = shared[kept] + shared[absorbed]
        sizes[kept] += sizes[absorbed]
        return -shared[kept] / (sizes[kept] * sizes) ** 0.75

    return _greedily(-shared / np.outer(sizes, sizes) ** 0.75, join, k)[0]


def merged_by_loss(partition: Partition, k: int) -> Ints:
    """The labels once the partition's clusters are merged down to k. It uses up their sums."""
    return cut(merge_by_loss(partition, k)[0], partition.k)[partition.labels]


def cold_start(rows: Rows, k: int, rng: np.random.Generator, index: int) -> Partition:
    """Two starts in four merge twice too many clusters. The others are only annealed.

    Annealing alone may cut a large group in two before it parts two small ones, but it can do
    better where the groups are faint.
    """
    if index % 4 > 1 or rows.n_rows < 4 * k:
        return anneal(rows, k, rng)
    labels = merged_by_loss(_rough(rows, 2 * k, rng), k)
    return reheat(Partition(rows, labels, k), rng, 4, 0.6)


def _rough(rows: Rows, k: int, rng: np.random.Generator) -> Partition:
    """A short annealing, whose hot part very many rows leave to a sample."""
    enough = max(_ENOUGH_ROWS, 100 * k)
    if rows.n_rows <= 2 * enough:
        return anneal(rows, k, rng, 4)
    sample, labels = np.sort(rng.choice(rows.n_rows, enough, False)), np.full(rows.n_rows, -1)
    labels[sample] = anneal(rows.take(sample), k, rng, 4).labels
    labels[np.diff(rows.starts) == 0] = 0
    return reheat(Partition(rows, labels, k).settle(rng, 1), rng, 3, 0.8)


def _greedily(costs: Floats, join: Callable[[int, int], Floats], k: int) -> tuple[Ints, Floats]:
    """The cheapest pair, until k are left. `join` merges one, and prices it against every item."""
    n = len(costs)
    np.fill_diagonal(costs, np.inf)
    partners, is_gone = costs.argmin(axis=1), np.zeros(n, bool)
    least = costs[np.arange(n), partners]
    pairs, losses = np.empty((n - k, 2), int), np.empty(n - k)
    for step in range(n - k):
        # A row's least cost is a lower bound, which is made good only when it comes first.
        while is_gone[partners[kept := int(least.argmin())]] or (
            least[kept] != costs[kept, partners[kept]]
        ):
            partners[kept] = np.where(is_gone, np.inf, costs[kept]).argmin()
            least[kept] = costs[kept, partners[kept]]
        absorbed = int(partners[kept])
        pairs[step], losses[step] = (kept, absorbed), least[kept]
        if step == n - k - 1:
            break
        is_gone[absorbed], least[absorbed] = True, np.inf
        fresh = np.where(is_gone, np.inf, join(kept, absorbed)).astype(costs.dtype)
        fresh[kept] = np.inf
        costs[kept] = costs[:, kept] = fresh
        is_nearer = fresh < least
        partners[is_nearer], least[is_nearer] = kept, fresh[is_nearer]
        partners[kept], least[kept] = fresh.argmin(), fresh.min()
    return pairs, losses
