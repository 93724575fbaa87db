"""The code length of rows under a Gaussian factor copula: one population, with no clusters."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln, ndtr, ndtri, stdtr, xlogy

from clusterjury.criteria.gaussian import mean_cost, scatter_cost
from clusterjury.criteria.multinomial import large_alphabet, nml_cost
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.scoring import level_costs
from clusterjury.runtime.arrays import Floats, Ints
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
    padded,
    splat,
    sqrt,
    store,
    total,
    where_less,
)

# The likelihood of a Gaussian factor copula, sixteen rows at a time.
#
# A coded answer says only that a latent normal lies in an interval. The columns are read one by
# one, and after each the factors' posterior is replaced by the Gaussian with the same moments
# (assumed-density filtering). Each step is a proper distribution, so the result is a valid code.

UNBOUNDED = 100.0  # The open end of an interval. A missing value is open at both.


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


# One column's own distribution, and where its values put the latent normal behind it.

TERMS = 8  # Of the Hermite series that turns a latent correlation into an observed one.
TAIL_FREEDOMS, TAIL_ROUNDS = (8.0, 4.0, 2.0), 5


class Margin(NamedTuple):
    lows: Floats
    highs: Floats
    scores: Floats
    """The latent's expected value in each row, zero where missing."""
    hermite: Floats
    """The scores' coefficients on the normalized Hermite polynomials, then the norm of the rest."""
    cost: float
    """Nats for the column on its own."""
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
    """Levels cut the latent normal in `order`, or in their own. Code `len(counts)` is missing."""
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
    n_seen = np.count_nonzero(counts > 0.5)
    return Margin(
        np.append(cuts[:-1], -UNBOUNDED)[ranks],
        np.append(cuts[1:], UNBOUNDED)[ranks],
        np.append(means, 0)[ranks],
        np.append(hermite, rest),
        cost,
        0.0 if order is None or n_seen < 3 else math.lgamma(n_seen + 1) - math.log(2),
    )


class _Density(NamedTuple):
    cost: float
    scores: Floats


def _gaussian(values: Floats, weights: Floats, step: float) -> _Density:
    n = max(weights.sum(), 1e-9)
    mean = weights @ values / n
    variance = np.array([weights @ (values - mean) ** 2 / n + step**2 / 12])
    spread = scatter_cost(n * variance[:, None], max(n - 1, 0.0), variance)
    cost = float(mean_cost(np.asarray(n), mean, variance)[0] + spread)
    return _Density(cost, (values - mean) / math.sqrt(variance[0]))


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
    found = _Density(cost, scores)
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
        rival = _Density(float(cost), scores)
    return rival


def numeric_margin(values: Floats, weights: Floats, step: float) -> Margin:
    """The shortest density with a single peak. Two peaks are clusters."""
    seen = ~np.isnan(values)
    observed, n = (values[seen].astype(float), weights[seen], step), weights[seen].sum()
    density = _gaussian(*observed)
    if n > 20:
        density = _single_peaked(*observed, _heavy_tailed(*observed, density))
    scores = np.zeros(len(values))
    scores[seen] = density.scores
    lows, highs = np.where(seen, scores, -UNBOUNDED), np.where(seen, scores, UNBOUNDED)
    cost = density.cost - n * math.log(step)
    return Margin(lows, highs, scores, np.eye(TERMS + 1)[0], cost)


# The code length of rows as one smooth population: the rival that clusters have to beat.
#
# Skew, heavy tails, correlated columns and answers that are levels of one scale all fit this model
# better than they fit a mixture. Groups fit it worse.

RANKS = (1, 2, 3, 5, 8, 13, 21, 34)
LEAST_UNIQUENESS = 0.02
MAX_COLUMNS = 400  # Correlations take the square of this. Columns beyond it stay independent.


def _margins(design: Design, statistics: Floats) -> list[Margin]:
    """Numbers first, as the filter wants them."""
    layout = design.layout
    margins = [
        numeric_margin(values, design.weights, step)
        for values, step in zip(design.numbers.T, layout.steps, strict=True)
    ]
    costs = level_costs(layout, statistics.sum(axis=1, keepdims=True)).code[:, 0]
    for index, (start, arity) in enumerate(zip(layout.starts, layout.arities, strict=False)):
        codes = design.slots[:, index] - start
        counts = np.bincount(codes, design.weights, arity + 1)[:-1]
        order = order_levels(statistics[start : start + arity]) if arity > 2 else None
        # Numbers may be mere codes, so an order is trusted unless the rows clearly show another.
        if order is not None and layout.ordered[index]:
            ranks = np.argsort(order)
            agreement = np.cov(ranks, np.arange(arity), aweights=counts + 1e-9, ddof=0)
            if agreement[0, 1] ** 2 >= 0.64 * agreement[0, 0] * agreement[1, 1]:
                order = None
        margins.append(coded_margin(codes, counts, order, costs[index]))
    return margins


def latent_correlations(margins: list[Margin], weights: Floats) -> tuple[Floats, Floats]:
    """Polychoric, polyserial and plain correlations by moments, and the rows' worth of each."""
    scores = np.array([margin.scores for margin in margins])
    seen = np.array([margin.highs - margin.lows < 2 * UNBOUNDED for margin in margins], float)
    pairs = np.maximum((seen * weights) @ seen.T, 1e-9)
    observed = (scores * weights) @ scores.T / pairs
    hermite = np.array([margin.hermite for margin in margins]).T
    terms = hermite[:, :, None] * hermite[:, None, :]
    # Mehler's expansion gives the scores' covariance as a power series in the correlation.
    # Its remainder matters only near perfect agreement, so one high power stands in for it.
    correlation, stride = np.zeros_like(observed), 0.5
    for _ in range(11):
        series = np.zeros_like(observed)
        for term in terms[TERMS - 1 :: -1]:
            series = (series + term) * correlation
        eighth = np.square(np.square(np.square(correlation)))
        series += terms[TERMS] * correlation * eighth * eighth * eighth
        correlation += np.where(series < observed, stride, -stride)
        stride /= 2
    return correlation, pairs * terms[0]


def _loadings(correlation: Floats, trust: Floats, rank: int) -> Floats:
    """Weighted least squares, by refilling the uncertain entries from the last fit."""
    values, vectors = np.linalg.eigh(trust * correlation)
    loadings = vectors[:, -rank:] * np.sqrt(np.maximum(values[-rank:], 1e-3))
    ridge = 1e-4 * np.eye(rank)
    for _ in range(8):
        outer = (loadings[:, :, None] * loadings[:, None, :]).reshape(len(loadings), -1)
        gram = (trust @ outer).reshape(-1, rank, rank) + ridge
        solved = np.linalg.solve(gram, ((trust * correlation) @ loadings)[..., None])[..., 0]
        loadings = (loadings + 2 * solved) / 3
        shared = np.square(loadings).sum(axis=1, keepdims=True)
        loadings /= np.sqrt(np.maximum(shared / (1 - LEAST_UNIQUENESS), 1))
    return loadings


def _loading_costs(loadings: Floats, worth: Floats) -> Floats:
    """Nats for each column's loadings, at the precision that the other columns allow."""
    rank = loadings.shape[1]
    signal = worth @ np.square(loadings) / np.maximum(1, np.square(loadings).sum(axis=0))
    # A normal prior of variance 1 / (1 + rank), less the rotations that change nothing.
    nats = (np.log1p(signal / (1 + rank)) + 1).sum(axis=1) / 2
    return nats * (1 - (rank - 1) / (2 * len(loadings)))


class Population(NamedTuple):
    cost: float
    """Nats, on the scale of a mixture's code."""
    loadings: Floats
    """[column, factor], for the leading columns."""


def one_population(design: Design, statistics: Floats) -> Population:
    """The shortest such model, with more factors for as long as they pay.

    `statistics` are a mixture's, and serve to put the levels of categories in order.
    """
    everything = _margins(design, statistics)
    independent = sum(margin.cost for margin in everything)
    margins = everything[:MAX_COLUMNS]
    n_exact, no_factors = min(design.layout.d, len(margins)), np.zeros((len(margins), 1))
    best = Population(independent, no_factors)
    correlation, worth = latent_correlations(margins, design.weights)
    np.fill_diagonal(worth, 0)
    spare = padded(design.n_rows) - design.n_rows
    lows, highs = (
        np.pad(np.array(ends, np.float32), ((0, 0), (0, spare)), "edge")
        for ends in ([m.lows for m in margins], [m.highs for m in margins])
    )
    weights = np.pad(design.weights.astype(np.float32), (0, spare))
    alone = np.zeros(len(margins))
    filter_columns(lows, highs, weights, no_factors, n_exact, alone)
    naming = np.array([margin.naming for margin in margins])
    for rank in (rank for rank in RANKS if rank < len(margins)):
        loadings = _loadings(correlation, worth / max(worth.max(), 1e-9), rank)
        # Like a mixture, the factors may leave out the columns that would not repay their loadings.
        price = _loading_costs(loadings, worth) + naming
        used = (worth * np.square(loadings @ loadings.T)).sum(axis=1) / 2 > price
        loadings *= used[:, None]
        gains = -alone - price * used
        filter_columns(lows, highs, weights, loadings, n_exact, gains)
        saving = max(max(gains[:n_exact].sum(), 0) + gains[n_exact:].sum(), 0)
        cost = independent - saving + nml_cost(np.bincount(used, minlength=2).astype(float))
        if cost < best.cost:
            best = Population(float(cost), loadings)
        elif rank > 2 * best.loadings.shape[1] + len(margins) // 10:
            break
    return best
