"""Hierarchical clustering: spanning forests, Ward's criterion and the other linkages."""

import warnings
from typing import NamedTuple

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel

# Join points along edges, as Kruskal does. SciPy's checks would take longer than the joining.


@helper
def _root(parents: Ints, point: int) -> int:
    while parents[point] != point:
        parents[point] = parents[parents[point]]
        point = parents[point]
    return point


@kernel
def _join(tails: Ints, heads: Ints, parents: Ints) -> None:
    for edge in range(len(tails)):
        first, second = _root(parents, tails[edge]), _root(parents, heads[edge])
        parents[max(first, second)] = min(first, second)
    for point in range(len(parents)):
        parents[point] = parents[parents[point]]


def components_of(n: int, tails: Ints, heads: Ints) -> Ints:
    """The connected component of each of n points."""
    parents = np.arange(n, dtype=np.int64)
    _join(np.array(tails, np.int64), np.array(heads, np.int64), parents)
    return without_gaps(parents)


@kernel
def _weigh_sides(
    cores: Floats,
    tails: Ints,
    heads: Ints,
    lengths: Floats,
    parents: Ints,
    sizes: Floats,
    masses: Floats,
) -> None:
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
    masses, alone = np.full(len(tails), -1.0), (np.arange(len(cores)), np.ones(len(cores)))
    _weigh_sides(cores.astype(float), tails, heads, lengths + 1e-300, *alone, masses)
    return masses


# Join weighted centres by Ward's criterion.


@kernel
def join_centres(means: Floats, masses: Floats, n_left: int) -> tuple[Ints, float]:
    """Join the cheapest pairs until `n_left` remain.

    Returns the centre that each ended in, and the cost of the next join over that of the last.
    `means` is [column, centre]. Both arrays are updated, and a joined centre is left no mass.
    One that has none to begin with takes no part.
    """
    n_columns, k = means.shape
    costs, squares = np.zeros(k), np.zeros(k)
    partners, homes, n_alive = np.zeros(k, np.int64), np.zeros(k, np.int64), 0
    for one in range(k):
        partners[one], homes[one] = -1, one
        n_alive += masses[one] > 0
    spent = 0.0
    while n_alive > 1:
        keep = -1
        for one in range(k):
            if masses[one] > 0 and partners[one] < 0:
                for column in range(n_columns):
                    here = means[column, one]
                    for other in range(k):
                        gap = means[column, other] - here
                        squares[other] += gap * gap
                for other in range(k):
                    share = masses[other] / (masses[one] + masses[other])
                    cost, squares[other] = squares[other] * masses[one] * share, 0
                    is_rival = other != one and masses[other] > 0
                    if is_rival and (partners[one] < 0 or cost < costs[one]):
                        costs[one], partners[one] = cost, other
            if masses[one] > 0 and (keep < 0 or costs[one] < costs[keep]):
                keep = one
        if n_alive <= n_left:
            return homes, costs[keep] / spent if spent else 0.0
        drop, spent, n_alive = partners[keep], costs[keep], n_alive - 1
        masses[keep] += masses[drop]
        share = masses[drop] / masses[keep]
        masses[drop] = 0
        for column in range(n_columns):
            means[column, keep] += share * (means[column, drop] - means[column, keep])
        for one in range(k):
            if partners[one] == keep or partners[one] == drop:
                partners[one] = -1
            if homes[one] == drop:
                homes[one] = keep
    return homes, 0.0


class Hierarchy(NamedTuple):
    groups: Ints
    """Each point's leaf."""
    pairs: Ints
    """[merge, kept or absorbed]"""
    heights: Floats
    """[merge]: the log of its cost."""

    @property
    def n_leaves(self) -> int:
        return len(self.pairs) + 1

    def cut(self, k: int) -> Ints:
        """Each leaf's cluster."""
        return components_of(self.n_leaves, *self.pairs[: max(self.n_leaves - k, 0)].T)

    def labels(self, k: int) -> Ints:
        return self.cut(k)[self.groups]

    def widest_step(self, least: int, most: int) -> list[int]:
        """The k within these limits from which a further merge costs most beside the last."""
        steps = np.diff(self.heights)[::-1][least - 2 : most - 1]
        return [least + int(steps.argmax())] if len(steps) else []


@kernel
def _agglomerate(links: Floats, sizes: Floats, is_ward: bool, pairs: Ints, heights: Floats) -> None:
    """Merge the pair of least `links` again and again, by Lance and Williams's updates."""
    n = len(sizes)
    partners, least = np.empty(n, np.int64), np.empty(n)
    for one in range(n):
        partners[one] = -1
    for merge in range(n - 1):
        keep = -1
        for one in range(n):
            if sizes[one] > 0 and partners[one] < 0:
                for other in range(n):
                    is_rival = other != one and sizes[other] > 0
                    if is_rival and (partners[one] < 0 or links[one, other] < least[one]):
                        least[one], partners[one] = links[one, other], other
            if sizes[one] > 0 and (keep < 0 or least[one] < least[keep]):
                keep = one
        drop, cost = partners[keep], least[keep]
        pairs[merge, 0], pairs[merge, 1], heights[merge] = keep, drop, cost
        for other in range(n):
            own = sizes[other] * is_ward
            link = (sizes[keep] + own) * links[keep, other] - own * cost
            link += (sizes[drop] + own) * links[drop, other]
            links[keep, other] = links[other, keep] = link / (sizes[keep] + sizes[drop] + own)
            if partners[other] == keep or partners[other] == drop:
                partners[other] = -1
        sizes[keep], sizes[drop] = sizes[keep] + sizes[drop], 0


def _hierarchy(groups: Ints, links: Floats, sizes: Floats, *, is_ward: bool) -> Hierarchy:
    pairs, costs = np.empty((len(sizes) - 1, 2), np.int64), np.empty(len(sizes) - 1)
    _agglomerate(np.ascontiguousarray(links, float), sizes.astype(float), is_ward, pairs, costs)
    return Hierarchy(groups, pairs, np.log(np.abs(costs) + 1e-300) * (1 if is_ward else -1))


def squared_gaps(centres: Floats) -> Floats:
    """[centre, centre]"""
    centres = centres - centres.mean(axis=0)
    products = centres @ centres.T
    return np.maximum(np.add.outer(products.diagonal(), products.diagonal()) - 2 * products, 0)


def by_ward(groups: Ints, centres: Floats, sizes: Floats) -> Hierarchy:
    """The least rise in the squared distances to the centres first."""
    links = squared_gaps(centres) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    return _hierarchy(groups, links, sizes, is_ward=True)


def by_affinity(groups: Ints, affinities: Floats, sizes: Floats) -> Hierarchy:
    """Average linkage: the most [group, group] affinity for the product of the sizes first."""
    return _hierarchy(groups, -affinities / np.outer(sizes, sizes), sizes, is_ward=False)


# The classic methods, from libraries. Each labels the points that it is given, from 0.

LINKAGES = ("ward", "average", "complete", "single")


def linkage(condensed: Floats, method: str, k: int) -> Ints:
    """Exactly k groups, even where merges tie."""
    from scipy.cluster import hierarchy

    tree = hierarchy.linkage(condensed, method)
    n = len(tree) + 1
    merges = tree[: max(n - k, 0), :2]
    parents = np.repeat(n + np.arange(len(merges)), 2)
    return components_of(n + len(merges), merges.ravel(), parents)[:n]


def hdbscan(points: Floats, metric: str) -> Ints:
    """With -1 for noise. A cluster holds at least a hundredth of the points."""
    from sklearn.cluster import HDBSCAN

    if len(points) < 10:
        return np.zeros(len(points), np.int64)
    with warnings.catch_warnings(action="ignore"):
        model = HDBSCAN(max(5, len(points) // 100), metric=metric, copy=True)
        labels = model.fit_predict(points).clip(-1)
    return labels if labels.max() >= 0 else np.zeros_like(labels)
