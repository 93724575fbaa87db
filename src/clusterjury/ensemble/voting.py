"""Turn several labelings into one, with no rows-by-rows matrix.

A label of -1 abstains. Every function gives labels from 0 without gaps, and at most k of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.partitions import likeness
from clusterjury.data.table import group_equal_rows
from clusterjury.models.bottleneck.moves import membership
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.runtime.arrays import Floats, Ints, Matrix


@dataclass(frozen=True, eq=False)
class Ballots:
    """The labelings, with the rows that all of them treat alike taken as one."""

    marks: Matrix
    """[kind of row, cluster of any labeling]: ones."""
    weights: Floats
    place: Ints
    """Each row's kind."""
    first: Ints
    """One row of each kind."""

    @classmethod
    def of(cls, labelings: Sequence[Ints], weights: Floats | None = None) -> Self:
        labels = np.column_stack(labelings)
        first, place = group_equal_rows(np.empty((len(labels), 0), np.uint16), labels.astype(float))
        marks = membership(*labels[first].T).astype(float)
        weights = np.bincount(place, weights).astype(float)
        return cls(marks[:, np.flatnonzero(weights @ marks)], weights, place, first)

    @cached_property
    def shared(self) -> Floats:
        """[cluster, cluster]: the weight that they have in common."""
        return (self.marks.T @ (self.marks * self.weights[:, None])).toarray()

    def along(self, axes: Floats) -> Floats:
        """The kinds of row as points, for [cluster, axis] directions."""
        return self.marks.astype(np.float32) @ axes.astype(np.float32)

    def spread(self, labels: Ints) -> Ints:
        return without_gaps(labels)[self.place]


def hbgf(ballots: Ballots, k: int, seed: int = 0) -> Ints:
    """Fern and Brodley: cut the graph of rows and clusters by its leading singular vectors."""
    shared = ballots.shared
    scales = shared.diagonal() ** -0.5
    strengths, axes = _leading(shared * np.outer(scales, scales), k)
    points = ballots.along(axes * scales[:, None] / np.sqrt(np.maximum(strengths, 1e-6)))
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    return ballots.spread(fit_kmeans(points, k, ballots.weights, seed, patience=2).labels)


def mcla(ballots: Ballots, k: int, seed: int = 0) -> Ints:
    """Strehl and Ghosh: group the clusters by Jaccard overlap; each row joins its likeliest."""
    from scipy.cluster.hierarchy import cut_tree, linkage

    shared = ballots.shared
    if len(shared) < 2:
        return np.zeros(len(ballots.place), int)
    jaccard = shared / (np.add.outer(shared.diagonal(), shared.diagonal()) - shared)
    distances = np.maximum(1 - jaccard[np.triu_indices(len(shared), 1)], 0)
    groups = membership(
        cut_tree(linkage(distances, "average"), min(k, len(shared))).ravel()
    ).toarray()
    # Without the constant, a stray cluster that stands alone would win all of its rows.
    sizes = groups.sum(axis=0)
    return ballots.spread(ballots.along(groups / (sizes + np.median(sizes))).argmax(axis=1))


def cspa(ballots: Ballots, k: int, seed: int = 0) -> Ints:
    """Strehl and Ghosh: group the rows that often share a cluster.

    That similarity is the inner product of the rows' marks, so this is k-means on the marks,
    along their main axes.
    """
    points = ballots.along(_leading(ballots.shared, 2 * k)[1])
    return ballots.spread(fit_kmeans(points, k, ballots.weights, seed, patience=2).labels)


def _leading(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    from scipy.linalg import eigh

    return eigh(matrix, subset_by_index=[max(0, len(matrix) - count), len(matrix) - 1])


VOTES = {"hbgf": hbgf, "mcla": mcla, "cspa": cspa}


def agreement(labelings: Sequence[Ints], weights: Floats | None = None) -> float:
    """The mean likeness of two labelings: 1 if all are equal, about 0 if they are unrelated."""
    pairs = [likeness(first, second, weights) for first, second in combinations(labelings, 2)]
    return float(np.mean(pairs)) if pairs else 1.0
