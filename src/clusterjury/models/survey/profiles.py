"""Class shares and class-conditional probabilities, means and variances, with intervals."""

from collections.abc import Iterator

import numpy as np

from clusterjury.data.schema import Schema
from clusterjury.models.survey.estimates import Estimate, Z, normal, proportion
from clusterjury.models.survey.information import NEXT_TO_NONE, Information
from clusterjury.runtime.arrays import Floats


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
