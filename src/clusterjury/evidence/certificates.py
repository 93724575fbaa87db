"""Bounds for a fitted model, from rows that it has not seen.

Each assumes that the rows are independent draws from one population, and fails with chance at
most `delta`. Log loss has no limit, so it is clipped to a range that the training rows set.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from clusterjury.criteria.bounds import holdout_bound, kl_lower, kl_upper
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError

INDEPENDENT_ROWS = "Rows are independent draws from one population, and so are future rows."
UNCOVERED_WEIGHTS = (
    "No bound is given under sampling weights, as it needs rows drawn with equal chances; "
    "leave out weights to get one."
)


def refuse_sampling_weights(table: Table) -> None:
    if table.has_sampling_weights:
        raise InputError(UNCOVERED_WEIGHTS)


@dataclass(frozen=True)
class ClippedMean:
    """The population's mean of a figure that is clipped to [low, high]."""

    seen: float
    """The mean over the test rows."""
    bound: float
    low: float
    high: float


def clipping_range(values: Floats, weights: Floats) -> tuple[float, float]:
    """The middle 99% of the training rows' values. A wider range would loosen the bound."""
    low, high = np.quantile(values, [0.005, 0.995], weights=weights, method="inverted_cdf")
    return float(low), float(max(high, low + 1e-9))


def at_most(
    values: Floats, weights: Floats, n: float, limits: tuple[float, float], delta: float
) -> ClippedMean:
    """`limits` must be set without the `n` test rows that gave `values`."""
    low, high = limits
    seen = float(np.average(np.clip(values, low, high), weights=weights))
    bound = holdout_bound((seen - low) / (high - low), n, delta)
    return ClippedMean(seen, low + (high - low) * bound, low, high)


def at_least(
    values: Floats, weights: Floats, n: float, limits: tuple[float, float], delta: float
) -> ClippedMean:
    mirrored = at_most(-values, weights, n, (-limits[1], -limits[0]), delta)
    return ClippedMean(-mirrored.seen, -mirrored.bound, *limits)


@dataclass(frozen=True)
class Answer:
    """The model's answer to one query, and where the population's lies."""

    model: float
    low: float
    high: float

    @property
    def error(self) -> float:
        """The most by which the model's answer is off."""
        return max(self.model - self.low, self.high - self.model)


def answer_queries(
    by_model: Mapping[str, float], on_test_rows: Mapping[str, float], n: float, delta: float
) -> dict[str, Answer]:
    """Intervals that hold for all the queries at once. A query is the mean of a score in [0, 1]."""
    radius = math.log(2 * len(by_model) / delta) / n
    return {
        name: Answer(by_model[name], kl_lower(seen, radius), kl_upper(seen, radius))
        for name, seen in on_test_rows.items()
    }
