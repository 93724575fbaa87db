"""Bounds on an expected loss, from its mean over a sample."""

import math
from collections.abc import Sequence

import numpy as np

from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.stored import stored

# A bound on a predictor's error, with what a reader needs to judge it.


@stored("guarantee")
class Guarantee:
    measure: str
    """Such as "mean absolute error". The figures below are all in its units."""
    bound: float
    delta: float
    """The chance that the bound fails, if the assumptions hold."""
    observed: float | None
    """The error on the examples that the bound rests on."""
    baseline: float | None
    """The error there of a predictor that knows no clusters."""
    trivial: float
    """What can be promised without any data."""
    n: float
    method: str
    assumptions: str

    @property
    def vacuous(self) -> bool:
        return self.bound >= self.trivial

    def __str__(self) -> str:
        claim = f"With {100 * (1 - self.delta):g}% confidence, the {self.measure}"
        claim += f" is at most {self.bound:.4g}."
        if self.vacuous:
            return f"{claim} That is vacuous: {self.trivial:.4g} can be promised without data."
        if self.baseline is not None and self.bound >= self.baseline:
            return f"{claim} That does not prove a gain over no clusters ({self.baseline:.4g})."
        return claim


# Bounds on the expected value of a loss in [0, 1], from its mean over independent examples.
#
# Divide a loss by its range first, and multiply the bound back. Each bound fails with chance at
# most `delta`; to state several at once, give each its share of `delta`. Logarithms are natural.

FEWEST_EXAMPLES = 8
"""Maurer's form of the PAC-Bayes bound is proved from this many examples on."""


def binary_kl(seen: float, true: float) -> float:
    """The divergence between coins that land heads with chances `seen` and `true`."""
    if not 0 < true < 1:
        return 0.0 if seen == true else math.inf
    heads = seen * math.log(seen / true) if seen > 0 else 0.0
    return heads + ((1 - seen) * math.log((1 - seen) / (1 - true)) if seen < 1 else 0.0)


def kl_upper(seen: float, radius: float) -> float:
    """The largest `true` with `binary_kl(seen, true) <= radius`, rounded up."""
    if math.isnan(seen) or math.isnan(radius):
        return 1.0
    seen, radius = min(max(float(seen), 0.0), 1.0), max(radius, 0.0)
    if seen == 1 or radius == 0:
        return seen
    # Both starts lie above the answer. The divergence is convex, so Newton's steps stay above it.
    far = -math.expm1(-(radius + math.log(2) - binary_kl(seen, 0.5)) / (1 - seen))
    true = min(seen + math.sqrt(2 * seen * radius) + 2 * radius, far, 1.0)
    while seen < true < 1:
        step = (binary_kl(seen, true) - radius) * true * (1 - true) / (true - seen)
        if step < 1e-15:
            break
        true -= step
    return min(1.0, max(true, seen) + 1e-15)


def kl_lower(seen: float, radius: float) -> float:
    """The smallest `true` with `binary_kl(seen, true) <= radius`, rounded down."""
    return 1 - kl_upper(1 - seen, radius)


def holdout_bound(loss: float, n: float, delta: float = 0.05) -> float:
    """Chernoff's bound for one predictor, fixed before the `n` examples were looked at."""
    return kl_upper(loss, math.log(1 / delta) / n) if n > 0 else 1.0


def pac_bayes_bound(loss: float, complexity: float, n: float, delta: float = 0.05) -> float:
    """The PAC-Bayes-kl bound (Seeger; Maurer), which holds for all posteriors at once.

    `loss` is the mean loss of a predictor drawn afresh from the posterior for each example.
    `complexity` is at least the posterior's divergence from a prior that was fixed beforehand.
    """
    if n < FEWEST_EXAMPLES:
        return 1.0
    return kl_upper(loss, (complexity + math.log(4 * n) / 2 - math.log(delta)) / n)


def mixture_bound(
    shares: Floats, losses: Floats, complexities: Floats, n: float, delta: float = 0.05
) -> float:
    """Seldin and Tishby's bound for a posterior that is a mixture of posteriors.

    The divergence is convex, so the mixture pays the weighted mean of its parts' complexities,
    however many they are. The loss is that of one part drawn by `shares`.
    """
    loss, complexity = (float(np.average(part, weights=shares)) for part in (losses, complexities))
    return pac_bayes_bound(loss, complexity, n, delta)


# A bound on a mean that narrows with the variance, by betting (Waudby-Smith and Ramdas, 2024).

LARGEST_STAKE = 0.95


def betting_bound(losses: Floats, delta: float = 0.05) -> float:
    """An upper bound on the mean of independent losses in [0, 1], given in a random order.

    A gambler stakes on each loss falling below m. If m is the true mean the game is fair, so her
    wealth reaches 1 / delta with chance at most delta. Wealth rises with m; the bound is the m
    at which it gets there. Each stake depends only on the losses before it.
    """
    n, goal = len(losses), math.log(1 / delta)
    if n == 0:
        return 1.0
    seen = np.arange(2, n + 2)
    means = (0.5 + np.cumsum(losses)) / seen
    variances = (0.25 + np.cumsum((losses - means) ** 2)) / seen
    stakes = np.minimum(np.sqrt(2 * goal / (n * np.append(0.25, variances[:-1]))), LARGEST_STAKE)
    kept = 1 - stakes * losses
    low, high = 0.0, 1.0
    for _ in range(24):
        middle = (low + high) / 2
        if np.log(kept + stakes * middle).sum() < goal:
            low = middle
        else:
            high = middle
    return high


# The bounds of Seldin and Tishby, "PAC-Bayesian Analysis of Co-clustering and Beyond" (2010).
#
# Axis i has `n_ids[i]` ids in `n_clusters[i]` clusters. `informations[i]` is the mutual information
# between an id drawn uniformly and its cluster, in nats.


def information(memberships: Floats) -> float:
    """Between an id and its cluster, from [id, cluster] chances."""
    chances = memberships.astype(float)
    ratios = np.maximum(chances, 1e-300) / np.maximum(chances.mean(axis=0), 1e-300)
    return max(0.0, float((chances * np.log(ratios)).sum()) / len(chances))


def partition_cost(
    n_ids: Sequence[int], n_clusters: Sequence[int], informations: Sequence[float]
) -> float:
    """Nats to name each axis's number of clusters, their sizes and their members."""
    axes = zip(n_ids, n_clusters, informations, strict=True)
    return sum(n * shared + m * math.log(n) for n, m, shared in axes)


def prediction_bound(
    loss: float,
    n: float,
    n_ids: Sequence[int],
    n_clusters: Sequence[int],
    informations: Sequence[float],
    n_labels: int,
    delta: float = 0.05,
) -> float:
    """Theorem 7: on the loss, in [0, 1], of drawing clusters and predicting their cell's label."""
    labels = math.prod(n_clusters) * math.log(n_labels)
    return pac_bayes_bound(loss, partition_cost(n_ids, n_clusters, informations) + labels, n, delta)


def graph_bound(
    loss: float,
    n: float,
    n_nodes: int,
    n_clusters: int,
    shared: float,
    n_weights: int,
    delta: float = 0.05,
    *,
    further: float = 0.0,
) -> float:
    """Theorem 13: the same where both ends of an edge share one clustering.

    `further` is the cost in nats of anything else that the predictor took from the data.
    """
    complexity = partition_cost([n_nodes], [n_clusters], [shared]) + further
    return pac_bayes_bound(loss, complexity + n_clusters**2 * math.log(n_weights), n, delta)


def density_radii(
    n: float,
    n_ids: Sequence[int],
    n_clusters: Sequence[int],
    informations: Sequence[float],
    delta: float = 0.05,
) -> list[float]:
    """Theorem 11: sqrt(epsilon / 2) for the table of cells, and then for each axis's margin."""
    confidence = math.log((len(n_ids) + 1) / delta)
    cells = (math.prod(n_clusters) - 1) * math.log1p(n)
    costs = [partition_cost(n_ids, n_clusters, informations) + cells]
    costs += [(size - 1) * math.log1p(n) for size in n_ids]
    return [math.sqrt((cost + confidence) / n / 2) for cost in costs]


def density_slack(radii: Sequence[float], n_ids: Sequence[int], n_cells: int) -> float:
    """Theorem 12: how far the expected log loss of a hard grid may exceed its entropies' sum.

    Each table must have been smoothed by adding its radius, spread evenly, to its frequencies.
    """

    def psi(radius: float) -> float:
        return radius * math.log((1 + radius) / radius)

    slack = radii[0] * math.log(n_cells) + psi(radii[0]) + math.log1p(radii[0])
    for radius, size in zip(radii[1:], n_ids, strict=True):
        slack += 2 * radius * math.log(size) + 2 * psi(radius) + math.log1p(radius)
    return slack
