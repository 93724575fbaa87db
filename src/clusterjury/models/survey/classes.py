"""Fit latent classes by maximum likelihood, from many starts."""

from dataclasses import replace
from typing import Literal

import numpy as np

from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit, Form, posterior
from clusterjury.models.mixture.layout import Layout
from clusterjury.models.mixture.likelihood import Best, Race
from clusterjury.models.mixture.maximization import SHIFTED
from clusterjury.models.mixture.prior import NO_PRIOR
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.seeds import generator

Variances = Literal["free", "equal"]

RACED_ROWS = 10_000
COLLAPSED = 1e12
_SAME = 0.05


def form_of(layout: Layout, variances: Variances, ordinal: bool = False) -> Form:
    """Columns are independent within a class. A class only tilts the levels of an ordinal one."""
    form = Form.free(layout, "diagonal", NO_PRIOR)
    if variances == "equal":
        form.families[layout.n_coded :] = SHIFTED
    form.families[: layout.n_coded][layout.ordered & ordinal] = SHIFTED
    return form


def _cost(layout: Layout, fit: Fit) -> tuple[float, Form]:
    """A class whose variance has collapsed is no solution while there are others."""
    return COLLAPSED * (fit.floored > 0) - fit.log_likelihood, fit.form


def race_for(design: Design, form: Form, seed: int, starts: int, tolerance: float = 0.0) -> Race:
    return Race(design, form, seed, _cost, tolerance, sample_rows=RACED_ROWS, starts=starts)


def with_one_more(design: Design, fit: Fit, seed: int) -> tuple[Floats, ...]:
    """Starts that split one class of `fit`: each of the two that gain the most."""
    pairs, gains = moves.halves(design, fit, fit.form, generator(seed, "split", fit.k))
    splits = (moves.split(fit, pairs, np.array([at])) for at in np.argsort(-gains)[:2])
    return tuple(moves.softened(design.layout, start) for start in splits)


def bettered(race: Race, fewer: Best, more: Fit) -> Best:
    """`fewer`, or the fit that a merge of two classes of `more` leads to, if that is likelier."""
    if fewer.fit.k == 1:
        return fewer
    layout = race.design.layout
    fit = race.finish(moves.softened(layout, moves.merged(layout, more)))
    return Best(fit, 1) if race.cost(fit) < race.cost(fewer.fit) - _SAME else fewer


def matched(design: Design, fit: Fit, chances: Floats) -> Fit:
    """With its classes numbered as those of the [row, class] `chances` that they overlap most."""
    from scipy.optimize import linear_sum_assignment

    overlap = (chances.T * design.weights) @ posterior(design, fit)[0]
    return reordered(fit, linear_sum_assignment(overlap, maximize=True)[1])


def reordered(fit: Fit, order: Floats) -> Fit:
    return replace(
        fit,
        estimates=fit.estimates.take(order, axis=1),
        statistics=fit.statistics.take(order, axis=1),
    )
