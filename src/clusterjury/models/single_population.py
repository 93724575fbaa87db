"""How well one smooth population explains numeric points, for clusters to be measured against.

Costs are in nats: minus the log-likelihood, plus half the log of the rows for each parameter.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import gammaln, ndtri

from clusterjury.runtime.arrays import Floats

# Distances in units of a cloud's own covariance.


def whitening(covariance: Floats) -> Floats:
    """[feature, axis]: a map under which the covariance is the identity."""
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(np.maximum(variances, 1e-8 * variances[-1] + 1e-300))


# How well one smooth population explains numeric points, for clusters to be measured against.
#
# Costs are in nats: minus the log-likelihood, plus half the log of the rows for each parameter.

Warp = Callable[..., tuple[Floats, Floats]]
"""Maps [point, column] to values meant to be Gaussian, and gives the log of its slope."""

GAUSSIAN = 0.5 * np.log(2 * np.pi * np.e)
SUMMARY = 400


def _plain(values: Floats, shift: Floats) -> tuple[Floats, Floats]:
    return values + shift, np.zeros_like(values + shift)


def _skewed(values: Floats, sign: Floats, margin: Floats) -> tuple[Floats, Floats]:
    values = sign * values
    logs = np.log(values - values.min(axis=-2, keepdims=True) + margin)
    return logs, -logs


def _root(values: Floats, sign: Floats, margin: Floats, power: Floats) -> tuple[Floats, Floats]:
    logs = _skewed(values, sign, margin)[0]
    return np.exp(power * logs) / power, (power - 1) * logs


def _long_tailed(values: Floats, bend: Floats, origin: Floats | int = 0) -> tuple[Floats, Floats]:
    ratios = (values - origin) / bend
    return np.arcsinh(ratios), -np.log1p(ratios * ratios) / 2 - np.log(bend)


def _bounded(values: Floats, margin: Floats) -> tuple[Floats, Floats]:
    span = np.ptp(values, axis=0) + 2 * margin
    scores = ndtri((values - values.min(axis=0) + margin) / span)
    slopes = scores**2 / 2 + np.log(np.sqrt(2 * np.pi) / span)
    # Scores spread wider than 1 would describe a density with a peak at each end.
    excess = np.maximum(scores.var(axis=-2, keepdims=True), 1)
    return scores, slopes - (excess - 1 - np.log(excess)) / 2


_ROOTS = ((0.002, 0.3), (0.03, 0.3), (0.01, 0.6))
_FAMILIES: list[tuple[Warp, int, list[tuple[float, ...]]]] = [
    (_plain, 0, [(0,)]),
    (_skewed, 1, [(sign, margin) for sign in (1, -1) for margin in (0.03, 0.1, 0.3, 1, 3)]),
    (_root, 1, [(sign, *root) for sign in (1, -1) for root in _ROOTS]),
    (_long_tailed, 1, [(bend,) for bend in (0.3, 0.6, 1.2, 2.4)]),
    (_long_tailed, 2, [(0.7, origin) for origin in (-1, -0.4, 0.4, 1)]),
    (_bounded, 1, [(margin,) for margin in (0.003, 0.03, 0.15, 0.5)]),
]
"""Each with its number of parameters and its settings, for values of median 0 and spread 1."""
_WARPS = [(warp, count, each) for warp, count, settings in _FAMILIES for each in settings]


def make_gaussian(points: Floats) -> tuple[Floats, float]:
    """Warp each column as suits it best. Returns the columns, and what the warps cost."""
    n = len(points)
    ordered = np.sort(points, axis=0)
    centre = ordered[n // 2]
    spread = np.maximum((ordered[-1 - n // 6] - ordered[n // 6]) / 2, 1e-9 * points.std(axis=0))
    places = np.linspace(0, n - 1, min(n, SUMMARY)).round().astype(int)
    summary = (ordered[places] - centre) / spread
    # The ends stand for half as many points as the quantiles between them.
    shares = np.ones(len(summary))
    shares[[0, -1]] = 0.5 + 0.5 * len(summary) / n
    shares /= shares.sum()
    costs = []
    for warp, parameters, settings in _FAMILIES:
        warped, slopes = warp(summary, *np.array(settings, float).T[:, :, None, None])
        variances = shares @ (warped - (shares @ warped)[:, None]) ** 2
        costs.append(n * (np.log(variances) / 2 - shares @ slopes) + parameters * np.log(n) / 2)
    chosen = np.vstack(costs).argmin(axis=0)
    columns, cost = (points - centre) / spread, n * np.log(spread).sum()
    for index in np.unique(chosen):
        warp, parameters, setting = _WARPS[index]
        columns[:, chosen == index], slopes = warp(columns[:, chosen == index], *setting)
        cost += parameters * slopes.shape[1] * np.log(n) / 2 - slopes.sum()
    return columns, float(cost)


def _gaussian_cost(points: Floats) -> float:
    """With independent or with correlated columns, whichever is cheaper."""
    n, d = points.shape
    spreads = points.std(axis=0)
    independent = n * (d * GAUSSIAN + np.log(spreads).sum()) + d * np.log(n)
    if d == 1 or n <= 2 * d:
        return float(independent)
    saving = n * np.linalg.slogdet(whitening(np.corrcoef(points.T)))[1]
    return float(independent - max(saving - d * (d - 1) * np.log(n) / 4, 0))


def _copula_cost(points: Floats) -> float:
    columns, cost = make_gaussian(points)
    return cost + _gaussian_cost(columns)


def _independent_causes_cost(points: Floats) -> float:
    """The copula's cost along the axes that FastICA (Hyvarinen) finds."""
    n, d = points.shape
    sphering = whitening(np.cov(points.T))
    white, rotation = (points - points.mean(axis=0)) @ sphering, np.eye(d)
    single = white[:3000].astype(np.float32)
    for _ in range(30):
        squashed = np.tanh(single @ rotation.astype(np.float32))
        step = single.T @ squashed / len(single) - rotation * (1 - squashed**2).mean(axis=0)
        left, _, right = np.linalg.svd(step)
        rotation, before = left @ right, rotation
        if np.abs(np.sum(rotation * before, axis=0)).min() > 1 - 1e-5:
            break
    volume = n * np.linalg.slogdet(sphering)[1]
    return float(_copula_cost(white @ rotation) - volume + d * (d - 1) * np.log(n) / 4)


def _elliptical_cost(points: Floats) -> float:
    """Any smooth law for the distance from the centre: heavy tails, a ball, a ring."""
    n, d = points.shape
    costs = []
    centre, weights = points.mean(axis=0), np.ones((n, 1))
    for turn in range(8):
        offsets = points - centre
        sphering = whitening((offsets * weights).T @ offsets / n)
        radii = np.linalg.norm(offsets @ sphering, axis=1, keepdims=True) + 1e-12
        if turn in (0, 7):
            sphere = np.log(2) + d / 2 * np.log(np.pi) - gammaln(d / 2)
            volume = n * (sphere - np.linalg.slogdet(sphering)[1]) + (d - 1) * np.log(radii).sum()
            costs.append(_copula_cost(radii) + volume)
        # Later turns weigh the points as Student's t does.
        weights = (d + 3) / (3 + radii**2)
        centre = np.average(points, axis=0, weights=weights[:, 0])
    return float(min(costs) + (d * (d + 3) / 2 - 1) * np.log(n) / 2)


def single_population_costs(points: Floats) -> dict[str, float]:
    """By the name of the model. The points have no gaps, and no column is constant."""
    n, d = points.shape
    costs = {"one Gaussian": _gaussian_cost(points), "one Gaussian copula": _copula_cost(points)}
    if d > 1 and n > 2 * d:
        costs["one elliptical population"] = _elliptical_cost(points)
        costs["one blend of independent causes"] = _independent_causes_cost(points)
    return costs
