"""Sum a sparse matrix over the cells of a grid of row and column clusters."""

import numpy as np

from clusterjury.data.graph import unpacked
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.jit import kernel


@kernel
def _add(
    starts: Ints, places: Ints, values: Floats, rows: Ints, columns: Ints, cells: Floats
) -> None:
    for row in range(len(rows)):
        own = np.uint32(rows[row])
        for entry in range(starts[row], starts[row + 1]):
            cells[own, np.uint32(columns[places[entry]])] += values[entry]


def cell_totals(matrix: Matrix, rows: Ints, columns: Ints) -> Floats:
    """[row cluster, column cluster]. Only an empty row or column may have the label -1."""
    cells = np.zeros((rows.max() + 1, columns.max() + 1))
    _add(*unpacked(matrix), np.asarray(rows, np.int32), np.asarray(columns, np.int32), cells)
    return cells
