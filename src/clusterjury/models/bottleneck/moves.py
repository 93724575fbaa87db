"""Improve a labeling one row at a time (Slonim, Friedman and Tishby's sequential bottleneck)."""

from collections.abc import Sequence
from dataclasses import dataclass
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

    @property
    def n_rows(self) -> int:
        return len(self.margins)

    @property
    def masses(self) -> Floats:
        return self.margins[:, 0]

    @property
    def arrays(self) -> tuple[Floats, ...]:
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

    def _sweep(self, order: Ints, temperature: float, exact: bool, gains: Floats) -> int:
        checkpoint()
        state = self.labels, self.members, self.table, self.totals
        noise = _gumbel(self.table.shape[1])
        return kernels.sweep(self.rows.arrays, state, order, noise, temperature, exact, gains)

    def sweep(
        self, rng: np.random.Generator, temperature: float = 0.0, *, exact: bool = False
    ) -> float:
        """Offer every row a move, and return the share that moved."""
        order = rng.permutation(self.rows.n_rows)
        calls = 1 + len(self.rows.values) * self.table.shape[1] // 2**30
        parts = np.array_split(order, calls) if calls > 1 else [order]
        moves = sum(self._sweep(part, float(temperature), exact, _NO_GAINS) for part in parts)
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

    def gains(self, *, exact: bool = False) -> Floats:
        """[row, cluster]: what each row, once taken out, would add per unit of its mass."""
        gains = np.empty((self.rows.n_rows, self.k), np.float32)
        self._sweep(np.arange(self.rows.n_rows), 0.0, exact, gains)
        return gains

    def worth(self) -> float:
        """The objective in nats per unit of mass: I(T; column) for one table with no penalty."""
        cells = sum_xlogx(self.table) - sum_xlogx(self.table.sum(axis=1, dtype=float))
        totals = self.totals.astype(float)
        whole = totals.sum(axis=1)
        margins = xlogy(totals, totals).sum(axis=1) - xlogy(whole, whole)
        return float((cells + margins @ self.rows.signs) / whole[0])


def random_labels(n_rows: int, k: int, rng: np.random.Generator) -> Ints:
    """Clusters of equal size."""
    return rng.permutation(n_rows) % k


def membership(labels: Ints, k: int) -> Matrix:
    """[row, cluster]: ones."""
    ones = np.ones(len(labels), np.float32)
    return sparse.csr_array((ones, labels, np.arange(len(labels) + 1)), (len(labels), k))
