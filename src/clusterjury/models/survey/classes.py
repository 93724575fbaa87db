"""Fit latent classes by maximum likelihood, from many starts."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from clusterjury.data.table import Table, group_equal_rows
from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import Design, Layout
from clusterjury.models.mixture.em import Fit, Form, posterior, run, transfer
from clusterjury.models.mixture.likelihood import Best, Multistart
from clusterjury.models.mixture.maximization import NO_PRIOR, SHIFTED, Prior
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.survey.estimates import Estimate, Relations
from clusterjury.models.survey.information import Information, class_profiles, class_shares
from clusterjury.models.survey.three_step import Assignment, covariate_effects, outcome_means
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import spread_map

Variances = Literal["free", "equal"]

SEARCH_ROWS = 10_000
COLLAPSED = 1e12
_SAME = 0.05


def form_of(layout: Layout, variances: Variances, ordinal: bool = False) -> Form:
    """Columns are independent within a class. A class only tilts the levels of an ordinal one."""
    form = Form.free(layout, "diagonal", NO_PRIOR)
    if variances == "equal":
        form.families[layout.n_coded :] = SHIFTED
    form.families[: layout.n_coded][layout.ordered & ordinal] = SHIFTED
    return form


def _cost(layout: Layout, fit: Fit) -> tuple[float, Form]:
    """A class whose variance has collapsed is no solution while there are others."""
    return COLLAPSED * (fit.floored > 0) - fit.log_likelihood, fit.form


def search_for(
    design: Design, form: Form, seed: int, starts: int, tolerance: float = 0.0
) -> Multistart:
    return Multistart(design, form, seed, _cost, tolerance, sample_rows=SEARCH_ROWS, starts=starts)


def with_one_more(design: Design, fit: Fit, seed: int) -> tuple[Floats, ...]:
    """Starts that split one class of `fit`: each of the two that gain the most."""
    pairs, gains = moves.halves(design, fit, fit.form, generator(seed, "split", fit.k))
    splits = (moves.split(fit, pairs, np.array([at])) for at in np.argsort(-gains)[:2])
    return tuple(moves.softened(design.layout, start) for start in splits)


def bettered(search: Multistart, fewer: Best, more: Fit) -> Best:
    """`fewer`, or the fit that a merge of two classes of `more` leads to, if that is likelier."""
    if fewer.fit.k == 1:
        return fewer
    layout = search.design.layout
    fit = search.finish(moves.softened(layout, moves.merged(layout, more)))
    return Best(fit, 1) if search.cost(fit) < search.cost(fewer.fit) - _SAME else fewer


def matched(design: Design, fit: Fit, chances: Floats) -> Fit:
    """With its classes numbered as those of the [row, class] `chances` that they overlap most."""
    from scipy.optimize import linear_sum_assignment

    overlap = (chances.T * design.weights) @ posterior(design, fit)[0]
    return reordered(fit, linear_sum_assignment(overlap, maximize=True)[1])


def reordered(fit: Fit, order: Floats) -> Fit:
    return replace(
        fit,
        estimates=fit.estimates.take(order, axis=1),
        statistics=fit.statistics.take(order, axis=1),
    )


# The parametric bootstrap test of k - 1 classes against k (McLachlan, 1987).

ENOUGH_EXCEEDING = 10
STARTS, TOLERANCE = 4, 0.05
ROUGH_STEPS, ROUGH_TOLERANCE = 10, 1.0
MARGIN = 20.0  # Nats.


def simulate(design: Design, fit: Fit, random: np.random.Generator) -> Design:
    """As many observations as the design has, with the same gaps, drawn from the fit."""
    layout, model = design.layout, MixtureModel.of(design.layout, fit)
    drawn = design.take(np.repeat(np.arange(design.n_rows), np.rint(design.weights).astype(int)))
    floored = replace(model, covariances=np.maximum(model.covariances, layout.floors))
    levels, numbers = floored.draw(drawn.n_rows, random)
    is_gap = drawn.slots == layout.starts[1:] - 1
    drawn.slots[:] = np.where(is_gap, drawn.slots, layout.starts[:-1] + levels)
    numbers[np.isnan(drawn.numbers)] = np.nan
    first, place = group_equal_rows(drawn.slots.astype(np.uint32), numbers)
    drawn = replace(drawn, numbers=numbers.astype(np.float32)).take(first)
    return replace(drawn, weights=np.bincount(place).astype(float))


def likelihoods(design: Design, form: Form, k: int, seed: int) -> tuple[float, float]:
    """The log-likelihoods of k - 1 classes and of k."""
    search = search_for(design, form, seed, STARTS, TOLERANCE)
    fewer = search.run(k - 1)
    more = search.run(k, with_one_more(design, fewer.fit, seed)).fit
    return bettered(search, fewer, more).fit.log_likelihood, more.log_likelihood


def gain_ceiling(drawn: Design, truth: Fit, seed: int) -> float:
    """Well above what one more class adds to a draw's log-likelihood, at a tenth of the work."""
    fewer = transfer(drawn, truth, ROUGH_TOLERANCE, ROUGH_STEPS)
    start = with_one_more(drawn, fewer, seed)[0]
    more = run(drawn, fewer.form, start, ROUGH_TOLERANCE, ROUGH_STEPS)
    return 2 * max(more.log_likelihood - fewer.log_likelihood, 0) + MARGIN


def ratio_test(design: Design, fewer: Fit, draws: int, seed: int) -> float:
    """The p-value of one more class than `fewer` has.

    The data and the draws are searched with the same effort, since a better search of the data
    alone would make the p-value too small. Drawing stops once the p-value is plainly large
    (Besag and Clifford, 1991). A draw whose rough fit falls far short is not searched.
    """
    k = fewer.k + 1
    low, high = likelihoods(design, fewer.form, k, seed)
    surely = high - max(low, fewer.log_likelihood)  # A poor search at k - 1 would overstate it.

    def exceeds(draw: int) -> bool:
        drawn = simulate(design, fewer, generator(seed, "draw", k, draw))
        own_seed = derive(seed, "refit", draw)
        if surely > MARGIN and gain_ceiling(drawn, fewer, own_seed) < surely:
            return False
        before, after = likelihoods(drawn, fewer.form, k, own_seed)
        return after - before >= high - low

    outcomes: list[bool] = []
    while len(outcomes) < draws and sum(outcomes) < ENOUGH_EXCEEDING:
        batch = range(len(outcomes), min(draws, 2 * len(outcomes) + 12))
        outcomes += spread_map(exceeds, batch, f"Testing {k - 1} classes against {k}")
    exceeding = np.flatnonzero(outcomes)
    if len(exceeding) >= ENOUGH_EXCEEDING:
        return ENOUGH_EXCEEDING / float(exceeding[ENOUGH_EXCEEDING - 1] + 1)
    return (len(exceeding) + 1) / (draws + 1)


# Everything that is estimated from one fit of latent classes, with intervals.
#
# The information gives intervals that hold on large samples. Where the classes of a small one
# overlap, the likelihood is far from normal, so all three steps are bootstrapped as well and each
# interval reaches as far as either.

RESAMPLES = 79  # The second lowest and highest of these are the 2.5% and 97.5% points.
MOST_RESAMPLED_ROWS, CLEAR_ENTROPY = 5000, 0.9
CAUTION = Prior(share_rows=3.0, level_rows=3.0)
"""Maximum likelihood overstates how far small classes differ, and so would every resample."""


class Tables(NamedTuple):
    """The same rows of each."""

    items: Table
    covariates: Table | None
    outcomes: Table | None


class Findings(NamedTuple):
    assignment: Assignment
    shares: list[Estimate]
    profiles: list[Estimate]
    effects: Relations
    means: Relations
    notes: list[str]

    @property
    def estimates(self) -> list[list[Estimate]]:
        return [self.shares, self.profiles, self.effects.estimates, self.means.estimates]


def findings_of(information: Information, tables: Tables, seed: int) -> Findings:
    found = _estimated(information, tables)
    is_small = information.design.size <= MOST_RESAMPLED_ROWS
    if is_small and (information.entropy or 1) < CLEAR_ENTROPY and information.inverse is not None:
        resample = partial(_resampled, information, tables, _kinds_of_rows(tables), seed)
        resamples = spread_map(resample, range(RESAMPLES), "Resampling for intervals")
        for estimates, *others in zip(found.estimates, *resamples, strict=True):
            estimates[:] = _widened(estimates, others)
    return found


def _estimated(information: Information, tables: Tables) -> Findings:
    assignment, (items, covariates, outcomes) = Assignment.of(information), tables
    effects, means, notes = Relations([], [], []), Relations([], [], []), list[str]()
    if covariates is not None or outcomes is not None:
        if information.fit.k == 1 or np.linalg.cond(assignment.errors) > 1e3:
            notes.append("Covariates and outcomes need classes that can be told apart.")
        else:
            effects = effects if covariates is None else covariate_effects(assignment, covariates)
            means = means if outcomes is None else outcome_means(assignment, outcomes)
            notes += [*effects.notes, *means.notes]
            if (information.entropy or 0) < 0.6:
                notes.append(
                    "With entropy under 0.6, three-step estimates tend to understate differences."
                )
    shares, profiles = class_shares(information), class_profiles(information, items.schema)
    return Findings(assignment, shares, profiles, effects, means, notes)


def _kinds_of_rows(tables: Tables) -> Ints:
    """Rows alike in every way share a number, so that they are resampled as one repeated row."""
    given = [table for table in tables if table is not None]
    each_weight = (tables.items.weights / tables.items.frequencies).astype(np.float32)
    numbers = np.column_stack([each_weight.astype(float), *(table.numbers for table in given)])
    return group_equal_rows(np.hstack([table.codes for table in given]), numbers)[1]


def _resampled(
    information: Information, tables: Tables, kinds: Ints, seed: int, draw: int
) -> list[list[Estimate]]:
    """The estimates under one draw of Rubin's Bayesian bootstrap."""
    repeats, fit = np.bincount(kinds, tables.items.frequencies), information.fit
    factors = generator(seed, "intervals", draw).gamma(repeats) / repeats
    weights = tables.items.weights * factors[kinds]
    design = replace(information.design, weights=weights)
    refit = run(design, replace(fit.form, prior=CAUTION), fit.statistics, 0.01, 500)
    again = Information(design, matched(design, refit, information.posterior), None)
    reweighted = (None if each is None else each.reweighted(weights) for each in tables[1:])
    return _estimated(again, Tables(tables.items, *reweighted)).estimates


def _widened(estimates: list[Estimate], resamples: list[list[Estimate]]) -> list[Estimate]:
    values = defaultdict(list)
    for each in (each for resample in resamples for each in resample):
        values[each.column, each.level, each.group].append(each.value)

    def widened(estimate: Estimate) -> Estimate:
        seen = sorted(values[estimate.column, estimate.level, estimate.group])
        if estimate.low is None or estimate.high is None or len(seen) < 2:
            return estimate
        return replace(estimate, low=min(estimate.low, seen[1]), high=max(estimate.high, seen[-2]))

    return list(map(widened, estimates))
