"""Kontkanen and Myllymaki's MDL histogram: the bins that give a column its shortest code."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria.multinomial import regrets
from clusterjury.runtime.arrays import Floats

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
