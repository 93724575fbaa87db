"""Conjugate priors, stated as imagined rows that every component has already seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from clusterjury.models.mixture.encoding import Events
from clusterjury.models.mixture.layout import ENTROPY, SIZE, Layout
from clusterjury.models.mixture.maximization import Shape
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.jit import kernel


@dataclass(frozen=True)
class Prior:
    """A Dirichlet (or Beta), Gamma and normal-Wishart prior. `Prior(0, 0, 0, 0)` is none at all.

    A Dirichlet or Beta parameter of a is a - 1 imagined rows.
    """

    share_rows: float = 0.0
    """Imagined rows in each component."""
    level_rows: float = 1.0
    """Imagined rows in each category or count column, spread as the column itself is."""
    mean_rows: float = 0.0
    """Imagined rows at the prior mean."""
    variance_rows: float = 2.0
    """Imagined rows with the prior variances and no correlation."""
    levels: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Imagined rows for each level of a column, in place of `level_rows`."""
    means: Mapping[str, float] = field(default_factory=dict)
    """In a column's own units. The default is its median."""
    variances: Mapping[str, float] = field(default_factory=dict)
    """In a column's own units. The default is the variance within components."""

    def __post_init__(self) -> None:
        amounts = [self.share_rows, self.level_rows, self.mean_rows, self.variance_rows]
        amounts += [*self.variances.values(), *(n for rows in self.levels.values() for n in rows)]
        if not all(0 <= amount < np.inf for amount in amounts):
            raise InputError("A prior's rows and variances must be finite and zero or more.")

    def imagined(self, layout: Layout, shape: Shape, statistics: Floats) -> Floats:
        """The prior by entry, as `maximize` reads it."""
        imagined = np.zeros(len(statistics))
        imagined[SIZE], imagined[ENTROPY] = self.share_rows, self.variance_rows
        _imagine(statistics, shape, float(self.level_rows), float(self.mean_rows), imagined)
        for index, feature in enumerate(layout.encoding.coded if self.levels else ()):
            if feature.name in self.levels:
                rows = self.levels[feature.name]
                if isinstance(feature, Events) or len(rows) != feature.arity:
                    raise InputError(f"The prior on {feature.name!r} needs one number a level.")
                imagined[layout.starts[index] :][: feature.arity] = rows
        if self.means or self.variances:
            _, means, spreads = layout.gaussian(imagined)
            places = zip(layout.encoding.measures, layout.squares(shape.full), strict=True)
            for index, (measure, square) in enumerate(places):
                if measure.name in self.means:
                    means[index] = (self.means[measure.name] - measure.centre) / measure.scale
                if measure.name in self.variances:
                    spreads[square] = self.variances[measure.name] / measure.scale**2
        return imagined


@kernel
def _imagine(
    statistics: Floats, shape: Shape, level_rows: float, mean_rows: float, imagined: Floats
) -> None:
    """Levels spread as their column is, and the variances within components."""
    starts, d, seen = shape.starts, len(shape.floors), shape.starts[-1]
    for c in range(len(starts) - 1):
        low, high, total = starts[c], starts[c + 1] - 1, 0.0
        for entry in range(low, high):
            # One extra row, spread evenly, keeps a level possible that no row has shown.
            imagined[entry] = 1 / (high - low)
            for k in range(statistics.shape[1]):
                imagined[entry] += statistics[entry, k]
            total += imagined[entry]
        for entry in range(low, high):
            imagined[entry] *= level_rows / total
    for i in range(d):
        square = seen + 2 * d + (i * (i + 3) // 2 if shape.full else i)
        size = scatter = 0.0
        for k in range(statistics.shape[1]):
            own, total = statistics[seen + i, k], statistics[seen + d + i, k]
            size += own
            scatter += statistics[square, k] - total * total / max(own, 1e-9)
        imagined[seen + i] = mean_rows
        imagined[square] = max(scatter / max(size, 1.0), shape.floors[i])


NO_PRIOR = Prior(0.0, 0.0, 0.0, 0.0)
