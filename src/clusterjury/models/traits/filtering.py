"""The likelihood of a Gaussian factor copula, sixteen rows at a time.

A coded answer says only that a latent normal lies in an interval. The columns are read one by
one, and after each the traits' posterior is replaced by the Gaussian with the same moments
(assumed-density filtering). Each step is a proper distribution, so the result is a valid code.
"""

import numpy as np

from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import (
    WIDTH,
    Lanes,
    exp,
    fma,
    load,
    log,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    total,
    where_less,
)

UNBOUNDED = 100.0  # The open end of an interval. A gap is open at both.


@helper
def _density_and_tail(x: Lanes) -> tuple[Lanes, Lanes]:
    """The standard normal's density and upper tail, by Zelen and Severo's polynomial."""
    density = exp(x * x * splat(-0.5)) * splat(0.3989422804)
    t = splat(1) / fma(maximum(x, splat(0) - x), splat(0.2316419), splat(1))
    series = fma(fma(splat(1.330274429), t, splat(-1.821255978)), t, splat(1.781477937))
    tail = fma(fma(series, t, splat(-0.356563782)), t, splat(0.319381530)) * t * density
    return density, where_less(x, splat(0), splat(1) - tail, tail)


@kernel
def filter_columns(
    lows: Floats, highs: Floats, weights: Floats, loadings: Floats, n_exact: int, out: Floats
) -> None:
    """Add to `out` each column's log-likelihood given the earlier ones.

    `lows` and `highs` are [column, row]. The first `n_exact` columns are observed exactly, in
    `lows`, and their likelihood is relative to a standard normal.
    """
    n_columns, rank = loadings.shape
    zero, one = splat(0), splat(1)
    state = np.empty((rank + 2, rank, WIDTH), np.float32)
    mean, gain = rank, rank + 1  # The rows of `state` after the covariance.
    for row in range(0, len(weights), WIDTH):
        for a in range(rank + 1):
            for b in range(rank):
                store(state, (a, b, 0), one if a == b else zero)
        for j in range(n_columns):
            centre, variance = zero, one
            for a in range(rank):
                loading, product = splat(loadings[j, a]), zero
                for b in range(rank):
                    product = fma(load(state, (a, b, 0)), splat(loadings[j, b]), product)
                store(state, (gain, a, 0), product)
                centre = fma(loading, load(state, (mean, a, 0)), centre)
                variance = fma(loading, product - loading, variance)
            scale = one / sqrt(maximum(variance, splat(1e-4)))
            low, high = load(lows, (j, row)), load(highs, (j, row))
            lower, upper = (low - centre) * scale, (high - centre) * scale
            if j < n_exact:
                shrink = where_less(low, high, zero, one)
                pull = shrink * lower
                likelihood = shrink * fma(splat(0.5), low * low - lower * lower, log(scale))
            else:
                # Mirror the interval into the upper tail, where the difference stays accurate.
                sign = where_less(lower + upper, zero, zero - one, one)
                near = minimum(minimum(sign * lower, sign * upper), splat(6))
                far = near + (upper - lower)
                near_density, near_tail = _density_and_tail(near)
                far_density, far_tail = _density_and_tail(far)
                chance = maximum(near_tail - far_tail, splat(1e-12))
                pull = (near_density - far_density) / chance
                shrink = pull * pull - (near * near_density - far * far_density) / chance
                pull, shrink = sign * pull, minimum(maximum(shrink, zero), one)
                likelihood = log(chance)
            out[j] += total(likelihood * load(weights, row))
            for a in range(rank):
                step = load(state, (gain, a, 0)) * scale
                store(state, (mean, a, 0), fma(step, pull, load(state, (mean, a, 0))))
                step = zero - step * scale * shrink
                for b in range(rank):
                    entry = fma(step, load(state, (gain, b, 0)), load(state, (a, b, 0)))
                    store(state, (a, b, 0), entry)
