"""Improve a labeling one row at a time (Slonim, Friedman and Tishby's sequential bottleneck)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from clusterjury.models.bottleneck import kernels
from clusterjury.models.bottleneck.rows import Rows
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.lanes import aligned_zeros, padded
from clusterjury.runtime.tasks import checkpoint

_State = tuple[Ints, Ints, Floats, Floats]
_NO_GAINS = np.empty((0, 0), np.float32)


@cache
def _gumbel(width: int) -> Floats:
    size = 2 * max(4096, 1 << width.bit_length())
    return np.random.default_rng(0).gumbel(size=size).astype(np.float32)


def _sweep(
    rows: Rows,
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

    def __init__(self, rows: Rows, labels: Ints, k: int) -> None:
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

    def gains(self, rows: Rows, *, exact: bool = False) -> Floats:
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
