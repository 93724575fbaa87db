"""The stored form of a k-means fit."""

from typing import Self

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.kmeans.fit import KMeansFit
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.stored import stored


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
