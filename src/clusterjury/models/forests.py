"""Join points along edges, as Kruskal does. SciPy's checks would take longer than the joining."""

from typing import NamedTuple

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.jit import helper, kernel


class Forest(NamedTuple):
    labels: Ints
    """Each point's connected part."""
    smaller: Ints
    """For each edge, the size of the smaller part that it joined, or 0 if it closed a loop."""


@helper
def _root(parents: Ints, point: int) -> int:
    while parents[point] != point:
        parents[point] = parents[parents[point]]
        point = parents[point]
    return point


@kernel
def _join(tails: Ints, heads: Ints, parents: Ints, sizes: Ints, smaller: Ints) -> None:
    for edge in range(len(tails)):
        first, second = _root(parents, tails[edge]), _root(parents, heads[edge])
        if first != second:
            kept, absorbed = min(first, second), max(first, second)
            smaller[edge] = min(sizes[kept], sizes[absorbed])
            parents[absorbed] = kept
            sizes[kept] += sizes[absorbed]
    for point in range(len(parents)):
        parents[point] = parents[parents[point]]


def forest_of(n: int, tails: Ints, heads: Ints) -> Forest:
    """Of n points, taking the edges in order."""
    parents, smaller = np.arange(n, dtype=np.int64), np.zeros(len(tails), np.int64)
    _join(
        np.array(tails, np.int64), np.array(heads, np.int64), parents, np.ones(n, np.int64), smaller
    )
    return Forest(without_gaps(parents), smaller)
