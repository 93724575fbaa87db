"""How precisely the data fix the parameters of latent classes (Louis, 1982).

Each class has the same parameters: the logit of its share, the logit of each level, and each
Gaussian column's mean and log variance. Everything here is in double precision.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.special import entr

from clusterjury.data.schema import Schema
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit
from clusterjury.models.mixture.maximization import SHIFTED
from clusterjury.models.survey.estimates import Estimate, Z, normal, proportion
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.tasks import checkpoint, row_blocks

MAX_PARAMETERS = 3000
NEXT_TO_NONE = 0.05
"""A level with fewer expected rows in a class is held at the boundary."""
SINGULAR = 1e-4
"""A direction that keeps less of the information which known classes would give is not fixed."""


@dataclass(frozen=True, eq=False)
class Information:
    design: Design
    fit: Fit
    squared_weights: Floats | None
    """The sum of the squared weights of the observations that each row stands for.

    None asks for no errors.
    """

    @cached_property
    def chances(self) -> Floats:
        """[level, class], the levels of all coded columns one after another."""
        return np.exp(self.fit.estimates[self.design.layout.levels])

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """[Gaussian column, class] means and variances, standardized."""
        layout = self.design.layout
        _, means, variances = layout.gaussian(self.fit.estimates)
        return means, np.maximum(variances, layout.floors[:, None])

    @cached_property
    def column_of_level(self) -> Ints:
        layout = self.design.layout
        return np.repeat(np.arange(layout.n_coded), layout.arities)

    @property
    def width(self) -> int:
        """Parameters for each class."""
        return 1 + len(self.chances) + 2 * self.design.layout.d

    @cached_property
    def _expectation(self) -> tuple[Floats, float]:
        design, (means, variances) = self.design, self.moments
        logs = np.zeros_like(self.fit.estimates)
        logs[design.layout.levels] = self.fit.estimates[design.layout.levels]
        joint = np.tile(np.log(self.fit.estimates[0]), (design.n_rows, 1))
        for slots in design.slots.T:
            joint += logs[slots]
        for numbers, mean, variance in zip(design.numbers.T, means, variances, strict=True):
            squares = (numbers[:, None] - mean) ** 2 / variance
            joint -= np.nan_to_num(squares + np.log(2 * np.pi * variance)) / 2
        densities = np.logaddexp.reduce(joint, axis=1)
        return np.exp(joint - densities[:, None]), float(design.weights @ densities)

    @property
    def posterior(self) -> Floats:
        """[row, class]"""
        return self._expectation[0]

    @property
    def log_likelihood(self) -> float:
        """Of the standardized rows."""
        return self._expectation[1]

    @cached_property
    def entropy(self) -> float | None:
        """From 0, where a row says nothing of its class, to 1. None for a single class."""
        doubt = np.average(entr(self.posterior).sum(axis=1), weights=self.design.weights)
        return float(1 - doubt / np.log(self.fit.k)) if self.fit.k > 1 else None

    def _residuals(self) -> Iterator[tuple[slice, Floats]]:
        """Blocks of [row, class, parameter]: a row's score if it were known to be in the class."""
        design, layout, (means, variances) = self.design, self.design.layout, self.moments
        for rows in row_blocks(design.n_rows, 1 + (1 << 20) // (self.fit.k * self.width)):
            checkpoint()
            slots = design.slots[rows][:, self.column_of_level]
            seen = slots != (layout.starts[1:] - 1)[self.column_of_level]
            levels = ((slots == layout.levels)[:, None] - self.chances.T) * seen[:, None]
            gaps = design.numbers[rows][:, None] - means.T
            gaussian = np.concatenate([gaps / variances.T, (gaps**2 / variances.T - 1) / 2], axis=2)
            ones = np.ones((len(slots), self.fit.k, 1))
            yield rows, np.concatenate([ones, levels, np.nan_to_num(gaussian)], axis=2)

    def scores(self) -> Iterator[tuple[slice, Floats]]:
        """Blocks of [row, class, parameter]: the gradient of each row's log-likelihood."""
        for rows, residuals in self._residuals():
            residuals *= self.posterior[rows, :, None]
            residuals[:, :, 0] -= self.fit.estimates[0]
            yield rows, residuals

    @cached_property
    def answered(self) -> Floats:
        """[level, class]: the expected weight of the rows that answered the level's column."""
        layout = self.design.layout
        return layout.by_column(self.fit.statistics[layout.levels])[self.column_of_level]

    def _complete(self) -> Floats:
        """The information if each row's class were known."""
        shares, (_, variances) = self.fit.estimates[0], self.moments
        seen = self.design.layout.gaussian(self.fit.statistics)[0]
        same_column = self.column_of_level[:, None] == self.column_of_level
        blocks = []
        for at, chances in enumerate(self.chances.T):
            spread = (np.diag(chances) - np.outer(chances, chances)) * same_column
            gaussian = np.diag(np.r_[seen[:, at] / variances[:, at], seen[:, at] / 2])
            blocks += [np.zeros((1, 1)), spread * self.answered[:, at, None], gaussian]
        complete = block_diag(*blocks)
        spread = np.diag(shares) - np.outer(shares, shares)
        complete[:: self.width, :: self.width] = self.design.size * spread
        return complete

    def _free(self) -> Bools:
        """[class, parameter]: all but the largest of each set of logits, and those at zero."""
        shares, layout = self.fit.estimates[0], self.design.layout
        free = np.ones((self.fit.k, self.width), bool)
        free[shares.argmax(), 0] = False
        levels = free[:, 1 : 1 + len(self.chances)]
        levels &= (self.chances * self.answered > NEXT_TO_NONE).T
        for start, arity in zip(
            np.cumsum(layout.arities) - layout.arities, layout.arities, strict=True
        ):
            levels[np.arange(self.fit.k), start + self.chances[start:][:arity].argmax(axis=0)] = (
                False
            )
        return free

    def _basis(self) -> Floats:
        """[parameter, free direction]"""
        free, d, size = self._free(), self.design.layout.d, self.fit.k * self.width
        basis = np.eye(size).reshape(size, *free.shape)
        if d and self.fit.form.families[-1] == SHIFTED:  # One variance serves all classes.
            basis[:, 0, -d:] = basis[:, :, -d:].sum(axis=1)
            free[1:, -d:] = False
        directions = []
        for column in np.flatnonzero(
            self.fit.form.families[: self.design.layout.n_coded] == SHIFTED
        ):
            levels = np.flatnonzero(self.column_of_level == column)
            free[:, 1 + levels] = False
            # The classes share each level's intercept. All but one have a slope over the levels.
            rows, own = (self.chances * self.answered)[levels], basis[:, :, 1 + levels]
            totals, doubts = rows.sum(axis=1), rows.sum(axis=0) - rows.max(axis=0)
            intercepts, slopes = own.sum(axis=1), own @ np.arange(len(levels))
            for found, sizes in ((intercepts, totals), (slopes, doubts)):
                directions.append(
                    found[:, (sizes > NEXT_TO_NONE) & (np.arange(len(sizes)) != sizes.argmax())]
                )
        return np.hstack([basis[:, free], *directions])

    @cached_property
    def inverse(self) -> Floats | None:
        """The inverse of the observed information, or None if it is singular or too large."""
        size = self.fit.k * self.width
        if size > MAX_PARAMETERS or self.squared_weights is None:
            return None
        within, between = np.zeros((self.fit.k, self.width, self.width)), np.zeros((size, size))
        for rows, residuals in self._residuals():
            weights, posterior = self.design.weights[rows], self.posterior[rows]
            spread = (residuals * np.sqrt(weights[:, None] * posterior)[..., None]).swapaxes(0, 1)
            within += spread.swapaxes(1, 2) @ spread
            means = residuals * (np.sqrt(weights)[:, None] * posterior)[..., None]
            between += means.reshape(-1, size).T @ means.reshape(-1, size)
        complete, basis = self._complete(), self._basis()
        scale = np.einsum("pf,pf->f", basis, complete @ basis)
        basis = basis / np.sqrt(np.maximum(scale, 1e-300))
        values, vectors = np.linalg.eigh(
            basis.T @ (complete - block_diag(*within) + between) @ basis
        )
        if not (values > SINGULAR).all():
            return None
        root = basis @ vectors / np.sqrt(values)
        return root @ root.T

    @cached_property
    def covariance(self) -> Floats | None:
        """Of the estimates. Under sampling weights it is the sandwich estimate."""
        if self.inverse is None or self.squared_weights is None:
            return None
        if np.allclose(self.squared_weights, self.design.weights):
            return self.inverse
        meat = np.zeros_like(self.inverse)
        for rows, scores in self.scores():
            flat = scores.reshape(len(scores), -1) * np.sqrt(self.squared_weights[rows, None])
            meat += flat.T @ flat
        return self.inverse @ meat @ self.inverse


# Class shares and class-conditional probabilities, means and variances, with intervals.


def _covariance(information: Information, places: Floats) -> Floats:
    if information.covariance is None:
        return np.full((len(places), len(places)), np.nan)
    return information.covariance[np.ix_(places, places)]


def _chance_variances(information: Information, chances: Floats, places: Floats) -> Floats:
    """By the delta method, from the covariance of their logits."""
    slopes = np.diag(chances) - np.outer(chances, chances)
    return np.diag(slopes @ _covariance(information, places) @ slopes)


def class_shares(information: Information) -> list[Estimate]:
    shares = information.fit.estimates[0]
    variances = _chance_variances(information, shares, np.arange(len(shares)) * information.width)
    return [
        proportion("", "share", group, share, variance, information.design.size)
        for group, (share, variance) in enumerate(zip(shares, variances, strict=True))
    ]


def class_profiles(information: Information, schema: Schema) -> list[Estimate]:
    """In the order of the table's columns, and then of the classes."""
    order = {column.name: at for at, column in enumerate(schema.columns)}
    estimates = [*_levels(information, schema), *_measures(information)]
    return sorted(estimates, key=lambda estimate: order[estimate.column])


def _levels(information: Information, schema: Schema) -> Iterator[Estimate]:
    chances, rows, columns = information.chances, information.answered, information.column_of_level
    variances, has_errors = np.full_like(chances, np.nan), information.covariance is not None
    for index, group in np.ndindex(len(schema.coded) * has_errors, information.fit.k):
        levels = np.flatnonzero(columns == index)
        places = group * information.width + 1 + levels
        variances[levels, group] = _chance_variances(information, chances[levels, group], places)
    # A chance of 0 or 1 has no curvature to go by. It is taken to lose as much from the classes'
    # being unseen as the worst placed estimate of its class or its column.
    inside = np.minimum(chances, 1 - chances) * rows > NEXT_TO_NONE
    losses = np.where(inside, variances * rows / np.maximum(chances * (1 - chances), 1e-300), 1.0)
    worst_of_class = losses.max(axis=0, initial=1.0)
    for index, column in enumerate(schema.coded):
        levels = np.flatnonzero(columns == index)
        worst = np.maximum(worst_of_class, losses[levels].max())
        for group in range(information.fit.k):
            for name, at in zip(column.levels, levels, strict=True):
                size = rows[at, group] / (1 if inside[at, group] else worst[group])
                yield proportion(
                    column.name, name, group, chances[at, group], variances[at, group], size
                )


def _measures(information: Information) -> Iterator[Estimate]:
    layout, (means, variances) = information.design.layout, information.moments
    for index, measure in enumerate(layout.encoding.measures):
        name, scale = measure.name, measure.scale
        for group in range(information.fit.k):
            places = (group + 1) * information.width + index - layout.d * np.array([2, 1])
            of_mean, of_log = np.diag(_covariance(information, places))
            mean = measure.centre + scale * means[index, group]
            yield normal(name, "mean", group, mean, scale**2 * of_mean)
            value, error = float(scale**2 * variances[index, group]), float(max(of_log, 0)) ** 0.5
            factor = float(np.exp(min(Z * error, 100)))
            limits = () if np.isnan(error) else (value * error, value / factor, value * factor)
            yield Estimate(name, "variance", group, value, *limits)
