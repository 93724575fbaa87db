"""Which clusters and rows of one clustering come back when it is fitted afresh."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np

from clusterjury.criteria.partitions import cluster_jaccard, overlaps
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.stored import stored, transient

RECURS = 0.75
DISSOLVES = 0.5
"""Hennig's bands for the Jaccard overlap of a cluster with its best match."""

_SLIGHT = 0.05
"""Two clusterings are the same answer if the clusters that they dispute hold less than this."""
_MOST_RIVALS = 3


class Grade(NamedTuple):
    """The one judgement of a cluster, wherever it is shown."""

    grade: Literal["stable", "shaky", "unstable"]
    came_back: int
    """The reruns in which it recurred."""
    reruns: int


@stored("rival")
class Rival:
    """Another clustering, which the same method prefers on some resamples."""

    wins: float
    """The share of resamples that gave it."""
    moved: float
    """The share of rows that it groups differently."""
    disputed: tuple[int, ...]
    """The clusters that it does not keep."""
    labels: Ints | None = transient()


@stored("stability")
class Stability:
    """Every figure is NaN for a lone cluster, which can only come back and so shows nothing."""

    resamples: int
    jaccard: Floats
    """[cluster]: the mean overlap with its best match, from 0 to 1."""
    recurs: Floats
    """[cluster]: the share of resamples in which that overlap is 0.75 or more."""
    dissolves: Floats
    """[cluster]: the share in which it is 0.5 or less."""
    rows: Floats
    """[row]: the share of resamples in which the row stays with its cluster."""
    mean: float
    """Of `jaccard`, with each cluster weighted by its size."""
    wins: float
    """The share of resamples that gave this clustering and no rival."""
    rivals: tuple[Rival, ...] = ()

    @classmethod
    def unmeasured(cls, k: int, n_rows: int) -> Self:
        clusters, rows = np.full(k, np.nan), np.full(n_rows, np.nan, np.float32)
        return cls(0, clusters, clusters, clusters, rows, np.nan, np.nan)

    def grade(self, cluster: int) -> Grade | None:
        """The count and the mean overlap must agree on "stable"; either can say "unstable"."""
        if not self.resamples or cluster >= len(self.jaccard):
            return None
        overlap, recurs = self.jaccard[cluster], self.recurs[cluster]
        counts = round(recurs * self.resamples), self.resamples
        if overlap <= DISSOLVES or self.dissolves[cluster] >= 0.5:
            return Grade("unstable", *counts)
        return Grade("stable" if overlap >= RECURS and recurs >= 0.75 else "shaky", *counts)

    def for_rows(self, place: Ints) -> Self:
        """Spread the figures of distinct rows over the input's. A place of -1 has no figure."""

        def spread(values: Floats, absent: float) -> Floats:
            return np.where(place >= 0, values[place], absent).astype(values.dtype)

        rivals = tuple(
            rival if rival.labels is None else replace(rival, labels=spread(rival.labels, -1))
            for rival in self.rivals
        )
        return replace(self, rows=spread(self.rows, np.nan), rivals=rivals)


class Comparison(NamedTuple):
    """One refit beside the clustering under test."""

    jaccard: Floats
    stays: Bools
    labels: Ints | None
    """The refit's labels, kept only if it is another answer."""


def compare(labels: Ints, refitted: Ints, weights: Floats) -> Comparison:
    """A row stays if its old and its new cluster are each other's best match."""
    table = overlaps(labels, refitted, weights)
    scores = table.jaccard()
    order = np.argsort(scores, kind="stable")
    k = len(table.first_sizes)
    jaccard, partner, back = np.zeros(k), np.zeros(k, int), np.full(len(table.second_sizes), -1)
    jaccard[table.first[order]] = scores[order]
    partner[table.first[order]] = table.second[order]
    back[table.second[order]] = table.first[order]
    partner[back[partner] != np.arange(k)] = -1
    differs = _differ(jaccard, table.first_sizes)
    return Comparison(
        jaccard, partner.astype(np.int32)[labels] == refitted, refitted if differs else None
    )


def _differ(jaccard: Floats, sizes: Floats) -> bool:
    return bool(sizes[jaccard < RECURS].sum() > _SLIGHT * sizes.sum())


def summarize(labels: Ints, comparisons: Sequence[Comparison], weights: Floats) -> Stability:
    sizes = np.bincount(labels, weights)
    if np.count_nonzero(sizes) < 2 or not comparisons:
        return Stability.unmeasured(len(sizes), len(labels))
    jaccards = np.array([comparison.jaccard for comparison in comparisons])
    stays = np.zeros(len(labels), np.float32)
    for comparison in comparisons:
        stays += comparison.stays
    stays[weights == 0] = np.nan
    return Stability(
        resamples=len(comparisons),
        jaccard=jaccards.mean(axis=0),
        recurs=(jaccards >= RECURS).mean(axis=0),
        dissolves=(jaccards <= DISSOLVES).mean(axis=0),
        rows=stays / len(comparisons),
        mean=float(np.average(jaccards.mean(axis=0), weights=sizes)),
        wins=float(np.mean([comparison.labels is None for comparison in comparisons])),
        rivals=_rivals(comparisons, weights),
    )


def _rivals(comparisons: Sequence[Comparison], weights: Floats) -> tuple[Rival, ...]:
    """The other answers, gathered into camps that agree, the largest camp first."""
    # A few thousand rows tell whether two answers agree, and there may be many pairs to try.
    some = generator(0, "rivals").choice(len(weights), min(len(weights), 4000), replace=False)
    camps: list[tuple[Ints, list[Comparison]]] = []
    for comparison in comparisons:
        if comparison.labels is None:
            continue
        labels = comparison.labels[some]
        sizes = np.bincount(labels, weights[some])
        for leader, members in camps[:20]:
            if not _differ(cluster_jaccard(labels, leader, weights[some]), sizes):
                members.append(comparison)
                break
        else:
            camps.append((labels, [comparison]))
    largest = sorted((members for _, members in camps), key=len, reverse=True)[:_MOST_RIVALS]
    return tuple(
        Rival(
            wins=len(members) / len(comparisons),
            moved=float(np.average(~members[0].stays, weights=weights)),
            disputed=tuple(np.flatnonzero(members[0].jaccard < RECURS).tolist()),
            labels=members[0].labels,
        )
        for members in largest
    )
