"""The code length of rows as one smooth population: the rival that clusters have to beat.

Skew, heavy tails, correlated columns and answers that are levels of one scale all fit this model
better than they fit a mixture. Groups fit it worse.
"""

from typing import NamedTuple

import numpy as np

from clusterjury.criteria.multinomial import nml_cost
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.scoring import level_costs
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


def _joint_saving(correlation: Floats, worth: Floats, n: float) -> float:
    """Nats that a full correlation matrix saves on the numbers."""
    d = len(correlation)
    if d < 2:
        return 0.0
    rows = worth[:d, :d].sum() / (d * (d - 1))
    volume = np.log(np.maximum(np.linalg.eigvalsh(correlation), 1e-4)).sum()
    return max(float(-rows / 2 * volume - d * (d - 1) / 4 * np.log(max(n, 1))), 0.0)


class Population(NamedTuple):
    cost: float
    """Nats, on the scale of a mixture's code."""
    saving: float
    """Nats below the cost of independent columns."""
    margins: list[Margin]
    loadings: Floats
    """[column, trait], for the leading columns."""

    def draw(self, like: Design, rng: np.random.Generator) -> Design:
        """As many rows as `like` stands for, with gaps where its rows have them."""
        n, layout = max(round(like.size), 2), like.layout
        latent, linked = rng.standard_normal((len(self.margins), n)), len(self.loadings)
        latent[:linked] *= np.sqrt(1 - np.square(self.loadings).sum(axis=1, keepdims=True))
        latent[:linked] += self.loadings @ rng.standard_normal((self.loadings.shape[1], n))
        drawn = np.array([each.draw(z) for each, z in zip(self.margins, latent, strict=True)]).T
        rows = like.take(rng.choice(like.n_rows, n, p=like.weights / like.size))
        gaps = layout.starts[1:] - 1
        slots = np.where(rows.slots == gaps, gaps, drawn[:, layout.d :] + layout.starts[:-1])
        numbers = np.where(np.isnan(rows.numbers), np.nan, drawn[:, : layout.d])
        slots, numbers = slots.astype(np.int32, "C"), numbers.astype(np.float32, "C")
        return Design(layout, slots, numbers, np.ones(n))


def one_population(design: Design, statistics: Floats, correlated: bool) -> Population:
    """The shortest such model, with more traits for as long as they pay.

    `statistics` are a mixture's, and serve to put the levels of categories in order.
    `correlated` offers the numbers a full correlation matrix, as that mixture had.
    """
    everything = _margins(design, statistics)
    independent = sum(margin.cost for margin in everything)
    margins = everything[:MAX_COLUMNS]
    n_exact, no_traits = min(design.layout.d, len(margins)), np.zeros((len(margins), 1))
    best = Population(independent, 0.0, everything, no_traits)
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
    filter_columns(lows, highs, weights, no_traits, n_exact, alone)
    naming = np.array([margin.naming for margin in margins])
    for rank in (rank for rank in RANKS if rank < len(margins)):
        loadings = _loadings(correlation, worth / max(worth.max(), 1e-9), rank)
        # Like a mixture, the traits may leave out the columns that would not repay their loadings.
        price = _loading_costs(loadings, worth) + naming
        used = (worth * np.square(loadings @ loadings.T)).sum(axis=1) / 2 > price
        loadings *= used[:, None]
        gains = -alone - price * used
        filter_columns(lows, highs, weights, loadings, n_exact, gains)
        saving = max(max(gains[:n_exact].sum(), joint) + gains[n_exact:].sum(), joint)
        cost = independent - saving + nml_cost(np.bincount(used, minlength=2).astype(float))
        if cost < best.cost:
            best = Population(float(cost), float(independent - cost), everything, loadings)
        elif rank > 2 * best.loadings.shape[1] + len(margins) // 10:
            break
    return best


def flatness(design: Design, statistics: Floats) -> float:
    """How far the rows' leading trait is from a bell and towards two points.

    It is 3 less Pearson's kurtosis minus squared skewness: 0 for a normal, 2 for any two points.
    """
    margins = _margins(design, statistics)[:MAX_COLUMNS]
    correlation, worth = latent_correlations(margins, design.weights)
    np.fill_diagonal(worth, 0)
    loadings = _loadings(correlation, worth / max(worth.max(), 1e-9), 1)[:, 0]
    reliability = np.array([margin.hermite[0] for margin in margins])
    trait = loadings / (1 - loadings**2 * reliability) @ np.array([m.scores for m in margins])
    shares = design.weights / design.size
    trait -= shares @ trait
    trait /= np.sqrt(shares @ trait**2) + 1e-300
    return float(3 - shares @ trait**4 + (shares @ trait**3) ** 2)
