"""Improve a labeling by single moves (Slonim, Friedman and Tishby), annealing and merges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from clusterjury.criteria.labels import cut
from clusterjury.models.bottleneck import kernels
from clusterjury.models.bottleneck.kernels import merge_losses
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.lanes import aligned_zeros, padded
from clusterjury.runtime.tasks import checkpoint, row_blocks

_State = tuple[Ints, Ints, Floats, Floats]
_NO_GAINS = np.empty((0, 0), np.float32)


@cache
def _gumbel(width: int) -> Floats:
    size = 2 * max(4096, 1 << width.bit_length())
    return np.random.default_rng(0).gumbel(size=size).astype(np.float32)


def _sweep(
    rows: SparseRows,
    state: _State,
    order: Ints,
    exact: bool,
    gains: Floats,
    seed: int = 0,
    temperature: float = 0.0,
) -> int:
    """In calls that are short enough to be interrupted."""
    width, moves = state[2].shape[1], 0
    arrays, noise = (
        (rows.starts, rows.columns, rows.values, rows.margins, rows.signs),
        _gumbel(width),
    )
    step = 1 + len(rows.margins) * 2**30 // (1 + len(rows.values) * width)
    for first in range(0, len(order), step):
        checkpoint()
        part, out = order[first : first + step], gains[first : first + step]
        moves += kernels.sweep(arrays, state, part, noise, seed, float(temperature), exact, out)
    return moves


def _sum_xlogx(values: Floats) -> float:
    positive = np.compress((values > 0).ravel(), values).astype(float)
    return float(positive @ np.log(positive))


class Partition:
    """A labeling with its sums. A row labelled -1 joins its best cluster at the next sweep.

    No move empties a cluster.
    """

    def __init__(self, rows: SparseRows, labels: Ints, k: int) -> None:
        self.rows, self.k = rows, k
        self.labels = labels.astype(np.int32)
        sums = aligned_zeros(rows.n_columns + len(rows.signs), padded(k))
        self.table, self.totals = sums[: rows.n_columns], sums[rows.n_columns :]
        kernels.tabulate(*rows.cells, self.labels, self.table)
        self.members = kernels.tally(rows.margins, self.labels, k, self.totals)

    @property
    def _state(self) -> _State:
        return self.labels, self.members, self.table, self.totals

    def sweep(
        self, rng: np.random.Generator, temperature: float = 0.0, *, exact: bool = False
    ) -> float:
        """Offer every row a move, and return the share that moved."""
        seed = rng.bit_generator.random_raw() >> 1
        order = kernels.shuffled(self.rows.n_rows, seed)
        moves = _sweep(self.rows, self._state, order, exact, _NO_GAINS, seed // 3, temperature)
        return moves / len(order)

    def settle(
        self,
        rng: np.random.Generator,
        sweeps: int = 15,
        tolerance: float = 0.002,
        *,
        exact: bool = False,
    ) -> Self:
        """Sweep until at most `tolerance` of the rows move. Exact moves never lower the worth."""
        for _ in range(sweeps):
            if self.sweep(rng, exact=exact) <= tolerance:
                break
        return self

    def cool(self, rng: np.random.Generator, temperatures: Sequence[float]) -> Self:
        """One sweep at each temperature, in nats per unit of mass."""
        for temperature in temperatures:
            self.sweep(rng, temperature)
        return self

    def gains(self, rows: Ints | None = None, *, exact: bool = False) -> Floats:
        """[row, cluster]: what each row, once taken out, would add per unit of its mass."""
        rows = np.arange(self.rows.n_rows) if rows is None else rows
        gains = np.empty((len(rows), self.k), np.float32)
        _sweep(self.rows, self._state, rows, exact, gains)
        return gains

    def worth(self) -> float:
        """The objective in nats per unit of mass: I(T; column) for one table with no penalty."""
        cells = _sum_xlogx(self.table) - _sum_xlogx(self.table.sum(axis=1, dtype=float))
        totals = self.totals.astype(float)
        whole = totals.sum(axis=1)
        margins = xlogy(totals, totals).sum(axis=1) - xlogy(whole, whole)
        return float((cells + margins @ self.rows.signs) / whole[0])


@dataclass(frozen=True, eq=False)
class Standing:
    """The sums of some clusters, laid out to score rows that are in none of them."""

    table: Floats
    totals: Floats
    k: int

    @classmethod
    def of(cls, sums: Floats) -> Self:
        """From [column, cluster] sums."""
        n_columns, k = sums.shape
        table, totals = aligned_zeros(n_columns, padded(k)), aligned_zeros(1, padded(k))
        table[:, :k], totals[0, :k] = sums, sums.sum(axis=0, dtype=float)
        return cls(table, totals, k)

    def gains(self, rows: SparseRows, *, exact: bool = False) -> Floats:
        """[row, cluster]: what each row would add per unit of its mass."""
        gains = np.empty((rows.n_rows, self.k), np.float32)
        nowhere = np.full(rows.n_rows, -1, np.int32)
        state = nowhere, np.zeros(self.k, np.int64), self.table, self.totals
        _sweep(rows, state, np.arange(rows.n_rows), exact, gains)
        return gains


def random_labels(n_rows: int, k: int, rng: np.random.Generator) -> Ints:
    """Clusters of equal size."""
    return rng.permutation(n_rows) % k


def filled(labels: Ints, k: int, rng: np.random.Generator) -> Ints:
    """With each unused label below k given to half of the largest cluster."""
    labels = labels.copy()
    for unused in np.flatnonzero(np.bincount(labels, minlength=k) == 0):
        largest = np.flatnonzero(labels == np.bincount(labels).argmax())
        labels[rng.permutation(largest)[: len(largest) // 2]] = unused
    return labels


def membership(*labelings: Ints) -> Matrix:
    """[row, cluster of any of the labelings]: ones. A label of -1 is in no cluster."""
    labels = np.column_stack(labelings).astype(np.int32)
    ends = np.cumsum(labels.max(axis=0) + 1, dtype=np.int32)
    known = labels >= 0
    columns = (labels + np.append(np.int32(0), ends[:-1]))[known]
    starts = np.append(0, np.cumsum(known.sum(axis=1))).astype(np.int32)
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, starts), (len(labels), ends[-1]))


# Cold starts. Rows move by chance at first, and more and more by gain as the clusters form.

_PROBES = 512
_MOST_MELTED = 16


def spaced(n_rows: int, most: int) -> Ints:
    """At most `most` rows, evenly spaced."""
    return np.arange(0, n_rows, -(-n_rows // most))


def melting_point(partition: Partition) -> float:
    """About the temperature above which the clusters dissolve, by the mean-field Potts model."""
    rows, k = spaced(partition.rows.n_rows, _PROBES), partition.k
    gains, masses = partition.gains(rows).T.copy(), partition.rows.masses[rows]
    lead = (gains.max(axis=0) * k - gains.sum(axis=0)) / max(k - 1, 1)
    return float(lead @ masses / max(masses.sum(), 1e-30) / (2 * max(1.0, np.log(k))))


def _falling(first: float, ratio: float, steps: int) -> list[float]:
    """From `first` to `ratio` times that, by a constant factor."""
    return [first * ratio ** (step / max(steps - 1, 1)) for step in range(steps)]


def anneal(rows: SparseRows, k: int, rng: np.random.Generator, sweeps: int = 12) -> Partition:
    """Cool a random labeling: quickly until clusters begin to form, then over `sweeps` sweeps."""
    trial = Partition(rows, random_labels(rows.n_rows, k, rng), k).settle(rng, 2)
    temperature = melting_point(trial)
    del trial  # Its table can be large.
    partition = Partition(rows, random_labels(rows.n_rows, k, rng), k)
    for _ in range(_MOST_MELTED):
        temperature *= 0.88
        if partition.sweep(rng, temperature) < 0.9 * (1 - 1 / k):
            break
    return partition.cool(rng, _falling(temperature, 0.4, sweeps)).settle(rng, 2)


def reheat(
    partition: Partition, rng: np.random.Generator, sweeps: int, top: float = 0.4
) -> Partition:
    """Loosen the doubtful rows, at `top` of the melting point, and let them settle again."""
    temperatures = _falling(top * melting_point(partition), 0.15 / top, sweeps)
    return partition.cool(rng, temperatures).settle(rng, 2)


# Join clusters two at a time, by the information lost or by how much they overlap.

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


def cold_start(rows: SparseRows, k: int, rng: np.random.Generator, index: int) -> Partition:
    """Two starts in four merge twice too many clusters. The others are only annealed.

    Annealing alone may cut a large group in two before it parts two small ones, but it can do
    better where the groups are faint.
    """
    if index % 4 > 1 or rows.n_rows < 4 * k:
        return anneal(rows, k, rng)
    labels = merged_by_loss(_rough(rows, 2 * k, rng), k)
    return reheat(Partition(rows, labels, k), rng, 4, 0.6)


def _rough(rows: SparseRows, k: int, rng: np.random.Generator) -> Partition:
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
