"""A cheap choice of k for k-means on its own."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterjury.criteria.partitions import entropy
from clusterjury.models.kmeans.cloud import Cloud, unit_scale
from clusterjury.models.kmeans.fit import as_rows, fit_kmeans
from clusterjury.models.kmeans.samples import Sampler
from clusterjury.runtime.arrays import Floats, squared_lengths
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import parallel_map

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
