"""Cut a neighbour graph into pieces at its narrow places.

Average linkage grows groups from the densest points outwards. A group's girth is the weight that
typically joins its own parts, and two groups stay apart while the weight between them is much
less than the girth of either. This proposes too many cuts; `regions.py` puts each to a test.
"""

import math

import numpy as np
from scipy import sparse

from clusterjury.models.shapes.neighbours import Neighbours
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel

NEIGHBOURS = 14
CLOSE = 8
"""The neighbours whose distances give a point's spacing."""
FALLOFF = 6
"""An edge weighs its length to minus this power, so that sparse bridges count for little."""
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


@kernel
def _pair(starts: Ints, ends: Ints, edges: Floats, groups: Floats, mates: Ints) -> int:
    """Join the groups that are each other's closest, in `groups`, and count the pairs."""
    n = len(mates)
    best, top, top_link = np.empty(n, np.int64), -1, 0.0
    for i in range(n):
        best[i], mates[i], best_link = -1, i, 0.0
        for edge in range(starts[i], starts[i + 1]):
            j, weight = ends[edge], edges[edge, 0]
            link = weight / (groups[i, SIZE] * groups[j, SIZE])
            if link > best_link and (
                _narrowness(weight, groups, i) <= NARROW or _narrowness(weight, groups, j) <= NARROW
            ):
                best[i], best_link = edge, link
        if best_link > top_link:
            top, top_link = i, best_link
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


@kernel
def _contract(
    starts: Ints, ends: Ints, edges: Floats, mates: Ints, names: Ints, out: tuple
) -> None:
    """Write the graph in which each pair of mates is the one group `names` calls them."""
    new_starts, new_ends, new_edges = out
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


def spacings(neighbours: Neighbours) -> Floats:
    return np.sqrt(np.mean(neighbours.distances[:, :CLOSE] ** 2, axis=1))


def edge_weights(lengths: Floats, spacing: Floats, other_spacing: Floats) -> Floats:
    """An edge counts as no shorter than the spacing at either end."""
    return np.maximum(np.maximum(spacing, other_spacing), lengths) ** -FALLOFF


def thinness(distances: Floats) -> Floats:
    """One over the local dimension (Levina and Bickel), from the farther neighbours."""
    distances, count = np.maximum(distances, 1e-100), distances.shape[1]
    ranks = range(count // 4, count - 1)
    on_a_line = np.mean([np.sum(1 / np.arange(rank + 1, count)) for rank in ranks])
    return np.log(distances[:, -1:] / distances[:, ranks]).mean(axis=1) / on_a_line


def evenness(neighbours: Neighbours, axes: int) -> float:
    """Above 1 where points keep their distance, as if placed by hand, so that counts vary less.

    Among random points the nearest neighbour is far closer than the others, by a known factor.
    """
    distances = np.maximum(neighbours.distances, 1e-300)
    by_chance = np.sum(1 / np.arange(1, distances.shape[1])) / axes
    seen = np.mean(np.log(distances[:, -1]) - np.log(distances[:, 0]))
    return float(np.clip((by_chance / max(seen, 1e-9)) ** 3, 1, 4))


def cut_into_pieces(neighbours: Neighbours, evenness: float = 1.0) -> Ints:
    """Each point's piece. Distances must be above zero, and about 1."""
    n, count = neighbours.indices.shape
    spacing = spacings(neighbours)
    weights = edge_weights(neighbours.distances, spacing[:, None], spacing[neighbours.indices])
    # The imaginary part counts edges, in units of one point's worth.
    directed = neighbours.graph(weights + 0.5j * evenness / count)
    both = sparse.csr_array(directed + directed.T)
    edges = both.data.view(np.float64).reshape(-1, 2)
    graph = (both.indptr.astype(np.int64), both.indices.astype(np.int64), edges)
    spare = tuple(np.empty_like(part) for part in graph)
    groups = np.zeros((n, 4))
    groups[:, SIZE], groups[:, THINNESS] = 1, thinness(neighbours.distances)
    labels, mates = np.arange(n), np.empty(n, np.int64)
    while _pair(*graph, groups, mates):
        leads = mates >= np.arange(len(mates))
        names = np.cumsum(leads) - 1
        names = np.where(leads, names, names[mates])
        _contract(*graph, mates, names, spare)
        graph, spare = spare, graph
        labels, groups, mates = names[labels], groups[leads], mates[: leads.sum()]
    return labels
