"""The code length of rows as one smooth population: the rival that clusters have to beat.

Skew, heavy tails, correlated columns and answers that are levels of one scale all fit this model
better than they fit a mixture. Groups fit it worse.
"""

import numpy as np

from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.scoring import level_costs, partition_cost
from clusterjury.models.traits.filtering import UNBOUNDED, filter_columns
from clusterjury.models.traits.margins import (
    TERMS,
    Margin,
    coded_margin,
    numeric_margin,
    order_levels,
)
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.lanes import padded

RANKS = (1, 2, 3, 5, 8, 13)
LEAST_UNIQUENESS = 0.02
MAX_COLUMNS = 400  # Correlations take the square of this. Columns beyond it stay independent.


def _margins(design: Design, statistics: Floats) -> list[Margin]:
    """Numbers first, as the filter wants them."""
    layout = design.layout
    margins = [
        numeric_margin(values, design.weights, step)
        for values, step in zip(design.numbers.T, layout.steps, strict=True)
    ]
    costs = level_costs(layout, statistics.sum(axis=1, keepdims=True))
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
    return 0.5 * np.log1p(signal / (1 + rank)).sum(axis=1) * (1 - (rank - 1) / (2 * len(loadings)))


def smooth_cost(design: Design, statistics: Floats, correlated: bool, rival: float) -> float:
    """Nats, on the scale of a mixture's code. More traits are tried only while `rival` is ahead.

    `statistics` are the mixture's, and serve to put the levels of categories in order.
    `correlated` offers the numbers a full correlation matrix, as the mixture had.
    """
    margins = _margins(design, statistics)
    best = independent = sum(margin.cost for margin in margins)
    margins = margins[:MAX_COLUMNS]
    n_exact = min(design.layout.d, len(margins))
    if len(margins) < 2:
        return best
    correlation, worth = latent_correlations(margins, design.weights)
    np.fill_diagonal(worth, 0)
    joint = _joint_saving(correlation[:n_exact, :n_exact], worth, design.size) if correlated else 0
    spare = padded(design.n_rows) - design.n_rows
    lows, highs = (
        np.pad(np.array(ends, np.float32), ((0, 0), (0, spare)), "edge")
        for ends in ([m.lows for m in margins], [m.highs for m in margins])
    )
    weights = np.pad(design.weights.astype(np.float32), (0, spare))
    alone = np.zeros(len(margins))
    filter_columns(lows, highs, weights, np.zeros((len(margins), 1)), n_exact, alone)
    naming = np.array([margin.naming for margin in margins])
    for rank in RANKS:
        if rank >= len(margins):
            break
        loadings = _loadings(correlation, worth / max(worth.max(), 1e-9), rank)
        # Like a mixture, the traits may leave out the columns that would not repay their loadings.
        price = _loading_costs(loadings, worth) + naming
        evidence = (worth * np.square(loadings @ loadings.T)).sum(axis=1) / 2
        used = evidence > price
        gains = -alone
        filter_columns(lows, highs, weights, loadings * used[:, None], n_exact, gains)
        gains -= price * used
        saving = max(gains[:n_exact].sum(), joint) + gains[n_exact:].sum()
        cost = independent - max(saving, joint) + _subset_cost(int(used.sum()), len(used))
        if cost > best and rank > 2:
            break
        best = min(best, cost)
        if best < rival:
            break
    return float(best)


def _subset_cost(chosen: int, among: int) -> float:
    return partition_cost(np.array([chosen, among - chosen], float))


def _joint_saving(correlation: Floats, worth: Floats, n: float) -> float:
    d = len(correlation)
    if d < 2:
        return 0.0
    rows = worth[:d, :d].sum() / (d * (d - 1))
    volume = np.log(np.maximum(np.linalg.eigvalsh(correlation), 1e-4)).sum()
    return float(-rows / 2 * volume - d * (d - 1) / 4 * np.log(max(n, 1)))
