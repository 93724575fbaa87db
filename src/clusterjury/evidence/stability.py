"""Which clusters and rows of one clustering come back when it is fitted afresh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from clusterjury.criteria import partitions
from clusterjury.criteria.partitions import cluster_jaccard, overlaps
from clusterjury.evidence.resampling import Refit, Resampled, Scheme, Units, resample
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.seeds import derive, generator, scattered
from clusterjury.runtime.stored import stored, transient
from clusterjury.runtime.tasks import spread_map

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


class RefitMatch(NamedTuple):
    """One refit beside the clustering under test."""

    jaccard: Floats
    stays: Bools
    labels: Ints | None
    """The refit's labels, kept only if it is another answer."""


def compare(labels: Ints, refitted: Ints, weights: Floats) -> RefitMatch:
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
    return RefitMatch(
        jaccard, partner.astype(np.int32)[labels] == refitted, refitted if differs else None
    )


def _differ(jaccard: Floats, sizes: Floats) -> bool:
    return bool(sizes[jaccard < RECURS].sum() > _SLIGHT * sizes.sum())


def summarize(labels: Ints, comparisons: Sequence[RefitMatch], weights: Floats) -> Stability:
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


def _rivals(comparisons: Sequence[RefitMatch], weights: Floats) -> tuple[Rival, ...]:
    """The other answers, gathered into camps that agree, the largest camp first."""
    # A few thousand rows tell whether two answers agree, and there may be many pairs to try.
    some = scattered(len(weights), 4000)
    camps: list[tuple[Ints, list[RefitMatch]]] = []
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


# The published ways to score a method's stability, each a few lines on the resampling engine.
#
# A round in which a fit finds one cluster only has no score, as one cluster always agrees with
# itself. If every round is like that, the mean is NaN.

Distance = Callable[[Ints, Ints, Floats], float]

Method = Callable[[Floats], Refit]
"""Bind a clustering method to other points than the user's: noisy ones, or a null's."""

DISTANCES: dict[str, Distance] = {
    "mismatch": partitions.mismatch,
    "variation_of_information": partitions.variation_of_information,
    "adjusted_rand": lambda *pair: 1 - partitions.adjusted_rand(*pair),
    "jaccard": lambda *pair: 1 - partitions.pair_jaccard(*pair),
    "fowlkes_mallows": lambda *pair: 1 - partitions.fowlkes_mallows(*pair),
    "nmi": lambda *pair: 1 - partitions.normalized_information(*pair),
}


@dataclass(frozen=True, eq=False)
class Scores:
    """One score for each round of resampling."""

    values: Floats

    @property
    def mean(self) -> float:
        return float(self.values.mean()) if len(self.values) else np.nan

    @property
    def error(self) -> float:
        """The standard error from the number of rounds. Other data would differ by more."""
        n = len(self.values)
        return float(self.values.std(ddof=1) / np.sqrt(n)) if n > 1 else np.nan

    def __repr__(self) -> str:
        return f"Scores(mean={self.mean:.3f}, error={self.error:.3f}, rounds={len(self.values)})"


@dataclass(frozen=True, eq=False)
class Curve:
    """Instability against sample size."""

    sizes: Ints
    instability: Floats

    @property
    def rescaled(self) -> Floats:
        """Times the root of the size (Shamir and Tishby): level if the optimum is unique."""
        return self.instability * np.sqrt(self.sizes)


def _score_pairs(
    refit: Refit,
    scheme: Scheme,
    score: Callable[[Resampled, Resampled], float],
    rounds: int,
    seed: int,
) -> Scores:
    def measure(first: Resampled, second: Resampled) -> float:
        trivial = np.ptp(first.labels) == 0 and np.ptp(second.labels) == 0
        return np.nan if trivial else score(first, second)

    values = np.array(resample(refit, scheme, measure, rounds, seed))
    return Scores(values[~np.isnan(values)])


def instability(
    refit: Refit, units: Units, size: int, distance: Distance, rounds: int, seed: int
) -> Scores:
    """Ben-David's: the distance between clusterings of two independent samples of one size."""

    def score(first: Resampled, second: Resampled) -> float:
        return distance(first.labels, second.labels, units.weights)

    return _score_pairs(refit, lambda rng: units.disjoint(rng, size, size), score, rounds, seed)


def instability_curve(
    refit: Refit, units: Units, sizes: Sequence[int], distance: Distance, rounds: int, seed: int
) -> Curve:
    means = [instability(refit, units, m, distance, rounds, derive(seed, m)).mean for m in sizes]
    return Curve(np.array(sizes), np.array(means))


def ben_hur(refit: Refit, units: Units, share: float, rounds: int, seed: int) -> Scores:
    """The Fowlkes-Mallows similarity of two overlapping subsamples, on the rows that they share."""

    def scheme(rng: np.random.Generator) -> list[Floats]:
        return [units.disjoint(rng, round(share * units.total))[0] for _ in range(2)]

    def score(first: Resampled, second: Resampled) -> float:
        shared = np.minimum(first.sample, second.sample)
        return partitions.fowlkes_mallows(first.labels, second.labels, shared)

    return _score_pairs(refit, scheme, score, rounds, seed)


def lange(refit: Refit, units: Units, rounds: int, seed: int) -> Scores:
    """One half's mismatch on the other half, over that of uniformly random labelings."""

    def score(train: Resampled, test: Resampled) -> float:
        k, rng = int(max(train.labels.max(), test.labels.max())) + 1, generator(seed, "random")
        # The baseline depends on the size compared, so it is simulated at that size.
        draws = (rng.integers(k, size=(2, units.total // 2)) for _ in range(10))
        baseline = np.mean([partitions.mismatch(*pair) for pair in draws])
        return float(partitions.mismatch(train.labels, test.labels, test.sample) / baseline)

    return _score_pairs(refit, units.halves, score, rounds, seed)


def prediction_strength(refit: Refit, units: Units, rounds: int, seed: int) -> Scores:
    """Tibshirani and Walther's: the least share of a cluster's pairs that the other half keeps.

    A cluster of one row has no pairs, and is passed over.
    """

    def score(train: Resampled, test: Resampled) -> float:
        table = partitions.overlaps(test.labels, train.labels, test.sample)
        sizes = table.first_sizes
        kept = np.bincount(table.first, table.shared * (table.shared - 1), len(sizes))
        paired = sizes > 1
        shares = kept[paired] / (sizes * (sizes - 1))[paired]
        return max(0.0, float(shares.min())) if paired.any() else np.nan

    return _score_pairs(refit, units.halves, score, rounds, seed)


def recurrence(
    refit: Refit, labels: Ints, units: Units, scheme: Scheme, rounds: int, seed: int
) -> Stability:
    """Hennig's per-cluster Jaccard, and per-row stability, under any scheme of resampling."""

    def measure(*fits: Resampled) -> list[RefitMatch]:
        return [compare(labels, fit.labels, units.weights) for fit in fits]

    played = resample(refit, scheme, measure, rounds, seed)
    return summarize(labels, [one for turn in played for one in turn], units.weights)


def perturbation(
    method: Method,
    points: Floats,
    labels: Ints,
    weights: Floats,
    noise: float,
    rounds: int,
    seed: int,
) -> Stability:
    """Refit after adding Gaussian noise of `noise` standard deviations to each column."""
    spread = noise * points.std(axis=0)

    def play(turn: int) -> RefitMatch:
        noisy = points + spread * generator(seed, "noise", turn).standard_normal(points.shape)
        return compare(labels, method(noisy)(weights, derive(seed, "refit", turn)), weights)

    return summarize(labels, spread_map(play, range(rounds), "perturbing"), weights)


def fresh_stability(refit: Refit, units: Units, rounds: int, seed: int) -> float:
    """The mean Jaccard, over half-samples, of whatever the method finds in all the rows."""
    labels = refit(units.weights, derive(seed, "whole"))
    return recurrence(refit, labels, units, units.halves, rounds, seed).mean
