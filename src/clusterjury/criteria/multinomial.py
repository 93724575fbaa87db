"""Code lengths of counts, in nats: normalized maximum likelihood (NML), and Bayesian."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.jit import formula, helper, kernel

TABULATED_ROWS = 600  # Beyond this Szpankowski's expansion of C(2, n) is within 1e-6.
RECURRENCE_VALUES = 256  # Beyond this the large-alphabet form is within 1e-3.


def log_stirling_ratio(sizes: Floats | float) -> Floats:
    """ln(h^h e^-h / h!), the weight of a part of size h in every regret sum."""
    return xlogy(sizes, sizes) - gammaln(sizes + 1) - sizes


def _binary_regret(n: int) -> float:
    weights = log_stirling_ratio(np.arange(n + 1.0))
    return math.log(np.exp(weights + weights[::-1] - weights[-1]).sum())


def _raise_arity(binary: Floats | float, arity: int, sizes: Floats | float) -> Floats:
    """Kontkanen and Myllymaki's recurrence, run on the ratios C(K) / C(K - 1) to stay finite."""
    regret, ratio = binary, np.exp(binary)
    for values in range(3, arity + 1):
        ratio = 1 + sizes / ((values - 2) * ratio)
        regret = regret + np.log(ratio)
    return np.asarray(regret * (arity > 1))


def regret(arity: int, n: int) -> float:
    """The exact regret, in O(n + K)."""
    return float(_raise_arity(_binary_regret(n), arity, n))


def szpankowski(arity: int, n: Floats | float) -> Floats:
    """An expansion for n well above K."""
    g = math.exp(math.lgamma(arity / 2) - math.lgamma(arity / 2 - 0.5))
    third = (3 + arity * (arity - 2) * (2 * arity + 1)) / 36 - (g * arity / 3) ** 2
    return rissanen(arity, n) + math.sqrt(2) * arity * g / (3 * np.sqrt(n)) + third / n


def rissanen(arity: int, n: Floats | float) -> Floats:
    """The leading terms of the expansion."""
    volume = arity / 2 * math.log(math.pi) - math.lgamma(arity / 2)
    return (arity - 1) / 2 * np.log(n / (2 * math.pi)) + volume


@formula
def large_alphabet(arity: Any, n: Any) -> Any:
    """Szpankowski and Weinberger's form: within 0.1 for every K and n, whole or not."""
    n = np.maximum(n, 1e-9)
    a = arity / n
    excess = 2 / (a * (1 + np.sqrt(1 + 4 / a)))  # c - 1, free of cancellation.
    value = n * (np.log(a) + (a + 2) * np.log1p(excess) - 1 / (1 + excess))
    return (value - 0.5 * np.log(1 + excess + 2 / a)) * (arity > 1)


@cache
def _binary_table() -> Floats:
    return np.array([_binary_regret(n) for n in range(TABULATED_ROWS + 1)])


def regrets(arity: int, sizes: Floats) -> Floats:
    """The regret at many sizes at once, interpolated between whole ones."""
    if arity > RECURRENCE_VALUES:
        return large_alphabet(arity, sizes)
    binary = np.where(
        sizes <= TABULATED_ROWS,
        np.interp(sizes, np.arange(TABULATED_ROWS + 1), _binary_table()),
        szpankowski(2, np.maximum(sizes, 1)),
    )
    return _raise_arity(binary, arity, sizes)


@helper
def x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@kernel
def nml_cost(sizes: Floats) -> float:
    """The NML code of a variable whose values have these counts."""
    n = fit = 0.0
    for size in sizes:
        n += size
        fit -= x_log_x(size)
    return fit + x_log_x(n) + large_alphabet(len(sizes), n)


# Kontkanen and Myllymaki's MDL histogram: the bins that give a column its shortest code.

MAX_BINS = 32
MAX_CUTS = 300  # The search is quadratic in the candidate cuts, so it thins them to this many.


class Histogram(NamedTuple):
    edges: Floats
    """The inner edges, ascending."""
    code_length: float
    """Nats, for the values to their precision."""


def mdl_histogram(values: Floats, precision: float, weights: Floats | None = None) -> Histogram:
    """The best histogram of values that were recorded to `precision`."""
    origin = values.min()
    steps, place = np.unique(np.round((values - origin) / precision), return_inverse=True)
    below = np.append(0, np.cumsum(np.bincount(place, weights)))
    cuts = np.union1d(steps - 0.5, steps + 0.5)
    n_cuts, n = len(cuts) - 2, float(below[-1])
    if len(cuts) > MAX_CUTS:
        cuts = cuts[np.linspace(0, len(cuts) - 1, MAX_CUTS).round().astype(int)]
    below = below[np.searchsorted(steps, cuts)]
    # [left cut, right cut]
    counts, widths = np.maximum(below - below[:, None], 0), cuts - cuts[:, None]
    costs = np.where(widths > 0, -xlogy(counts, counts / (n * np.maximum(widths, 1))), np.inf)
    best, previous, lengths = costs[0], [], []
    for bins in range(1, min(MAX_BINS, len(cuts) - 1) + 1):
        naming = math.log(math.comb(n_cuts, bins - 1))
        lengths.append(best[-1] + regrets(bins, np.array(n)) + naming)
        extended = best[:, None] + costs
        previous.append(extended.argmin(axis=0))
        best = extended.min(axis=0)
    chosen = [len(cuts) - 1]
    for step in reversed(previous[: np.argmin(lengths)]):
        chosen.append(step[chosen[-1]])
    return Histogram(origin + precision * cuts[chosen[:0:-1]], float(min(lengths)))


# The Bayesian code length of counts under a Dirichlet prior, in nats.


def dirichlet_costs(counts: Floats, prior: Floats | float) -> Floats:
    """Minus the log marginal likelihood of [..., value] counts. `prior` is for each value."""
    whole = np.broadcast_to(prior, counts.shape[-1]).sum()
    spent = gammaln(counts.sum(axis=-1) + whole) - gammaln(whole)
    return spent - (gammaln(counts + prior) - gammaln(prior)).sum(axis=-1)
