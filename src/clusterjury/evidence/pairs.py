"""Whether two neighbouring components are two crowds, or parts of one."""

from typing import NamedTuple

import numpy as np

from clusterjury.evidence.single_population import best_single_peak
from clusterjury.runtime.arrays import Floats, Ints

PLAIN = 7.0
"""Components so many deviations apart need no test, if each holds a few points."""
FEWEST_POINTS = 5
TOUCHING = 0.004
"""Among many components, only those that share this much of the smaller one are neighbours."""
SOLID = 0.4
"""Means spread along an axis if they do so this share as far as along their first."""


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


class Pairs:
    """The components of a clustering, from `chances` that are [point, component]."""

    def __init__(self, points: Floats, chances: Floats) -> None:
        self.points, self.chances = points, chances
        self.sizes = sizes = chances.sum(axis=0) + 1e-9
        self.means = means = chances.T @ points / sizes[:, None]
        offsets = (points - mean for mean in means)
        scatters = [(x.T * chance) @ x for x, chance in zip(offsets, chances.T, strict=True)]
        self.scatters = np.array(scatters) + 1e-12 * np.diag(points.var(axis=0) + 1e-100)
        touching = chances.T @ chances >= TOUCHING * np.minimum.outer(sizes, sizes)
        crowds = np.minimum.outer(sizes, sizes) >= FEWEST_POINTS
        pairs = np.argwhere(np.triu(crowds & (touching | (len(sizes) <= 10)), 1))
        own, counts = self.scatters[pairs], sizes[pairs]
        both, steps = counts.sum(axis=1)[:, None, None], means[pairs[:, 0]] - means[pairs[:, 1]]
        within = own.sum(axis=1) / both * (1 + np.eye(points.shape[1]) * points.shape[1] / both)
        directions = np.linalg.solve(within, steps[..., None])[..., 0]
        variances = np.einsum("pi,pcij,pj->pc", directions, own, directions) / counts
        spreads = np.sqrt(np.abs(variances)).sum(axis=1) + 1e-100
        separations = 2 * np.sum(directions * steps, axis=1) / spreads
        self.close: list[tuple[int, int, float, Floats]] = [
            (i, j, separation, direction)
            for (i, j), separation, direction in zip(
                pairs.tolist(), separations.tolist(), directions, strict=True
            )
            if separation < PLAIN
        ]
        """Each pair that needs a test, with its separation and its direction."""

    def is_huddle(self, members: Ints) -> bool:
        """Whether three or more components lie around each other, and not along a curve or sheet.

        No two are twice as far apart as neighbours are, which would leave room for one between,
        and the means spread along three axes, or as a wide triangle.
        """
        apart = sorted(each for i, j, each, _ in self.close if i in members and j in members)
        count = len(members)
        if len(apart) < count * (count - 1) / 2 or apart[-1] > 2 * apart[count // 2]:
            return False
        return self.spans(members, min(count - 1, 3))

    def spans(self, members: Ints, axes: int) -> bool:
        """Whether the means spread along so many axes, each not far less than along the first."""
        means = self.means[members] - self.means[members].mean(axis=0)
        products = means @ np.linalg.solve(self.scatters[members].sum(axis=0), means.T)
        squares = np.linalg.eigvalsh(products)[::-1]
        return len(members) > axes and bool(squares[axes - 1] > SOLID**2 * squares[0])

    @property
    def least_separation(self) -> float:
        return min((pair[2] for pair in self.close), default=PLAIN)

    def links(self, rng: np.random.Generator) -> list[Link]:
        """Least gain first."""
        points, chances, links = self.points, self.chances, []
        # Drawn labels, unlike the likeliest ones, leave each component its tails.
        labels = np.sum(chances.cumsum(axis=1)[:, :-1] < rng.random((len(points), 1)), axis=1)
        for i, j, separation, direction in self.close:
            inside, gain = (labels == i) | (labels == j), -np.inf
            values = points[inside] @ direction
            if len(values) > FEWEST_POINTS and values.std() > 0:
                values /= values.std()
                shares = chances[inside, i] / (chances[inside, i] + chances[inside, j] + 1e-300)
                gain = best_single_peak(values) - _two_peaks(values, shares)
            links.append(Link(i, j, separation, max(gain, -float(len(points)))))
        # A few stray points are no crowd: they go with the nearest component.
        strays = self.sizes < FEWEST_POINTS
        for i in np.flatnonzero(strays).tolist():
            gaps = np.sum((self.means - self.means[i]) ** 2, axis=1)
            links.append(Link(i, int(np.where(strays, np.inf, gaps).argmin()), 0.0, 0.0))
        return sorted(links, key=lambda link: link.gain)
