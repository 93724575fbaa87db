"""Choose the levels to offer, and the headline among them."""

from dataclasses import replace

import numpy as np

from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.selection.outcome import Level
from clusterjury.selection.points import fitters, gaussians
from clusterjury.selection.points.fitters import Fitter
from clusterjury.selection.points.jury import Hearing
from clusterjury.selection.points.levels import exactly, with_refit, without_small
from clusterjury.selection.points.proposal import Proposal
from clusterjury.selection.request import Request

SEGMENTATIONS = range(2, 7)


def _wanted(found: int, hearing: Hearing, request: Request) -> int:
    """The allowed k nearest to the one found; with no clusters, the best of those allowed."""
    allowed = [k for k in request.ks or range(1, found + 1) if request.allows(k)]
    if found == 1 and 1 not in allowed and hearing.mixtures:
        costs = hearing.mixtures.found
        return min(allowed, key=lambda k: costs[k].cost if k in costs else np.inf)
    return min(allowed, key=lambda k: abs(k - found))


def _method_at(k: int, hearing: Hearing, plain: View) -> tuple[View, Fitter]:
    """The method that suits a number of clusters that the data do not show by themselves."""
    winner, valleys, mixtures = hearing.winner, hearing.valleys, hearing.mixtures
    if winner and winner.method == "mixture" and k <= 100:
        return winner.view, gaussians.mixture(("diagonal", "tied", "full"))
    if valleys and (k <= valleys.k + valleys.scores["near_misses"] or plain.metric != "euclidean"):
        return valleys.view, fitters.density
    if winner:
        return winner.view, winner.fitter
    if mixtures and mixtures.best.k == k and mixtures.rival[1] > -k * 5:
        return mixtures.view, gaussians.mixture((mixtures.best.form.covariance,))
    return plain, fitters.kmeans_of_all_rows


def _at(k: int, view: View, fitter: Fitter, request: Request) -> Level:
    table, points = view.sample.table, len(view.sample.rows)
    if fitter is not fitters.kmeans_of_all_rows and k > points:
        raise InputError(f"This method is fitted on {points:,} rows; ask for fewer clusters.")
    level = exactly(k, lambda count: fitter(view, count, request.seed), table, request.min_size)
    return with_refit(level, view, fitter)


def _finer(k: int, hearing: Hearing, plain: View, request: Request) -> Level:
    """The search has as a rule already fitted one component more than won."""
    (view, fitter), mixtures = _method_at(k, hearing, plain), hearing.mixtures
    if mixtures and hearing.winner and hearing.winner.method == "mixture" and k in mixtures.found:
        level = mixtures.level(mixtures.found[k].fit, np.arange(k))
        if (level := without_small(level, view.sample.table, request.min_size)).k == k:
            return with_refit(level, view, fitter)
    return _at(k, view, fitter, request)


def _coarser(k: int, top: Level, chances: Floats, winner: Proposal, request: Request) -> Level:
    """`chances` are those that the top level's predictor gives the view's points."""
    view = winner.view
    level = fitters.coarsened(view, top, top.pool(chances).argmax(axis=1), k)
    if request.min_size or len(np.unique(level.pool(chances).argmax(axis=1))) < k:
        level = without_small(level, view.sample.table, request.min_size)
    found = top.k

    def fitter(resampled: View, k: int, seed: int) -> Level:
        fine = winner.fitter(resampled, min(found, len(resampled.sample.rows)), seed)
        own = fine.labels(resampled.sample.table.take(resampled.sample.rows))
        return fitters.coarsened(resampled, fine, own, k)

    return with_refit(level, view, fitter)


def jury_levels(hearing: Hearing, plain: View, request: Request) -> tuple[list[Level], int, int]:
    """The levels, best first; the k that the data show within `min_size`; and the headline's."""
    winner, table, levels, found = hearing.winner, plain.sample.table, [], 1
    if winner:
        top = without_small(winner.level(), table, request.min_size)
        levels, found = [with_refit(top, winner.view, winner.fitter)], top.k
    k = _wanted(found, hearing, request)
    if winner and found > 1:
        coarser = {found - 1, found - 2, round(found * 2 / 3), found // 2, found // 4, 3, 2}
        steps = [each for each in sorted(coarser | {k}) if 1 < each < found]
        if steps:
            chances = top.predictor.proba(table.take(winner.view.sample.rows))
            levels += [_coarser(each, top, chances, winner, request) for each in steps]
        levels.append(replace(top, groups=np.zeros_like(top.groups)))
        if (winner.method == "mixture" or k > found) and found < len(plain.sample.rows) // 10:
            levels.append(_finer(found + 1, hearing, plain, request))
    else:
        levels = [fitters.kmeans(plain, 1, request.seed)]
        for count in (each for each in SEGMENTATIONS if each != k and each < table.n_rows):
            fitter = fitters.kmeans if plain.metric == "euclidean" else fitters.density
            level = without_small(fitter(plain, count, request.seed), table, request.min_size)
            levels.append(with_refit(level, plain, fitter))
    if not any(level.k == k for level in levels):
        levels.append(_at(k, *_method_at(k, hearing, plain), request))
    return levels, found, k


def forced_levels(
    hearing: Hearing, view: View, fitter: Fitter, request: Request
) -> tuple[list[Level], int, int]:
    found = hearing.k
    if request.method == "hdbscan" and len(request.ks or ()) != 1:
        own = without_small(fitter(view, 0, request.seed), view.sample.table, request.min_size)
        found = own.k
    k = _wanted(found, hearing, request)
    others = SEGMENTATIONS[:3] if k == 1 else () if len(request.ks or ()) == 1 else (k - 1, k + 1)
    counts = [k, *(each for each in others if 1 < each <= len(view.sample.rows) // 2)]
    levels = [_at(count, view, fitter, request) for count in counts]
    if request.min_k == 1:
        k = levels[0].k
    return [*levels, replace(levels[0], groups=0 * levels[0].groups, refit=None)], hearing.k, k
