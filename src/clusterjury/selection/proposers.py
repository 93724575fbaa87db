"""Ways to cluster the points of a view. Each shares its work across k, and decides nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clusterjury.criteria.labels import means_of, without_gaps
from clusterjury.models.blocks.communities import louvain
from clusterjury.models.hierarchies import (
    Hierarchy,
    by_affinity,
    by_ward,
    components_of,
    excess_masses,
    squared_gaps,
)
from clusterjury.models.kmeans.cloud import Cloud
from clusterjury.models.kmeans.search import Optimum, descend
from clusterjury.models.shapes.regions import Regions, find_regions
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.seeds import generator
from clusterjury.selection.views import View

LLOYD_STEPS, FOLLOWED = 20, 12
SPECTRAL_LEAVES, SPECTRAL_K = 80, 50


@kernel
def _follow_neighbours(indices: Ints, weights: Floats, labels: Ints, k: int) -> None:
    """Move each point in turn to the cluster that holds most of its affinity, emptying none."""
    pull, sizes, count = np.zeros(k), np.zeros(k), min(indices.shape[1], FOLLOWED)
    for point in range(len(labels)):
        sizes[labels[point]] += 1
    for point in range(len(labels)):
        own = best = labels[point]
        strangers = 0
        for rank in range(count):
            strangers += labels[np.uint64(indices[point, rank])] != own
        if 4 * strangers < count or sizes[own] <= 3:
            continue
        for rank in range(count):
            pull[labels[indices[point, rank]]] += weights[point, rank]
        for rank in range(count):
            other = labels[indices[point, rank]]
            best = other if pull[other] > pull[best] else best
        for rank in range(count):
            pull[labels[indices[point, rank]]] = 0
        labels[point], sizes[own] = best, sizes[own] - 1
        sizes[best] += 1


def _lloyd(cloud: Cloud, centres: Floats) -> Optimum:
    return descend(cloud, cloud.frame.enter(centres), 2e-3 / len(centres), LLOYD_STEPS)


def _ward_tree(cloud: Cloud, points: Floats, most: int, seed: int) -> Hierarchy:
    """Over small k-means cells, which stand in for the points."""
    centres = cloud.far_rows(None, min(len(points), max(2 * most, 100)), generator(seed, "cells"))
    cells = descend(cloud, centres, 0.0, 2).labels[: len(points)].astype(np.int64)
    return by_ward(cells, *means_of(points, cells))


@dataclass(frozen=True, eq=False)
class Proposers:
    """Each public method gives labels of the view's points: k clusters, or fewer if it cannot."""

    view: View
    most: int
    """The largest k that will be asked for."""
    seed: int

    @cached_property
    def _cloud(self) -> Cloud:
        return Cloud.of(self.view.points, 1.0)

    @cached_property
    def ward_tree(self) -> Hierarchy:
        return _ward_tree(self._cloud, self.view.points, self.most, self.seed)

    @cached_property
    def _half(self) -> tuple[Cloud, Floats, Hierarchy]:
        points = generator(self.seed, "half").permutation(self.view.points)[::2].copy()
        cloud = Cloud(points, 1.0, self._cloud.frame)
        return cloud, points, _ward_tree(cloud, points, self.most, self.seed)

    def from_half(self, k: int) -> Ints:
        """k-means on a random half of the points, which then labels them all."""
        cloud, points, tree = self._half
        centres = _lloyd(cloud, means_of(points, tree.labels(k))[0]).centres
        return without_gaps(self._cloud.nearest(centres)[0][: self._cloud.n_rows])

    def kmeans(self, k: int) -> Ints:
        """From Ward's clusters."""
        if k not in self._kmeans:
            optimum = _lloyd(self._cloud, means_of(self.view.points, self.ward_tree.labels(k))[0])
            self._kmeans[k] = optimum.labels[: self._cloud.n_rows].astype(np.int64)
        return self._kmeans[k]

    @cached_property
    def _kmeans(self) -> dict[int, Ints]:
        return {}

    def _between(self, groups: Ints) -> Floats:
        """[group, group]: the graph's affinity, and a trace for nearness where no edge is."""
        graph, count = self.view.graph, groups.max() + 1
        cells = np.repeat(groups * count, np.diff(graph.indptr)) + groups[graph.indices]
        return np.bincount(cells, graph.data, count * count).reshape(count, count)

    def _linked(self, groups: Ints) -> Hierarchy:
        between, means = self._between(groups), means_of(self.view.rotated, groups)[0]
        volumes = between.sum(axis=1)
        # Groups that no edge connects still join by nearness.
        nearness = 1e-12 * np.outer(volumes, volumes) / (squared_gaps(means) + 1e-3) ** 2
        return by_affinity(groups, between + nearness, volumes)

    def _smoothed(self, labels: Ints) -> Ints:
        _follow_neighbours(
            self.view.neighbours.indices, self.view.affinities, labels, labels.max() + 1
        )
        return labels

    @cached_property
    def _communities(self) -> list[Ints]:
        """At falling resolutions, each from the last."""
        graph, rng = self.view.graph, generator(self.seed, "communities")
        strengths, found = graph.sum(axis=1), [np.arange(graph.shape[0])]
        resolution = max(self.most / 2, 8.0)
        while resolution > 0.1 and (len(found) == 1 or found[-1].max() > 1):
            repulsion = resolution / strengths.sum()
            labels = louvain(graph, strengths, found[-1], repulsion, np.empty(0), rng)
            found.append(labels.astype(np.int64))
            resolution /= 2.5
        return found[1:]

    @cached_property
    def _trees(self) -> dict[int, Hierarchy]:
        return {}

    def _community_tree(self, step: int) -> Hierarchy:
        if step not in self._trees:
            self._trees[step] = self._linked(self._communities[step])
        return self._trees[step]

    @property
    def graph_tree(self) -> Hierarchy:
        return self._community_tree(0)

    def modularity(self, k: int) -> Ints:
        """The coarsest communities that number k or more, joined down to k."""
        enough = [step for step, each in enumerate(self._communities) if each.max() + 1 >= k]
        return self._smoothed(self._community_tree(max(enough, default=0)).labels(k))

    @cached_property
    def _eigenvectors(self) -> tuple[Ints, Floats]:
        """Each point's small community, and the leading eigenvectors of the graph of those."""
        groups = self.graph_tree.labels(max(SPECTRAL_LEAVES, 2 * min(self.most, SPECTRAL_K)))
        between = self._between(groups)
        roots = np.sqrt(between.sum(axis=1))
        return groups, np.linalg.eigh(between / np.outer(roots, roots))[1][:, ::-1]

    def spectral(self, k: int) -> Ints:
        """Ng, Jordan and Weiss's embedding, divided by Ward's criterion and then k-means."""
        groups, vectors = self._eigenvectors
        points = vectors[:, :k] / np.sqrt(squared_lengths(vectors[:, :k]) + 1e-300)[:, None]
        sizes = np.bincount(groups).astype(float)
        labels = by_ward(groups, points, sizes).cut(k)
        for _ in range(2):
            members = (labels == np.arange(labels.max() + 1)[:, None]) * sizes
            centres = members @ points / members.sum(axis=1)[:, None]
            moved = (squared_lengths(centres) - 2 * points @ centres.T).argmin(axis=1)
            labels = moved if np.bincount(moved, minlength=len(centres)).all() else labels
        return self._smoothed(labels[groups])

    @cached_property
    def _spanning_tree(self) -> tuple[Ints, Ints]:
        """The ends of its edges, by the rising excess mass of the smaller side that each joins."""
        distances, indices = self.view.neighbours
        core = distances[:, :4].max(axis=1)
        lengths = np.maximum(distances, np.maximum(core[:, None], core[indices])) + 1e-3 * distances
        order = np.argsort(lengths, axis=None)
        tails, heads = order // indices.shape[1], indices.ravel()[order]
        masses = excess_masses(core, tails, heads, lengths.ravel()[order])
        kept = np.flatnonzero(masses >= 0)
        kept = kept[np.argsort(masses[kept], kind="stable")]
        return tails[kept], heads[kept]

    def spanning_tree(self, k: int) -> Ints:
        """Stuetzle's runt pruning, on HDBSCAN's mutual reachability distances."""
        (tails, heads), n = self._spanning_tree, len(self.view.points)
        return self._at_most(components_of(n, tails[: n - k], heads[: n - k]), k)

    @cached_property
    def regions(self) -> Regions:
        return find_regions(self.view.neighbours, self.view.space.n_axes)

    def density(self, k: int) -> Ints:
        """The regions that valleys divide."""
        return self._at_most(self.regions.labels(k), k)

    def _at_most(self, labels: Ints, k: int) -> Ints:
        return labels if labels.max() < k else self._linked(labels).labels(k)
