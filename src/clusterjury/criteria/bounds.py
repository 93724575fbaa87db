"""Bounds on the expected value of a loss in [0, 1], from its mean over independent examples.

Divide a loss by its range first, and multiply the bound back. Each bound fails with chance at most
`delta`; to state several at once, give each its share of `delta`. Logarithms are natural.
"""

import math

import numpy as np

from clusterjury.runtime.arrays import Floats

FEWEST_EXAMPLES = 8
"""Maurer's form of the PAC-Bayes bound is proved from this many examples on."""


def binary_kl(seen: float, true: float) -> float:
    """The divergence between coins that land heads with chances `seen` and `true`."""
    if not 0 < true < 1:
        return 0.0 if seen == true else math.inf
    heads = seen * math.log(seen / true) if seen > 0 else 0.0
    return heads + ((1 - seen) * math.log((1 - seen) / (1 - true)) if seen < 1 else 0.0)


def kl_upper(seen: float, radius: float) -> float:
    """The largest `true` with `binary_kl(seen, true) <= radius`, rounded up."""
    if math.isnan(seen) or math.isnan(radius):
        return 1.0
    seen, radius = min(max(float(seen), 0.0), 1.0), max(radius, 0.0)
    if seen == 1 or radius == 0:
        return seen
    # Both starts lie above the answer. The divergence is convex, so Newton's steps stay above it.
    far = -math.expm1(-(radius + math.log(2) - binary_kl(seen, 0.5)) / (1 - seen))
    true = min(seen + math.sqrt(2 * seen * radius) + 2 * radius, far, 1.0)
    while seen < true < 1:
        step = (binary_kl(seen, true) - radius) * true * (1 - true) / (true - seen)
        if step < 1e-15:
            break
        true -= step
    return min(1.0, max(true, seen) + 1e-15)


def kl_lower(seen: float, radius: float) -> float:
    """The smallest `true` with `binary_kl(seen, true) <= radius`, rounded down."""
    return 1 - kl_upper(1 - seen, radius)


def holdout_bound(loss: float, n: float, delta: float = 0.05) -> float:
    """Chernoff's bound for one predictor, fixed before the `n` examples were looked at."""
    return kl_upper(loss, math.log(1 / delta) / n) if n > 0 else 1.0


def pac_bayes_bound(loss: float, complexity: float, n: float, delta: float = 0.05) -> float:
    """The PAC-Bayes-kl bound (Seeger; Maurer), which holds for all posteriors at once.

    `loss` is the mean loss of a predictor drawn afresh from the posterior for each example.
    `complexity` is at least the posterior's divergence from a prior that was fixed beforehand.
    """
    if n < FEWEST_EXAMPLES:
        return 1.0
    return kl_upper(loss, (complexity + math.log(4 * n) / 2 - math.log(delta)) / n)


def mixture_bound(
    shares: Floats, losses: Floats, complexities: Floats, n: float, delta: float = 0.05
) -> float:
    """Seldin and Tishby's bound for a posterior that is a mixture of posteriors.

    The divergence is convex, so the mixture pays the weighted mean of its parts' complexities,
    however many they are. The loss is that of one part drawn by `shares`.
    """
    loss, complexity = (float(np.average(part, weights=shares)) for part in (losses, complexities))
    return pac_bayes_bound(loss, complexity, n, delta)
