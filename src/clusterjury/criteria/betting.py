"""A bound on a mean that narrows with the variance, by betting (Waudby-Smith and Ramdas, 2024)."""

import math

import numpy as np

from clusterjury.runtime.arrays import Floats

LARGEST_STAKE = 0.95


def betting_bound(losses: Floats, delta: float = 0.05) -> float:
    """An upper bound on the mean of independent losses in [0, 1], given in a random order.

    A gambler stakes on each loss falling below m. If m is the true mean the game is fair, so her
    wealth reaches 1 / delta with chance at most delta. Wealth rises with m; the bound is the m
    at which it gets there. Each stake depends only on the losses before it.
    """
    n, goal = len(losses), math.log(1 / delta)
    if n == 0:
        return 1.0
    seen = np.arange(2, n + 2)
    means = (0.5 + np.cumsum(losses)) / seen
    variances = (0.25 + np.cumsum((losses - means) ** 2)) / seen
    stakes = np.minimum(np.sqrt(2 * goal / (n * np.append(0.25, variances[:-1]))), LARGEST_STAKE)
    kept = 1 - stakes * losses
    low, high = 0.0, 1.0
    for _ in range(24):
        middle = (low + high) / 2
        if np.log(kept + stakes * middle).sum() < goal:
            low = middle
        else:
            high = middle
    return high
