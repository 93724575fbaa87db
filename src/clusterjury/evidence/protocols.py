"""The published ways to score a method's stability, each a few lines on the resampling engine.

A round in which a fit finds one cluster only has no score, as one cluster always agrees with
itself. If every round is like that, the mean is NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from clusterjury.criteria import partitions
from clusterjury.evidence.resampling import Fit, Refit, Scheme, Units, resample
from clusterjury.evidence.stability import Comparison, Stability, compare, summarize
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import spread_map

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
    refit: Refit, scheme: Scheme, score: Callable[[Fit, Fit], float], rounds: int, seed: int
) -> Scores:
    def measure(first: Fit, second: Fit) -> float:
        trivial = np.ptp(first.labels) == 0 and np.ptp(second.labels) == 0
        return np.nan if trivial else score(first, second)

    values = np.array(resample(refit, scheme, measure, rounds, seed))
    return Scores(values[~np.isnan(values)])


def instability(
    refit: Refit, units: Units, size: int, distance: Distance, rounds: int, seed: int
) -> Scores:
    """Ben-David's: the distance between clusterings of two independent samples of one size."""

    def score(first: Fit, second: Fit) -> float:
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

    def score(first: Fit, second: Fit) -> float:
        shared = np.minimum(first.sample, second.sample)
        return partitions.fowlkes_mallows(first.labels, second.labels, shared)

    return _score_pairs(refit, scheme, score, rounds, seed)


def lange(refit: Refit, units: Units, rounds: int, seed: int) -> Scores:
    """One half's mismatch on the other half, over that of uniformly random labelings."""

    def score(train: Fit, test: Fit) -> float:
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

    def score(train: Fit, test: Fit) -> float:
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

    def measure(*fits: Fit) -> list[Comparison]:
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

    def play(turn: int) -> Comparison:
        noisy = points + spread * generator(seed, "noise", turn).standard_normal(points.shape)
        return compare(labels, method(noisy)(weights, derive(seed, "refit", turn)), weights)

    return summarize(labels, spread_map(play, range(rounds), "perturbing"), weights)


def fresh_stability(refit: Refit, units: Units, rounds: int, seed: int) -> float:
    """The mean Jaccard, over half-samples, of whatever the method finds in all the rows."""
    labels = refit(units.weights, derive(seed, "whole"))
    return recurrence(refit, labels, units, units.halves, rounds, seed).mean
