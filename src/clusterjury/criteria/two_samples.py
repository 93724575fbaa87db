"""Upper bounds on the p-values of tests that two samples are exchangeable, as natural logs."""

import numpy as np
from scipy.special import betaln

from clusterjury.runtime.arrays import Floats


def log_p_more(hits: Floats, n: Floats | float, old_hits: Floats, old_n: Floats | float) -> Floats:
    """Fisher's exact test, one-sided, that the new share of hits is higher than the old.

    Its tail is log-concave, so a geometric series from the first term bounds it, and closely.
    """
    misses, old_misses = np.maximum(n - hits, 0), np.maximum(old_n - old_hits, 0)

    def log_choose(a: Floats, b: Floats) -> Floats:
        return -betaln(a + 1, b + 1) - np.log1p(a + b)

    first = log_choose(hits, misses) + log_choose(old_hits, old_misses)
    first -= log_choose(hits + old_hits, misses + old_misses)
    ratio = misses * old_hits / ((hits + 1) * (old_misses + 1))
    return np.where(ratio < 1, np.minimum(first - np.log(np.maximum(1 - ratio, 1e-300)), 0), 0)


def log_p_mean(scores: Floats, old_n: float) -> float:
    """The permutation test of a difference in means, two-sided, by Bernstein's inequality.

    `scores` are standardized by the old sample, none of which can then exceed the root of `old_n`.
    """
    n, whole = len(scores), len(scores) + old_n
    mean = scores.sum() / whole
    variance = (old_n + scores @ scores) / whole - mean**2
    reach = max(old_n**0.5 + abs(mean), np.abs(scores - mean).max())
    excess = abs(mean) * old_n
    return float(
        np.log(2) - excess**2 / (2 * min(n, old_n) * variance + 2 * reach * excess / 3 + 1e-300)
    )
