"""The bounds of Seldin and Tishby, "PAC-Bayesian Analysis of Co-clustering and Beyond" (2010).

Axis i has `n_ids[i]` ids in `n_clusters[i]` clusters. `informations[i]` is the mutual information
between an id drawn uniformly and its cluster, in nats.
"""

import math
from collections.abc import Sequence

import numpy as np

from clusterjury.criteria.bounds import pac_bayes_bound
from clusterjury.runtime.arrays import Floats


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
