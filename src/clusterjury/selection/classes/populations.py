"""Whether some components of a mixture are groups, or only slices of one smooth population."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit, Form, labels_of, posterior, run
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import EVERY_K, Chain
from clusterjury.models.traits.copula import Population, flatness, one_population
from clusterjury.models.traits.margins import shape_saving
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator

NEAR_TIE = 15.0  # Nats.
SCALE_ALLOWANCE, ALLOWANCE_PER_TRADE = 0.04, 0.55
"""Shares of a trait's saving. Skewed traits gave slices under half the share that they trade."""
MISFIT = 0.005  # Nats a row. No population is exactly the model, so enough rows would split any.
TOUCHING = 0.02  # Slices of one population trade at least this share of the smaller one's rows.
MIXED_UP = 0.1  # Groups that are confused less often than this can be told apart.
SIMULATED_ROWS = 4000
LEAD_DRAWS, FLATNESS_DRAWS = 6, 24
LEAST_FLATNESS = 0.2  # A sixth of the way from a bell to a uniform spread.


def overlaps(design: Design, fit: Fit, groups: Ints) -> Floats:
    """[cluster, cluster]: the share of the smaller one's rows that two clusters trade."""
    chances = posterior(design, fit)[0] @ np.eye(groups.max() + 1)[groups]
    traded = (chances.T * design.weights) @ chances
    sizes = np.maximum(traded.sum(axis=0), 1e-9)
    np.fill_diagonal(traded, -1)
    return traded / np.minimum.outer(sizes, sizes)


def _lead(design: Design, fit: Fit) -> tuple[float, Population]:
    population = one_population(design, fit.statistics, fit.form.full)
    return population.cost - shortest_code(design.layout, fit)[0], population


def _hear(design: Design, fit: Fit) -> tuple[float, Population, bool]:
    """The lead, its rival, and whether the components form a chain along a single trait."""
    lead, population = _lead(design, fit)
    traded = overlaps(design, fit, np.arange(fit.k)).max(axis=1)
    one_scale = population.loadings.shape[1] == 1 and bool(traded.min() > TOUCHING)
    if one_scale and fit.k > 2:
        # A chain of slices gains a little wherever a scale is not exactly normal.
        lead -= max(SCALE_ALLOWANCE, ALLOWANCE_PER_TRADE * traded.mean()) * population.saving
    return lead, population, one_scale


def _gap_between(design: Design, fit: Fit) -> bool:
    """Whether two components trade no rows, and would stay apart without their best column.

    On few rows a steep trait can mimic two clean patterns, but slices of a trait always touch.
    """
    layout = design.layout
    if fit.k != 2 or overlaps(design, fit, np.arange(2)).max() > TOUCHING / 4:
        return False
    alike = layout.by_column(np.exp(fit.estimates[layout.levels].mean(axis=1)))
    # The product of Bhattacharyya's coefficients is at least twice the chance of a mix-up.
    return bool(np.prod(np.sort(alike)[1:]) < 2 * MIXED_UP)


def _best_mixture(design: Design, form: Form, max_k: int, seed: int) -> Fit:
    chain = Chain(design, Form.free(design.layout, form.covariance), seed, restarts=1)
    while chain.step_up(2, max_k):
        pass
    return min((chain.found[k] for k in chain.found if k > 1), key=lambda each: each.cost).fit


def _leads_beyond_chance(design: Design, fit: Fit, seed: int) -> bool:
    """Compare the mixture's lead with its leads on tables drawn from the smooth population.

    Real data is never exactly that model, so the lead must also be nearer to a tie than to the
    usual deficit: enough rows would otherwise reject any population.
    """
    max_k = min(fit.k, EVERY_K)
    if fit.k > max_k:
        fit = _best_mixture(design, fit.form, max_k, seed)
    lead, population = _lead(design, fit)
    chance: list[float] = []
    for draw in range(LEAD_DRAWS):
        table = population.draw(design, generator(seed, "population", draw))
        rival = _best_mixture(table, fit.form, max_k, derive(seed, "rival", draw))
        chance.append(_lead(table, rival)[0])
        usual = float(np.mean(chance))
        if lead < max(chance) or lead < 0.75 * usual - NEAR_TIE:
            return False
        if draw and lead > max(usual / 2, max(chance) + 2 * NEAR_TIE):
            return True
    return lead > max(usual / 2, usual + 2.5 * float(np.std(chance, ddof=1)))


def _flat_beyond_chance(design: Design, fit: Fit, population: Population, seed: int) -> bool:
    """Whether the leading trait is two deviations flatter than in tables drawn from the population.

    Groups whose columns also depend on each other can lose on code length and still show here.
    """
    seen = flatness(design, fit.statistics)
    chance: list[float] = []
    for draw in range(FLATNESS_DRAWS):
        table = population.draw(design, generator(seed, "flatness", draw))
        chance.append(flatness(table, fit.statistics))
        if draw >= 2 and seen < np.mean(chance) + LEAST_FLATNESS / 2:
            return False
    return seen > np.mean(chance) + max(LEAST_FLATNESS, 2 * float(np.std(chance, ddof=1)))


@dataclass
class Jury:
    """Weighs sets of one fit's components against smooth populations, each set once."""

    design: Design
    fit: Fit
    seed: int
    leads: dict[tuple[int, ...], float] = field(default_factory=dict)
    savings: dict[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.labels = labels_of(self.design, self.fit)

    @property
    def decisive(self) -> float:
        """A lead beyond chance. Each column gives a mixture a little more room to fit noise."""
        return 2 * NEAR_TIE + 2 * len(self.fit.form.families)

    def _shape_saving(self, component: int) -> float:
        """One population may take any single-peaked margins, so in fairness may each component."""
        if self.design.layout.d and component not in self.savings:
            rows = self.design.reweighted(self._weights[:, component])
            columns = zip(rows.numbers.T, rows.layout.steps, strict=True)
            self.savings[component] = sum(shape_saving(x, rows.weights, s) for x, s in columns)
        return self.savings.get(component, 0.0)

    @cached_property
    def _weights(self) -> Floats:
        """[row, component]. Hard labels would cut off the components' tails."""
        chances = posterior(self.design, self.fit)[0]
        return chances * (chances > 1e-3) * self.design.weights[:, None]

    def lead(self, components: Ints) -> float:
        """Nats by which these components code their rows better than one population does."""
        key = tuple(components.tolist())
        if len(key) > 1 and key not in self.leads:
            rows = self.design.take(np.flatnonzero(np.isin(self.labels, components)))
            if rows.n_rows < 2 or rows.size < 4:
                return -NEAR_TIE
            fit = run(rows, self.fit.form, self.fit.statistics[:, components], 0.5, 10)
            lead = np.inf if _gap_between(rows, fit) else _hear(rows, fit)[0]
            lead -= MISFIT * rows.size
            if lead < self.decisive:
                lead += sum(map(self._shape_saving, key))
            self.leads[key] = lead
        return self.leads.get(key, 0.0)

    def finds_groups(self) -> bool:
        """Whether the rows are more than one population."""
        rows, fit = self.design, self.fit
        if fit.k == 1:
            return False
        lead, population, one_scale = _hear(rows, fit)
        self.leads[tuple(range(fit.k))] = lead
        if lead > self.decisive:
            return True
        # Where one trait wins clearly, the rows are levels of one scale, however those are spread.
        # Several traits can win merely by modelling dependence inside groups.
        if one_scale and lead < -NEAR_TIE:
            return False
        if rows.size > SIMULATED_ROWS:
            rows = rows.thinned(SIMULATED_ROWS / rows.size, generator(self.seed, "thinning"))
            fit = _best_mixture(rows, fit.form, min(fit.k, EVERY_K), self.seed)
        several = population.loadings.shape[1] > 1
        flat = several and _flat_beyond_chance(rows, fit, population, self.seed)
        return flat or _leads_beyond_chance(rows, fit, self.seed)
