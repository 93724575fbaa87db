"""The parametric bootstrap test of k - 1 classes against k (McLachlan, 1987)."""

from dataclasses import replace

import numpy as np

from clusterjury.data.equal_rows import group_equal_rows
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit, Form
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.survey.classes import bettered, race_for, with_one_more
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import spread_map

ENOUGH_EXCEEDING = 10
STARTS, TOLERANCE = 4, 0.05


def simulate(design: Design, fit: Fit, random: np.random.Generator) -> Design:
    """As many observations as the design has, with the same gaps, drawn from the fit."""
    layout, model = design.layout, MixtureModel.of(design.layout, fit)
    drawn = design.take(np.repeat(np.arange(design.n_rows), np.rint(design.weights).astype(int)))
    floored = replace(model, covariances=np.maximum(model.covariances, layout.floors))
    levels, numbers = floored.draw(drawn.n_rows, random)
    is_gap = drawn.slots == layout.starts[1:] - 1
    drawn.slots[:] = np.where(is_gap, drawn.slots, layout.starts[:-1] + levels)
    numbers[np.isnan(drawn.numbers)] = np.nan
    first, place = group_equal_rows(drawn.slots.astype(np.uint32), numbers)
    drawn = replace(drawn, numbers=numbers.astype(np.float32)).take(first)
    return replace(drawn, weights=np.bincount(place).astype(float))


def gain(design: Design, form: Form, k: int, seed: int) -> float:
    """What a k-th class adds to the log-likelihood."""
    race = race_for(design, form, seed, STARTS, TOLERANCE)
    fewer = race.run(k - 1)
    more = race.run(k, with_one_more(design, fewer.fit, seed)).fit
    return more.log_likelihood - bettered(race, fewer, more).fit.log_likelihood


def ratio_test(design: Design, fewer: Fit, draws: int, seed: int) -> float:
    """The p-value of one more class than `fewer` has.

    The data and the draws are searched with the same effort, since a better search of the data
    alone would make the p-value too small. Drawing stops once the p-value is plainly large
    (Besag and Clifford, 1991).
    """
    k = fewer.k + 1
    observed = gain(design, fewer.form, k, seed)

    def exceeds(draw: int) -> bool:
        drawn = simulate(design, fewer, generator(seed, "draw", k, draw))
        return gain(drawn, fewer.form, k, derive(seed, "refit", draw)) >= observed

    outcomes: list[bool] = []
    while len(outcomes) < draws and sum(outcomes) < ENOUGH_EXCEEDING:
        batch = range(len(outcomes), min(draws, 2 * len(outcomes) + 12))
        outcomes += spread_map(exceeds, batch, f"Testing {k - 1} classes against {k}")
    exceeding = np.flatnonzero(outcomes)
    if len(exceeding) >= ENOUGH_EXCEEDING:
        return ENOUGH_EXCEEDING / float(exceeding[ENOUGH_EXCEEDING - 1] + 1)
    return (len(exceeding) + 1) / (draws + 1)
