"""Mixtures and NML by their definitions."""

import itertools
import math
from collections import Counter

import numpy as np
from scipy.special import logsumexp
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
