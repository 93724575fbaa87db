"""From a table to the record of a latent class analysis."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import get_args

import numpy as np
from scipy.special import chdtrc

from clusterjury.data.cells import abridged, quoted
from clusterjury.data.table import Table
from clusterjury.evidence.columns import LARGE, MOST_LEVELS, Residual, bivariate_residuals
from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import Design, design_of, log_jacobian
from clusterjury.models.mixture.em import Fit, statistics_of
from clusterjury.models.mixture.encoding import plain_encoding
from clusterjury.models.mixture.likelihood import Best
from clusterjury.models.mixture.scoring import bic
from clusterjury.models.survey.classes import (
    Tables,
    Variances,
    bettered,
    findings_of,
    form_of,
    matched,
    ratio_test,
    reordered,
    search_for,
    with_one_more,
)
from clusterjury.models.survey.information import MAX_PARAMETERS, Information
from clusterjury.records.survey import FitRow, SurveyRecord
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError, one_of
from clusterjury.selection.request import Request

STARTS = 24
USUAL_MAX_K, MAX_K = 10, 50
MAX_TESTED_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Analysis:
    table: Table
    """Rows that have a value and a weight."""
    request: Request
    variances: Variances = "free"
    ordinal: bool = False
    bootstrap: int = 0
    compare: bool = True
    """Whether to fit other numbers of classes beside a given one."""
    clusters: Ints | None = None
    """Labels to start from, and to number the classes by."""

    def __post_init__(self) -> None:
        one_of("variances", self.variances, get_args(Variances))
        if not isinstance(self.bootstrap, int | np.integer) or self.bootstrap < 0:
            raise InputError(f"bootstrap is {self.bootstrap!r}; give a number of draws, or 0.")
        if max(self.request.ks or [self.request.max_k or 1]) > MAX_K:
            raise InputError(f"A survey has at most {MAX_K} classes; give a smaller k.")

    def run(
        self, covariates: Table | None, outcomes: Table | None
    ) -> tuple[SurveyRecord, Fit, Design]:
        table, encoding = self.table, plain_encoding(self.table)
        design, merged = design_of(table, encoding), design_of(table.distinct()[0], encoding)
        ordered = tuple(compress(encoding.names, design.layout.ordered))
        if self.ordinal and not ordered:
            raise InputError(
                "ordinal needs an item with three ordered answers or more; list them in types."
            )
        fits = self._fit_each_k(merged)
        jacobian = float(table.weights @ log_jacobian(table, encoding))
        rows = [_fit_row(merged, best, jacobian) for best in fits.values()]
        allowed = [row for row in rows if self.request.allows(row.k)] or rows[-1:]
        chosen = min(allowed, key=lambda row: row.bic)
        rows, test_notes = self._test(merged, fits, rows)
        squared_weights = table.weights**2 / table.frequencies
        information = Information(
            design, self._numbered(design, fits[chosen.k].fit), squared_weights
        )
        assignment, shares, profiles, effects, means, found_notes = findings_of(
            information, Tables(table, covariates, outcomes), self.request.seed
        )
        notes = [*self._cautions(information, chosen, rows), *test_notes, *found_notes]
        residuals = bivariate_residuals(table, information.posterior)
        notes += _dependences(residuals)
        if self.clusters is not None:
            share = np.average(assignment.labels == self.clusters, weights=table.weights)
            notes.append(f"The most probable class is the cluster for {share:.0%} of the rows.")
        record = SurveyRecord(
            k=chosen.k,
            n=design.size,
            fits=tuple(rows),
            shares=tuple(shares),
            profiles=tuple(profiles),
            classification=tuple(map(tuple, assignment.errors.tolist())),
            covariates=tuple(effects.estimates),
            covariate_tests=tuple(effects.tests),
            outcomes=tuple(means.estimates),
            outcome_tests=tuple(means.tests),
            notes=tuple(notes),
            residuals=tuple(residuals or ()),
            n_rows=float(table.frequencies.sum()),
            is_effective=table.has_sampling_weights,
            ordinal=ordered if self.ordinal else (),
        )
        return record, information.fit, design

    def _fit_each_k(self, design: Design) -> dict[int, Best]:
        """Up to the k that was asked for and one more, or until BIC has risen twice."""
        request, form = self.request, form_of(design.layout, self.variances, bool(self.ordinal))
        search, ks = (
            search_for(design, form, request.seed, request.budget(STARTS)),
            request.ks or (),
        )
        last = request.max_k or (ks[-1] + (self.compare and len(ks) == 1) if ks else USUAL_MAX_K)
        last = min(max(last, request.min_k), design.n_rows)
        fits, criteria = dict[int, Best](), list[float]()
        for k in range(1 if self.compare else last, last + 1):
            given = with_one_more(design, fits[k - 1].fit, request.seed) if k - 1 in fits else ()
            if self.clusters is not None and self.clusters.max() == k - 1:
                rows = design_of(self.table, design.layout.encoding)
                given += (
                    moves.softened(design.layout, statistics_of(rows, form, self.clusters, k)),
                )
            fits[k] = search.run(k, given)
            criteria.append(bic(design.layout, fits[k].fit))
            if not ks and not request.max_k and np.argmin(criteria) < len(criteria) - 2:
                break
        for k in sorted(fits, reverse=True)[1:]:
            fits[k] = bettered(search, fits[k], fits[k + 1].fit)
        return fits

    def _test(
        self, design: Design, fits: dict[int, Best], rows: list[FitRow]
    ) -> tuple[list[FitRow], list[str]]:
        """Test each k against the one before, until a class is not needed."""
        if not self.bootstrap or len(rows) < 2:
            return rows, []
        if self.table.has_sampling_weights or (self.table.frequencies % 1).any():
            return rows, [
                "The bootstrap test does not hold under sampling weights, so it is left out."
            ]
        if design.size > MAX_TESTED_ROWS:
            return rows, [f"The bootstrap test is left out above {MAX_TESTED_ROWS:,} rows."]
        tested = rows[:1]
        for row in rows[1:]:
            if (tested[-1].p_value or 0) <= 0.05:
                p_value = ratio_test(design, fits[row.k - 1].fit, self.bootstrap, self.request.seed)
                tested.append(replace(row, p_value=p_value))
        return tested + rows[len(tested) :], []

    def _numbered(self, design: Design, fit: Fit) -> Fit:
        """By falling share, or else as the clusters are."""
        if self.clusters is None or self.clusters.max() != fit.k - 1:
            return reordered(fit, np.argsort(-fit.estimates[0], kind="stable"))
        return matched(design, fit, np.eye(fit.k)[self.clusters])

    def _cautions(self, information: Information, chosen: FitRow, rows: list[FitRow]) -> list[str]:
        fit, fixed = information.fit, len(self.request.ks or ()) == 1
        too_large = fit.k * information.width > MAX_PARAMETERS
        cautions = {
            f"BIC is still falling at {fit.k} classes, the most that were tried.": (
                not fixed and chosen.k == rows[-1].k > 1
            ),
            f"k is capped at {fit.k}, the number of distinct rows.": fit.k < self.request.min_k,
            'Only one start reached the best likelihood; effort "high" tries more.': (
                fit.k > 1 and chosen.replications == 1
            ),
            "The fit had not converged when it stopped.": not fit.converged,
            'A class has no spread in some column; try variances "equal", or fewer classes.': (
                fit.floored > 0
            ),
            f"Intervals are left out above {MAX_PARAMETERS:,} parameters.": too_large,
            f"The data do not identify {fit.k} classes, so there are no intervals; try fewer.": (
                not too_large and information.inverse is None
            ),
            "Under sampling weights the criteria use Kish's effective sample size, and are rough. "
            "Intervals allow for the weights, but not for strata or sampled clusters.": (
                self.table.has_sampling_weights
            ),
        }
        return [caution for caution, applies in cautions.items() if applies]


def _dependences(residuals: list[Residual] | None) -> list[str]:
    """Only a residual that would stand out among so many pairs is named."""
    if residuals is None:
        return [f"Bivariate residuals are left out above {MOST_LEVELS:,} answers in all."]
    chances = (chdtrc(x.freedom, x.value * x.freedom) * len(residuals) for x in residuals)
    large = [
        x for x, chance in zip(residuals, chances, strict=True) if x.value > LARGE and chance < 0.01
    ]
    pairs = [f"{quoted(x.first)} with {quoted(x.second)}" for x in large]
    advice = "Such pairs can add false classes; consider leaving out one item of each."
    return [f"Some items go together within the classes: {abridged(pairs, 3)}. {advice}"] * bool(
        pairs
    )


def _fit_row(design: Design, best: Best, jacobian: float) -> FitRow:
    fit, n = best.fit, design.size
    information = Information(design, fit, None)
    likelihood, count = (
        information.log_likelihood + jacobian,
        fit.form.n_parameters(design.layout, fit.k),
    )
    return FitRow(
        k=fit.k,
        log_likelihood=likelihood,
        parameters=count,
        aic=2 * count - 2 * likelihood,
        bic=float(np.log(n)) * count - 2 * likelihood,
        adjusted_bic=float(np.log((n + 2) / 24)) * count - 2 * likelihood,
        entropy=information.entropy,
        smallest_class=float(fit.estimates[0].min()),
        replications=best.replications,
    )
