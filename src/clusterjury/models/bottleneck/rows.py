"""Sparse rows as bare arrays. On small inputs SciPy's checks would cost more than the search."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from clusterjury.models.bottleneck.kernels import tabulate
from clusterjury.runtime.arrays import Floats, Ints, Matrix, for_kernel
from clusterjury.runtime.jit import kernel


@kernel
def row_sums(starts: Ints, values: Floats) -> Floats:
    sums = np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[entry]
        sums[row] = total
    return sums


@kernel
def _moved(starts: Ints, columns: Ints, values: Floats, places: Ints) -> tuple[Ints, Ints, Floats]:
    ends, kept = np.zeros_like(starts), np.uint64(0)
    new_columns, new_values = np.empty_like(columns), np.empty_like(values)
    for row in range(len(starts) - 1):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            place = places[columns[entry]] if columns[entry] < len(places) else -1
            new_columns[kept], new_values[kept] = place, values[entry]
            kept += np.uint64(place >= 0)
        ends[row + 1] = kept
    return ends, new_columns[:kept], new_values[:kept]


@kernel
def _weighed(
    starts: Ints, columns: Ints, values: Floats, weights: Floats, masses: Floats
) -> tuple[Ints, Ints, Floats]:
    ends, kept = np.zeros_like(starts), np.uint64(0)
    new_columns, new_values = np.empty_like(columns), np.empty_like(values)
    for row in range(len(masses)):
        first, total = kept, 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value = values[entry] * weights[columns[entry]]
            new_columns[kept], new_values[kept] = columns[entry], value
            total += value
            kept += np.uint64(value > 0)
        factor = np.float32(masses[row] / max(total, 1e-30))
        for entry in range(first, kept):
            new_values[entry] *= factor
        ends[row + 1] = kept = kept if factor > 0 else first
    return ends, new_columns[:kept], new_values[:kept]


@kernel
def _compressed(table: Floats) -> tuple[Ints, Ints, Floats]:
    room = np.count_nonzero(table) + 1
    ends, kept = np.zeros(len(table) + 1, np.int64), np.uint64(0)
    columns, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    for row in range(len(table)):
        for column in range(table.shape[1]):
            columns[kept], values[kept] = column, table[row, column]
            kept += np.uint64(table[row, column] != 0)
        ends[row + 1] = kept
    return ends, columns[:kept], values[:kept]


@dataclass(frozen=True, eq=False)
class SparseRows:
    """What is to be clustered: rows of one or more tables, laid out for the kernel.

    A labeling T is worth the sum over tables of mass x I(T; column), less `penalty` x mass x H(T).
    """

    starts: Ints
    columns: Ints
    values: Floats
    margins: Floats
    signs: Floats
    n_columns: int

    @classmethod
    def of_cells(cls, starts: Ints, columns: Ints, values: Floats, n_columns: int) -> Self:
        """From int64 starts, uint32 columns and float32 values."""
        masses = row_sums(starts, values).astype(np.float32)[:, None]
        return cls(starts, columns, values, masses, np.array([-1], np.float32), n_columns)

    @classmethod
    def of(cls, *tables: Matrix | Floats, penalty: float = 0.0) -> Self:
        """From sparse or dense tables."""
        joined = tables[0] if len(tables) == 1 else sparse.hstack(tables)
        rows = cls.of_cells(*_cells(joined), joined.shape[1])
        if len(tables) > 1:
            masses = [rows.masses, *(cls.of(table).masses for table in tables)]
            signs = np.array([0] + [-1] * len(tables), np.float32)
            rows = replace(rows, margins=np.column_stack(masses), signs=signs)
        return rows.penalized(penalty)

    def penalized(self, penalty: float) -> Self:
        """With more penalty on the entropy of the clusters' masses."""
        signs = self.signs.copy()
        signs[0] += penalty
        return type(self)(*self.cells, self.margins, signs, self.n_columns)

    def with_values(self, values: Floats) -> Self:
        return self.of_cells(self.starts, self.columns, values, self.n_columns)

    def take(self, rows: Ints) -> Self:
        cells = _cells(self.matrix[rows])
        return type(self)(*cells, self.margins[rows], self.signs, self.n_columns)

    def only(self, columns: Ints) -> Self:
        """With just these ascending columns."""
        places = np.full(min(self.n_columns, columns.max(initial=0) + 1), -1, np.int32)
        places[columns] = np.arange(len(columns))
        return self.of_cells(*_moved(*self.cells, places), len(columns))

    def weighed(self, masses: Floats, weights: Floats | None = None) -> Self:
        """With each column times its weight, and then each row scaled to sum to its mass."""
        weights = np.ones(self.n_columns) if weights is None else weights
        cells = _weighed(*self.cells, weights.astype(np.float32), masses.astype(float))
        return self.of_cells(*cells, self.n_columns)

    def pooled(self, labels: Ints, k: int) -> Floats:
        """[column, cluster]: the sums of each cluster's rows. A label of -1 is in no cluster."""
        table = np.zeros((self.n_columns, k), np.float32)
        tabulate(*self.cells, labels.astype(np.int32), table)
        return table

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
    def cells(self) -> tuple[Ints, Ints, Floats]:
        return self.starts, self.columns, self.values

    @property
    def matrix(self) -> Matrix:
        starts = self.starts.astype(np.int32) if len(self.values) < 2**31 else self.starts
        cells = self.values, self.columns.view(np.int32), starts
        return sparse.csr_array(cells, (self.n_rows, self.n_columns))


def _cells(table: Matrix | Floats) -> tuple[Ints, Ints, Floats]:
    if isinstance(table, np.ndarray):
        return _compressed(for_kernel(table, np.float32))
    table = table.tocsr()
    starts, columns, values = table.indptr, table.indices, table.data
    columns, values = for_kernel(columns, np.int32), for_kernel(values, np.float32)
    if not values.all():
        starts = np.append(0, np.cumsum(values != 0))[starts]
        columns, values = columns[values != 0], values[values != 0]
    return starts.astype(np.int64), columns.view(np.uint32), values
