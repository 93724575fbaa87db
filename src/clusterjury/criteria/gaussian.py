"""Code lengths for Gaussian columns, in nats, for data of unit variance about zero."""

import math

import numpy as np
from scipy.special import gammaln

from clusterjury.runtime.arrays import Floats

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


def mean_cost(sizes: Floats, means: Floats, variances: Floats) -> Floats:
    """The part of the marginal likelihood owed to a mean with a standard normal prior."""
    rows = np.maximum(sizes, 1)
    spread = 1 + variances / rows
    return 0.5 * np.minimum(sizes, 1) * (np.log(2 * math.pi * rows * spread) + means**2 / spread)


def scatter_cost(scatter: Floats, freedom: Floats, typical: Floats) -> Floats:
    """The part owed to [..., d, d] scatter matrices, under a prior about `typical` variances."""
    d = scatter.shape[-1]
    prior, prior_freedom = SPREAD_ROWS * typical, d - 1 + SPREAD_ROWS
    both = scatter + prior[..., None] * np.eye(d)
    volume = np.log(both[..., 0, 0]) if d == 1 else np.linalg.slogdet(both)[1]
    return (
        freedom * d / 2 * math.log(math.pi)
        - _log_multigamma((prior_freedom + freedom) / 2, d)
        + _log_multigamma(np.array(prior_freedom / 2), d)
        - prior_freedom / 2 * np.log(prior).sum(-1)
        + (prior_freedom + freedom) / 2 * volume
    )
