"""Whether numbers, in the units given, lend themselves to k round clusters."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from clusterjury.diagnostics.trial import trial
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.errors import InputError, fraction, whole_number
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import checkpoint, row_blocks
from clusterjury.selection.judging import matched_gaussian

# How well points lend themselves to k round clusters (Ackerman and Ben-David; Alon; Meila).

_BLOCK_CELLS = 1 << 21


def centres_of(points: Floats, labels: Ints, weights: Floats) -> Floats:
    sums = np.column_stack([np.bincount(labels, weights * column) for column in points.T])
    return sums / np.bincount(labels, weights)[:, None]


def within_cost(points: Floats, labels: Ints, weights: Floats) -> float:
    """The k-means cost: the summed squared distance of the rows to their cluster's mean."""
    offsets = points - centres_of(points, labels, weights)[labels]
    return float(weights @ squared_lengths(offsets))


def pair_ratio(points: Floats, labels: Ints) -> float:
    """The least distance between two clusters over the greatest within one. Quadratic in time."""
    between, within = np.inf, 0.0
    for block in row_blocks(len(points), 1 + _BLOCK_CELLS // len(points)):
        checkpoint()
        distances = cdist(points[block], points[block.start :])
        together = labels[block, None] == labels[block.start :]
        between = min(between, distances.min(where=~together, initial=np.inf))
        within = max(within, distances.max(where=together, initial=0.0))
    return float(between / within) if within else math.inf


def centre_perturbation(
    points: Floats, labels: Ints, weights: Floats, shift: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Limits on the largest relative rise in cost when each centre moves by `shift`.

    The lower is the worst of 20 random moves. The upper holds for every move, since a row may
    keep its centre, and a mean that moves by `shift` adds its square for each of its rows.
    """
    centres, cost = centres_of(points, labels, weights), within_cost(points, labels, weights)
    if cost == 0:
        return math.inf, math.inf
    worst = cost
    blocks = row_blocks(len(points), 1 + _BLOCK_CELLS // len(centres))
    for _ in range(20):
        checkpoint()
        moves = rng.standard_normal(centres.shape)
        moved = centres + shift * moves / np.linalg.norm(moves, axis=1, keepdims=True)
        costs = (weights[b] @ cdist(points[b], moved, "sqeuclidean").min(axis=1) for b in blocks)
        worst = max(worst, float(sum(costs)))
    ceiling = float(weights.sum()) * shift**2 / cost
    return min(worst / cost - 1, ceiling), ceiling


def radius_to_optimum(points: Floats, labels: Ints, weights: Floats) -> float | None:
    """The most that any clustering with as low a k-means cost can differ, as a share of the rows.

    This is a theorem about these rows, with no chance of failing. None means that the spectrum
    is too flat to prove anything, which says nothing against the labels.
    """
    shares = np.bincount(labels, weights) / weights.sum()
    k = len(shares)
    if not 2 <= k <= points.shape[1] + 1:
        return None
    centred = (points - np.average(points, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    spectrum = np.r_[np.linalg.svd(centred, compute_uv=False) ** 2, 0.0]
    rounding = 1e-12 * spectrum.sum()
    step = spectrum[k - 2] - spectrum[k - 1] - rounding
    if step <= 0:
        return None
    excess = (within_cost(points, labels, weights) - spectrum[k - 1 :].sum() + rounding) / step
    # Both clusterings lie within sqrt(2 excess) of the leading eigenspace, hence the factor 4.
    # Meila's shorter interval, as it is usually quoted, fails on 10, 5 and 10 points in a line.
    radius = float(4 * excess * shares.max())
    return radius if radius < shares.min() else None


@dataclass(frozen=True)
class Cover:
    """The outcome of the test of Alon, Dar, Parnas and Ron."""

    accepted: bool
    rows: tuple[int, ...]
    """If accepted, rows within reach of nearly all others. If not, k + 1 that lie too far apart."""
    rows_read: int


def cover(
    points: Floats, k: int, diameter: float, spare: float, delta: float, rng: np.random.Generator
) -> Cover:
    """Can k clusters of this diameter hold the rows? The rows read do not grow with the data.

    If they can, the test always accepts. If more than the share `spare` must be dropped before
    k clusters of twice the diameter can, it rejects with chance at least 1 - `delta`.
    """
    each_round = math.ceil(math.log(k / delta) / spare)
    chosen = [int(rng.integers(len(points)))]
    while len(chosen) <= k:
        drawn = rng.integers(len(points), size=each_round)
        reach = cdist(points[drawn], points[chosen]).min(axis=1)
        if not np.isfinite(reach).all():
            raise InputError("The points hold NaN or infinity; fill or drop those values.")
        if reach.max() <= diameter:
            return Cover(True, tuple(chosen), 1 + len(chosen) * each_round)
        chosen.append(int(drawn[reach.argmax()]))
    return Cover(False, tuple(chosen), 1 + k * each_round)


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
            shift = float(pdist(centres_of(points, labels, weights)).min()) / 4
        rng = generator(t.seed, "shift")
        return Clusterability(
            separability,
            null_separability,
            variance_ratio,
            null_variance_ratio,
            _worst_pair_ratio(points, labels, k) if len(points) <= PAIR_ROWS else None,
            shift,
            centre_perturbation(points, labels, weights, shift, rng),
        )


def _ratios(points: Floats, weights: Floats, k: int, seed: int) -> tuple[float, float]:
    whole, coarser, cost = (fit_kmeans(points, j, weights, seed).inertia for j in (1, k - 1, k))
    return cost / coarser, whole / cost - 1 if cost else np.inf


def _worst_pair_ratio(points: Floats, labels: Ints, k: int) -> float:
    from sklearn.cluster import AgglomerativeClustering

    linked = AgglomerativeClustering(k, linkage="single").fit_predict(points)
    return max(pair_ratio(points, each) for each in (labels, linked))


def optimality_radius(data: Any, labels: Any, **options: Any) -> float | None:
    """Prove that the best k-means clustering differs from `labels` on at most this share of rows.

    So does every clustering that is as good as `labels`. None means that nothing could be proved.
    """
    with trial(data, None, labels, **options) as t:
        return radius_to_optimum(t.numbers(), t.labels, t.units.weights)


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
    return cover(points, *settings, generator(seed, "cover"))
