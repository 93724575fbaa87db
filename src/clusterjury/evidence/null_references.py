"""Three classic tests against simulated data that has no clusters.

Each p-value is (1 + b) / (1 + draws), where b draws were at least as extreme as the data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import spread_map

Dispersion = Callable[[Floats, int, int], float]
"""From points, k and a seed, to the sum of squares within the clusters of a fit."""

DIP_LEVELS = 48


class Significance(NamedTuple):
    statistic: float
    p_value: float


class Gaps(NamedTuple):
    k: int
    gaps: Floats
    """For k from 1."""
    errors: Floats


def _significance(statistic: float, as_extreme: list[bool]) -> Significance:
    return Significance(statistic, (1 + sum(as_extreme)) / (1 + len(as_extreme)))


def sigclust(
    points: Floats, dispersion: Dispersion, draws: int = 99, seed: int = 0
) -> Significance:
    """Is the best split in two tighter than one Gaussian's? (Liu, Hayes, Nobel and Marron)

    The Gaussian has the sample's own variances along its principal axes, which errs on the side
    of caution. Skewed or flat data can reject it too.
    """
    centred = points - points.mean(axis=0)
    spreads = np.linalg.svd(centred, compute_uv=False)

    def index(cloud: Floats, seed: int) -> float:
        return dispersion(cloud, 2, seed) / float(cloud.var(axis=0).sum() * len(cloud))

    def simulated(draw: int) -> float:
        cloud = generator(seed, "sigclust", draw).normal(size=(len(points), len(spreads))) * spreads
        return index(cloud, derive(seed, draw))

    seen = index(centred, seed)
    return _significance(seen, [each <= seen for each in spread_map(simulated, range(draws))])


def gap_statistic(
    points: Floats, dispersion: Dispersion, max_k: int = 10, draws: int = 20, seed: int = 0
) -> Gaps:
    """Tibshirani, Walther and Hastie's choice of k, against a box along the principal axes."""
    left, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    sides = np.ptp(left * spreads, axis=0)

    def logs(cloud: Floats) -> Floats:
        return np.log([dispersion(cloud, k, seed) + 1e-300 for k in range(1, max_k + 1)])

    def simulated(draw: int) -> Floats:
        return logs(generator(seed, "gap", draw).random((len(points), len(sides))) * sides)

    references = np.array(spread_map(simulated, range(draws)))
    gaps = references.mean(axis=0) - logs(points)
    errors = references.std(axis=0) * np.sqrt(1 + 1 / draws)
    enough = np.append(gaps[:-1] >= gaps[1:] - errors[1:], True)
    return Gaps(int(enough.argmax()) + 1, gaps, errors)


def _dip(values: Floats) -> float:
    """Half the most that two intervals hold above a level, beyond what one does.

    Muller and Sawitzki's excess mass, which is twice Hartigan's dip, over a grid of levels.
    """
    values, n = np.sort(values), len(values)
    spread = float(np.ptp(np.quantile(values, [0.1, 0.9])) or np.ptp(values) or 1)
    levels = np.geomspace(0.02, 20, DIP_LEVELS)[:, None] / spread
    running = np.arange(n) / n - levels * (values - values[0])
    ending = running - np.minimum.accumulate(running, axis=1) + 1 / n
    starting = np.maximum.accumulate(running[:, ::-1], axis=1)[:, ::-1] - running + 1 / n
    two = np.maximum.accumulate(ending, axis=1)[:, :-1] + starting[:, 1:]
    return float(np.max(two.max(axis=1) - ending.max(axis=1)) / 2)


def dip_test(values: Floats, draws: int = 199, seed: int = 0) -> Significance:
    """Has one column more than one peak? The reference is uniform, the hardest single peak.

    The values must be free of ties, and not a projection that was chosen by clustering them.
    """
    seen, rng = _dip(values), generator(seed, "dip")
    return _significance(seen, [_dip(rng.random(len(values))) >= seen for _ in range(draws)])
