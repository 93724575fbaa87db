"""A PAC-Bayes bound on guessing each rating by the mean of its cell.

The fitted ratings give the clusters, and a prior on each cell's guess. The posterior is the nearest
distribution whose mean is that of all the cell's ratings. The loss is convex, so the mean errs no
more than a draw from the posterior does, and the held-out ratings bound the error of such draws.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from clusterjury.criteria.guarantee import Guarantee
from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.kernels import tilt
from clusterjury.models.grid.scale import MEASURES, Loss, in_own_units, losses, worst_loss
from clusterjury.runtime.arrays import Bools, Floats, Ints

GUESSES = np.linspace(0, 1, 128)
"""What a cell may draw, with the scale running from 0 to 1."""
PRIOR_WIDTH = 2.0
"""In standard errors of a cell's mean. A wider prior costs fewer nats, and its draws err more."""


def _with_means(logs: Floats, means: Floats) -> Floats:
    tilt(logs, GUESSES, means)
    return np.maximum(logs, 1e-30)


def certify_means(
    means: Floats,
    fitted: tuple[Ints, Floats],
    held: Ratings,
    cells: Ints,
    covered: Bools,
    ends: tuple[float, float],
    loss: Loss,
    beside: Guarantee,
) -> Guarantee:
    """`fitted` has cells and values, and `cells` are those of `held`. Of these only the `covered`
    are examples: the fitted ratings decided their cells. `beside` gives the other figures.

    With a stake s and a centre c fixed beforehand, E[1 - s (loss - c)] <= exp(-s (true loss - c))
    for any one predictor. Donsker and Varadhan's change of measure carries that to a posterior.
    """
    shares = covered / np.bincount(held.cells)[held.cells]  # A pair's ratings count as one.
    (low, high), n = ends, round(shares.sum())
    worst, bound, observed = worst_loss(loss, high - low), 1.0, None
    if n:
        own, values = fitted[0], (fitted[1] - low) / (high - low)
        counts = np.bincount(own, minlength=means.size)
        totals = np.bincount(own, values, means.size)
        centres = np.where(counts > 0, totals / np.maximum(counts, 1), 0.5)
        errors = losses(loss, values, centres[own])
        goal = math.log(1 / beside.delta)
        stake = min(math.sqrt(2 * goal / n / (errors.var() + 1e-12)), 0.95)

        # In a cell without held-out ratings the posterior is the prior.
        used, places = np.unique(cells, return_inverse=True)
        spreads = PRIOR_WIDTH * np.std(values - centres[own]) / np.sqrt(counts[used] + 1)
        gaps = (GUESSES - centres[used, None]) / np.maximum(spreads, GUESSES[1])[:, None]
        prior = _with_means(-(gaps**2) / 2, centres[used])
        shown = (means.ravel()[used] - low) / (high - low)
        posterior = _with_means(np.log(prior), shown)

        distinct, which = np.unique((held.values - low) / (high - low), return_inverse=True)
        lost = -np.log1p(-stake * (losses(loss, distinct[:, None], GUESSES) - errors.mean()))
        nats = np.vdot(sparse.csr_array((shares, (places, which))) @ lost, posterior)
        nats += rel_entr(posterior, prior).sum() + goal
        rounding = 2 * np.abs(posterior @ GUESSES - shown).max()
        bound = min(errors.mean() + nats / (n * stake) + rounding, 1.0)
        observed = in_own_units(loss, shares @ losses(loss, held.values, means.ravel()[cells]) / n)
    return replace(
        beside,
        measure=f"{MEASURES[loss]} of guessing a new rating by the mean of its cell",
        bound=in_own_units(loss, bound * worst),
        observed=observed,
        n=float(n),
        method="a PAC-Bayes bound on held-out pairs, with a prior learned from the others",
    )
