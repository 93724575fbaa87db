"""Three-step analysis: relate fitted classes to covariates and outcomes, allowing for errors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from clusterjury.data.cells import listed, quoted
from clusterjury.data.table import MISSING, Table
from clusterjury.models.mixture.encoding import column_of
from clusterjury.models.survey.estimates import Relations, normal, proportion, wald
from clusterjury.models.survey.information import Information
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.tasks import checkpoint

# The second of three steps: assign each row to a class, and estimate how often that errs.


@dataclass(frozen=True, eq=False)
class Assignment:
    labels: Ints
    errors: Floats
    """[true class, assigned class]: each row sums to one."""
    information: Information
    residual_slopes: Floats | None
    """[parameter, true class x assigned class]: how a row's score moves `errors`."""

    @classmethod
    def of(cls, information: Information) -> Self:
        posterior, k = information.posterior, information.fit.k
        labels, masses = posterior.argmax(axis=1), posterior * information.design.weights[:, None]
        errors = masses.T @ np.eye(k)[labels] / masses.sum(axis=0)[:, None]
        if information.inverse is None:
            return cls(labels, errors, information, None)
        slopes = np.zeros((k, information.width, k, k))
        for rows, scores in information.scores():
            misses = (np.eye(k)[labels[rows], None] - errors) * information.design.weights[
                rows, None, None
            ]
            # A chance r_t changes by r_t times its class's own score, less r_t times the row's.
            scores[:, :, 0] += information.fit.estimates[0]
            slopes -= np.tensordot(scores, misses * posterior[rows, :, None], (0, 0))
            for group in range(k):
                slopes[group, :, group] += scores[:, group].T @ misses[:, group]
        return cls(labels, errors, information, information.inverse @ slopes.reshape(-1, k * k))

    def covariance(self, direct: Floats, sensitivity: Floats) -> Floats:
        """Of estimates that each row moves `direct`ly, and through the estimate of `errors`.

        `direct` is [row, estimate] and `sensitivity` is [estimate, true class, assigned class].
        This carries the doubt of the first step along, as Bakk, Oberski and Vermunt (2014) advise.
        """
        information, (k, _), size = self.information, self.errors.shape, direct.shape[1]
        if self.residual_slopes is None or information.squared_weights is None:
            return np.full((size, size), np.nan)
        sizes = information.design.weights @ information.posterior
        through = (sensitivity / sizes[:, None]).reshape(size, k * k).T
        by_score, total = self.residual_slopes @ through, np.zeros((size, size))
        for rows, scores in information.scores():
            misses = np.eye(k)[self.labels[rows], None] - self.errors
            own = (misses * information.posterior[rows, :, None]).reshape(-1, k * k)
            influence = direct[rows] + own @ through + scores.reshape(len(own), -1) @ by_score
            total += influence.T @ (influence * information.squared_weights[rows, None])
        return total


# Covariates of class membership, by the three-step method of Vermunt (2010).
#
# A multinomial logit for the true class is fitted to the assigned classes, through the known
# chances of a wrong assignment. Class 0 is the reference.

MAX_TERMS = 200
MAX_STEPS = 100
UNBOUNDED = 12.0
"""Log odds, for a level or a standard deviation, beyond which the estimate is running away."""


def _terms(table: Table) -> tuple[list[tuple[str, str]], Floats]:
    """Numbers as they are, and each level against its column's commonest. NaN marks a gap."""
    names = [("(intercept)", ""), *((column.name, "") for column in table.schema.numeric)]
    parts = [np.ones(table.n_rows), *table.numbers.T]
    for column, codes in zip(table.schema.coded, table.codes.T, strict=True):
        seen = codes != MISSING
        sizes = np.bincount(codes[seen], table.frequencies[seen], len(column.levels))
        base = int(sizes.argmax())
        for code in np.delete(np.arange(len(sizes)), base):
            names.append((column.name, f"{column.levels[code]} (against {column.levels[base]})"))
            parts.append(np.where(seen, codes == code, np.nan))
    return names, np.column_stack(parts)


def _independent(terms: Floats, weights: Floats) -> list[int]:
    """The standardized terms that earlier ones do not determine."""
    remainder, kept = terms.T @ (terms * weights[:, None]) / weights.sum(), []
    for at in range(len(remainder)):
        if remainder[at, at] > 1e-8:
            kept.append(at)
            remainder = remainder - np.outer(remainder[at], remainder[at]) / remainder[at, at]
    return kept


class _Logit(NamedTuple):
    terms: Floats
    weights: Floats
    assigned: Floats
    """[row, class]: the chance of the row's assignment, were it in the class."""

    def at(self, slopes: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, and each class's chance before and after seeing the assignment."""
        odds = np.vstack([np.zeros(len(self.terms)), slopes @ self.terms.T])
        before = np.exp(odds - odds.max(axis=0))
        before = (before / before.sum(axis=0)).T
        totals = np.maximum((before * self.assigned).sum(axis=1), 1e-300)
        return self.weights @ np.log(totals), before, before * self.assigned / totals[:, None]

    def spread(self, chances: Floats) -> Floats:
        """The sum over rows of the covariance of class indicators times terms."""
        size = self.terms.shape[1]
        means = (chances[:, 1:, None] * self.terms[:, None]).reshape(len(chances), -1)
        weighted = means * self.weights[:, None]
        total = -weighted.T @ means
        for start in range(0, len(total), size):
            own = slice(start, start + size)
            total[own, own] += weighted[:, own].T @ self.terms
        return total

    def maximize(self) -> Floats:
        """Newton's method, with the curvature made positive and steps halved until they gain."""
        slopes = np.zeros((self.assigned.shape[1] - 1, self.terms.shape[1]))
        for _ in range(MAX_STEPS):
            checkpoint()
            likelihood, before, after = self.at(slopes)
            gradient = (((after - before)[:, 1:].T * self.weights) @ self.terms).ravel()
            values, vectors = np.linalg.eigh(self.spread(before) - self.spread(after))
            step = vectors @ (gradient @ vectors / np.maximum(np.abs(values), 1e-9))
            if step @ gradient < 1e-9:
                break
            step = step.reshape(slopes.shape) / max(1, np.abs(step).max() / 2)
            while self.at(slopes + step)[0] < likelihood and np.abs(step).max() > 1e-12:
                step /= 2
            slopes += step
        return slopes


def covariate_effects(assignment: Assignment, table: Table) -> Relations:
    """The change in the log odds of each class, against class 0, for one unit of each term."""
    table, k = table.as_numbers(), len(assignment.errors)
    if sum(max(1, len(column.levels) - 1) for column in table.schema.columns) > MAX_TERMS:
        return Relations(
            [], [], [f"The covariates have over {MAX_TERMS} terms; group rare levels."]
        )
    names, raw = _terms(table)
    complete = ~np.isnan(raw).any(axis=1)
    if not complete.any():
        return Relations([], [], ["No row has all the covariates, so their effects are unknown."])
    notes, weights = [], table.weights * complete
    if gaps := table.frequencies[~complete].sum():
        notes.append(f"The covariate model leaves out {gaps:,.0f} rows that lack a covariate.")
    raw[~complete] = raw[complete.argmax()]
    centres = np.average(raw, axis=0, weights=weights)
    scales = np.sqrt(np.average((raw - centres) ** 2, axis=0, weights=weights))
    scales[np.ptp(raw, axis=0) == 0], centres[0], scales[0] = np.inf, 0, 1
    terms = (raw - centres) / scales
    kept = _independent(terms, weights)
    if dropped := [" ".join(name).strip() for at, name in enumerate(names) if at not in kept]:
        notes.append(f"Other covariates determine {listed(dropped)}, which is left out.")
    logit = _Logit(terms[:, kept], weights, assignment.errors.T[assignment.labels])
    slopes = logit.maximize()
    covariance = _covariance(assignment, logit, slopes)
    is_level = np.array([bool(names[at][1]) for at in kept])
    unbounded = np.abs(slopes) / np.where(is_level, scales[kept], 1) > UNBOUNDED
    # Back to the columns' own units, in which the intercept is at zero rather than at the means.
    change = np.diag(1 / scales[kept])
    change[0, 1:] = -(centres / scales)[kept[1:]]
    changes = np.kron(np.eye(k - 1), change)
    values = changes @ slopes.ravel()
    variances = np.diag(changes @ covariance @ changes.T)
    variances = np.where(unbounded.ravel(), np.nan, variances)
    if unbounded.any():
        notes.append("Some covariate values rule a class out, so their effects have no interval.")
    labels = [(*names[at], group) for group in range(1, k) for at in kept]
    estimates = [
        normal(*label, *pair) for label, *pair in zip(labels, values, variances, strict=True)
    ]
    tests = []
    for column in table.schema.columns:
        own = np.flatnonzero([label[0] == column.name for label in labels])
        if not unbounded.ravel()[own].any():
            tests += wald(column.name, slopes.ravel()[own], covariance[np.ix_(own, own)])
    return Relations(estimates, tests, notes)


def _covariance(assignment: Assignment, logit: _Logit, slopes: Floats) -> Floats:
    k, counted = len(assignment.errors), logit.weights > 0
    if assignment.residual_slopes is None:
        return np.full((slopes.size, slopes.size), np.nan)
    _, before, after = logit.at(slopes)
    inverse = np.linalg.pinv(logit.spread(before) - logit.spread(after), 1e-14, hermitian=True)
    scores = (after - before)[:, 1:, None] * logit.terms[:, None] * counted[:, None, None]
    # How the summed score changes with the chance that class t is assigned as class s.
    pull = before / np.maximum((before * logit.assigned).sum(axis=1, keepdims=True), 1e-300)
    sensitivity = np.empty((*slopes.shape, k, k))
    for assigned in range(k):
        rows = np.flatnonzero(assignment.labels == assigned)
        moved = (np.eye(k)[1:] - after[rows, 1:, None]) * pull[rows, None]
        terms = logit.terms[rows] * logit.weights[rows, None]
        sensitivity[..., assigned] = np.tensordot(moved, terms, (0, 0)).swapaxes(1, 2)
    through = (inverse @ sensitivity.reshape(len(inverse), -1)).reshape(-1, k, k)
    return assignment.covariance(scores.reshape(len(scores), -1) @ inverse, through)


# Distal outcomes by the three-step method of Bolck, Croon and Hagenaars (2004).
#
# Weighting each row by the inverse of the matrix of assignment errors undoes those errors, whatever
# the outcome's distribution (Bakk and Vermunt, 2016).

MAX_LEVELS = 50


def outcome_means(assignment: Assignment, table: Table) -> Relations:
    """By class, the mean of each number and the share of each answer."""
    found, k = Relations([], [], []), len(assignment.errors)
    for column in table.schema.columns:
        cells, name = column_of(table, column.name), column.name
        seen = cells != MISSING if column.is_coded else ~np.isnan(cells)
        sizes = (table.weights * seen) @ np.linalg.inv(assignment.errors)[assignment.labels]
        if len(column.levels) > MAX_LEVELS or sizes.min() < 1:
            found.notes.append(f"The outcome {quoted(name)} has too few rows for each estimate.")
            continue
        values = (
            cells[:, None] == np.arange(len(column.levels)) if column.levels else cells[:, None]
        )
        means, covariance = _means(assignment, np.nan_to_num(values.astype(float)), seen)
        variances = np.diag(covariance).reshape(means.shape)
        for (group, at), mean in np.ndenumerate(means):
            pair = (float(mean), float(variances[group][at]))
            found.estimates.append(
                proportion(name, column.levels[at], group, *pair, sizes[group])
                if column.levels
                else normal(name, "mean", group, *pair)
            )
        contrast = np.kron(np.c_[-np.ones(k - 1), np.eye(k - 1)], np.eye(means.shape[1]))
        found.tests.extend(wald(name, contrast @ means.ravel(), contrast @ covariance @ contrast.T))
    return found


def _means(assignment: Assignment, values: Floats, seen: Bools) -> tuple[Floats, Floats]:
    """[class, value] means, and their covariance."""
    inverse, weights = np.linalg.inv(assignment.errors), assignment.information.design.weights
    shares = inverse[assignment.labels] * seen[:, None]
    sizes = weights @ shares
    means = (shares.T * weights) @ values / sizes[:, None]
    direct = (values[:, None] - means) * (shares / sizes)[:, :, None]
    # [class, value, other class]: the other's total departure from this class's mean.
    departures = (means.T - means[:, :, None]) * sizes
    sensitivity = -np.einsum("tvu,st,t->tvus", departures, inverse, 1 / sizes)
    flat = sensitivity.reshape(means.size, *inverse.shape)
    return means, assignment.covariance(direct.reshape(len(direct), -1), flat)
