"""Everything that is estimated from one fit of latent classes, with intervals.

The information gives intervals that hold on large samples. Where the classes of a small one
overlap, the likelihood is far from normal, so all three steps are bootstrapped as well and each
interval reaches as far as either.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterjury.data.equal_rows import group_equal_rows
from clusterjury.data.table import Table
from clusterjury.models.mixture.em import run
from clusterjury.models.mixture.prior import Prior
from clusterjury.models.survey.assignment import Assignment
from clusterjury.models.survey.classes import matched
from clusterjury.models.survey.covariates import covariate_effects
from clusterjury.models.survey.estimates import Estimate, Relations
from clusterjury.models.survey.information import Information
from clusterjury.models.survey.outcomes import outcome_means
from clusterjury.models.survey.profiles import class_profiles, class_shares
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import spread_map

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
