"""Whether numbers, in the units given, lend themselves to k round clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterjury.diagnostics.trial import trial
from clusterjury.evidence import clusterability as measures
from clusterjury.evidence.clusterability import Cover
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.checks import fraction, whole_number
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.selection.surrogates import matched_gaussian

PAIR_ROWS = 10_000


@dataclass(frozen=True)
class Clusterability:
    """Ackerman and Ben-David's four notions, with the best k-means fit found for the optimum."""

    separability: float
    """The cost at k over the cost at k - 1. Lower is better."""
    null_separability: float
    """The same for one Gaussian with the data's covariance."""
    variance_ratio: float
    """Variance between clusters over that within. The optimum's is at least this."""
    null_variance_ratio: float
    worst_pair_ratio: float | None
    """The least distance between clusters over the greatest within one; None past 10,000 rows.

    It is the better of k-means' and single linkage's, which is the best of all if it exceeds 1.
    """
    shift: float
    centre_perturbation: tuple[float, float]
    """Limits on the largest relative rise in cost when every centre moves by `shift`."""


def clusterability(
    data: Any, k: int, *, shift: float | None = None, **options: Any
) -> Clusterability:
    """`shift` is by default a quarter of the distance between the two closest centres."""
    from scipy.spatial.distance import pdist

    if shift is not None and not 0 <= shift < np.inf:
        raise InputError(f"shift is {shift!r}; give a distance in the data's units.")
    with trial(data, whole_number("k", k, least=2), **options) as t:
        points, weights, labels = t.numbers(), t.units.weights, t.labels
        null = matched_gaussian(points, weights, len(points), generator(t.seed, "null"))
        separability, variance_ratio = _ratios(points, weights, k, t.seed)
        null_separability, null_variance_ratio = _ratios(null, weights, k, t.seed)
        if shift is None:
            shift = float(pdist(measures.centres_of(points, labels, weights)).min()) / 4
        rng = generator(t.seed, "shift")
        return Clusterability(
            separability,
            null_separability,
            variance_ratio,
            null_variance_ratio,
            _worst_pair_ratio(points, labels, k) if len(points) <= PAIR_ROWS else None,
            shift,
            measures.centre_perturbation(points, labels, weights, shift, rng),
        )


def _ratios(points: Floats, weights: Floats, k: int, seed: int) -> tuple[float, float]:
    whole, coarser, cost = (fit_kmeans(points, j, weights, seed).inertia for j in (1, k - 1, k))
    return cost / coarser, whole / cost - 1 if cost else np.inf


def _worst_pair_ratio(points: Floats, labels: Ints, k: int) -> float:
    from sklearn.cluster import AgglomerativeClustering

    linked = AgglomerativeClustering(k, linkage="single").fit_predict(points)
    return max(measures.pair_ratio(points, each) for each in (labels, linked))


def optimality_radius(data: Any, labels: Any, **options: Any) -> float | None:
    """Prove that the best k-means clustering differs from `labels` on at most this share of rows.

    So does every clustering that is as good as `labels`. None means that nothing could be proved.
    """
    with trial(data, None, labels, **options) as t:
        return measures.optimality_radius(t.numbers(), t.labels, t.units.weights)


def has_good_clustering(
    points: Any, k: int, diameter: float, *, spare: float = 0.05, delta: float = 0.05, seed: int = 0
) -> Cover:
    """Test whether k clusters of this diameter hold an array's rows, reading only a few of them.

    If they do, it always accepts. If more than the share `spare` must be dropped before k clusters
    of twice the diameter do, it rejects with chance at least 1 - `delta`. A memory map will serve.
    """
    points = np.asarray(points)
    if points.ndim != 2 or points.dtype.kind not in "biuf" or not points.size:
        raise InputError("points must be an array of numbers, with rows and columns.")
    if not diameter >= 0:
        raise InputError(f"diameter is {diameter!r}; give a distance in the data's units.")
    settings = (
        whole_number("k", k),
        diameter,
        fraction("spare", spare),
        fraction("delta", delta),
    )
    return measures.cover(points, *settings, generator(seed, "cover"))
