"""One column's own distribution, and where its values put the latent normal behind it."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln, ndtr, ndtri, stdtr, stdtrit, xlogy

from clusterjury.criteria.gaussian import mean_cost, scatter_cost
from clusterjury.criteria.multinomial import large_alphabet
from clusterjury.models.traits.filtering import UNBOUNDED
from clusterjury.runtime.arrays import Floats, Ints

TERMS = 8  # Of the Hermite series that turns a latent correlation into an observed one.
TAIL_FREEDOMS, TAIL_ROUNDS = (8.0, 4.0, 2.0), 5


class Margin(NamedTuple):
    lows: Floats
    highs: Floats
    scores: Floats
    """The latent's expected value in each row, zero at gaps."""
    hermite: Floats
    """The scores' coefficients on the normalized Hermite polynomials, then the norm of the rest."""
    cost: float
    """Nats for the column on its own."""
    draw: Callable[[Floats], Floats]
    """From latent normals to the column's codes or values."""
    naming: float = 0.0
    """Nats for the order of the levels, owed only if the column is to depend on others."""


def order_levels(counts: Floats) -> Ints:
    """Levels along the first correspondence axis of their [level, component] counts."""
    rows, columns = counts.sum(axis=1) + 1e-9, counts.sum(axis=0) + 1e-9
    expected = np.outer(rows, columns) / rows.sum()
    residuals = (counts - expected) / np.sqrt(expected)
    axis = np.linalg.eigh(residuals.T @ residuals)[1][:, -1]
    return np.argsort(residuals @ axis / np.sqrt(rows), kind="stable")


def coded_margin(codes: Ints, counts: Floats, order: Ints | None, cost: float) -> Margin:
    """Levels cut the latent normal in `order`, or in their own. Code `len(counts)` is a gap."""
    ranked = counts if order is None else counts[order]
    shares = ranked / max(ranked.sum(), 1e-9)
    cuts = ndtri(np.clip(np.append(0, np.cumsum(shares)), 1e-15, 1 - 1e-15))
    density = np.exp(-(cuts**2) / 2) / math.sqrt(2 * math.pi)
    means = -np.diff(density) / np.maximum(shares, 1e-9)
    polynomials = np.polynomial.hermite_e.hermevander(cuts, TERMS - 1) * density[:, None]
    hermite = -means @ np.diff(polynomials, axis=0) / np.exp(gammaln(np.arange(TERMS) + 2) / 2)
    rest = math.sqrt(max(shares @ means**2 - hermite @ hermite, 0))
    cuts[np.abs(cuts) > 7] *= UNBOUNDED / 8
    ranks = codes if order is None else np.append(np.argsort(order), len(order))[codes]
    levels = np.arange(len(counts)) if order is None else order
    n_seen = np.count_nonzero(counts > 0.5)
    return Margin(
        np.append(cuts[:-1], -UNBOUNDED)[ranks],
        np.append(cuts[1:], UNBOUNDED)[ranks],
        np.append(means, 0)[ranks],
        np.append(hermite, rest),
        cost,
        lambda latent: levels[np.searchsorted(cuts[1:-1], latent)],
        0.0 if order is None or n_seen < 3 else math.lgamma(n_seen + 1) - math.log(2),
    )


class _Density(NamedTuple):
    cost: float
    scores: Floats
    draw: Callable[[Floats], Floats]


def _gaussian(values: Floats, weights: Floats, step: float) -> _Density:
    n = max(weights.sum(), 1e-9)
    mean = weights @ values / n
    variance = np.array([weights @ (values - mean) ** 2 / n + step**2 / 12])
    spread = scatter_cost(n * variance[:, None], max(n - 1, 0.0), variance)
    cost, deviation = (
        float(mean_cost(np.asarray(n), mean, variance)[0] + spread),
        math.sqrt(variance[0]),
    )
    return _Density(cost, (values - mean) / deviation, lambda latent: mean + deviation * latent)


def _single_peaked(values: Floats, weights: Floats, step: float, rival: _Density) -> _Density:
    """A histogram that rises and then falls, or `rival` if that is shorter."""
    order = np.argsort(values)
    ascending, below, n = values[order], np.append(0, np.cumsum(weights[order])), weights.sum()
    reach = -ndtri(min(3 / n, 0.3))
    shares = ndtr(np.linspace(-reach, reach, math.ceil(1.5 * n ** (1 / 3))))
    inner = ascending[np.minimum(np.searchsorted(below[1:], n * shares), len(values) - 1)]
    edges = np.unique([ascending[0] - step / 2, *(inner + step / 2), ascending[-1] + step / 2])
    counts, widths = np.diff(below[np.searchsorted(ascending, edges)]), np.diff(edges)
    density = counts / (n * widths)
    overhead = 2 * large_alphabet(len(counts), n) + math.log(n)  # Heights, edges and both ends.
    if len(counts) < 2 or overhead - xlogy(counts, density).sum() >= rival.cost:
        return rival
    from scipy.optimize import isotonic_regression

    peak = min(int(np.argmax(density * (1 - 2 / np.sqrt(counts + 4)))) + 1, len(counts) - 1)
    density[:peak] = isotonic_regression(density[:peak], weights=widths[:peak]).x
    density[peak:] = isotonic_regression(density[peak:], weights=widths[peak:], increasing=False).x
    cost = float(overhead - xlogy(counts, density).sum())
    ranks = np.append(0, np.cumsum(density * widths))
    scores = ndtri(np.interp(values, edges, ranks).clip(0.5 / n, 1 - 0.5 / n))
    found = _Density(cost, scores, lambda latent: np.interp(ndtr(latent), ranks, edges))
    return found if cost < rival.cost else rival


def _heavy_tailed(values: Floats, weights: Floats, step: float, rival: _Density) -> _Density:
    """Student's t, or the Gaussian `rival` if that is shorter."""
    n = weights.sum()
    if weights @ rival.scores**4 / n < 3 + 3 * math.sqrt(24 / n):
        return rival
    centre = weights @ values / n
    variance = weights @ (values - centre) ** 2 / n
    for freedom in TAIL_FREEDOMS:
        for _ in range(TAIL_ROUNDS):
            pull = weights * (freedom + 1) / (freedom + (values - centre) ** 2 / variance)
            centre = pull @ values / pull.sum()
            variance = pull @ (values - centre) ** 2 / pull.sum() + step**2 / 12
        t, scale = (values - centre) / math.sqrt(variance), math.sqrt(variance)
        cost = n * (betaln(freedom / 2, 0.5) + math.log(freedom * variance) / 2)
        cost += (freedom + 1) / 2 * weights @ np.log1p(t**2 / freedom)
        cost += math.log(n / scale) + math.log(4 * len(TAIL_FREEDOMS))  # Centre, scale and tails.
        if cost >= rival.cost:
            break
        scores = ndtri(stdtr(freedom, t).clip(0.5 / n, 1 - 0.5 / n))
        rival = _Density(float(cost), scores, partial(_from_normal, freedom, centre, scale))
    return rival


def _from_normal(freedom: float, centre: float, scale: float, latent: Floats) -> Floats:
    return centre + scale * stdtrit(freedom, ndtr(latent))


def _densities(values: Floats, weights: Floats, step: float) -> tuple[_Density, _Density]:
    """Of the values that are present: the Gaussian, and the shortest with a single peak."""
    seen = ~np.isnan(values)
    observed = (values[seen].astype(float), weights[seen], step)
    gaussian = _gaussian(*observed)
    if weights[seen].sum() <= 20:
        return gaussian, gaussian
    return gaussian, _single_peaked(*observed, _heavy_tailed(*observed, gaussian))


def shape_saving(values: Floats, weights: Floats, step: float) -> float:
    """Nats that a column saves by not being taken for Gaussian."""
    gaussian, shortest = _densities(values, weights, step)
    return gaussian.cost - shortest.cost


def numeric_margin(values: Floats, weights: Floats, step: float) -> Margin:
    """The shortest density with a single peak. Two peaks are clusters."""
    seen, density = ~np.isnan(values), _densities(values, weights, step)[1]
    n = weights[seen].sum()
    scores = np.zeros(len(values))
    scores[seen] = density.scores
    lows, highs = np.where(seen, scores, -UNBOUNDED), np.where(seen, scores, UNBOUNDED)
    cost = density.cost - n * math.log(step)
    return Margin(lows, highs, scores, np.eye(TERMS + 1)[0], cost, density.draw)
