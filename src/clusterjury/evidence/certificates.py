"""Bounds for a fitted model, from rows that it has not seen.

Each assumes that the rows are independent draws from one population, and fails with chance at
most `delta`. Log loss has no limit, so it is clipped to a range that the training rows set.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from clusterjury.criteria.betting import betting_bound
from clusterjury.criteria.bounds import kl_lower, kl_upper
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


@dataclass(frozen=True, eq=False)
class ClippedMean:
    """The population's mean of a figure that is clipped to [low, high]."""

    seen: float
    """The mean over the test rows."""
    bound: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class DensityCertificate:
    """For a mixture fitted to half of the rows. The two bounds hold together."""

    bits: ClippedMean
    """A new row takes at most `bits.bound`, on average."""
    gain: ClippedMean
    """The mixture saves at least `gain.bound` bits on it, over one population."""
    delta: float
    n: int

    def __str__(self) -> str:
        gain = self.gain
        claim = f"at least {gain.bound:.2f}" if gain.bound > 0 else "no proven number of"
        return (
            f"With {100 * (1 - self.delta):g}% confidence, a model of these clusters saves {claim} "
            f"bits on a new row (each row's saving clipped to {gain.low:.1f} to {gain.high:.1f}; "
            "rows taken as independent)."
        )


def clipping_range(values: Floats, weights: Floats) -> tuple[float, float]:
    """The middle 99% of the training rows' values. A wider range would loosen the bound."""
    low, high = np.quantile(values, [0.005, 0.995], weights=weights, method="inverted_cdf")
    return float(low), float(max(high, low + 1e-9))


def at_most(values: Floats, low: float, high: float, delta: float) -> ClippedMean:
    """`values` are those of test rows in random order, and the limits were set without them."""
    clipped = np.clip(values, low, high)
    bound = betting_bound((clipped - low) / (high - low), delta)
    return ClippedMean(float(clipped.mean()), low + (high - low) * bound, low, high)


def at_least(values: Floats, low: float, high: float, delta: float) -> ClippedMean:
    mirrored = at_most(-values, -high, -low, delta)
    return ClippedMean(-mirrored.seen, -mirrored.bound, low, high)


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
