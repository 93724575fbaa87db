"""The NML regret ln C(K, n) of one variable with K values and n rows, in nats."""

import math
from functools import cache
from typing import Any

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
