"""What each column of each component costs, in nats, from [entry, component] statistics."""

import math
from typing import NamedTuple

import numpy as np

from clusterjury.criteria.gaussian import mean_cost, scatter_cost, spread_cost
from clusterjury.criteria.multinomial import large_alphabet, nml_cost, x_log_x
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel

LEANING = 5.0  # Nats for the first family, in the start that leans away from it.


class LevelCosts(NamedTuple):
    """Each is [coded column, component]."""

    sizes: Floats
    """The observed weight."""
    fit: Floats
    """Its best negative log-likelihood."""
    code: Floats
    """That plus the regret."""


class Moments(NamedTuple):
    """Each is [Gaussian column, component]."""

    sizes: Floats
    means: Floats
    squares: Floats
    """About the mean, with the variance of rounding, so that ties cannot buy a short code."""


class GaussianCosts(NamedTuple):
    """Under full covariances one entry stands for all the columns."""

    located: Floats
    """[column, component]: for the mean."""
    free: Floats
    """[column, component]: for a spread of its own."""
    pooled: Floats
    """[column]: for one spread in all components."""


@kernel
def cost_levels(statistics: Floats, starts: Ints) -> LevelCosts:
    shape = (len(starts) - 1, statistics.shape[1])
    sizes, fit, code = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    for c in range(shape[0]):
        for k in range(shape[1]):
            for entry in range(starts[c], starts[c + 1] - 1):
                sizes[c, k] += statistics[entry, k]
                fit[c, k] -= x_log_x(statistics[entry, k])
            fit[c, k] += x_log_x(sizes[c, k])
            code[c, k] = fit[c, k] + large_alphabet(starts[c + 1] - 1 - starts[c], sizes[c, k])
    return LevelCosts(sizes, fit, code)


@kernel
def find_moments(statistics: Floats, seen: int, steps: Floats, full: bool) -> Moments:
    d, n_components = len(steps), statistics.shape[1]
    shape = (d, n_components)
    sizes, means, squares = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    # This covers single-precision error in directions where the rows have no spread.
    margin = 1 + 1e-5 if full else 1.0
    for i in range(d):
        entry = seen + 2 * d + (i * (i + 3) // 2 if full else i)
        for k in range(n_components):
            size, total = max(statistics[seen + i, k], 1e-9), statistics[seen + d + i, k]
            scatter = max(statistics[entry, k] - total * total / size, 0.0)
            sizes[i, k], means[i, k] = size, total / size
            squares[i, k] = margin * scatter + size * steps[i] * steps[i] / 12
    return Moments(sizes, means, squares)


@kernel
def cost_gaussians(
    statistics: Floats, seen: int, full: bool, moments: Moments, typical: Floats
) -> GaussianCosts:
    """Marginal likelihoods, under a prior about the `typical` variances."""
    sizes, means, squares = moments
    d, n_components = sizes.shape
    shape, side = (1 if full else d, n_components), d if full else 0
    located, free, pooled = np.zeros(shape), np.zeros(shape), np.zeros(shape[0])
    freedom = 0.0
    for i in range(d):
        scatter = freedom = 0.0
        for k in range(n_components):
            located[0 if full else i, k] += mean_cost(sizes[i, k], means[i, k], typical[i])
            own = max(sizes[i, k] - 1, 0.0)
            scatter, freedom = scatter + squares[i, k], freedom + own
            if not full:
                free[i, k] = spread_cost(squares[i, k], own, typical[i], 0, 1)
        if not full:
            pooled[i] = spread_cost(scatter, freedom, typical[i], 0, 1)
    if side:
        matrix, together = np.zeros((side, side)), np.zeros((side, side))
        for k in range(n_components):
            for i in range(d):
                line = seen + 2 * d + i * (i + 1) // 2
                for j in range(i + 1):
                    product = statistics[line + j, k] - sizes[i, k] * means[i, k] * means[j, k]
                    matrix[i, j] = squares[i, k] if i == j else product
                    together[i, j] += matrix[i, j]
            free[0, k] = scatter_cost(matrix, max(sizes[0, k] - 1, 0.0), typical)
        pooled[0] = scatter_cost(together, freedom, typical)
    return GaussianCosts(located, free, pooled)


@kernel
def choose_families(costs: Floats, families: Ints) -> float:
    """Each row's cheapest family, counting the code that names them: a rare one must earn more."""
    n_columns, n_families = costs.shape
    least, chosen = np.inf, np.zeros(n_columns, np.int64)
    naming, tally, offered = np.zeros(n_families), np.zeros(n_families), np.zeros(n_families)
    for leaning in (0.0, LEANING):
        for family in range(n_families):
            naming[family] = leaning * (family == 0)
        for _ in range(3):
            tally.fill(0.0)
            for c in range(n_columns):
                chosen[c] = 0
                for family in range(n_families):
                    if costs[c, family] + naming[family] < costs[c, chosen[c]] + naming[chosen[c]]:
                        chosen[c] = family
                tally[chosen[c]] += 1
            for family in range(n_families):
                naming[family] = -math.log(tally[family] + 0.5)
        length, n_offered = 0.0, 0
        for family in range(n_families):
            is_offered = False
            for c in range(n_columns):
                is_offered |= costs[c, family] < np.inf
                length += costs[c, family] if chosen[c] == family else 0.0
            offered[n_offered] = tally[family]
            n_offered += is_offered
        length += nml_cost(offered[:n_offered])
        if length < least:
            least = length
            for c in range(n_columns):
                families[c] = chosen[c]
    return least
