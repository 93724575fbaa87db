"""Compare two labelings of the same rows.

Labels are integers from 0, and a weight of 2 equals a repeated row. Apart from `contingency`,
which returns the whole table, memory grows with the rows and not with the pairs of labels.
"""

from typing import NamedTuple

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints

_DENSE_CELLS = 1 << 20


class Overlaps(NamedTuple):
    """The occupied cells of a contingency table, and its margins."""

    first: Ints
    second: Ints
    shared: Floats
    first_sizes: Floats
    second_sizes: Floats

    def jaccard(self) -> Floats:
        """For each cell, the weight in both of its clusters over the weight in either."""
        either = self.first_sizes[self.first] + self.second_sizes[self.second] - self.shared
        return np.minimum(self.shared / either, 1)

    def favourites(self) -> Ints:
        """For each first label, the second that holds most of its weight; -1 if it has none."""
        favourites = np.full(len(self.first_sizes), -1)
        largest_last = np.argsort(self.shared, kind="stable")
        favourites[self.first[largest_last]] = self.second[largest_last]
        return favourites


def contingency(first: Ints, second: Ints, weights: Floats | None = None) -> Floats:
    """[first label, second label]: the weight of the rows, in floats, which cannot overflow."""
    height, width = int(first.max()) + 1, int(second.max()) + 1
    cells = np.bincount(first.astype(np.int64) * width + second, weights, height * width)
    return cells.reshape(height, width).astype(float)


def overlaps(first: Ints, second: Ints, weights: Floats | None = None) -> Overlaps:
    """Each pair of labels that shares some weight."""
    height, width = int(first.max()) + 1, int(second.max()) + 1
    cells = first.astype(np.int64) * width + second
    if height * width <= max(len(cells), 1024):
        names = np.arange(height * width)
    else:
        names, cells = np.unique(cells, return_inverse=True)
    shared = np.bincount(cells, weights, len(names)).astype(float)
    rows, columns = np.divmod(names[shared > 0], width)
    shared = shared[shared > 0]
    sizes = np.bincount(rows, shared, height), np.bincount(columns, shared, width)
    return Overlaps(rows, columns, shared, *sizes)


def _pairs(table: Overlaps) -> list[float]:
    """Ordered pairs of rows that are together in both, in the first, in the second, and in all."""
    parts = (table.shared, table.first_sizes, table.second_sizes, table.shared.sum())
    return [float(np.dot(sizes, sizes - 1)) for sizes in parts]


def adjusted_rand(first: Ints, second: Ints, weights: Floats | None = None) -> float:
    """1 for equal partitions, and about 0 for unrelated ones."""
    both, rows, columns, everything = _pairs(overlaps(first, second, weights))
    expected = rows * columns / everything if everything else 0.0
    room = (rows + columns) / 2 - expected
    return (both - expected) / room if abs(room) > 1e-12 * abs(everything) else 1.0


def likeness(first: Ints, second: Ints, weights: Floats | None = None) -> float:
    """The adjusted Rand index over the rows on which neither abstains."""
    both = (first >= 0) & (second >= 0)
    if both.all():
        return adjusted_rand(first, second, weights)
    if not both.any():
        return 0.0
    return adjusted_rand(first[both], second[both], None if weights is None else weights[both])


def fowlkes_mallows(first: Ints, second: Ints, weights: Floats | None = None) -> float:
    """The geometric mean of the shares of each partition's pairs that the other keeps together."""
    both, rows, columns, _ = _pairs(overlaps(first, second, weights))
    if rows <= 0 or columns <= 0:
        return float(rows <= 0 and columns <= 0)
    return float(np.clip(both / np.sqrt(rows * columns), 0, 1))


def pair_jaccard(first: Ints, second: Ints, weights: Floats | None = None) -> float:
    """Of the pairs of rows that either partition keeps together, the share that both do."""
    both, rows, columns, _ = _pairs(overlaps(first, second, weights))
    either = rows + columns - both
    return float(np.clip(both / either, 0, 1)) if either > 0 else 1.0


def entropy(sizes: Floats) -> float:
    """In nats, of the shares that `sizes` are in proportion to."""
    shares = sizes[sizes > 0] / sizes.sum()
    return max(0.0, -float(shares @ np.log(shares)))


def table_information(cells: Floats) -> float:
    """In nats, between the rows and the columns of a table of counts."""
    return entropy(cells.sum(axis=1)) + entropy(cells.sum(axis=0)) - entropy(cells.ravel())


def _entropies(table: Overlaps) -> tuple[float, float]:
    """Of the two labelings taken apart, summed, and taken together."""
    return entropy(table.first_sizes) + entropy(table.second_sizes), entropy(table.shared)


def mutual_information(first: Ints, second: Ints, weights: Floats | None = None) -> float:
    """In nats."""
    apart, joint = _entropies(overlaps(first, second, weights))
    return max(0.0, apart - joint)


def normalized_information(first: Ints, second: Ints, weights: Floats | None = None) -> float:
    """NMI: mutual information over the mean of the two entropies, from 0 to 1."""
    apart, joint = _entropies(overlaps(first, second, weights))
    return float(np.clip(2 * (apart - joint) / apart, 0, 1)) if apart > 0 else 1.0


def variation_of_information(first: Ints, second: Ints, weights: Floats | None = None) -> float:
    """Meila's metric, in nats: what each labeling leaves unsaid about the other."""
    apart, joint = _entropies(overlaps(first, second, weights))
    return max(0.0, 2 * joint - apart)


def best_matching(first: Ints, second: Ints, weights: Floats | None = None) -> Ints:
    """For each label of `first`, its partner in `second` when the most weight is matched.

    No two labels share a partner. A label gets -1 if no free label shares a row with it.
    """
    table = overlaps(first, second, weights)
    height, width = len(table.first_sizes), len(table.second_sizes)
    partners = table.favourites()
    # Where no two labels want the same partner, there is nothing to solve.
    if np.bincount(partners[partners >= 0], minlength=1).max() <= 1:
        return partners
    solve = _assign_dense if height * width <= _DENSE_CELLS else _assign_sparse
    rows, columns = solve(table, height, width)
    partners[:] = -1
    partners[rows] = columns
    return partners


def _assign_dense(table: Overlaps, height: int, width: int) -> tuple[Ints, Ints]:
    from scipy.optimize import linear_sum_assignment

    gains = np.zeros((height, width))
    gains[table.first, table.second] = table.shared
    rows, columns = linear_sum_assignment(gains, maximize=True)
    overlapping = gains[rows, columns] > 0
    return rows[overlapping], columns[overlapping]


def _assign_sparse(table: Overlaps, height: int, width: int) -> tuple[Ints, Ints]:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # The solver matches every row, so each row gets a spare column that gains nothing.
    spare = np.arange(height)
    costs = table.shared.max() * 2 - np.r_[table.shared, np.zeros(height)]
    cells = np.r_[table.first, spare], np.r_[table.second, width + spare]
    rows, columns = min_weight_full_bipartite_matching(csr_array((costs, cells)))
    return rows[columns < width], columns[columns < width]


def mismatch(first: Ints, second: Ints, weights: Floats | None = None) -> float:
    """The share of the weight that the best one-to-one matching of labels gets wrong."""
    wrong = best_matching(first, second, weights)[first] != second
    return float(np.average(wrong, weights=weights))


def cluster_jaccard(first: Ints, second: Ints, weights: Floats | None = None) -> Floats:
    """For each label of `first`, its best Jaccard overlap in `second`; NaN if it has no weight."""
    table = overlaps(first, second, weights)
    best = np.full(len(table.first_sizes), np.nan)
    np.fmax.at(best, table.first, table.jaccard())
    return best
