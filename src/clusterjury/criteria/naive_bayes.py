"""The NML regret ln R(K, n) of K clusters whose columns are independent within each, in nats.

R sums over the clusters' sizes a product of one factor P(h) for each cluster. A `Factor` gives
ln P: the product of the columns' own normalizers at size h.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from clusterjury.criteria.multinomial import log_stirling_ratio, regrets
from clusterjury.runtime.arrays import Floats

Factor = Callable[[Floats], Floats]

DIRECT_ROWS = 64
FFT_ROWS = 4096
TILT_STEPS = 28


def categorical_factor(arities: Sequence[int]) -> Factor:
    """ln P for columns with these numbers of levels."""
    tally = Counter(int(arity) for arity in arities)
    return lambda sizes: sum(
        (count * regrets(arity, sizes) for arity, count in sorted(tally.items())), 0 * sizes
    )


def _terms(factor: Factor, sizes: Floats) -> Floats:
    return log_stirling_ratio(sizes) + factor(sizes)


def by_convolution(factor: Factor, k: int, n: int) -> float:
    """Exact, in O(K n^2)."""
    sizes = np.arange(n + 1)
    terms = power = _terms(factor, sizes.astype(float))
    for _ in range(k - 1):
        power = np.array([np.logaddexp.reduce(power[: h + 1] + terms[h::-1]) for h in sizes])
    return float(power[n] - log_stirling_ratio(n))


def _tilt(terms: Floats, sizes: Floats, k: int, n: float) -> tuple[Floats, float]:
    """Weigh the sizes so that their mean is n / K; return that law and what it leaves of ln R.

    The coefficient wanted then lies at the centre of a distribution, where rounding is harmless.
    """
    low, high = -60.0, 60.0 + float(np.max(np.abs(terms[:2])))
    low -= float(np.max(terms[1:] / sizes[1:]))
    for _ in range(TILT_STEPS):
        # Bisect on an asinh scale, since the slope shrinks as 1 / n.
        slope = math.sinh((math.asinh(low * n) + math.asinh(high * n)) / 2) / n
        tilted = terms + slope * sizes
        law = np.exp(np.maximum(tilted - tilted.max(), -300))
        low, high = (slope, high) if law @ sizes < law.sum() * n / k else (low, slope)
    normalizer = tilted.max() + math.log(law.sum())
    return law / law.sum(), float(k * normalizer - slope * n - log_stirling_ratio(n))


def by_fft(factor: Factor, k: int, n: int) -> float:
    """Exact up to rounding, in O(n log n log K)."""
    sizes = np.arange(n + 1.0)
    law, rest = _tilt(_terms(factor, sizes), sizes, k, n)
    length = 1 << (2 * n + 1).bit_length()

    def product(first: Floats, second: Floats) -> Floats:
        return np.fft.irfft(np.fft.rfft(first, length) * np.fft.rfft(second, length))[: n + 1]

    power = law
    for bit in f"{k:b}"[1:]:
        power = product(power, power)
        if bit == "1":
            power = product(power, law)
    return math.log(power[n]) + rest


def by_saddle_point(factor: Factor, k: int, n: int) -> float:
    """A normal approximation of the centre, on a grid whose size grows only as log n."""
    sizes = np.arange(min(n, 500) + 1.0)
    if n > 500:
        sizes = np.append(sizes, np.geomspace(500, n, math.ceil(500 * math.log(n / 500)) + 1)[1:])
    law, rest = _tilt(_terms(factor, sizes) + np.log(np.gradient(sizes)), sizes, k, n)
    return rest - 0.5 * math.log(2 * math.pi * k * (law @ (sizes - n / k) ** 2))


def rissanen(arities: Sequence[int], k: int, n: int) -> float:
    """The asymptotic form, in O(columns). It falls far short where clusters are small."""
    free = sum(arity - 1 for arity in arities)
    volume = sum(arity / 2 * math.log(math.pi) - math.lgamma(arity / 2) for arity in arities)
    s = (1 + free) / 2
    leading = (k - 1 + k * free) / 2 * math.log(n / (2 * math.pi))
    return leading + k * (math.lgamma(s) + volume) - math.lgamma(k * s)


def regret(factor: Factor, k: int, n: int) -> float:
    """By whichever route is both quick and accurate at this size."""
    if k == 1:
        return float(factor(np.array([float(n)]))[0])
    if n <= DIRECT_ROWS:
        return by_convolution(factor, k, n)
    return (by_fft if n <= FFT_ROWS else by_saddle_point)(factor, k, n)


def categorical_regret(arities: Iterable[int], k: int, n: int) -> float:
    """With no column of two levels or more, only the labels have a regret."""
    varying = [arity for arity in arities if arity > 1]
    return (
        regret(categorical_factor(varying), k, n)
        if varying
        else float(regrets(k, np.array(float(n))))
    )
