"""Coarser partitions, by joining clusters two at a time."""

from collections.abc import Sequence

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.blocks.network import Blocks, Network
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel


@kernel
def _join(cells: Floats, homes: Ints, n_merges: int) -> None:
    """`cells` is [cluster, cluster, (seen, expected)]. A cluster that is left is its own home."""
    k = len(homes)
    partners, strongest = np.zeros(k, np.int64), np.zeros(k)
    kept = gone = 0
    for _ in range(n_merges):
        best = -1
        for one in range(k):
            if homes[one] != one:
                continue
            if one == kept or partners[one] == kept or partners[one] == gone:
                strongest[one] = -np.inf
                for other in range(k):
                    if other != one and homes[other] == other:
                        seen = cells[one, other, 0] + cells[other, one, 0]
                        due = cells[one, other, 1] + cells[other, one, 1]
                        tie = seen - due
                        if tie > strongest[one]:
                            partners[one], strongest[one] = other, tie
            if best < 0 or strongest[one] > strongest[best]:
                best = one
        kept, gone = best, partners[best]
        for other in range(k):
            homes[other] = kept if homes[other] == gone else homes[other]
            for part in range(2):
                cells[kept, other, part] += cells[gone, other, part]
        for other in range(k):
            for part in range(2):
                cells[other, kept, part] += cells[other, gone, part]


def merged(network: Network, blocks: Blocks, ks: Sequence[int]) -> list[Blocks]:
    """Down to each of the falling `ks`. Each merge is the one that adds most modularity."""
    cells, labels, found = np.stack(network.cells(blocks.labels), axis=2), blocks.labels, []
    for k in ks:
        homes = np.arange(len(cells))
        _join(cells, homes, len(cells) - k)
        left = np.flatnonzero(homes == np.arange(len(cells)))
        cells, labels = cells.take(left, 0).take(left, 1), without_gaps(homes).take(labels)
        seen, expected = cells.transpose(2, 0, 1).copy()
        found.append(network.score(labels, seen, expected, blocks.method))
    return found
