"""Code lengths for Gaussian columns, in nats, for data of unit variance about zero."""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.jit import formula, helper, kernel

SPREAD_ROWS = 2.0  # The weakest inverse-Wishart prior under which correlations are uniform.


def _log_multigamma(values: Floats, d: int) -> Floats:
    halves = np.arange(d) / 2
    return gammaln(np.asarray(values)[..., None] - halves).sum(-1) + halves.sum() * math.log(
        math.pi
    )


def nml_normalizer(sizes: Floats, d: int, max_norm: float, min_variance: float) -> Floats:
    """Hirai and Yamanishi's ln J(h), minus infinity for h <= d.

    It is finite only over means of squared norm up to `max_norm` and covariances with
    eigenvalues from `min_variance`.
    """
    h = np.maximum(sizes, d + 1)
    limits = d / 2 * math.log(max_norm) - d * d / 2 * math.log(min_variance)
    constant = (d + 1) * math.log(2 / d) - math.lgamma(d / 2) + limits
    value = d * h / 2 * np.log(h / (2 * math.e)) - _log_multigamma((h - 1) / 2, d) + constant
    return np.where(sizes >= d + 1, value, -np.inf)


@formula
def mean_cost(sizes: Any, means: Any, variances: Any) -> Any:
    """The part of the marginal likelihood owed to a mean with a standard normal prior."""
    rows = np.maximum(sizes, 1)
    spread = 1 + variances / rows
    return 0.5 * np.minimum(sizes, 1) * (np.log(2 * math.pi * rows * spread) + means**2 / spread)


@helper
def factor_row(matrix: Floats, i: int) -> float:
    """Turn row i of a covariance matrix into that of its Cholesky factor, the earlier being done.

    Returns the variance left in column i. The caller puts its root on the diagonal. The factor is
    mirrored above the diagonal, so that the inner loop runs along rows.
    """
    row, variance = matrix[i], matrix[i, i]
    for j in range(i):
        entry = row[j] = matrix[j, i] = row[j] / matrix[j, j]
        variance -= entry * entry
        for m in range(np.uint64(j + 1), np.uint64(i)):
            row[m] -= entry * matrix[j, m]
    return variance


@helper
def spread_cost(scatter: float, freedom: float, typical: float, i: int, d: int) -> float:
    """What the i-th of d columns adds to `scatter_cost`, for the scatter that the earlier leave."""
    prior = SPREAD_ROWS * typical
    before = d - 1 + SPREAD_ROWS
    after = before + freedom
    shapes = math.lgamma((before - i) / 2) - math.lgamma((after - i) / 2)
    volumes = after * math.log(scatter + prior) - before * math.log(prior)
    return shapes + (volumes + freedom * math.log(math.pi)) / 2


@kernel
def scatter_cost(scatter: Floats, freedom: float, typical: Floats) -> float:
    """The part owed to a scatter matrix, under a prior about `typical` variances.

    It reads the lower triangle of `scatter`, and overwrites it.
    """
    cost, d = 0.0, len(typical)
    for i in range(d):
        prior = SPREAD_ROWS * typical[i]
        scatter[i, i] += prior
        left = max(factor_row(scatter, i), prior)  # Only rounding could leave less.
        scatter[i, i] = math.sqrt(left)
        cost += spread_cost(left - prior, freedom, typical[i], i, d)
    return cost
