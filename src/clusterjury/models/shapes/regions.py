"""Regions of a neighbour graph that valleys divide.

Two touching pieces are laid along one line, by each point's distance through the graph from their
common border. They stay apart only if the points thin out there, so that a ring, a spiral arm or
a long tail stays whole, while a gap or a narrow neck divides.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterjury.criteria.labels import cut
from clusterjury.criteria.valleys import Valley, deepest_valley
from clusterjury.models.shapes import pieces
from clusterjury.models.shapes.graph import CLOSE, FALLOFF, Graph, walk_from
from clusterjury.models.shapes.neighbours import Neighbours
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.tasks import checkpoint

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
    """Pieces, and the joins that lead from them to islands, which no edge connects."""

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
    def islands(self) -> int:
        return self.k - len(self.believed)

    @property
    def valleys(self) -> list[Valley]:
        """Between the k regions. Open water earns what an empty window beside the island would."""
        sizes = np.sort(np.bincount(self.labels(self.islands)))[:-1]
        open_water = [Valley(float(size * np.log(2)), 0.0) for size in sizes]
        return [join.valley for join in self.believed] + open_water

    def labels(self, k: int) -> Ints:
        """With as near to k groups as the pieces and the islands allow."""
        joins = (self.doubted + self.believed)[: max(self.n_pieces - k, 0)]
        return cut(np.array([join[:2] for join in joins]), self.n_pieces)[self.pieces]


class _Borders:
    """The valleys between groups, kept up to date as groups join."""

    def __init__(self, graph: Graph, closest: Floats, evenness: float, labels: Ints) -> None:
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

    def _depths(self, group: int, doors: Ints, entries: Floats) -> tuple[Floats, Ints]:
        depths, order = walk_from(self.graph, self.labels == group, doors, entries)
        # A border drawn between points always leaves a gap as wide as their spacing.
        return np.sort(depths - self.closest[order]), order

    def _across(self, first: int, second: int, border: Ints) -> Valley:
        # A walk passes over the doors that lie outside its group.
        doors, entries = self.ends[:, border].ravel(), self.lengths[border] / 2
        entries = np.concatenate([entries, entries])
        left, these = self._depths(first, doors, entries)
        right, those = self._depths(second, doors, entries)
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


def leakage(neighbours: Neighbours, labels: Ints) -> float:
    """Shi and Malik's normalized cut: the share of each group's links that leave it, summed."""
    distances = _in_spacings(neighbours).distances
    links = (distances / distances[:, :2].mean(axis=1, keepdims=True)).clip(1) ** -FALLOFF
    leaving = links * (labels[neighbours.indices[:, : links.shape[1]]] != labels[:, None])
    totals = np.bincount(labels, links.sum(axis=1))
    return float(np.sum(np.bincount(labels, leaving.sum(axis=1)) / np.maximum(totals, 1e-300)))


def find_regions(neighbours: Neighbours, axes: int, labels: Ints | None = None) -> Regions:
    """Test the pieces that `labels` propose, by default those of `pieces.cut_into_pieces`."""
    if len(neighbours.indices) < FEWEST_POINTS:
        return Regions(np.zeros(len(neighbours.indices), np.int64), [], [])
    neighbours = _in_spacings(neighbours)
    graph, evenness = Graph.of(neighbours), pieces.evenness(neighbours, axes)
    labels = pieces.cut_into_pieces(graph, neighbours, evenness) if labels is None else labels
    if not labels.any():
        return Regions(labels, [], [])
    borders = _Borders(graph, neighbours.distances[:, 0].copy(), evenness, labels)
    doubted = borders.join_below(-DOUBT) + borders.join_below(0)
    believed = _join_all(borders)
    regions = Regions(labels, doubted, believed)
    if regions.islands > 1 and len(doubted) >= len(believed) >= ROUGH:
        return Regions(labels, doubted + believed, [])
    return regions
