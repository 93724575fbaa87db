"""The code length of a soft fit, from its statistics, in nats.

The rows are coded given their memberships, the memberships are coded, and their entropy is
refunded ("bits back"), since any draw of them would have served. Coded columns pay factorized NML
regrets, and Gaussian ones their marginal likelihood. Each column takes the cheapest family, so
one that does not differ between components costs no more than in a single population.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria.gaussian import mean_cost, scatter_cost
from clusterjury.criteria.multinomial import large_alphabet, nml_cost
from clusterjury.models.mixture.em import Fit, Form, estimate
from clusterjury.models.mixture.layout import ENTROPY, SIZE, Layout
from clusterjury.models.mixture.maximization import FREE, SHARED, SHIFTED
from clusterjury.runtime.arrays import Floats, Ints


class Moments(NamedTuple):
    sizes: Floats
    """[component, column]"""
    means: Floats
    """[component, column]"""
    scatter: Floats
    """[component, column, column] if full, else [component, column, 1, 1]."""
    squares: Floats
    """[component, column]: the scatter's diagonal."""


def moments_of(layout: Layout, statistics: Floats, full: bool) -> Moments:
    """With the variance of rounding added, so that tied values cannot buy a short code."""
    sizes, sums, products = (part.T for part in layout.gaussian(statistics))
    sizes = np.maximum(sizes, 1e-9)
    means, rounding = sums / sizes, sizes * layout.steps**2 / 12
    if not full:
        squares = np.maximum(products - sums * means, 0) + rounding
        return Moments(sizes, means, squares[..., None, None], squares)
    scatter = products[:, layout.triangle] - sums[:, :, None] * means[:, None, :]
    diagonal = np.arange(layout.d)
    # The last term covers single-precision error in directions where the rows have no spread.
    squares = np.maximum(scatter[:, diagonal, diagonal], 0) * (1 + 1e-5) + rounding
    scatter[:, diagonal, diagonal] = squares
    return Moments(sizes, means, scatter, squares)


def gaussian_costs(layout: Layout, statistics: Floats, full: bool) -> tuple[Floats, Floats]:
    """With a pooled and with a free spread: by column, or for all columns at once if full."""
    sizes, means, scatter, squares = moments_of(layout, statistics, full)
    freedom = np.maximum(sizes - 1, 0)
    typical = np.maximum(squares.sum(axis=0) / np.maximum(freedom.sum(axis=0), 1), layout.floors)
    located = mean_cost(sizes, means, typical) - sizes * np.log(layout.steps)
    if full:
        located, freedom = located.sum(axis=1), freedom[:, 0]
    else:
        typical = typical[:, None]
    pooled = scatter_cost(scatter.sum(axis=0), freedom.sum(axis=0), typical)
    free = scatter_cost(scatter, freedom, typical).sum(axis=0)
    return pooled + located.sum(axis=0), free + located.sum(axis=0)


def level_fit(layout: Layout, statistics: Floats) -> tuple[Floats, Floats]:
    """[coded column, component]: the observed weight, and its best negative log-likelihood."""
    counts = statistics[layout.levels]
    sizes = layout.by_column(counts)
    return sizes, xlogy(sizes, sizes) - layout.by_column(xlogy(counts, counts))


def level_costs(layout: Layout, statistics: Floats) -> Floats:
    sizes, fit = level_fit(layout, statistics)
    return (fit + large_alphabet(layout.arities[:, None], sizes)).sum(axis=1)


def _shift_costs(layout: Layout, form: Form, statistics: Floats) -> Floats:
    """The ordered model pays for one set of levels and for one slope in each further component."""
    families = np.append(np.where(layout.ordered, SHIFTED, FREE), form.families[layout.n_coded :])
    chances = estimate(layout, replace(form, families=families), statistics)[layout.levels]
    counts = statistics[layout.levels]
    sizes = layout.by_column(counts)
    everyone = sizes.sum(axis=1)
    slopes = large_alphabet(2, sizes).sum(axis=1) - large_alphabet(2, everyone)
    # A slope over many levels can be told apart more finely than one over two.
    slopes += (sizes.shape[1] - 1) / 2 * np.log((layout.arities + 1) / 3)
    fit = -layout.by_column(counts * chances).sum(axis=1)
    return np.where(layout.ordered, fit + large_alphabet(layout.arities, everyone) + slopes, np.inf)


def column_costs(layout: Layout, form: Form, statistics: Floats) -> Floats:
    """[column, family]. Under full covariances the Gaussian columns are left out."""
    pooled = statistics.sum(axis=1, keepdims=True)
    costs = np.full((layout.n_coded + (0 if form.full else layout.d), 3), np.inf)
    coded, gaussian = costs[: layout.n_coded], costs[layout.n_coded :]
    if len(coded):
        coded[:, SHARED] = level_costs(layout, pooled)
        coded[:, FREE] = level_costs(layout, statistics)
        if layout.ordered.any():
            coded[:, SHIFTED] = _shift_costs(layout, form, statistics)
    if len(gaussian):
        gaussian[:, SHARED] = gaussian_costs(layout, pooled, False)[0]
        gaussian[:, SHIFTED], gaussian[:, FREE] = gaussian_costs(layout, statistics, False)
    return costs


def _choose_families(costs: Floats) -> tuple[Ints, float]:
    """The cheapest families, counting the code that names them: a rare one must earn more."""
    offered = np.isfinite(costs).any(axis=0)
    options = []
    for start in (np.zeros(3), np.array([5.0, 0, 0])):
        naming = start
        for _ in range(3):
            families = (costs + naming).argmin(axis=1)
            tally = np.bincount(families, minlength=3).astype(float)
            naming = -np.log(tally + 0.5)
        chosen = np.take_along_axis(costs, families[:, None], axis=1).sum()
        options.append((families, float(chosen) + nml_cost(tally[offered])))
    return min(options, key=lambda option: option[1])


def shortest_code(layout: Layout, fit: Fit) -> tuple[float, Form]:
    """The code length under the best family for each column, and the form with those families."""
    form, statistics = fit.form, fit.statistics
    length = nml_cost(statistics[SIZE]) - statistics[ENTROPY].sum()
    costs, families = column_costs(layout, form, statistics), form.families.copy()
    if fit.k == 1:
        length += costs[:, FREE].sum()
    elif len(costs):
        families[: len(costs)], chosen = _choose_families(costs)
        length += chosen
    if form.full and layout.d:
        length += gaussian_costs(layout, statistics, True)[form.covariance == "full"]
    return float(length), replace(form, families=families)


def component_costs(layout: Layout, statistics: Floats, full: bool, typical: Floats) -> Floats:
    """Each component's own code, to rank splits and merges. `typical` comes from the parent fit."""
    sizes = statistics[SIZE]
    costs = -xlogy(sizes, sizes)
    if layout.n_coded:
        seen, fit = level_fit(layout, statistics)
        costs += (fit + large_alphabet(layout.arities[:, None], seen)).sum(axis=0)
    if layout.d:
        seen, means, scatter, _ = moments_of(layout, statistics, full)
        freedom = np.maximum(seen - 1, 0)
        costs += mean_cost(seen, means, typical).sum(axis=1)
        if full:
            costs += scatter_cost(scatter, freedom[:, 0], typical)
        else:
            costs += scatter_cost(scatter, freedom, typical[:, None]).sum(axis=1)
    return costs


def typical_variances(layout: Layout, fit: Fit) -> Floats:
    """The variance of each Gaussian column within components."""
    moments = moments_of(layout, fit.statistics, fit.form.full)
    return moments.squares.sum(axis=0) / moments.sizes.sum(axis=0)


def bic(layout: Layout, fit: Fit) -> float:
    """Half of Schwarz's criterion, which makes it a code length."""
    penalty = fit.form.n_parameters(layout, fit.k) / 2 * np.log(max(fit.sizes.sum(), 1))
    return float(penalty - fit.log_likelihood)
