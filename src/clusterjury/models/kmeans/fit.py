"""Fit k-means to plain arrays, and label rows by their nearest centre."""

import math
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from clusterjury.criteria.partitions import entropy
from clusterjury.data.table import Table
from clusterjury.models.kmeans.cloud import (
    NOT_FINITE,
    Cloud,
    ExactCloud,
    Frame,
    Sampler,
    unit_scale,
)
from clusterjury.models.kmeans.kernels import remoteness
from clusterjury.models.kmeans.search import CentreSearch, Optimum, sample_size
from clusterjury.runtime.arrays import Floats, Ints, read_only, squared_lengths
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map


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
    search = CentreSearch(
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


# The stored form of a k-means fit.


def chances_from(squares: Floats, variance: float) -> Floats:
    """From squared distances, under equally likely round Gaussians."""
    squares = np.minimum(squares, np.finfo(float).max)
    with np.errstate(over="ignore"):
        chances = np.exp((squares.min(axis=1, keepdims=True) - squares) / variance / 2)
    return chances / chances.sum(axis=1, keepdims=True)


@stored("centres")
class Centres:
    """Equally likely round Gaussians, so that the likeliest is the one with the nearest centre.

    Rows are a table's numbers or a plain array. Missing values add nothing to a distance.
    """

    centres: Floats
    """[cluster, column], in the units of `rows * factors`."""
    factors: Floats
    """What each column is multiplied by."""
    variance: float
    """Within a cluster, along one column."""

    def __post_init__(self) -> None:
        if self.centres.ndim != 2 or self.centres.shape[1:] != self.factors.shape:
            raise ValueError("the centres and the factors do not have the same columns")
        if not (self.centres.size and self.variance > 0):
            raise ValueError("there must be a centre, and a variance above zero")

    @classmethod
    def of(cls, fit: KMeansFit, factors: Floats | None = None) -> Self:
        """The model of a fit to `rows * factors`."""
        n_columns = fit.centres.shape[1]
        variance = max(fit.inertia / float(fit.masses.sum()) / n_columns, 1e-300)
        return cls(fit.centres, np.ones(n_columns) if factors is None else factors, variance)

    def squared_distances(self, data: Table | Floats) -> Floats:
        """[row, cluster]"""
        from scipy.spatial.distance import cdist

        points = (data.numbers if isinstance(data, Table) else data) * self.factors
        distances = cdist(points, self.centres, "sqeuclidean")
        gappy = np.flatnonzero(np.isnan(distances[:, 0]))
        if len(gappy):
            for cluster, centre in enumerate(self.centres):
                distances[gappy, cluster] = np.nansum((points[gappy] - centre) ** 2, axis=1)
        return distances

    def proba(self, data: Table | Floats) -> Floats:
        return chances_from(self.squared_distances(data), self.variance)

    def strangeness(self, data: Table | Floats) -> Floats:
        return np.sqrt(self.squared_distances(data).min(axis=1))


# Fit k-means to the same points under many weightings, laying them out only once.

TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class KMeansRefit:
    """Each call starts cold, and labels every row."""

    points: Floats
    k: int
    patience: int = 3

    @cached_property
    def _cloud(self) -> Cloud:
        return Cloud.of(as_rows(self.points), 1.0)

    def __reduce__(self) -> Any:
        return type(self), (self.points, self.k, self.patience)

    def __call__(self, weights: Floats, seed: int) -> Ints:
        # Passing over rows of no weight is cheaper than copying the others, unless those are few.
        if np.count_nonzero(weights > 0) > max(len(weights) / 4, 2 * sample_size(self.k)):
            cloud, n = copy(self._cloud), len(weights)
            cloud.exact_weights = np.zeros(len(cloud.weights))
            np.multiply(weights, unit_scale(weights.max()), out=cloud.exact_weights[:n])
            cloud.weights = cloud.exact_weights.astype(np.float32)
            search = CentreSearch(
                self.k, self.patience, TOLERANCE, 300, np.random.default_rng(seed)
            )
            best = search.run(cloud, None)
            if len(best.centres) == self.k and not is_blurred(cloud, best):
                return best.labels[:n].astype(np.intp)
        return fit_kmeans(self.points, self.k, weights, seed, patience=self.patience).labels


# A cheap choice of k for k-means on its own.

SAMPLE_ROWS = 16_384
STRAY_ROWS = 4
NEARLY_BEST = 0.9
"""A silhouette hardly notices two close clusters being joined, so the code length decides."""
MARGIN = 0.03
"""The share by which a silhouette must beat an even spread's, besides its sampling noise."""


class Score(NamedTuple):
    silhouette: float
    """Rousseeuw's, on root mean square distances to a cluster's rows, which its centre gives."""
    code: float
    """Nats for the rows and labels under round Gaussians of one size, up to a constant."""


def choose_k(points: Floats, weights: Floats | None, seed: int) -> int:
    """Of the k with nearly the best silhouette, up to the root of the rows, the shortest code's.

    It is 1 if an even spread of rows would give as good a silhouette.
    Each k up to 12 is tried, then steps of a fifth, then halving closes in on the best.
    """
    weights = np.ones(len(points)) if weights is None else weights
    n_rows = int(min(max(weights.sum(), np.count_nonzero(weights)), SAMPLE_ROWS))
    if len(points) > SAMPLE_ROWS:
        cloud = Cloud.of(as_rows(points), weights * unit_scale(weights.max()))
        points = Sampler(cloud, generator(seed, "choose k")).draw(SAMPLE_ROWS).points
        weights = np.ones(SAMPLE_ROWS)
    whole = fit_kmeans(points, 1, weights)
    # In the frame, inertias neither overflow nor vanish.
    points, weights = whole.frame.enter(points[weights > 0]), weights[weights > 0]
    points -= whole.frame.enter(whole.centres)
    weights = weights * (n_rows / weights.sum())
    if not np.ptp(points, axis=0).any():
        return 1

    most, ks = max(2, math.isqrt(n_rows)), [2]
    while ks[-1] < most:
        ks.append(min(most, int(ks[-1] * 1.2) if ks[-1] >= 12 else ks[-1] + 1))
    scores: dict[int, Score] = {}
    while ks:
        found = parallel_map(partial(_score, points, weights, seed), ks)
        scores.update(zip(ks, found, strict=True))
        tried = sorted(scores)
        widest = max(score.silhouette for score in scores.values())
        rivals = [k for k in tried if scores[k].silhouette >= NEARLY_BEST * widest]
        best = min(rivals, key=lambda k: scores[k].code)
        place = tried.index(best)
        ks = sorted({(best + k) // 2 for k in tried[max(0, place - 1) : place + 2]} - set(tried))
    goal = _by_chance(points, weights, max(tried, key=scores.__getitem__), seed) * (
        1 + MARGIN + n_rows**-0.5
    )
    return best if widest > goal else 1


def _score(points: Floats, weights: Floats, seed: int, k: int) -> Score:
    fit = fit_kmeans(points, k, weights, derive(seed, k), patience=1, tolerance=1e-3)
    squares = squared_lengths(fit.centres) - 2 * points @ fit.centres.T
    squares = np.maximum(squares + squared_lengths(points)[:, None], 0)
    own = np.arange(len(points)), fit.labels
    squares += np.bincount(fit.labels, weights * squares[own], len(fit.masses)) / fit.masses
    # Beside a few far rows, all the others would look like one fine cluster.
    is_stray = fit.masses < min(weights.sum() / 20, max(STRAY_ROWS, weights.sum() / 500))
    if np.count_nonzero(~is_stray) < 2:
        return Score(0.0, math.inf)
    inside, squares[own] = np.sqrt(squares[own]), np.inf
    squares[:, is_stray] = np.inf
    outside = np.sqrt(squares.min(axis=1))
    widths = (outside - inside) / (np.maximum(inside, outside) + 1e-300)
    n, n_columns, k = weights.sum(), points.shape[1], len(fit.centres)
    code = n * (n_columns / 2 * math.log(fit.inertia + 1e-300) + entropy(fit.masses))
    code += k * (n_columns + 1) / 2 * math.log(n / k)
    return Score(max(0.0, float(widths @ weights / n)), code)


def _by_chance(points: Floats, weights: Floats, k: int, seed: int) -> float:
    """The silhouette of k clusters in an even spread with the same variances along its axes."""
    n = round(weights.sum())
    scaled = points * np.sqrt(weights)[:, None]
    variances = np.linalg.eigvalsh(scaled.T @ scaled if n > points.shape[1] else scaled @ scaled.T)
    spreads = np.sqrt(variances[variances > 1e-9 * variances.max()])
    rows = generator(seed, "one population").uniform(-1, 1, (n, len(spreads))) * spreads
    return _score(rows, np.ones(n), seed, k).silhouette
