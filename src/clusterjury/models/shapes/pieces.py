"""Cut a neighbour graph into pieces at its narrow places.

Average linkage grows groups from the densest points outwards. A group's girth is the weight that
typically joins its own parts, and two groups stay apart while the weight between them is much
less than the girth of either. This proposes too many cuts; `regions.py` puts each to a test.
"""

import math

import numpy as np

from clusterjury.models.shapes.graph import Graph
from clusterjury.models.shapes.neighbours import Neighbours
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel

NEIGHBOURS = 14
NARROW = 0.45

SIZE, GIRTH, STRANDS, THINNESS = range(4)


@helper
def _narrowness(weight: float, groups: Floats, group: int) -> float:
    """The log of girth over weight, in units of its noise.

    That noise is greater where few edges make up the girth, and where points lie along a line.
    """
    if groups[group, GIRTH] <= weight:
        return 0.0
    noise = (1 + 5 * min(groups[group, THINNESS], 1.0) ** 2) / math.sqrt(groups[group, STRANDS])
    return math.log(groups[group, GIRTH] / weight) / noise


@helper
def _pair(graph: tuple, groups: Floats, mates: Ints) -> int:
    """Join the groups that are each other's closest, in `groups`, and count the pairs."""
    (starts, ends, edges), n = graph, len(mates)
    best, top, top_link = np.empty(n, np.int64), -1, 0.0
    for i in range(n):
        best[i], mates[i], best_link = -1, i, 0.0
        for edge in range(starts[i], starts[i + 1]):
            j, weight = ends[edge], edges[edge, 0]
            if weight > best_link * groups[j, SIZE] and (
                _narrowness(weight, groups, i) <= NARROW or _narrowness(weight, groups, j) <= NARROW
            ):
                best[i], best_link = edge, weight / groups[j, SIZE]
        if best_link > top_link * groups[i, SIZE]:
            top, top_link = i, best_link / groups[i, SIZE]
    pairs = 0
    for i in range(n):
        j = ends[best[i]] if best[i] >= 0 else i
        # The closest pair of all joins even where ties or rounding make it one-sided.
        if j != i and mates[i] == i and mates[j] == j and (i == top or ends[best[j]] == i):
            mates[i], mates[j], pairs = j, i, pairs + 1
            size, low = groups[i, SIZE] + groups[j, SIZE], min(i, j)
            for entry in range(GIRTH, THINNESS + 1):
                mass = groups[i, SIZE] * groups[i, entry] + groups[j, SIZE] * groups[j, entry]
                groups[low, entry] = mass / size
            groups[low, SIZE] = size
            if edges[best[i], 0] > groups[low, GIRTH]:
                groups[low, GIRTH], groups[low, STRANDS] = edges[best[i], 0], edges[best[i], 1]
    return pairs


@helper
def _contract(graph: tuple, mates: Ints, names: Ints, out: tuple) -> None:
    """Write the graph in which each pair of mates is the one group `names` calls them."""
    (starts, ends, edges), (new_starts, new_ends, new_edges) = graph, out
    slots = np.empty(len(mates), np.int64)
    for i in range(len(mates)):
        slots[i] = -1
    filled = new_starts[0] = 0
    for i in range(len(mates)):
        if mates[i] < i:
            continue
        for turn in range(1 if mates[i] == i else 2):
            member = mates[i] if turn else i
            for edge in range(starts[member], starts[member + 1]):
                other = names[ends[edge]]
                if other == names[i]:
                    continue
                if slots[other] < new_starts[names[i]]:
                    slots[other], new_ends[filled] = filled, other
                    new_edges[filled, 0] = new_edges[filled, 1] = 0.0
                    filled += 1
                new_edges[slots[other], 0] += edges[edge, 0]
                new_edges[slots[other], 1] += edges[edge, 1]
        new_starts[names[i] + 1] = filled


def thinness(distances: Floats) -> Floats:
    """One over the local dimension (Levina and Bickel), from the farther neighbours."""
    count = distances.shape[1]
    logs = np.log(np.maximum(distances[:, count // 4 :], 1e-100))
    on_a_line = np.cumsum(1 / np.arange(count - 1, count // 4, -1)).mean()
    return (logs[:, -1] - logs[:, :-1].mean(axis=1)) / on_a_line


def evenness(neighbours: Neighbours, axes: int) -> float:
    """Above 1 where points keep their distance, as if placed by hand, so that counts vary less.

    Among random points the nearest neighbour is far closer than the others, by a known factor.
    """
    distances = neighbours.distances
    by_chance = np.sum(1 / np.arange(1, distances.shape[1])) / axes
    seen = np.mean(np.log(distances[:, -1] / distances[:, 0]))
    return float(np.clip((by_chance / max(float(seen), 1e-9)) ** 3, 1, 4))


@kernel
def _link_up(graph: tuple, spare: tuple, groups: Floats, labels: Ints) -> None:
    n = len(labels)
    mates, names = np.empty(n, np.int64), np.empty(n, np.int64)
    while _pair(graph, groups, mates[:n]):
        left = 0
        for i in range(n):
            names[i] = names[mates[i]] if mates[i] < i else left
            if mates[i] >= i:
                for entry in range(THINNESS + 1):
                    groups[left, entry] = groups[i, entry]
                left += 1
        _contract(graph, mates[:n], names, spare)
        graph, spare, n = spare, graph, left
        for point in range(len(labels)):
            labels[point] = names[labels[point]]


def cut_into_pieces(graph: Graph, neighbours: Neighbours, evenness: float = 1.0) -> Ints:
    """Each point's piece."""
    n, count = neighbours.indices.shape
    # Beside its weight, each edge is counted in units of one point's worth.
    edges, copies = np.empty((len(graph.ends), 2)), 1.0 + graph.mutual
    edges[:, 0], edges[:, 1] = graph.weights * copies, 0.5 * evenness / count * copies
    rows = (graph.starts.copy(), graph.ends.copy(), edges)
    groups, labels = np.zeros((n, 4)), np.arange(n, dtype=np.int64)
    groups[:, SIZE], groups[:, THINNESS] = 1, thinness(neighbours.distances)
    _link_up(rows, tuple(np.empty_like(part) for part in rows), groups, labels)
    return labels
