"""Turn several labelings into one, with no rows-by-rows matrix.

A label of -1 abstains. Every function gives labels from 0 without gaps, and at most k of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy import sparse

from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.partitions import likeness
from clusterjury.data.equal_rows import group_equal_rows
from clusterjury.models.bottleneck.moves import Matrix, membership
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import checkpoint


@dataclass(frozen=True, eq=False)
class Ballots:
    """The labelings, with the rows that all of them treat alike taken as one."""

    marks: Matrix
    """[kind of row, cluster of any labeling]: ones."""
    weights: Floats
    place: Ints
    """Each row's kind."""

    @classmethod
    def of(cls, labelings: Sequence[Ints], weights: Floats | None = None) -> Self:
        labels = np.column_stack(labelings)
        first, place = group_equal_rows(np.empty((len(labels), 0), np.uint16), labels.astype(float))
        marks = membership(*labels[first].T).astype(float)
        weights = np.bincount(place, weights).astype(float)
        return cls(marks[:, np.flatnonzero(weights @ marks)], weights, place)

    def shared(self) -> Floats:
        """[cluster, cluster]: the weight that they have in common."""
        return (self.marks.T @ (self.marks * self.weights[:, None])).toarray()

    def spread(self, labels: Ints) -> Ints:
        return without_gaps(labels)[self.place]


def hbgf(ballots: Ballots, k: int, seed: int = 0, patience: int = 2) -> Ints:
    """Fern and Brodley: cut the graph of rows and clusters by its leading singular vectors."""
    from scipy.linalg import eigh

    shared = ballots.shared()
    scales, width = shared.diagonal() ** -0.5, len(shared)
    leading = [max(0, width - k), width - 1]
    strengths, axes = eigh(shared * np.outer(scales, scales), subset_by_index=leading)
    axes = axes * scales[:, None] / np.sqrt(np.maximum(strengths, 1e-6))
    points = ballots.marks.astype(np.float32) @ axes.astype(np.float32)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    return ballots.spread(fit_kmeans(points, k, ballots.weights, seed, patience=patience).labels)


def mcla(ballots: Ballots, k: int, seed: int = 0) -> Ints:
    """Strehl and Ghosh: group the clusters by Jaccard overlap; each row joins its likeliest."""
    from scipy.cluster.hierarchy import cut_tree, linkage

    shared = ballots.shared()
    if len(shared) < 2:
        return np.zeros(len(ballots.place), int)
    jaccard = shared / (np.add.outer(shared.diagonal(), shared.diagonal()) - shared)
    distances = np.maximum(1 - jaccard[np.triu_indices(len(shared), 1)], 0)
    groups = membership(cut_tree(linkage(distances, "average"), min(k, len(shared))).ravel())
    # Without the constant, a stray cluster that stands alone would win all of its rows.
    sizes = groups.sum(axis=0)
    votes = sparse.csr_array(ballots.marks @ (groups / (sizes + np.median(sizes))))
    return ballots.spread(votes.argmax(axis=1))


def cspa(ballots: Ballots, k: int, seed: int = 0) -> Ints:
    """Strehl and Ghosh: group the rows that often share a cluster.

    That similarity is the inner product of the rows' marks, so this is k-means on the marks.
    """
    fits = [_sparse_kmeans(ballots, k, generator(seed, "cspa", start)) for start in range(4)]
    return ballots.spread(max(fits, key=lambda fit: fit[0])[1])


def _sparse_kmeans(ballots: Ballots, k: int, rng: np.random.Generator) -> tuple[float, Ints]:
    marks, weights = ballots.marks, ballots.weights
    norms = marks.sum(axis=1)
    gaps, labels = np.full(len(weights), 4.0 * norms.max() + 1), np.zeros(len(weights), int)
    for cluster in range(k):
        if not (chances := weights * gaps).any():
            break
        picks = rng.choice(len(weights), 8, p=chances / chances.sum())
        trials = norms[:, None] + norms[picks] - 2 * (marks @ marks[picks].T.toarray())
        best = trials[:, (weights @ np.minimum(trials, gaps[:, None])).argmin()]
        labels, gaps = np.where(best < gaps, cluster, labels), np.minimum(best, gaps)
    for _ in range(30):
        checkpoint()
        members = membership(labels) * weights[:, None]
        centres = (marks.T @ members).toarray() / np.maximum(members.sum(axis=0), 1e-30)
        closeness = marks @ (2 * centres) - (centres**2).sum(axis=0)
        labels, before = closeness.argmax(axis=1), labels
        if (labels == before).all():
            break
    return float(weights @ closeness.max(axis=1)), labels


VOTES = {"hbgf": hbgf, "mcla": mcla, "cspa": cspa}


def agreement(labelings: Sequence[Ints], weights: Floats | None = None) -> float:
    """The mean likeness of two labelings: 1 if all are equal, about 0 if they are unrelated."""
    pairs = [likeness(first, second, weights) for first, second in combinations(labelings, 2)]
    return float(np.mean(pairs)) if pairs else 1.0
