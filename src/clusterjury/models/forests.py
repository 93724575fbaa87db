"""Join points along edges, as Kruskal does. SciPy's checks would take longer than the joining."""

from typing import NamedTuple

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.runtime.arrays import Floats, Ints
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


@kernel
def _weigh_sides(cores: Floats, tails: Ints, heads: Ints, lengths: Floats, masses: Floats) -> None:
    parents, sizes = np.arange(len(cores)), np.ones(len(cores))
    for edge in range(len(tails)):
        first, second = _root(parents, tails[edge]), _root(parents, heads[edge])
        if first != second:
            own, other = cores[first] / lengths[edge], cores[second] / lengths[edge]
            masses[edge] = max(min(sizes[first] - own, sizes[second] - other), 0.0)
            parents[second] = first
            sizes[first] += sizes[second]
            cores[first] += cores[second]


def excess_masses(cores: Floats, tails: Ints, heads: Ints, lengths: Floats) -> Floats:
    """For ascending edges: the mass above each in the lesser part that it joins, or -1 in a loop.

    A point counts by how much shorter its core distance is than the edge.
    """
    masses = np.full(len(tails), -1.0)
    _weigh_sides(cores.astype(float), tails, heads, lengths + 1e-300, masses)
    return masses
