"""Fit latent classes by maximum likelihood, from many starts."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit, Form, run, transfer
from clusterjury.models.mixture.layout import Layout
from clusterjury.models.mixture.maximization import SHIFTED
from clusterjury.models.mixture.prior import NO_PRIOR
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map

Variances = Literal["free", "equal"]

TRIAL_STEPS, FINAL_STEPS = 25, 3000
TOLERANCE = 1e-3
RACED_ROWS = 10_000
_SAME = 0.05


class Best(NamedTuple):
    fit: Fit
    replications: int
    """How many of the starts that were run to the end reached this likelihood."""


def form_of(layout: Layout, variances: Variances) -> Form:
    """Columns are independent within a class, and every level has its own probability."""
    form = Form.free(layout, "diagonal", NO_PRIOR)
    if variances == "equal":
        form.families[layout.n_coded :] = SHIFTED
    return form


def fit_classes(
    design: Design,
    form: Form,
    k: int,
    seed: int,
    starts: int,
    given: tuple[Floats, ...] = (),
    tolerance: float = TOLERANCE,
) -> Best:
    """Run the best quarter of the random starts to the end, and each of the `given` ones.

    On many rows the random starts race on a sample, and only their winner goes on to all rows.
    """
    raced = design
    if design.n_rows > 2 * RACED_ROWS:
        raced = design.sample(RACED_ROWS, generator(seed, "race", k))

    def trial(attempt: int) -> Fit:
        start = moves.fresh_start(raced, form, k, generator(seed, "classes", k, attempt))
        return run(raced, form, start, tolerance, TRIAL_STEPS)

    trials = sorted(parallel_map(trial, range(starts if k > 1 else 1)), key=_rank)
    finalists: list[Fit | Floats] = [*trials[: -(-len(trials) // 4)]]
    if raced is not design:
        winner = _best_of(raced, form, finalists, tolerance)
        carried = transfer(design, winner.fit, max_steps=1)
        return _best_of(design, form, [carried, *given], tolerance, winner.replications)
    return _best_of(design, form, [*finalists, *given], tolerance)


def _best_of(
    design: Design, form: Form, starts: list[Fit | Floats], tolerance: float, first_counts: int = 1
) -> Best:
    """The first start may stand for several that agreed on a sample."""
    fits = parallel_map(lambda start: _finish(design, form, start, tolerance), starts)
    best = min(fits, key=_rank)
    reached = max(_SAME, 2e-6 * design.size)
    same = [abs(fit.log_likelihood - best.log_likelihood) < reached for fit in fits]
    return Best(best, first_counts * same[0] + sum(same[1:]))


def _finish(design: Design, form: Form, start: Fit | Floats, tolerance: float) -> Fit:
    # The likelihood is summed in single precision, which bounds the tolerance.
    return run(design, form, start, max(tolerance, 2e-7 * design.size), FINAL_STEPS)


def _rank(fit: Fit) -> tuple[bool, float]:
    """A class whose variance has collapsed is no solution while there are others."""
    return fit.floored > 0, -fit.log_likelihood


def with_one_more(design: Design, fit: Fit, seed: int) -> tuple[Floats, ...]:
    """Starts that split one class of `fit`: each of the two that gain the most."""
    pairs, gains = moves.halves(design, fit, fit.form, generator(seed, "split", fit.k))
    splits = (moves.split(fit, pairs, np.array([at])) for at in np.argsort(-gains)[:2])
    return tuple(moves.softened(design.layout, start) for start in splits)


def bettered(design: Design, fewer: Best, more: Fit, tolerance: float = TOLERANCE) -> Best:
    """`fewer`, or the fit that a merge of two classes of `more` leads to, if that is likelier."""
    if fewer.fit.k == 1:
        return fewer
    start = moves.softened(design.layout, moves.merged(design.layout, more))
    fit = _finish(design, more.form, start, tolerance)
    gained = fit.log_likelihood > fewer.fit.log_likelihood + _SAME
    return Best(fit, 1) if gained and _rank(fit) < _rank(fewer.fit) else fewer


def reordered(fit: Fit, order: Floats) -> Fit:
    return replace(
        fit,
        estimates=fit.estimates.take(order, axis=1),
        statistics=fit.statistics.take(order, axis=1),
    )
