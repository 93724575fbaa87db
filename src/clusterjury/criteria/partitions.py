"""Compare two labelings of the same rows. Labels are integers from 0."""

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints


def contingency(first: Ints, second: Ints, weights: Floats | None = None) -> Floats:
    """[first label, second label]: the weight of the rows, in floats, which cannot overflow."""
    height, width = int(first.max()) + 1, int(second.max()) + 1
    cells = np.bincount(first.astype(np.int64) * width + second, weights, height * width)
    return cells.reshape(height, width).astype(float)


def adjusted_rand(first: Ints, second: Ints, weights: Floats | None = None) -> float:
    """1 for equal partitions, and about 0 for unrelated ones."""
    table = contingency(first, second, weights)
    both, rows, columns, everything = (
        float(np.sum(sizes * (sizes - 1)))
        for sizes in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    expected = rows * columns / everything if everything else 0.0
    room = (rows + columns) / 2 - expected
    return (both - expected) / room if room else 1.0


def ranks_by_size(labels: Ints, weights: Floats | None = None) -> Ints:
    """For each label, its number when the largest cluster is 0. Ties go to the earlier row."""
    sizes = np.bincount(labels, weights)
    first_row = np.full(len(sizes), len(labels))
    np.minimum.at(first_row, labels, np.arange(len(labels)))
    return np.argsort(np.lexsort((first_row, -np.round(sizes, 6))))
