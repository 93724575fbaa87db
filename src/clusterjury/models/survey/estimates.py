"""Estimates with 95% intervals, and Wald tests."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.stored import stored

Z = 1.959964


@stored("survey.estimate", eq=True)
class Estimate:
    """Errors and limits are None where the data do not fix the model."""

    column: str
    level: str
    """An answer, or "mean" or "variance"; for a covariate, empty where it is a number."""
    group: int
    """The class."""
    value: float
    error: float | None = None
    low: float | None = None
    high: float | None = None


@stored("survey.test", eq=True)
class WaldTest:
    """Of no difference between the classes in one covariate or outcome."""

    column: str
    statistic: float
    freedom: int
    p_value: float


def normal(column: str, level: str, group: int, value: float, variance: float) -> Estimate:
    if math.isnan(variance):
        return Estimate(column, level, group, float(value))
    value, error = float(value), float(max(variance, 0)) ** 0.5
    return Estimate(column, level, group, value, error, value - Z * error, value + Z * error)


def proportion(
    column: str, level: str, group: int, value: float, variance: float, rows: float
) -> Estimate:
    """Wilson's interval, for the number of rows that would give this variance if classes were seen.

    That number is at most `rows`, which keeps an estimate of 0 or 1 from having no doubt.
    """
    value = min(max(float(value), 0.0), 1.0)
    if math.isnan(variance):
        return Estimate(column, level, group, value)
    held = min(max(value, 0.5 / (rows + 1)), 1 - 0.5 / (rows + 1))
    pull = Z**2 * max(variance / (held * (1 - held)), 1 / max(rows, 1e-9))
    centre = (value + pull / 2) / (1 + pull)
    half = (pull * value * (1 - value) + pull**2 / 4) ** 0.5 / (1 + pull)
    low, high = max(0.0, float(centre - half)), min(1.0, float(centre + half))
    return Estimate(column, level, group, value, float(max(variance, 0)) ** 0.5, low, high)


def wald(column: str, values: Floats, covariance: Floats) -> list[WaldTest]:
    """The test that all `values` are zero, if their covariance is known."""
    if not len(values) or not np.isfinite(covariance).all():
        return []
    spreads, directions = np.linalg.eigh(covariance)
    kept = spreads > 1e-10 * spreads.max()
    statistic, freedom = (
        float(((values @ directions[:, kept]) ** 2 / spreads[kept]).sum()),
        int(kept.sum()),
    )
    return (
        [WaldTest(column, statistic, freedom, float(chdtrc(freedom, statistic)))] if freedom else []
    )


class Relations(NamedTuple):
    estimates: list[Estimate]
    tests: list[WaldTest]
    notes: list[str]
