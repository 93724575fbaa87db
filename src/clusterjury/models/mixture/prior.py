"""Conjugate priors, stated as imagined rows that every component has already seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from clusterjury.models.mixture.encoding import Events
from clusterjury.models.mixture.layout import ENTROPY, SIZE, Layout
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError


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

    def imagined(self, layout: Layout, statistics: Floats, full: bool) -> Floats:
        """The prior by entry, as `maximize` reads it."""
        imagined = np.zeros(len(statistics))
        imagined[SIZE], imagined[ENTROPY] = self.share_rows, self.variance_rows
        if self.level_rows and layout.n_coded:
            # One extra row, spread evenly, keeps a level possible that no row has shown.
            margins = statistics[layout.levels].sum(axis=1) + np.repeat(
                1 / layout.arities, layout.arities
            )
            totals = np.repeat(layout.by_column(margins), layout.arities)
            imagined[layout.levels] = self.level_rows * margins / totals
        for index, feature in enumerate(layout.encoding.coded if self.levels else ()):
            if feature.name in self.levels:
                rows = self.levels[feature.name]
                if isinstance(feature, Events) or len(rows) != feature.arity:
                    raise InputError(f"The prior on {feature.name!r} needs one number a level.")
                imagined[layout.starts[index] :][: feature.arity] = rows
        if layout.d and (self.mean_rows or self.variance_rows):
            mean_rows, means, spreads = layout.gaussian(imagined)
            sizes, sums, squares = layout.gaussian(statistics)
            diagonal = layout.squares(full)
            within = (squares[diagonal] - sums**2 / np.maximum(sizes, 1e-9)).sum(axis=1)
            mean_rows[:], named = self.mean_rows, self.means or self.variances
            spreads[diagonal] = np.maximum(within / np.maximum(sizes.sum(axis=1), 1), layout.floors)
            for index, measure in enumerate(layout.encoding.measures if named else ()):
                if measure.name in self.means:
                    means[index] = (self.means[measure.name] - measure.centre) / measure.scale
                if measure.name in self.variances:
                    spreads[diagonal[index]] = self.variances[measure.name] / measure.scale**2
        return imagined


NO_PRIOR = Prior(0.0, 0.0, 0.0, 0.0)
