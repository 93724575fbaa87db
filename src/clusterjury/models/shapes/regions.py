"""Regions of a neighbour graph that valleys divide.

Two touching pieces are laid along one line, by each point's distance through the graph from their
common border. They stay apart only if the points thin out there, so that a ring, a spiral arm or
a long tail stays whole, while a gap or a narrow neck divides.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.valleys import Valley, deepest_valley
from clusterjury.models.shapes import pieces
from clusterjury.models.shapes.neighbours import Neighbours
from clusterjury.models.shapes.walks import Graph, walk_from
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
        groups = np.arange(self.n_pieces)
        for kept, absorbed, _ in (self.doubted + self.believed)[: max(self.n_pieces - k, 0)]:
            groups[groups == absorbed] = kept
        return without_gaps(groups)[self.pieces]


class _Borders:
    """The valleys between groups, kept up to date as groups join."""

    def __init__(self, neighbours: Neighbours, evenness: float, labels: Ints) -> None:
        directed = neighbours.graph(neighbours.distances)
        both = sparse.csr_array(directed.maximum(directed.T))
        self.graph = Graph(both.indptr.astype(np.int64), both.indices.astype(np.int64), both.data)
        self.labels, self.closest = labels.copy(), neighbours.distances[:, 0]
        edges = both.tocoo()
        crossing = labels[edges.row] < labels[edges.col]
        self.tails, self.heads = edges.row[crossing], edges.col[crossing]
        self.lengths = edges.data[crossing]
        self.spacing = spacing = pieces.spacings(neighbours)
        self.weights = pieces.edge_weights(self.lengths, spacing[self.tails], spacing[self.heads])
        self.evenness = evenness
        self.tested: dict[tuple[int, int], Valley] = {}

    def touching(self) -> list[tuple[int, int]]:
        """Pairs of groups, the most heavily joined first."""
        first, second, n = self.labels[self.tails], self.labels[self.heads], len(self.labels)
        apart = first != second
        self.pairs = np.where(apart, np.minimum(first, second) * n + np.maximum(first, second), -1)
        pairs, place = np.unique(self.pairs[apart], return_inverse=True)
        order = np.argsort(-np.bincount(place, self.weights[apart]), kind="stable")
        return [divmod(pair, n) for pair in pairs[order].tolist()]

    def _depths(self, group: int, doors: Ints, lengths: Floats) -> tuple[Floats, Ints]:
        depths, order = walk_from(self.graph, self.labels == group, doors, lengths / 2)
        # A border drawn between points always leaves a gap as wide as their spacing.
        return np.sort(depths - self.closest[order]), order

    def _across(self, first: int, second: int, border: Ints) -> Valley:
        ends = self.tails[border], self.heads[border]
        doors = np.where(self.labels[ends[0]] == first, ends, ends[::-1])
        left, these = self._depths(first, doors[0], self.lengths[border])
        right, those = self._depths(second, doors[1], self.lengths[border])
        line = np.sort(np.concatenate([-left[::-1], right]), kind="stable")
        reach = np.searchsorted(line, 0) + np.array([-BORDER_POINTS, BORDER_POINTS - 1])
        strength, floor = deepest_valley(line, *line.take(reach, mode="clip"))
        spacings = np.sort(self.spacing[np.concatenate([these, those])])
        length = sum(side[len(side) * 9 // 10] - side[len(side) // 20] for side in (left, right))
        places = 1 + length / spacings[len(spacings) // 2]
        return Valley(float(self.evenness * strength - PER_PLACE * np.log(places)), floor)

    def valley(self, first: int, second: int) -> Valley:
        if (first, second) not in self.tested:
            checkpoint()
            border = np.flatnonzero(self.pairs == first * len(self.labels) + second)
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
        gone = {first, second}
        self.tested = {pair: each for pair, each in self.tested.items() if gone.isdisjoint(pair)}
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
    apart = neighbours.distances[neighbours.distances > 0]
    count = max(pieces.CLOSE, len(neighbours.indices) // 8)
    distances = neighbours.distances[:, :count] / (np.median(apart) if len(apart) else 1)
    return Neighbours(distances.clip(1e-9, 1e12), neighbours.indices[:, :count])


def leakage(neighbours: Neighbours, labels: Ints) -> float:
    """Shi and Malik's normalized cut: the share of each group's links that leave it, summed."""
    distances = _in_spacings(neighbours).distances
    links = (distances / distances[:, :2].mean(axis=1, keepdims=True)).clip(1) ** -pieces.FALLOFF
    leaving = links * (labels[neighbours.indices[:, : links.shape[1]]] != labels[:, None])
    totals = np.bincount(labels, links.sum(axis=1))
    return float(np.sum(np.bincount(labels, leaving.sum(axis=1)) / np.maximum(totals, 1e-300)))


def find_regions(neighbours: Neighbours, axes: int, labels: Ints | None = None) -> Regions:
    """Test the pieces that `labels` propose, by default those of `pieces.cut_into_pieces`."""
    if len(neighbours.indices) < FEWEST_POINTS:
        return Regions(np.zeros(len(neighbours.indices), np.int64), [], [])
    neighbours = _in_spacings(neighbours)
    evenness = pieces.evenness(neighbours, axes)
    labels = pieces.cut_into_pieces(neighbours, evenness) if labels is None else labels
    if not labels.any():
        return Regions(labels, [], [])
    borders = _Borders(neighbours, evenness, labels)
    doubted = borders.join_below(-DOUBT) + borders.join_below(0)
    believed = _join_all(borders)
    regions = Regions(labels, doubted, believed)
    if regions.islands > 1 and len(doubted) >= len(believed) >= ROUGH:
        return Regions(labels, doubted + believed, [])
    return regions
