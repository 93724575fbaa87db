"""Join weighted centres by Ward's criterion."""

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel


@kernel
def join_centres(means: Floats, masses: Floats, n_left: int) -> tuple[Ints, float]:
    """Join the cheapest pairs until `n_left` remain.

    Returns the centre that each ended in, and the cost of the next join over that of the last.
    `means` is [column, centre]. Both arrays are updated, and a joined centre is left no mass.
    One that has none to begin with takes no part.
    """
    n_columns, k = means.shape
    costs, squares = np.zeros(k), np.zeros(k)
    partners, homes, n_alive = np.zeros(k, np.int64), np.zeros(k, np.int64), 0
    for one in range(k):
        partners[one], homes[one] = -1, one
        n_alive += masses[one] > 0
    spent = 0.0
    while n_alive > 1:
        keep = -1
        for one in range(k):
            if masses[one] > 0 and partners[one] < 0:
                for column in range(n_columns):
                    here = means[column, one]
                    for other in range(k):
                        gap = means[column, other] - here
                        squares[other] += gap * gap
                for other in range(k):
                    share = masses[other] / (masses[one] + masses[other])
                    cost, squares[other] = squares[other] * masses[one] * share, 0
                    is_rival = other != one and masses[other] > 0
                    if is_rival and (partners[one] < 0 or cost < costs[one]):
                        costs[one], partners[one] = cost, other
            if masses[one] > 0 and (keep < 0 or costs[one] < costs[keep]):
                keep = one
        if n_alive <= n_left:
            return homes, costs[keep] / spent if spent else 0.0
        drop, spent, n_alive = partners[keep], costs[keep], n_alive - 1
        masses[keep] += masses[drop]
        share = masses[drop] / masses[keep]
        masses[drop] = 0
        for column in range(n_columns):
            means[column, keep] += share * (means[column, drop] - means[column, keep])
        for one in range(k):
            if partners[one] == keep or partners[one] == drop:
                partners[one] = -1
            if homes[one] == drop:
                homes[one] = keep
    return homes, 0.0
