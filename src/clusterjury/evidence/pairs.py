"""Whether two neighbouring components are two crowds, or parts of one."""

from typing import NamedTuple

import numpy as np

from clusterjury.evidence.single_population import best_single_peak
from clusterjury.runtime.arrays import Floats

PLAIN = 7.0
"""Components so many deviations apart need no test, if each holds a few points."""
FEWEST_POINTS = 5
TOUCHING = 0.004
"""Among many components, only those that share this much of the smaller one are neighbours."""


class Link(NamedTuple):
    first: int
    second: int
    separation: float
    """The distance between their means, in standard deviations along Fisher's direction."""
    gain: float
    """The nats that two Gaussians save along that direction, against the best single peak."""


def _two_peaks(values: Floats, shares: Floats) -> float:
    """The cost of two Gaussians, fitted from each value's share in the first."""
    chances = np.array([shares, 1 - shares])
    for _ in range(6):
        sizes = chances.sum(axis=1, keepdims=True) + 1e-9
        squares = (values - (chances @ values)[:, None] / sizes) ** 2
        scatter = np.sum(squares * chances, axis=1, keepdims=True) + 1e-9
        variances = (scatter + 2 * scatter.sum() / len(values)) / (sizes + 2)
        chances = sizes / np.sqrt(variances) * np.exp(-squares / 2 / variances) + 1e-300
        densities = chances.sum(axis=0)
        chances /= densities
    n = len(values)
    return float(-np.log(densities / n / np.sqrt(2 * np.pi)).sum() + 2 * np.log(n))


def links_between(points: Floats, chances: Floats, rng: np.random.Generator) -> list[Link]:
    """For the pairs that touch, least gain first. `chances` is [point, component]."""
    k, d = chances.shape[1], points.shape[1]
    sizes, shared = chances.sum(axis=0) + 1e-9, chances.T @ chances
    means = chances.T @ points / sizes[:, None]
    scatters = [((points - m).T * c) @ (points - m) for m, c in zip(means, chances.T, strict=True)]
    # Drawn labels, unlike the likeliest ones, leave each component its tails.
    labels = np.sum(chances.cumsum(axis=1)[:, :-1] < rng.random((len(points), 1)), axis=1)
    jitter = 1e-12 * np.diag(points.var(axis=0) + 1e-100)
    touching = (shared >= TOUCHING * np.minimum.outer(sizes, sizes)) | (k <= 10)
    links = []
    for i, j in np.argwhere(np.triu(touching, 1)).tolist():
        size = sizes[i] + sizes[j]
        within = (scatters[i] + scatters[j]) / size
        within += np.diag(np.diag(within)) * d / size + jitter
        direction = np.linalg.solve(within, means[i] - means[j])
        spreads = [np.sqrt(abs(direction @ scatters[c] @ direction) / sizes[c]) for c in (i, j)]
        separation = float(direction @ (means[i] - means[j]) / (np.mean(spreads) + 1e-100))
        inside = (labels == i) | (labels == j)
        values = points[inside] @ direction
        if separation < PLAIN and len(values) > FEWEST_POINTS and values.std() > 0:
            values /= values.std()
            shares = chances[inside, i] / (chances[inside, i] + chances[inside, j] + 1e-300)
            links.append(
                Link(i, j, separation, best_single_peak(values) - _two_peaks(values, shares))
            )
    # A few stray points are no crowd: they go with the nearest component.
    for i in np.flatnonzero(sizes < FEWEST_POINTS).tolist():
        gaps = np.sum((means - means[i]) ** 2 / points.var(axis=0), axis=1)
        nearest = int(np.argmin(np.where(sizes < FEWEST_POINTS, np.inf, gaps)))
        links = [link for link in links if i not in link[:2]] + [Link(i, nearest, 0.0, -PLAIN)]
    return sorted(links, key=lambda link: link.gain)
