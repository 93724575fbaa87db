"""The Bayesian code length of counts under a symmetric Dirichlet prior, in nats."""

from scipy.special import gammaln

from clusterjury.runtime.arrays import Floats


def dirichlet_cost(counts: Floats, weight: float) -> float:
    """Minus the log marginal likelihood of [value, ...] counts, summed over the other axes."""
    whole = len(counts) * weight
    by_value = (gammaln(counts + weight) - gammaln(weight)).sum()
    return float((gammaln(counts.sum(axis=0) + whole) - gammaln(whole)).sum() - by_value)
