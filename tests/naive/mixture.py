"""Mixtures and NML by their definitions."""

import itertools
import math
from collections import Counter

import numpy as np
from scipy.special import logsumexp, multigammaln
from scipy.stats import multivariate_normal

from clusterjury.data.table import MISSING


def best_log_likelihood(values):
    return sum(count * math.log(count / len(values)) for count in Counter(values).values())


def complete_log_likelihood(rows, labels):
    """Of categorical rows and their labels, at the maximum."""
    total = best_log_likelihood(labels)
    for label in set(labels):
        members = [row for row, own in zip(rows, labels, strict=True) if own == label]
        total += sum(best_log_likelihood(column) for column in zip(*members, strict=True))
    return total


def regret(k, arities, n):
    """The sum over every data set and every labeling."""
    cases = list(itertools.product(range(k), *map(range, arities)))
    return logsumexp(
        [
            complete_log_likelihood([case[1:] for case in data], [case[0] for case in data])
            for data in itertools.product(cases, repeat=n)
        ]
    )


def log_joint(model, codes, numbers):
    """[row, component], with gaps integrated out. `numbers` are standardized."""
    out = np.tile(np.log(model.shares), (len(codes), 1))
    for row, k in np.ndindex(out.shape):
        for chances, code in zip(model.chances, codes[row], strict=True):
            out[row, k] += 0 if code == MISSING else math.log(chances[code, k])
        seen, spread = ~np.isnan(numbers[row]), model.covariances[k]
        spread = np.diag(spread) if spread.ndim == 1 else spread
        if seen.any():
            law = multivariate_normal(model.means[k, seen], spread[np.ix_(seen, seen)])
            out[row, k] += law.logpdf(numbers[row, seen])
    return out


def expected_products(mean, covariance, row):
    """E[x x'] given a row's observed values."""
    gap, filled, extra = np.isnan(row), row.copy(), np.zeros_like(covariance)
    slopes = covariance[np.ix_(gap, ~gap)] @ np.linalg.inv(covariance[np.ix_(~gap, ~gap)])
    filled[gap] = mean[gap] + slopes @ (row - mean)[~gap]
    extra[np.ix_(gap, gap)] = covariance[np.ix_(gap, gap)] - slopes @ covariance[np.ix_(~gap, gap)]
    return np.outer(filled, filled) + extra


def standard(values, weights):
    """A column's weighted median, and its root mean square about that."""
    seen = ~np.isnan(values) & (weights > 0)
    distinct, place = np.unique(values[seen], return_inverse=True)
    masses = np.bincount(place, weights[seen])
    centre = np.interp(0.5, (np.cumsum(masses) - masses / 2) / masses.sum(), distinct)
    return centre, math.sqrt(np.average((distinct - centre) ** 2, weights=masses))


def scatter_cost(scatter, freedom, typical):
    """Minus the log marginal likelihood under an inverse-Wishart prior of two rows."""
    d, prior = len(typical), np.diag(2 * typical)
    before, after = d + 1, d + 1 + freedom
    shapes = multigammaln(before / 2, d) - multigammaln(after / 2, d)
    volumes = after * np.linalg.slogdet(prior + scatter)[1] - before * np.linalg.slogdet(prior)[1]
    return shapes + (volumes + freedom * d * math.log(math.pi)) / 2
