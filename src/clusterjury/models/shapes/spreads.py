"""Where each feature lies and how far it spreads, whatever its outliers."""

from functools import cached_property

import numpy as np

from clusterjury.runtime.arrays import Bools, Floats, squared_lengths

NARROWEST = 1e-308
"""The reciprocal of a smaller extent would overflow."""


class Spreads:
    """Of [point, feature] values without gaps. All of it comes from one sort."""

    def __init__(self, values: Floats) -> None:
        self.ordered = np.array(values.T, order="C")
        self.ordered.sort(axis=1)

    @cached_property
    def medians(self) -> Floats:
        n = self.ordered.shape[1]
        return (self.ordered[:, n // 2] + self.ordered[:, (n - 1) // 2]) / 2

    @cached_property
    def extents(self) -> Floats:
        """Each feature's range, without its far outliers.

        Dividing by the deviation would shrink just those features along which clusters lie apart.
        """
        ordered, n = self.ordered, self.ordered.shape[1]
        cuts = (0, min(n // 30, 1 + n // 500), n // 10)
        whole, most, core = (ordered[:, -1 - cut] - ordered[:, cut] for cut in cuts)
        extents = np.where(core > 0, np.minimum(most, 5 * core), np.where(whole > 0, whole, 1.0))
        return np.maximum(extents, NARROWEST)

    @property
    def tied(self) -> Bools:
        """The features in which two points share a value."""
        return np.any(self.ordered[:, 1:] == self.ordered[:, :-1], axis=1)

    @property
    def two_valued(self) -> Bools:
        ordered = self.ordered
        return np.all((ordered == ordered[:, :1]) | (ordered == ordered[:, -1:]), axis=1)

    def deviations(self, reach: float) -> Floats:
        """Standard deviations, with values held within `reach` extents of the median."""
        offsets, units = self.ordered - self.medians[:, None], self.extents[:, None]
        offsets.clip(-reach * units, reach * units, out=offsets)
        offsets /= units
        squares = squared_lengths(offsets) / offsets.shape[1]
        return np.sqrt(np.maximum(squares - offsets.mean(axis=1) ** 2, 0)) * self.extents
