"""The undirected graph of neighbours, and Dijkstra's shortest paths within one group of it.

SciPy's walk would need the group cut out of the graph first, which costs more than walking.
"""

from typing import NamedTuple, Self

import numpy as np

from clusterjury.models.shapes.neighbours import Neighbours
from clusterjury.runtime.arrays import Bools, Floats, Ints, squared_lengths
from clusterjury.runtime.jit import helper, kernel

CLOSE = 8
"""The neighbours whose distances give a point's spacing."""
FALLOFF = 6
"""An edge weighs its length to minus this power, so that sparse bridges count for little."""


class Graph(NamedTuple):
    """In compressed rows."""

    starts: Ints
    ends: Ints
    lengths: Floats
    weights: Floats
    """An edge counts as no shorter than the spacing at either end."""
    mutual: Bools
    """Whether each end is among the other's neighbours."""
    spacings: Floats
    """[point]"""

    @classmethod
    def of(cls, neighbours: Neighbours) -> Self:
        """Distances must be above zero, and about 1."""
        distances, indices = (np.ascontiguousarray(part) for part in neighbours)
        close, room = distances[:, :CLOSE], 2 * indices.size
        spacings = np.sqrt(squared_lengths(close) / close.shape[1])
        starts = np.zeros(len(indices) + 2, np.int64)
        edges = np.empty(room, np.int64), np.empty(room), np.empty(room), np.empty(room, bool)
        _both_ways(distances, indices, spacings, np.empty(indices.shape, bool), starts, edges)
        ends, lengths, weights, mutual = (part[: starts[-1]] for part in edges)
        return cls(starts[:-1], ends, lengths, weights, mutual, spacings)


@kernel
def _both_ways(
    distances: Floats, indices: Ints, spacings: Floats, returned: Bools, starts: Ints, out: tuple
) -> None:
    ends, lengths, weights, mutual = out
    n, count = indices.shape
    for point in range(n):
        starts[point + 2] += count
        for rank in range(count):
            other, found = indices[point, rank], 0
            for back in range(count):
                found += indices[other, back] == point
            returned[point, rank] = found
            starts[other + 2] += not found
    for point in range(n):
        starts[point + 2] += starts[point + 1]
    # Filling moves each row's start on to its end, which is where the next row starts.
    for point in range(n):
        for rank in range(count):
            other, length = indices[point, rank], distances[point, rank]
            weight = 1 / max(length, spacings[point], spacings[other]) ** FALLOFF
            for turn in range(2 - returned[point, rank]):
                tail, head = (other, point) if turn else (point, other)
                edge = starts[tail + 1]
                ends[edge], lengths[edge], weights[edge] = head, length, weight
                mutual[edge], starts[tail + 1] = returned[point, rank], edge + 1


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
        low, high, here = starts[node], starts[node + 1], depths[node]
        targets, steps = ends, lengths


def walk_from(graph: Graph, inside: Bools, doors: Ints, entries: Floats) -> tuple[Floats, Ints]:
    """The depths reached, ascending, and their nodes. Each door starts at its entry's depth."""
    depths, work = np.where(inside, np.inf, -np.inf), np.empty((3, len(inside)), np.int64)
    reached = _walk(*graph[:3], np.array(doors, np.int64), entries, depths, work)
    return depths[work[2, :reached]], work[2, :reached]
