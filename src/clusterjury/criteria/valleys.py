"""How surely values along a line thin out between two modes."""

import math
from typing import NamedTuple

import numpy as np

from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.jit import kernel

SHRINK = 1.25
MOST_WIDTHS = 100


class Valley(NamedTuple):
    strength: float
    """The log likelihood ratio against an even spread, less the log of the places searched."""
    floor: float
    """The count in the valley over the count in the lower of the modes beside it."""


NO_VALLEY = Valley(0.0, 1.0)


@kernel
def _scan(values: Floats, low: float, high: float, width: float, least: float) -> tuple:
    n = len(values)
    later = np.zeros(n + 1, np.int64)
    strength, floor = least, 1.0
    for _ in range(MOST_WIDTHS):
        # The fullest window so far grows by at most one with each value.
        fullest = 0
        for i in range(n - 1, -1, -1):
            if values[i] < low:
                break
            if not fullest or values[i + fullest] < values[i] + width:
                fullest += 1
            later[i] = fullest
        earlier = end = 0
        for i in range(n):
            if values[i] > high:
                break
            if not earlier or values[i - earlier] > values[i] - width:
                earlier += 1
            if values[i] + width < low:
                continue
            end = max(end, i + 1)
            while end < n and values[end] < values[i] + width:
                end += 1
            inside, beside = end - i - 1, min(earlier, later[end])
            both = inside + beside
            if beside > inside and (beside - inside) ** 2 * math.log(2) > strength * both:
                ratio = beside * math.log(2 * beside / both) + math.log(both / n)
                ratio += inside * math.log(2 * max(inside, 1) / both)
                if ratio > strength:
                    strength, floor = ratio, inside / beside
        # An empty window beside one of b values earns b log 2, and narrower ones earn less.
        if min(earlier, fullest) * math.log(2) <= max(strength, 3.0):
            break
        width /= SHRINK
    return strength, floor


def deepest_valley(
    values: Floats, low: float = -np.inf, high: float = np.inf, least: float = 0
) -> Valley:
    """Of ascending values: the window that touches [low, high] and is most clearly a dip.

    Under a unimodal density, a window is expected to hold no fewer values than any equally wide
    window on one of its two sides. So each window is tested, as a binomial, against the fullest
    window to its left and the fullest to its right, whichever holds less. A valley no
    stronger than `least` counts as none, which shortens the search.
    """
    trim = min(3, len(values) // 8)
    width = float(values[-1 - trim] - values[trim]) / 2 if len(values) else 0.0
    if not width > 0:
        return NO_VALLEY
    found = Valley(*_scan(np.array(values, float), float(low), float(high), width, float(least)))
    return found if found.strength > least else NO_VALLEY
