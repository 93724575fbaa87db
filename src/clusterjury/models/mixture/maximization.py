"""The M-step: from statistics to estimates, and from estimates to the E-step's table.

Estimates have the entries of `Layout` too: each component's share, the log chance of each level
(a Poisson column keeps its rate in its slot for gaps), means, and covariances.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clusterjury.criteria.gaussian import factor_row
from clusterjury.models.mixture.design import ENTROPY, SIZE, Layout
from clusterjury.models.mixture.encoding import Events
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.jit import helper, kernel

# How a column varies between components: not at all, in location only, or in every way.
SHARED, SHIFTED, FREE, POISSON = range(4)
SPHERICAL, DIAGONAL, TIED, FULL = range(4)
TINY = 1e-10  # Keeps empty levels and components finite.


class Shape(NamedTuple):
    """What the kernels need of a `Layout` and a `Form`."""

    starts: Ints
    values: Floats
    floors: Floats
    powers: Floats
    families: Ints
    covariance: int
    full: bool


@helper
def _tilt(counts: Floats, chances: Floats, low: int, high: int, rounds: int) -> None:
    """Move towards p_k(v) ~ base(v) exp(slope_k v), the adjacent-category logit model.

    Both updates keep `chances` inside that family, so each call goes on from the last one.
    """
    for _ in range(rounds):
        for k in range(counts.shape[1]):
            size = mass = wanted = mean = square = 0.0
            for v in range(low, high):
                size += counts[v, k]
                wanted += counts[v, k] * (v - low)
                mass += chances[v, k]
                mean += chances[v, k] * (v - low)
                square += chances[v, k] * (v - low) * (v - low)
            mean /= mass
            variance = max(square / mass - mean * mean, 1e-6)
            # Newton's step, held where it would move the mean by more than about one deviation.
            limit = min(1.0, 1.0 / math.sqrt(variance))
            ratio = math.exp(min(max((wanted / size - mean) / variance, -limit), limit))
            factor, mass = 1.0, 0.0
            for v in range(low, high):
                chances[v, k] = chances[v, k] * factor + 1e-300
                mass += chances[v, k]
                factor *= ratio
            for v in range(low, high):
                chances[v, k] *= size / mass
        for v in range(low, high):
            observed = expected = 0.0
            for k in range(counts.shape[1]):
                observed += counts[v, k]
                expected += chances[v, k]
            for k in range(counts.shape[1]):
                chances[v, k] *= observed / expected


@helper
def _estimate_levels(
    counts: Floats, low: int, high: int, family: int, values: Floats, rounds: int, out: Floats
) -> None:
    n_components = counts.shape[1]
    for v in range(low, high):
        pooled = 0.0
        for k in range(n_components if family == SHARED else 0):
            pooled += counts[v, k]
        for k in range(n_components):
            if family == SHIFTED:
                out[v, k] = math.exp(out[v, k])
            else:
                out[v, k] = pooled if family == SHARED else counts[v, k]
    if family == SHIFTED:
        _tilt(counts, out, low, high, rounds)
    for k in range(n_components):
        size = events = 0.0
        for v in range(low, high):
            size += out[v, k]
            events += out[v, k] * values[v]
        for v in range(low, high):
            out[v, k] = math.log(out[v, k] / size)
        out[high, k] = max(events / size, TINY) if family == POISSON else 0.0


@kernel
def maximize(
    statistics: Floats, shape: Shape, pseudo_counts: Floats, rounds: int, estimates: Floats
) -> None:
    """Update `estimates`. `pseudo_counts` holds the prior: see `Prior.pseudo_counts`."""
    starts, values, _, _, families, covariance, _ = shape
    n_components, n_coded = statistics.shape[1], len(starts) - 1
    d, seen = len(families) - n_coded, starts[n_coded]
    first, second = seen + d, seen + 2 * d
    counts = np.empty((seen, n_components))
    everyone = 0.0
    for k in range(n_components):
        for entry in range(seen):
            counts[entry, k] = statistics[entry, k] + pseudo_counts[entry] + TINY
        everyone += counts[0, k]
    for k in range(n_components):
        estimates[0, k] = counts[0, k] / everyone
    for c in range(n_coded):
        _estimate_levels(
            counts, starts[c], starts[c + 1] - 1, families[c], values, rounds, estimates
        )

    entry, variance_rows = second, pseudo_counts[1] + TINY
    for i in range(d):
        family = families[n_coded + i] if covariance == DIAGONAL else FREE
        mean_rows = pseudo_counts[seen + i] + TINY
        size = moment = 0.0
        for k in range(n_components):
            size += statistics[seen + i, k]
            moment += statistics[first + i, k]
        for k in range(n_components):
            rows = size if family == SHARED else max(statistics[seen + i, k], 0.0)
            own = moment if family == SHARED else statistics[first + i, k]
            estimates[first + i, k] = (own + mean_rows * pseudo_counts[first + i]) / (
                rows + mean_rows
            )
        for j in range(0 if covariance >= TIED else i, i + 1):
            pooled, expected = 0.0, variance_rows * pseudo_counts[entry]
            for k in range(n_components):
                a, b = estimates[first + i, k], estimates[first + j, k]
                rows = max(statistics[seen + i, k], 0.0)
                scatter = statistics[entry, k] + rows * a * b
                scatter -= a * statistics[first + j, k] + b * statistics[first + i, k]
                scatter *= abs(scatter) > 1e-14 * abs(statistics[entry, k])  # Less is rounding.
                shifts = (a - pseudo_counts[first + i]) * (b - pseudo_counts[first + j])
                scatter += pseudo_counts[seen + i] * shifts
                pooled += scatter
                estimates[entry, k] = (scatter + expected) / (rows + variance_rows)
            for k in range(n_components if covariance == TIED or family != FREE else 0):
                estimates[entry, k] = (pooled + expected) / (size + variance_rows)
            entry += 1
    for k in range(n_components if covariance == SPHERICAL else 0):
        size = scatter = 0.0
        for i in range(d):
            rows = max(statistics[seen + i, k], 0.0) + variance_rows
            size += rows
            scatter += rows * estimates[second + i, k]
        for i in range(d):
            estimates[second + i, k] = scatter / size


@helper
def _tabulate_levels(estimates: Floats, shape: Shape, table: Floats) -> None:
    starts, values = shape.starts, shape.values
    for c in range(len(starts) - 1):
        for v in range(starts[c], starts[c + 1] - 1):
            for k in range(estimates.shape[1]):
                chance, rate = estimates[v, k], estimates[starts[c + 1] - 1, k]
                if shape.families[c] == POISSON:
                    chance = values[v] * math.log(rate) - rate - math.lgamma(values[v] + 1)
                table[v, k] = chance * shape.powers[c]


@helper
def _whiten(estimates: Floats, k: int, floors: Floats, table: Floats, variances: Floats) -> None:
    """Tabulate the inverse of a Cholesky factor, which whitens a row with products alone.

    `variances` gets what each column has left, given the earlier ones.
    """
    d = len(floors)
    second = len(table) - d * (d + 1) // 2
    lower, inverse = np.empty((d, d)), np.zeros((d, d))
    for i in range(d):
        line = second + i * (i + 1) // 2
        for j in range(i + 1):
            lower[i, j] = estimates[line + j, k]
        # Rounding in the sums must not leave a singular covariance indefinite.
        lower[i, i] *= 1 + 2e-6 * math.sqrt(d)
        variances[i, k] = factor_row(lower, i)
        lower[i, i] = math.sqrt(variances[i, k] if variances[i, k] > floors[i] else floors[i])
        inverse[i, i] = 1 / lower[i, i]
        for m in range(i):
            multiple = lower[i, m] * inverse[i, i]
            for j in range(m + 1):
                inverse[i, j] -= multiple * inverse[m, j]
        for j in range(i):
            table[line + j, k] = inverse[i, j]


@kernel
def tabulate(estimates: Floats, shape: Shape, table: Floats) -> int:
    """Fill the E-step's `table`, and count the variances that had to be raised to their floor."""
    _tabulate_levels(estimates, shape, table)
    n_components, d, seen = estimates.shape[1], len(shape.floors), shape.starts[-1]
    first, second = seen + d, seen + 2 * d
    variances = np.empty((d, n_components)) if shape.full else estimates[second:]
    constants, floored = np.empty(n_components), 0
    for k in range(n_components):
        constants[k] = math.log(estimates[0, k])
        if shape.full:
            _whiten(estimates, k, shape.floors, table, variances)
    for i in range(d):
        power, floor = shape.powers[len(shape.starts) - 1 + i], shape.floors[i]
        known = normalizer = factor = np.nan
        for k in range(n_components):
            floored += not variances[i, k] > floor
            variance = variances[i, k] if variances[i, k] > floor else floor
            if variance != known:  # Components often share one, and logarithms are dear.
                normalizer = -0.5 * power * math.log(2 * math.pi * variance)
                known, factor = variance, math.sqrt(power / variance)
            constants[k] += normalizer
            table[seen + i, k] = normalizer
            table[first + i, k] = estimates[first + i, k]
            table[second + (i * (i + 3) // 2 if shape.full else i), k] = factor
    for k in range(n_components):
        table[0, k] = constants[k]
    return floored


# Conjugate priors, stated as pseudo-rows that every component has already seen.


@dataclass(frozen=True)
class Prior:
    """A Dirichlet (or Beta), Gamma and normal-Wishart prior. `Prior(0, 0, 0, 0)` is none at all.

    A Dirichlet or Beta parameter of a is a - 1 pseudo-rows.
    """

    share_rows: float = 0.0
    """Pseudo-rows in each component."""
    level_rows: float = 1.0
    """Pseudo-rows in each category or count column, spread as the column itself is."""
    mean_rows: float = 0.0
    """Pseudo-rows at the prior mean."""
    variance_rows: float = 2.0
    """Pseudo-rows with the prior variances and no correlation."""
    levels: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Pseudo-rows for each level of a column, in place of `level_rows`."""
    means: Mapping[str, float] = field(default_factory=dict)
    """In a column's own units. The default is its median."""
    variances: Mapping[str, float] = field(default_factory=dict)
    """In a column's own units. The default is the variance within components."""

    def __post_init__(self) -> None:
        amounts = [self.share_rows, self.level_rows, self.mean_rows, self.variance_rows]
        amounts += [*self.variances.values(), *(n for rows in self.levels.values() for n in rows)]
        if not all(0 <= amount < np.inf for amount in amounts):
            raise InputError("A prior's rows and variances must be finite and zero or more.")

    def pseudo_counts(self, layout: Layout, shape: Shape, statistics: Floats) -> Floats:
        """The prior by entry, as `maximize` reads it."""
        pseudo_counts = np.zeros(len(statistics))
        pseudo_counts[SIZE], pseudo_counts[ENTROPY] = self.share_rows, self.variance_rows
        _default_prior(
            statistics, shape, float(self.level_rows), float(self.mean_rows), pseudo_counts
        )
        for index, feature in enumerate(layout.encoding.coded if self.levels else ()):
            if feature.name in self.levels:
                rows = self.levels[feature.name]
                if isinstance(feature, Events) or len(rows) != feature.arity:
                    raise InputError(f"The prior on {feature.name!r} needs one number a level.")
                pseudo_counts[layout.starts[index] :][: feature.arity] = rows
        if self.means or self.variances:
            _, means, spreads = layout.gaussian(pseudo_counts)
            places = zip(layout.encoding.measures, layout.squares(shape.full), strict=True)
            for index, (measure, square) in enumerate(places):
                if measure.name in self.means:
                    means[index] = (self.means[measure.name] - measure.centre) / measure.scale
                if measure.name in self.variances:
                    spreads[square] = self.variances[measure.name] / measure.scale**2
        return pseudo_counts


@kernel
def _default_prior(
    statistics: Floats, shape: Shape, level_rows: float, mean_rows: float, pseudo_counts: Floats
) -> None:
    """Levels spread as their column is, and the variances within components."""
    starts, d, seen = shape.starts, len(shape.floors), shape.starts[-1]
    for c in range(len(starts) - 1):
        low, high, total = starts[c], starts[c + 1] - 1, 0.0
        for entry in range(low, high):
            # One extra row, spread evenly, keeps a level possible that no row has shown.
            pseudo_counts[entry] = 1 / (high - low)
            for k in range(statistics.shape[1]):
                pseudo_counts[entry] += statistics[entry, k]
            total += pseudo_counts[entry]
        for entry in range(low, high):
            pseudo_counts[entry] *= level_rows / total
    for i in range(d):
        square = seen + 2 * d + (i * (i + 3) // 2 if shape.full else i)
        size = scatter = 0.0
        for k in range(statistics.shape[1]):
            own, total = statistics[seen + i, k], statistics[seen + d + i, k]
            size += own
            scatter += statistics[square, k] - total * total / max(own, 1e-9)
        pseudo_counts[seen + i] = mean_rows
        pseudo_counts[square] = max(scatter / max(size, 1.0), shape.floors[i])


NO_PRIOR = Prior(0.0, 0.0, 0.0, 0.0)
