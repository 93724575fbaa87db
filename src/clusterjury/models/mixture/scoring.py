"""The code length of a soft fit, from its statistics, in nats.

The rows are coded given their memberships, the memberships are coded, and their entropy is
refunded ("bits back"), since any draw of them would have served. Coded columns pay factorized NML
regrets, and Gaussian ones their marginal likelihood. Each column takes the cheapest family, so
one that does not differ between components costs no more than in a single population.
"""

from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria.multinomial import large_alphabet, nml_cost
from clusterjury.models.mixture.costs import (
    LevelCosts,
    Moments,
    choose_families,
    cost_gaussians,
    cost_levels,
    find_moments,
)
from clusterjury.models.mixture.em import Fit, Form, estimate
from clusterjury.models.mixture.layout import ENTROPY, SIZE, Layout
from clusterjury.models.mixture.maximization import FREE, SHARED, SHIFTED
from clusterjury.runtime.arrays import Floats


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
