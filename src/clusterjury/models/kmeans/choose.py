"""A cheap choice of k for k-means on its own."""

import math

import numpy as np

from clusterjury.models.kmeans.cloud import Cloud, unit_scale
from clusterjury.models.kmeans.fit import as_rows, fit_kmeans
from clusterjury.models.kmeans.samples import Sampler
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import parallel_map

SAMPLE_ROWS = 16_384


def choose_k(points: Floats, weights: Floats | None, seed: int) -> int:
    """The k with the best Calinski-Harabasz ratio, from 2 to the root of the number of rows.

    Each k up to 12 is tried, then steps of a fifth, then halving closes in on the best.
    """
    weights = np.ones(len(points)) if weights is None else weights
    n_rows = max(float(weights.sum()), float(np.count_nonzero(weights)))
    if len(points) > SAMPLE_ROWS:
        cloud = Cloud.of(as_rows(points), weights * unit_scale(weights.max()))
        points = Sampler(cloud, generator(seed, "choose k")).draw(SAMPLE_ROWS).points
        weights = np.ones(SAMPLE_ROWS)
    whole = fit_kmeans(points, 1, weights)
    points = whole.frame.enter(points)  # Where inertias neither overflow nor vanish.
    spread = fit_kmeans(points, 1, weights).inertia
    if spread == 0:
        return 1

    def ratio(k: int) -> float:
        inertia = fit_kmeans(
            points, k, weights, derive(seed, k), patience=1, tolerance=1e-3
        ).inertia
        return (spread / inertia - 1) * (n_rows - k) / (k - 1) if inertia > 0 else math.inf

    most = max(2, math.isqrt(int(min(n_rows, SAMPLE_ROWS))))
    ks = [2]
    while ks[-1] < most:
        ks.append(min(most, int(ks[-1] * 1.2) if ks[-1] >= 12 else ks[-1] + 1))
    ratios: dict[int, float] = {}
    while ks:
        ratios.update(zip(ks, parallel_map(ratio, ks), strict=True))
        tried = sorted(ratios)
        best = max(tried, key=ratios.__getitem__)
        place = tried.index(best)
        ks = sorted({(best + k) // 2 for k in tried[max(0, place - 1) : place + 2]} - set(tried))
    return best
