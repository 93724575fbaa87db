"""Dijkstra's shortest paths within one group of a graph.

SciPy's would need the group cut out of the graph first, which costs more than the walk itself.
"""

from typing import NamedTuple

import numpy as np

from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.jit import helper, kernel


class Graph(NamedTuple):
    """In compressed rows."""

    starts: Ints
    ends: Ints
    lengths: Floats


@helper
def _settle(heap: Ints, places: Ints, depths: Floats, size: int, at: int, node: int) -> None:
    """Put `node` in the heap, starting from place `at` and moving up or down as it needs."""
    while at and depths[heap[(at - 1) // 2]] > depths[node]:
        heap[at] = heap[(at - 1) // 2]
        places[heap[at]], at = at, (at - 1) // 2
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and depths[heap[child + 1]] < depths[heap[child]]
        if depths[heap[child]] >= depths[node]:
            break
        heap[at] = heap[child]
        places[heap[at]], at = at, child
    heap[at], places[node] = node, at


@kernel
def _walk(
    starts: Ints,
    ends: Ints,
    lengths: Floats,
    doors: Ints,
    entries: Floats,
    depths: Floats,
    work: Ints,
) -> int:
    heap, places, order = work[0], work[1], work[2]
    size = reached = 0
    # The first round comes in through the doors, and each later one leaves a settled node.
    low, high, here, targets, steps = 0, len(doors), 0.0, doors, entries
    while True:
        for edge in range(low, high):
            node, depth = targets[edge], here + steps[edge]
            if depth < depths[node]:
                if depths[node] == np.inf:
                    places[node], size = size, size + 1
                depths[node] = depth
                _settle(heap, places, depths, size, places[node], node)
        if not size:
            return reached
        node, size = heap[0], size - 1
        _settle(heap, places, depths, size, 0, heap[size])
        order[reached], reached = node, reached + 1
        low, high, here, targets, steps = (
            starts[node],
            starts[node + 1],
            depths[node],
            ends,
            lengths,
        )


def walk_from(graph: Graph, inside: Bools, doors: Ints, entries: Floats) -> tuple[Floats, Ints]:
    """The depths reached, ascending, and their nodes. Each door starts at its entry's depth."""
    depths, work = np.where(inside, np.inf, -np.inf), np.empty((3, len(inside)), np.int64)
    reached = _walk(*graph, np.array(doors, np.int64), entries, depths, work)
    return depths[work[2, :reached]], work[2, :reached]
