"""Search for the best centres: seed, descend, then grow and shrink while that pays."""

from dataclasses import dataclass

import numpy as np

from clusterjury.models.kmeans import kernels
from clusterjury.models.kmeans.cloud import Cloud, Frame, unit_scale
from clusterjury.models.kmeans.lloyd import Optimum, descend
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError

SEARCH_TOLERANCE = 1e-2
"""While searching, a gain below this share of one cluster's inertia counts as none."""
MAX_ROUNDS = 50
SAMPLE_ROWS_PER_CENTRE = 64
MIN_SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class KMeansFit:
    centres: Floats
    """[cluster, column], heaviest first. Fewer than asked for only if the distinct rows are."""
    labels: Ints
    """The nearest centre of every row, those of weight zero included."""
    inertia: float
    masses: Floats
    """The total weight of each cluster."""
    n_steps: int
    """Lloyd's steps in the last descent, which is over all rows."""
    frame: Frame

    def predict(self, points: Floats) -> Ints:
        """The nearest centre of each row."""
        return _nearest(_as_rows(points), self.centres, self.frame)


def fit_kmeans(
    points: Floats,
    k: int,
    weights: Floats | None = None,
    seed: int = 0,
    *,
    start: Floats | None = None,
    patience: int = 3,
    tolerance: float = 1e-5,
    max_steps: int = 300,
) -> KMeansFit:
    """Cluster finite `points` around `k` centres. Rows of weight zero are only labelled.

    `start` gives up to `k` first centres. The search ends after `patience` fruitless rounds in a
    row, so zero leaves plain k-means++ and Lloyd's steps. The last descent ends once a step gains
    less than `tolerance` of the inertia.
    """
    points = _as_rows(points)
    rng = np.random.default_rng(seed)
    sample_size = max(MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_CENTRE * k)
    rows = _fitted_rows(points, weights, 2 * sample_size)
    unit = 1.0 if weights is None else unit_scale(weights.max())
    cloud = Cloud.of(points[rows], 1.0 if weights is None else weights[rows] * unit)
    k = min(k, cloud.n_rows)
    centres = None if start is None else cloud.frame.enter(start)
    if cloud.n_rows <= 2 * sample_size:
        centres = _search(cloud, centres, k, patience, rng)
    else:
        centres = _search_samples(cloud, centres, k, patience, rng, sample_size, tolerance)
    best = _settle(cloud, centres, k, rng, tolerance, max_steps)

    order = np.argsort(-best.masses.astype(np.float32), kind="stable")
    centres = cloud.frame.leave(best.centres[order])
    if cloud.n_rows < len(points):
        labels = _nearest(points, centres, cloud.frame)
    else:
        labels = np.empty(len(points), np.intp)
    labels[rows] = np.argsort(order).take(best.labels[: cloud.n_rows].astype(np.intp))
    inertia = best.inertia / cloud.frame.scale / cloud.frame.scale / unit
    return KMeansFit(centres, labels, inertia, best.masses[order] / unit, best.n_steps, cloud.frame)


def _as_rows(points: Floats) -> Floats:
    """Large float32 arrays stay as they are. For small ones a copy is cheaper than compiling."""
    keep = points.dtype == np.float32 and points.size > 2**20
    return np.ascontiguousarray(points, np.float32 if keep else np.float64)


def _nearest(points: Floats, centres: Floats, frame: Frame) -> Ints:
    labels, _ = Cloud(points, 0.0, frame).nearest(frame.enter(centres))
    return labels[: len(points)].astype(np.intp)


def _fitted_rows(points: Floats, weights: Floats | None, few: int) -> Ints | slice:
    """The rows that carry weight. If few, they go outwards from the mean, whatever their order."""
    rows: Ints | slice = slice(None)
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        points, weights = points[rows], weights[rows]
    if points.size == 0:
        raise InputError("k-means needs a column, and a row whose weight is above zero.")
    if len(points) > few:
        return rows
    shares = np.ones(len(points)) if weights is None else weights
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = points - (shares / shares.sum()) @ points
        gaps *= unit_scale(np.abs(gaps).max())
        order = np.argsort(np.einsum("ij,ij->i", gaps, gaps))
    return order if isinstance(rows, slice) else rows[order]


def _settle(
    cloud: Cloud,
    centres: Floats,
    k: int,
    rng: np.random.Generator,
    tolerance: float,
    max_steps: int,
) -> Optimum:
    """Descend, and make up any shortfall of centres for as long as some row lies off them all."""
    best = descend(cloud, centres, tolerance, max_steps)
    while len(best.centres) < k:
        added = cloud.far_rows(best.distances, k - len(best.centres), rng)
        refilled = descend(cloud, np.vstack([best.centres, added]), tolerance, max_steps)
        if not refilled.inertia < best.inertia:
            break
        best = refilled
    return best


def _search(
    cloud: Cloud, centres: Floats | None, k: int, patience: int, rng: np.random.Generator
) -> Floats:
    if centres is None:
        centres = cloud.far_rows(np.full_like(cloud.weights, 2.0**-20), 1, rng)
    if len(centres) < k:
        added = cloud.far_rows(cloud.nearest(centres)[1], k - len(centres), rng)
        centres = np.vstack([centres, added])
    if patience == 0 or k == 1:
        return centres
    tolerance = SEARCH_TOLERANCE / k
    best = descend(cloud, centres, tolerance / 4, 30)
    failures = 0
    for _ in range(MAX_ROUNDS):
        if failures == patience or best.inertia == 0:
            break
        grown = descend(cloud, _grow(cloud, best, failures, rng), tolerance, 4)
        trial = descend(cloud, _shrink(grown, k), tolerance / 4, 30)
        failures = 0 if trial.inertia < best.inertia * (1 - tolerance) else failures + 1
        if trial.inertia < best.inertia * (1 - 1e-6):
            best = trial
    return best.centres


def _grow(cloud: Cloud, best: Optimum, failures: int, rng: np.random.Generator) -> Floats:
    """Add centres on far rows, which finds small groups, and halve the costliest clusters.

    Halving is what works with many columns, where a centre put on a row wins that row alone.
    """
    k = len(best.centres)
    count = 1 + k // 12 + failures
    far = cloud.far_rows(best.distances, count, rng)
    costs = np.bincount(best.labels.astype(np.intp), best.distances * cloud.weights, k)
    costliest = np.argsort(-costs, kind="stable")[:count]
    halved = best.centres[costliest]
    towards = far[rng.integers(len(far), size=len(halved))] - halved
    reach = np.sqrt(costs[costliest] / best.masses[costliest])
    length = np.sqrt(np.einsum("ij,ij->i", towards, towards)) + 1e-300
    return np.vstack([best.centres, far, halved + towards * (0.05 * reach / length)[:, None]])


def _shrink(grown: Optimum, k: int) -> Floats:
    centres, masses, size = grown.centres.copy(), grown.masses.copy(), len(grown.masses)
    kernels.merge(centres, masses, size - k, np.empty(size), np.full(size, -1))
    return centres[masses > 0]


def _search_samples(
    cloud: Cloud,
    centres: Floats | None,
    k: int,
    patience: int,
    rng: np.random.Generator,
    size: int,
    tolerance: float,
) -> Floats:
    """Search a plain sample, then one that favours small clusters and rows far from any."""
    centres = _search(cloud.sampler(rng)(size), centres, k, min(patience, 1), rng)
    draw = cloud.sampler(rng, _sensitivity(cloud, centres))
    centres = _search(draw(size), centres, k, patience, rng)
    while (size := 6 * size) < cloud.n_rows / 3:
        centres = descend(draw(size), centres, 2 * tolerance, 100).centres
    return centres


def _sensitivity(cloud: Cloud, centres: Floats) -> Floats:
    """How much each row can matter to the inertia, after Langberg and Schulman."""
    labels, distances = cloud.nearest(centres)
    places = labels.astype(np.intp)
    masses = np.bincount(places, cloud.exact_weights)
    bias = (1 / len(masses) / np.where(masses > 0, masses, 1)).take(places)
    inertia = distances @ cloud.exact_weights
    return bias + distances / inertia if inertia > 0 else bias
