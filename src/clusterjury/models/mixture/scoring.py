"""Code lengths of mixtures, in nats, from their [entry, component] statistics."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria.gaussian import mean_cost, scatter_cost, spread_cost
from clusterjury.criteria.multinomial import large_alphabet, nml_cost, x_log_x
from clusterjury.models.mixture.design import ENTROPY, SIZE, Layout
from clusterjury.models.mixture.em import Fit, Form, estimate
from clusterjury.models.mixture.maximization import FREE, SHARED, SHIFTED
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel

# What each column of each component costs, in nats, from [entry, component] statistics.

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


# The code length of a soft fit, from its statistics, in nats.
#
# The rows are coded given their memberships, the memberships are coded, and their entropy is
# refunded ("bits back"), since any draw of them would have served. Coded columns pay factorized NML
# regrets, and Gaussian ones their marginal likelihood. Each column takes the cheapest family, so
# one that does not differ between components costs no more than in a single population.


def level_costs(layout: Layout, statistics: Floats) -> LevelCosts:
    return cost_levels(np.ascontiguousarray(statistics), layout.starts)


def moments_of(layout: Layout, statistics: Floats, full: bool) -> Moments:
    return find_moments(np.ascontiguousarray(statistics), layout.seen, layout.steps, full)


def gaussian_costs(layout: Layout, statistics: Floats, full: bool) -> tuple[Floats, Floats]:
    """With a pooled and with a free spread: by column, or one for all columns if full."""
    statistics = np.ascontiguousarray(statistics)
    sizes, _, squares = moments = moments_of(layout, statistics, full)
    freedom = np.maximum(np.maximum(sizes - 1, 0).sum(axis=1), 1)
    typical = np.maximum(squares.sum(axis=1) / freedom, layout.floors)
    located, free, pooled = cost_gaussians(statistics, layout.seen, full, moments, typical)
    precision = sizes.sum(axis=1) * layout.log_steps
    both = located.sum(axis=1) - (precision.sum() if full else precision)
    return both + pooled, both + free.sum(axis=1)


def _shift_costs(layout: Layout, form: Form, statistics: Floats, sizes: Floats) -> Floats:
    """The ordered model pays for one set of levels and for one slope in each further component."""
    families = np.append(np.where(layout.ordered, SHIFTED, FREE), form.families[layout.n_coded :])
    chances = estimate(layout, replace(form, families=families), statistics)[layout.levels]
    everyone = sizes.sum(axis=1)
    slopes = large_alphabet(2, sizes).sum(axis=1) - large_alphabet(2, everyone)
    # A slope over many levels can be told apart more finely than one over two.
    slopes += (sizes.shape[1] - 1) / 2 * np.log((layout.arities + 1) / 3)
    fit = -layout.by_column(statistics[layout.levels] * chances).sum(axis=1)
    return np.where(layout.ordered, fit + large_alphabet(layout.arities, everyone) + slopes, np.inf)


def column_costs(layout: Layout, form: Form, statistics: Floats) -> Floats:
    """[column, family]. Under full covariances the Gaussian columns are left out."""
    pooled = statistics.sum(axis=1, keepdims=True)
    costs = np.full((layout.n_coded + (0 if form.full else layout.d), 3), np.inf)
    coded, gaussian = costs[: layout.n_coded], costs[layout.n_coded :]
    if len(coded):
        sizes, _, code = level_costs(layout, statistics)
        coded[:, SHARED], coded[:, FREE] = level_costs(layout, pooled).code[:, 0], code.sum(axis=1)
        if layout.ordered.any():
            coded[:, SHIFTED] = _shift_costs(layout, form, statistics, sizes)
    if len(gaussian):
        gaussian[:, SHARED] = gaussian_costs(layout, pooled, False)[0]
        gaussian[:, SHIFTED], gaussian[:, FREE] = gaussian_costs(layout, statistics, False)
    return costs


def shortest_code(layout: Layout, fit: Fit) -> tuple[float, Form]:
    """The code length under the best family for each column, and the form with those families."""
    form, statistics = fit.form, np.ascontiguousarray(fit.statistics)
    length = nml_cost(statistics[SIZE]) - statistics[ENTROPY].sum()
    costs, families = column_costs(layout, form, statistics), form.families.copy()
    if fit.k == 1:
        length += costs[:, FREE].sum()
    elif len(costs):
        length += choose_families(costs, families)
    if form.full and layout.d:
        length += gaussian_costs(layout, statistics, True)[form.covariance == "full"][0]
    return float(length), Form(form.covariance, families, form.prior)


def component_costs(layout: Layout, statistics: Floats, full: bool, typical: Floats) -> Floats:
    """Each component's own code, to rank splits and merges. `typical` comes from the parent fit."""
    statistics = np.ascontiguousarray(statistics)
    costs = -xlogy(statistics[SIZE], statistics[SIZE])
    if layout.n_coded:
        costs += level_costs(layout, statistics).code.sum(axis=0)
    if layout.d:
        moments = moments_of(layout, statistics, full)
        located, free, _ = cost_gaussians(statistics, layout.seen, full, moments, typical)
        costs += (located + free).sum(axis=0)
    return costs


def typical_variances(layout: Layout, fit: Fit) -> Floats:
    """The variance of each Gaussian column within components."""
    moments = moments_of(layout, fit.statistics, fit.form.full)
    return moments.squares.sum(axis=1) / moments.sizes.sum(axis=1)


def bic(layout: Layout, fit: Fit) -> float:
    """Half of Schwarz's criterion, which makes it a code length."""
    penalty = fit.form.n_parameters(layout, fit.k) / 2 * np.log(max(fit.sizes.sum(), 1))
    return float(penalty - fit.log_likelihood)
