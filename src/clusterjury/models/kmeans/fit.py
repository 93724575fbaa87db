"""Fit k-means to plain arrays, and label rows by their nearest centre."""

from dataclasses import dataclass, replace

import numpy as np

from clusterjury.models.kmeans.cloud import NOT_FINITE, Cloud, ExactCloud, Frame, unit_scale
from clusterjury.models.kmeans.kernels import remoteness
from clusterjury.models.kmeans.lloyd import Optimum
from clusterjury.models.kmeans.search import Search, sample_size
from clusterjury.runtime.arrays import Floats, Ints, read_only, squared_lengths
from clusterjury.runtime.errors import InputError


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
        return nearest_centres(points, self.centres, self.frame)


def fit_kmeans(
    points: Floats,
    k: int,
    weights: Floats | None = None,
    seed: int = 0,
    *,
    start: Floats | None = None,
    patience: int = 3,
    tolerance: float = 4e-6,
    max_steps: int = 300,
) -> KMeansFit:
    """Cluster finite `points` around `k` centres. Rows of weight zero are only labelled.

    `start` gives up to `k` first centres. The search ends after `patience` fruitless rounds in a
    row, so zero leaves plain k-means++ and Lloyd's steps. The last descent ends once a step gains
    less than `tolerance` of the inertia.
    """
    points = as_rows(points)
    rows = _fitted_rows(points, weights, 2 * sample_size(k))
    unit = 1.0 if weights is None else unit_scale(weights.max())
    cloud = Cloud.of(points[rows], 1.0 if weights is None else weights[rows] * unit)
    search = Search(
        min(k, cloud.n_rows), patience, tolerance, max_steps, np.random.default_rng(seed)
    )
    if start is not None:
        start = cloud.frame.enter(start).clip(-(2.0**52), 2.0**52)
    best = search.run(cloud, start)
    if is_blurred(cloud, best):
        frame = replace(cloud.frame, exact=True)
        cloud = ExactCloud(cloud.points, cloud.exact_weights[: cloud.n_rows], frame)
        best = search.run(cloud, start)

    gaps = best.centres - best.centres.sum(axis=0) / len(best.centres)
    order = np.lexsort(np.array([squared_lengths(gaps), -best.masses], np.float32))
    centres = cloud.frame.leave(best.centres[order])
    labels = np.argsort(order).take(best.labels[: cloud.n_rows].astype(np.int32))
    if not isinstance(rows, slice):
        fitted = labels
        everyone = cloud.n_rows == len(points)
        labels = (
            np.empty_like(fitted) if everyone else nearest_centres(points, centres, cloud.frame)
        )
        labels[rows] = fitted
    inertia = best.inertia / cloud.frame.scale / cloud.frame.scale / unit
    return KMeansFit(centres, labels, inertia, best.masses[order] / unit, best.n_steps, cloud.frame)


def as_rows(points: Floats) -> Floats:
    """Large float32 arrays stay as they are. For small ones a copy is cheaper than compiling."""
    keep = points.dtype == np.float32 and points.size > 2**20
    return np.ascontiguousarray(points, np.float32 if keep else np.float64)


def nearest_centres(points: Floats, centres: Floats, frame: Frame) -> Ints:
    """Label rows with the arithmetic of the fit whose frame this is."""
    cloud = (ExactCloud if frame.exact else Cloud)(as_rows(points), 0.0, frame)
    if cloud.overflows and not np.isfinite(cloud.points).all():
        raise InputError(NOT_FINITE)
    centres = frame.enter(centres)
    labels, distances = (part[: len(points)] for part in cloud.nearest(centres))
    # From far outside, all centres look equally distant. Their projections still differ.
    lengths = squared_lengths(centres)
    outside = np.flatnonzero(distances > 1e4 * lengths.max())
    labels[outside] = (lengths / 2 - cloud.rows(outside) @ centres.T).argmin(axis=1)
    return labels.astype(np.intp)


def is_blurred(cloud: Cloud, best: Optimum) -> bool:
    """Whether single precision misstates the inertia, and so may have misled the search."""
    spread = best.masses @ squared_lengths(best.centres)
    if spread < 1e8 * best.inertia:
        return False
    gaps = cloud.rows(slice(None)) - best.centres[best.labels[: cloud.n_rows].astype(np.intp)]
    exact = squared_lengths(gaps) @ cloud.exact_weights[: cloud.n_rows]
    return bool(abs(exact - best.inertia) > 1e-5 * exact + 1e-26 * spread)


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
        mean = (shares / shares.sum()) @ points
        scale = unit_scale(np.abs(points[:: -(-len(points) // 4)] - mean).max())
    order = np.argsort(remoteness(read_only(points), mean, scale))
    return order if isinstance(rows, slice) else rows[order]
