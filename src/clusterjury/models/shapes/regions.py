"""Regions of a neighbour graph that valleys divide.

Two touching pieces are laid along one line, by each point's distance through the graph from their
common border. They stay apart only if the points thin out there, so that a ring, a spiral arm or
a long tail stays whole, while a gap or a narrow neck divides.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from clusterjury.criteria.labels import cut
from clusterjury.criteria.valleys import Valley, deepest_valley
from clusterjury.models.shapes.neighbours import Neighbours
from clusterjury.runtime.arrays import Bools, Floats, Ints, squared_lengths
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.tasks import checkpoint

# The undirected graph of neighbours, and Dijkstra's shortest paths within one group of it.
#
# SciPy's walk would need the group cut out of the graph first, which costs more than walking.

CLOSE = 8
"""The neighbours whose distances give a point's spacing."""
FALLOFF = 6
"""An edge weighs its length to minus this power, so that sparse bridges count for little."""


class NeighbourGraph(NamedTuple):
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
    entrances: Ints,
    entries: Floats,
    depths: Floats,
    work: Ints,
) -> int:
    heap, places, order = work[0], work[1], work[2]
    size = reached = 0
    # The first round comes in through the entrances, and each later one leaves a settled node.
    low, high, here, targets, steps = 0, len(entrances), 0.0, entrances, entries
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


def walk_from(
    graph: NeighbourGraph, inside: Bools, entrances: Ints, entries: Floats
) -> tuple[Floats, Ints]:
    """The depths reached, ascending, and their nodes. Each entrance starts at its entry's depth."""
    depths, work = np.where(inside, np.inf, -np.inf), np.empty((3, len(inside)), np.int64)
    reached = _walk(*graph[:3], np.array(entrances, np.int64), entries, depths, work)
    return depths[work[2, :reached]], work[2, :reached]


# Cut a neighbour graph into pieces at its narrow places.
#
# Average linkage grows groups from the densest points outwards. A group's girth is the weight that
# typically joins its own parts, and two groups stay apart while the weight between them is much
# less than the girth of either. This proposes too many cuts; `regions.py` puts each to a test.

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


def evenness_of(neighbours: Neighbours, axes: int) -> float:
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


def cut_into_pieces(graph: NeighbourGraph, neighbours: Neighbours, evenness: float = 1.0) -> Ints:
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


FEWEST_POINTS = 16
PER_PLACE = 2.4
"""A border is the weakest of many places, and pays this times their log. The rest is strength."""
DOUBT = 3.0
"""A valley whose strength lies this close to zero could have gone either way."""
ROUGH = 8
"""So many valleys, among even more that fail the test, are a texture rather than borders."""
BORDER_SHARE = 0.02
"""Edges lighter than this share of the heaviest between two pieces are no part of the border."""
BORDER_POINTS = 16
"""A valley may lie this many points away from the border."""


class Join(NamedTuple):
    kept: int
    absorbed: int
    valley: Valley


@dataclass(frozen=True, eq=False)
class Regions:
    """Pieces, and the joins that lead from them to the connected components."""

    pieces: Ints
    doubted: list[Join]
    believed: list[Join]
    """Weakest first."""

    @property
    def n_pieces(self) -> int:
        return int(self.pieces.max()) + 1

    @property
    def k(self) -> int:
        return self.n_pieces - len(self.doubted)

    @property
    def n_components(self) -> int:
        return self.k - len(self.believed)

    def labels(self, k: int) -> Ints:
        """With as near to k groups as the pieces and the components allow."""
        joins = (self.doubted + self.believed)[: max(self.n_pieces - k, 0)]
        return cut(np.array([join[:2] for join in joins]), self.n_pieces)[self.pieces]


class _Borders:
    """The valleys between groups, kept up to date as groups join."""

    def __init__(
        self, graph: NeighbourGraph, closest: Floats, evenness: float, labels: Ints
    ) -> None:
        self.graph, self.closest, self.evenness = graph, closest, evenness
        self.labels = labels.copy()
        tails = np.repeat(np.arange(len(labels)), np.diff(graph.starts))
        edges = np.flatnonzero(labels[tails] < labels[graph.ends])
        self.ends = np.array([tails[edges], graph.ends[edges]])
        self.lengths, self.weights = graph.lengths[edges], graph.weights[edges]
        keys = labels[self.ends[0]] * len(labels) + labels[self.ends[1]]
        order = np.argsort(keys, kind="stable")
        keys, starts = np.unique(keys[order], return_index=True)
        pairs = [divmod(key, len(labels)) for key in keys.tolist()]
        self.edges = dict(zip(pairs, np.split(order, starts[1:]), strict=False))
        self.mass = {pair: self.weights[edges].sum() for pair, edges in self.edges.items()}
        self.tested: dict[tuple[int, int], Valley] = {}

    def touching(self) -> list[tuple[int, int]]:
        """Pairs of groups, the most heavily joined first."""
        return sorted(self.mass, key=self.mass.__getitem__, reverse=True)

    def _depths(self, group: int, entrances: Ints, entries: Floats) -> tuple[Floats, Ints]:
        depths, order = walk_from(self.graph, self.labels == group, entrances, entries)
        # A border drawn between points always leaves a gap as wide as their spacing.
        return np.sort(depths - self.closest[order]), order

    def _across(self, first: int, second: int, border: Ints) -> Valley:
        # A walk passes over the entrances that lie outside its group.
        entrances, entries = self.ends[:, border].ravel(), self.lengths[border] / 2
        entries = np.concatenate([entries, entries])
        left, these = self._depths(first, entrances, entries)
        right, those = self._depths(second, entrances, entries)
        line = np.sort(np.concatenate([-left, right]))
        middle = int(line.searchsorted(0))
        low, high = max(middle - BORDER_POINTS, 0), min(middle + BORDER_POINTS, len(line)) - 1
        spacings = np.sort(self.graph.spacings[np.concatenate([these, those])])
        length = sum(side[len(side) * 9 // 10] - side[len(side) // 20] for side in (left, right))
        price = PER_PLACE * math.log(1 + length / spacings[len(spacings) // 2])
        least = max(price - DOUBT, 0) / self.evenness  # How far below that does not matter.
        strength, floor = deepest_valley(line, line[low], line[high], least)
        return Valley(self.evenness * strength - price, floor)

    def valley(self, first: int, second: int) -> Valley:
        if (first, second) not in self.tested:
            checkpoint()
            border = self.edges[first, second]
            shares = self.weights[border] / self.weights[border].max()
            valley = self._across(first, second, border[shares >= BORDER_SHARE])
            # Fronts that spread from a short stretch of a long border widen, as if from a neck.
            if valley.strength > 0 and shares.min() < BORDER_SHARE:
                valley = min(valley, self._across(first, second, border[shares >= BORDER_SHARE**2]))
            self.tested[first, second] = valley
        return self.tested[first, second]

    def join(self, first: int, second: int) -> Join:
        valley = self.tested[first, second]
        self.labels[self.labels == second] = first
        for pair in [pair for pair in self.edges if first in pair or second in pair]:
            self.tested.pop(pair, None)
            if second in pair:
                edges, mass, other = self.edges.pop(pair), self.mass.pop(pair), sum(pair) - second
                if other != first:
                    kept = min(first, other), max(first, other)
                    self.edges[kept] = np.append(self.edges.get(kept, edges[:0]), edges)
                    self.mass[kept] = self.mass.get(kept, 0) + mass
        return Join(first, second, valley)

    def join_below(self, strength: float) -> list[Join]:
        joins: list[Join] = []
        while True:
            weak = (pair for pair in self.touching() if self.valley(*pair).strength < strength)
            if (pair := next(weak, None)) is None:
                return joins
            joins.append(self.join(*pair))


def _join_all(borders: _Borders) -> list[Join]:
    """Across the remaining valleys, weakest first."""
    groups, joins = np.arange(borders.labels.max() + 1), []
    for (first, second), valley in sorted(borders.tested.items(), key=lambda item: item[1]):
        if (kept := groups[first]) != (absorbed := groups[second]):
            joins.append(Join(int(kept), int(absorbed), valley))
            groups[groups == absorbed] = kept
    return joins


def _in_spacings(neighbours: Neighbours) -> Neighbours:
    """With distances of about 1, and with fewer neighbours where the points are few."""
    some = neighbours.distances[:: 1 + len(neighbours.indices) // 100]
    apart = np.sort(some[some > 0])
    count = max(CLOSE, len(neighbours.indices) // 8)
    distances = neighbours.distances[:, :count] / (apart[len(apart) // 2] if len(apart) else 1)
    return Neighbours(distances.clip(1e-9, 1e12), neighbours.indices[:, :count])


def find_regions(neighbours: Neighbours, axes: int) -> Regions:
    """Over-segment the graph, and join the pieces that no valley divides."""
    if len(neighbours.indices) < FEWEST_POINTS:
        return Regions(np.zeros(len(neighbours.indices), np.int64), [], [])
    neighbours = _in_spacings(neighbours)
    graph, evenness = NeighbourGraph.of(neighbours), evenness_of(neighbours, axes)
    labels = cut_into_pieces(graph, neighbours, evenness)
    if not labels.any():
        return Regions(labels, [], [])
    borders = _Borders(graph, neighbours.distances[:, 0].copy(), evenness, labels)
    doubted = borders.join_below(-DOUBT) + borders.join_below(0)
    believed = _join_all(borders)
    regions = Regions(labels, doubted, believed)
    if regions.n_components > 1 and len(doubted) >= len(believed) >= ROUGH:
        return Regions(labels, doubted + believed, [])
    return regions
