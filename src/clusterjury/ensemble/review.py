"""A last look at a verdict, in which documents that belong together move as one.

Replies, quotations and reports of one event share rare words. Under single moves each holds the
others where they are, however badly their subject fits there.
"""

import numpy as np

from clusterjury.criteria.partitions import overlaps
from clusterjury.models.bottleneck.annealing import reheat
from clusterjury.models.bottleneck.moves import Partition, filled, membership
from clusterjury.models.bottleneck.rows import Rows
from clusterjury.models.hierarchies import components_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel

_LEVELS = 2
_RARE = 20
"""The most rows that may hold a word that ties them."""
_WEAKEST_TIE = 0.05
"""As a Bhattacharyya coefficient."""


def review(rows: Rows, labels: Ints, k: int, rng: np.random.Generator) -> Partition:
    """Pool the rows into threads, and those again; then improve each level from the top down."""
    return _improved(rows, labels, k, rng, _LEVELS).settle(rng, 4)


def _improved(rows: Rows, labels: Ints, k: int, rng: np.random.Generator, depth: int) -> Partition:
    threads = threads_of(rows) if depth else labels
    if depth and 4 * k < threads.max() < 0.95 * rows.n_rows:
        pooled = Rows.of(membership(threads).T.tocsr() @ rows.matrix, penalty=rows.penalty)
        start = filled(overlaps(threads, labels).favourites(), k, rng)
        labels = reheat(_improved(pooled, start, k, rng, depth - 1), rng, 8, 0.6).labels[threads]
    return Partition(rows, labels, k)


def threads_of(rows: Rows) -> Ints:
    """Join each row to the one that it shares most rare words with."""
    holders = np.bincount(rows.columns, minlength=rows.n_columns)
    rare = rows.weighed(np.ones(rows.n_rows)).only(np.flatnonzero(holders <= _RARE))
    rare = rare.with_values(np.sqrt(rare.values))
    closest = _closest(rare.cells, Rows.of(rare.matrix.T).cells)
    return components_of(rows.n_rows, np.arange(rows.n_rows), closest)


@kernel
def _closest(by_row: tuple[Ints, Ints, Floats], by_word: tuple[Ints, Ints, Floats]) -> Ints:
    """For each row, the other with the largest inner product; or itself if that is too small."""
    (starts, words, values), (firsts, holders, held) = by_row, by_word
    closest, ties = np.arange(len(starts) - 1), np.zeros(len(starts) - 1, np.float32)
    for row in range(len(closest)):
        for entry in range(starts[row], starts[row + 1]):
            for cell in range(firsts[words[entry]], firsts[words[entry] + 1]):
                ties[holders[cell]] += values[entry] * held[cell]
        ties[row], strongest = 0, _WEAKEST_TIE
        for entry in range(starts[row], starts[row + 1]):
            for cell in range(firsts[words[entry]], firsts[words[entry] + 1]):
                if ties[holders[cell]] > strongest:
                    closest[row], strongest = holders[cell], ties[holders[cell]]
                ties[holders[cell]] = 0
    return closest
