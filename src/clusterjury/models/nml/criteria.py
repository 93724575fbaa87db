"""Rival code lengths of a hard partition, in nats. Columns are independent within a cluster."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria import naive_bayes
from clusterjury.criteria.gaussian import nml_normalizer
from clusterjury.criteria.marginal import dirichlet_costs
from clusterjury.criteria.multinomial import regrets
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit, Form, posterior
from clusterjury.models.mixture.layout import SIZE, Layout
from clusterjury.models.mixture.scoring import gaussian_costs, level_costs, moments_of
from clusterjury.runtime.arrays import Floats

Name = Literal["nml", "fnml", "bic", "icl", "uniform", "jeffreys", "ess"]

# The Gaussian NML code exists only within limits. These are for standardized columns.
MAX_SQUARED_MEAN, MIN_VARIANCE = 25.0, 1e-3


def variance_floors(layout: Layout) -> Floats:
    return np.maximum(layout.floors, MIN_VARIANCE)


def _gaussian_factor(sizes: Floats) -> Floats:
    """One column's log normalizer. A single row is charged as two, which have a variance."""
    return nml_normalizer(np.maximum(sizes, 2), 1, MAX_SQUARED_MEAN, MIN_VARIANCE) * (sizes > 0.5)


@cache
def _regret(arities: tuple[int, ...], d: int, k: int, n: int) -> float:
    coded = naive_bayes.categorical_factor(arities)
    return naive_bayes.regret(lambda sizes: coded(sizes) + d * _gaussian_factor(sizes), k, n)


def _complete_fit(layout: Layout, statistics: Floats) -> float:
    """The negative log-likelihood of the rows and their labels, numbers to their precision."""
    sizes = statistics[SIZE]
    seen, _, squares = (each.T for each in moments_of(layout, statistics, False))
    variances = np.maximum(squares / seen, variance_floors(layout))
    numbers = seen * np.log(2 * math.pi * math.e * variances / layout.steps**2) / 2
    labels = xlogy(sizes.sum(), sizes.sum()) - xlogy(sizes, sizes).sum()
    return float(labels + level_costs(layout, statistics).fit.sum() + numbers.sum())


def _factorized_regret(layout: Layout, statistics: Floats) -> float:
    seen, sizes = level_costs(layout, statistics).sizes, statistics[SIZE]
    coded = sum(regrets(int(a), seen[layout.arities == a]).sum() for a in np.unique(layout.arities))
    numbers = _gaussian_factor(layout.gaussian(statistics)[0]).sum()
    return float(regrets(len(sizes), sizes.sum()) + coded + numbers)


def _bayesian(
    layout: Layout, statistics: Floats, for_sizes: float, for_levels: Callable[[int], float]
) -> float:
    columns = zip(layout.starts, layout.arities, strict=False)
    coded = sum(
        dirichlet_costs(statistics[at : at + n].T, for_levels(n)).sum() for at, n in columns
    )
    numbers = gaussian_costs(layout, statistics, False)[1].sum() if layout.d else 0.0
    return float(dirichlet_costs(statistics[SIZE], for_sizes) + coded + numbers)


@dataclass(frozen=True)
class PartitionCriterion:
    """A `Criterion` for fits whose statistics are those of a partition of `design`."""

    design: Design
    name: Name = "nml"
    sample_size: float = 1.0
    """The equivalent sample size of the "ess" prior."""

    def __call__(self, layout: Layout, fit: Fit) -> tuple[float, Form]:
        return self._cost(layout, fit), fit.form

    def _cost(self, layout: Layout, fit: Fit) -> float:
        statistics, k, n = fit.statistics, fit.k, self.design.size
        penalty = fit.form.n_parameters(layout, k) / 2 * math.log(max(n, 1))
        match self.name:
            case "nml":
                regret = _regret(tuple(layout.arities.tolist()), layout.d, k, max(round(n), 1))
                return _complete_fit(layout, statistics) + regret
            case "fnml":
                return _complete_fit(layout, statistics) + _factorized_regret(layout, statistics)
            case "icl":
                return _complete_fit(layout, statistics) + penalty
            case "bic":
                precision = layout.gaussian(statistics)[0].sum(axis=1) @ np.log(layout.steps)
                likelihood = self.design.weights @ posterior(self.design, fit)[1] + precision
                return float(penalty - likelihood)
            case "uniform":
                return _bayesian(layout, statistics, 1.0, lambda arity: 1.0)
            case "jeffreys":
                for_sizes = (1 + float((layout.arities - 1).sum())) / 2 + layout.d
                return _bayesian(layout, statistics, for_sizes, lambda arity: 0.5)
            case "ess":
                share = self.sample_size / k
                return _bayesian(layout, statistics, share, lambda arity: share / arity)
