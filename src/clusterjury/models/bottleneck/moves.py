"""Improve a labeling one row at a time (Slonim, Friedman and Tishby's sequential bottleneck)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from clusterjury.models.bottleneck import kernels
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import aligned_zeros, padded
from clusterjury.runtime.tasks import checkpoint

Matrix = Any
"""A SciPy sparse array in compressed rows."""

_NO_GAINS = np.empty((0, 0), np.float32)


@cache
def _gumbel(width: int) -> Floats:
    size = 2 * max(4096, 1 << width.bit_length())
    return np.random.default_rng(0).gumbel(size=size).astype(np.float32)


def sum_xlogx(values: Floats) -> float:
    positive = values[values > 0].astype(float)
    return float(positive @ np.log(positive))


@dataclass(frozen=True, eq=False)
class Rows:
    """What is to be clustered: rows of one or more tables, laid out for the kernel.

    A labeling T is worth the sum over tables of mass x I(T; column), less `penalty` x size x H(T).
    """

    starts: Ints
    columns: Ints
    values: Floats
    margins: Floats
    signs: Floats
    n_columns: int

    @classmethod
    def of(cls, *tables: Matrix, penalty: float = 0.0, sizes: Floats | None = None) -> Self:
        """`sizes` are the rows' weights in H(T); their masses by default."""
        joined = sparse.csr_array(tables[0] if len(tables) == 1 else sparse.hstack(tables))
        values = joined.data.astype(np.float32)
        if not values.all():
            joined = sparse.csr_array(
                (values, joined.indices, joined.indptr), joined.shape, copy=True
            )
            joined.eliminate_zeros()
            values = joined.data
        masses = [np.asarray(table.sum(axis=1, dtype=float)).ravel() for table in tables]
        margins, signs = [sum(masses)], [-1.0]
        if len(tables) > 1:
            margins, signs = margins + masses, [0.0] + [-1.0] * len(tables)
        if sizes is None:
            signs[0] += penalty
        elif penalty:
            margins, signs = [*margins, sizes], [*signs, penalty]
        return cls(
            joined.indptr.astype(np.int64),
            joined.indices.astype(np.uint32),
            values,
            np.column_stack(margins).astype(np.float32),
            np.array(signs, np.float32),
            joined.shape[1],
        )

    def penalized(self, penalty: float) -> Self:
        """With more penalty on the entropy of the clusters' masses."""
        signs = self.signs.copy()
        signs[0] += penalty
        return replace(self, signs=signs)

    @property
    def penalty(self) -> float:
        """On the entropy of the masses, where there is one table."""
        return float(self.signs[0]) + 1

    @property
    def n_rows(self) -> int:
        return len(self.margins)

    @property
    def masses(self) -> Floats:
        return self.margins[:, 0]

    @property
    def matrix(self) -> Matrix:
        starts = self.starts.astype(np.int32) if len(self.values) < 2**31 else self.starts
        cells = self.values, self.columns.view(np.int32), starts
        return sparse.csr_array(cells, (self.n_rows, self.n_columns))

    @property
    def arrays(self) -> tuple[Ints, Ints, Floats, Floats, Floats]:
        return self.starts, self.columns, self.values, self.margins, self.signs


class Partition:
    """A labeling with its sums. A row labelled -1 joins its best cluster at the next sweep.

    No move empties a cluster.
    """

    def __init__(self, rows: Rows, labels: Ints, k: int) -> None:
        self.rows, self.k = rows, k
        self.labels = labels.astype(np.int32)
        self.table = aligned_zeros(rows.n_columns, padded(k))
        kernels.tabulate(rows.starts, rows.columns, rows.values, self.labels, self.table)
        self.members = np.bincount(self.labels + 1, minlength=k + 1)[1:]
        self.totals = aligned_zeros(len(rows.signs), padded(k))
        for total, margin in zip(self.totals, rows.margins.T, strict=True):
            total[:k] = np.bincount(self.labels + 1, margin, k + 1)[1:]

    def _sweep(self, order: Ints, seed: int, heat: float, exact: bool, gains: Floats) -> int:
        checkpoint()
        state = self.labels, self.members, self.table, self.totals
        noise = _gumbel(self.table.shape[1])
        return kernels.sweep(self.rows.arrays, state, order, noise, seed, heat, exact, gains)

    def sweep(
        self, rng: np.random.Generator, temperature: float = 0.0, *, exact: bool = False
    ) -> float:
        """Offer every row a move, and return the share that moved."""
        n_rows, seed = self.rows.n_rows, int(rng.integers(2**63))
        # Short runs of neighbouring rows let the processor read ahead.
        run = min(16, 1 + n_rows // 512)
        order = (run * rng.permutation(-(-n_rows // run))[:, None] + np.arange(run)).ravel()
        order = order[order < n_rows]
        calls = 1 + len(self.rows.values) * self.table.shape[1] // 2**30
        parts = np.array_split(order, calls) if calls > 1 else [order]
        moves = sum(self._sweep(part, seed, float(temperature), exact, _NO_GAINS) for part in parts)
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

    def cool(self, rng: np.random.Generator, temperatures: Sequence[float] | Floats) -> Self:
        """One sweep at each temperature, in nats per unit of mass."""
        for temperature in temperatures:
            self.sweep(rng, temperature)
        return self

    def gains(self, rows: Ints | None = None, *, exact: bool = False) -> Floats:
        """[row, cluster]: what each row, once taken out, would add per unit of its mass."""
        rows = np.arange(self.rows.n_rows) if rows is None else rows
        gains = np.empty((len(rows), self.k), np.float32)
        self._sweep(rows, 0, 0.0, exact, gains)
        return gains

    def worth(self) -> float:
        """The objective in nats per unit of mass: I(T; column) for one table with no penalty."""
        cells = sum_xlogx(self.table) - sum_xlogx(self.table.sum(axis=1, dtype=float))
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
    def of(cls, sums: Matrix | Floats) -> Self:
        """From [column, cluster] sums, sparse or dense."""
        n_columns, k = sums.shape
        table, totals = aligned_zeros(n_columns, padded(k)), aligned_zeros(1, padded(k))
        cells = sparse.coo_array(sums)
        table[cells.row, cells.col], totals[0, :k] = cells.data, cells.sum(axis=0, dtype=float)
        return cls(table, totals, k)

    def gains(self, rows: Rows, *, exact: bool = False) -> Floats:
        """[row, cluster]: what each row would add per unit of its mass."""
        gains, order = np.empty((rows.n_rows, self.k), np.float32), np.arange(rows.n_rows)
        nowhere, noise = np.full(rows.n_rows, -1, np.int32), _gumbel(self.table.shape[1])
        state = nowhere, np.zeros(self.k, np.int64), self.table, self.totals
        kernels.sweep(rows.arrays, state, order, noise, 0, 0.0, exact, gains)
        return gains


def information(table: Floats) -> float:
    """The mutual information of a table's two sides, in nats."""
    sides = [table.sum(axis=axis, dtype=float) for axis in (0, 1)]
    total = sides[0].sum()
    return float((sum_xlogx(table) - sum(map(sum_xlogx, sides))) / total + np.log(total))


def pooled(matrix: Matrix, labels: Ints, k: int) -> Floats:
    """[column, cluster]: the sums of each cluster's rows."""
    table = np.zeros((matrix.shape[1], k), np.float32)
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    cells = matrix.indptr.astype(np.int64), columns, matrix.data.astype(np.float32, copy=False)
    kernels.tabulate(*cells, labels.astype(np.int32), table)
    return table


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
