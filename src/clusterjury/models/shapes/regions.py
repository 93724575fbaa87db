"""Regions of a neighbour graph that valleys divide.

Two touching pieces are laid along one line, by each point's distance through the graph from their
common border. They stay apart only if the points thin out there, so that a ring, a spiral arm or
a long tail stays whole, while a gap or a narrow neck divides.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from clusterjury.criteria.valleys import Valley, deepest_valley
from clusterjury.models.shapes import pieces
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
BORDER_POINTS = 8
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
        return np.unique(groups, return_inverse=True)[1][self.pieces]


class _Borders:
    """The valleys between groups, kept up to date as groups join."""

    def __init__(self, neighbours: Neighbours, axes: int, labels: Ints) -> None:
        directed = neighbours.graph(neighbours.distances)
        self.graph = sparse.csr_array(directed.maximum(directed.T))
        self.labels, self.closest = labels.copy(), neighbours.distances[:, 0]
        edges = self.graph.tocoo()
        crossing = labels[edges.row] != labels[edges.col]
        self.tails, self.heads = edges.row[crossing], edges.col[crossing]
        self.lengths = edges.data[crossing]
        self.spacing = spacing = pieces.spacings(neighbours)
        self.weights = pieces.edge_weights(self.lengths, spacing[self.tails], spacing[self.heads])
        self.evenness = pieces.evenness(neighbours, axes)
        self.insides: dict[int, tuple[Ints, sparse.csr_array]] = {}
        self.tested: dict[tuple[int, int], Valley] = {}

    def touching(self) -> list[tuple[int, int]]:
        """Pairs of groups, the most heavily joined first."""
        first, second, n = self.labels[self.tails], self.labels[self.heads], len(self.labels)
        once = first < second
        pairs, place = np.unique(first[once] * n + second[once], return_inverse=True)
        order = np.argsort(-np.bincount(place, self.weights[once]), kind="stable")
        return [divmod(int(pair), n) for pair in pairs[order]]

    def _depths(self, group: int, doors: Ints, lengths: Floats) -> Floats:
        if group not in self.insides:
            members = np.flatnonzero(self.labels == group)
            self.insides[group] = members, self.graph[members][:, members]
        members, inside = self.insides[group]
        size = len(members)
        entry = np.full(size, np.inf)
        np.minimum.at(entry, np.searchsorted(members, doors), lengths / 2)
        doors = np.flatnonzero(entry < np.inf)
        # One more node stands for the border.
        data = np.concatenate([inside.data, entry[doors]])
        ends = np.concatenate([inside.indices, doors], dtype=np.int32)
        starts = np.append(inside.indptr, len(data)).astype(np.int32)
        depths = dijkstra(sparse.csr_array((data, ends, starts), (size + 1,) * 2), indices=size)
        # A border drawn between points always leaves a gap as wide as their spacing.
        depths = depths[:-1] - self.closest[members]
        return depths[depths < np.inf]

    def valley(self, first: int, second: int) -> Valley:
        if (first, second) not in self.tested:
            checkpoint()
            between = (self.labels[self.tails] == first) & (self.labels[self.heads] == second)
            border = between & (self.weights >= BORDER_SHARE * self.weights[between].max())
            left = self._depths(first, self.tails[border], self.lengths[border])
            right = self._depths(second, self.heads[border], self.lengths[border])
            line = np.sort(np.concatenate([-left, right]))
            reach = np.searchsorted(line, 0) + np.array([-BORDER_POINTS, BORDER_POINTS - 1])
            strength, floor = deepest_valley(line, *line.take(reach, mode="clip"))
            step = np.median(self.spacing[(self.labels == first) | (self.labels == second)])
            length = sum(np.ptp(np.quantile(side, [0.05, 0.9])) for side in (left, right))
            places = 1 + length / step
            self.tested[first, second] = Valley(
                self.evenness * strength - PER_PLACE * np.log(places), floor
            )
        return self.tested[first, second]

    def join(self, first: int, second: int) -> Join:
        valley = self.tested[first, second]
        self.labels[self.labels == second] = first
        del self.insides[first], self.insides[second]
        gone = {first, second}
        self.tested = {pair: each for pair, each in self.tested.items() if gone.isdisjoint(pair)}
        return Join(first, second, valley)

    def join_below(self, strength: float) -> list[Join]:
        joins = []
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


def find_regions(neighbours: Neighbours, axes: int, labels: Ints | None = None) -> Regions:
    """Test the pieces that `labels` propose, by default those of `pieces.cut_into_pieces`."""
    n = len(neighbours.indices)
    apart = neighbours.distances[neighbours.distances > 0]
    if n < FEWEST_POINTS or not len(apart):
        return Regions(np.zeros(n, np.int64), [], [])
    count = max(pieces.CLOSE, n // 8)
    distances = np.clip(neighbours.distances[:, :count] / np.median(apart), 1e-9, 1e12)
    neighbours = Neighbours(distances, neighbours.indices[:, :count])
    labels = pieces.cut_into_pieces(neighbours) if labels is None else labels
    if not labels.any():
        return Regions(labels, [], [])
    borders = _Borders(neighbours, axes, labels)
    doubted = borders.join_below(-DOUBT) + borders.join_below(0)
    believed = _join_all(borders)
    regions = Regions(labels, doubted, believed)
    if regions.islands > 1 and len(doubted) >= len(believed) >= ROUGH:
        return Regions(labels, doubted + believed, [])
    return regions
