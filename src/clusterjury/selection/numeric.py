"""The search over a table of numbers."""

from dataclasses import replace

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.shapes.space import owners_of
from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.selection.outcome import Candidate, Level, Selection, Verdict
from clusterjury.selection.points import fitters, readings
from clusterjury.selection.points.by_components import CLEAR
from clusterjury.selection.points.fitters import Fitter
from clusterjury.selection.points.forced import METHODS, ROW_LIMITS, fitter_for
from clusterjury.selection.points.jury import Hearing, hear
from clusterjury.selection.points.levels import exactly, with_refit, without_small
from clusterjury.selection.points.opinions import second_opinions
from clusterjury.selection.points.proposal import Proposal
from clusterjury.selection.request import Request

__all__ = ["METHODS", "select_numeric"]

SEGMENTATIONS = range(2, 7)
FEWEST_POINTS = 12


def _saving(hearing: Hearing) -> float:
    return hearing.winner.scores.get("bits_saved", 0) if hearing.winner else 0


def _hearings(views: list[View], request: Request) -> list[Hearing]:
    """On all the columns and on those that are more than noise. The first prevails."""
    if len(views[0].sample.rows) < FEWEST_POINTS:
        return [Hearing(views[0].reduced())]
    lean = readings.without_noise(views[0], request)
    whole = hear([view.reduced() for view in views], request, coarse=lean is None)
    if lean is None:
        return [whole]
    screened = hear([readings.matching(view, lean).reduced() for view in views], request)
    leader = whole.winner
    if not leader or leader.scores.get("support", CLEAR) < CLEAR or readings.is_weighted(request):
        return [screened, whole]
    if screened.winner and len(views[0].space.features) == 2:
        # One noise column hides little, while a test of dependence can miss a shape.
        keep = screened.k <= whole.k or whole.cuts_across(screened.winner)
    else:
        more = whole.k > screened.k and not screened.cuts_across(leader)
        sharper = whole.k >= screened.k and _saving(whole) > 1.1 * _saving(screened) > 0
        keep = sharper or (more and _saving(whole) >= _saving(screened))
    return [whole, screened] if keep else [screened, whole]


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
        return winner.view, fitters.mixture(("diagonal", "tied", "full"))
    if valleys and (k <= valleys.k + valleys.scores["near_misses"] or plain.metric != "euclidean"):
        return valleys.view, fitters.density
    if winner:
        return winner.view, winner.fitter
    if mixtures and mixtures.best.k == k and mixtures.rival[1] > -k * 5:
        return mixtures.view, fitters.mixture((mixtures.best.form.covariance,))
    return plain, fitters.kmeans_of_all_rows


def _at(k: int, view: View, fitter: Fitter, request: Request) -> Level:
    table, points = view.sample.table, len(view.sample.rows)
    if fitter is not fitters.kmeans_of_all_rows and k > points:
        raise InputError(f"This method is fitted on {points:,} rows; ask for fewer clusters.")
    level = exactly(k, lambda count: fitter(view, count, request.seed), table, request.min_size)
    return with_refit(level, view, fitter)


def _coarser(k: int, top: Level, winner: Proposal, request: Request) -> Level:
    view, table = winner.view, winner.view.sample.table
    labels = top.proba(table.take(view.sample.rows)).argmax(axis=1)
    level = without_small(fitters.coarsened(view, top, labels, k), table, request.min_size)
    found = top.k

    def fitter(resampled: View, k: int, seed: int) -> Level:
        fine = winner.fitter(resampled, min(found, len(resampled.sample.rows)), seed)
        own = fine.proba(resampled.sample.table.take(resampled.sample.rows)).argmax(axis=1)
        return fitters.coarsened(resampled, fine, own, k)

    return with_refit(level, view, fitter)


def _levels(hearing: Hearing, plain: View, request: Request) -> tuple[list[Level], int, int]:
    """The levels, best first; the k that the data show within `min_size`; and the headline's."""
    winner, table, levels, found = hearing.winner, plain.sample.table, [], 1
    if winner:
        top = without_small(winner.level(), table, request.min_size)
        levels, found = [with_refit(top, winner.view, winner.fitter)], top.k
    k = _wanted(found, hearing, request)
    if winner and found > 1:
        coarser = {found - 1, found - 2, round(found * 2 / 3), found // 2, found // 4, 3, 2}
        steps = [each for each in sorted(coarser | {k}) if 1 < each < found]
        levels += [_coarser(each, top, winner, request) for each in steps]
        levels.append(replace(top, groups=np.zeros_like(top.groups)))
        if (winner.method == "mixture" or k > found) and found < len(plain.sample.rows) // 10:
            levels.append(_at(found + 1, *_method_at(found + 1, hearing, plain), request))
    else:
        levels = [fitters.kmeans(plain, 1, request.seed)]
        for count in (each for each in SEGMENTATIONS if each != k and each < table.n_rows):
            fitter = fitters.kmeans if plain.metric == "euclidean" else fitters.density
            level = without_small(fitter(plain, count, request.seed), table, request.min_size)
            levels.append(with_refit(level, plain, fitter))
    if not any(level.k == k for level in levels):
        levels.append(_at(k, *_method_at(k, hearing, plain), request))
    return levels, found, k


def _forced_levels(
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


def _candidates(hearings: list[Hearing], levels: list[Level], k: int) -> tuple[Candidate, ...]:
    headline, rows = next(level for level in levels if level.k == k), []
    for hearing in hearings:
        lost = "The other choice of columns shows its clusters better."
        won = [(hearing.winner, lost)] if hearing.winner else []
        for proposal, note in won + hearing.losers:
            leads = proposal is hearings[0].winner
            chosen = leads and (proposal.method, proposal.k) == (headline.method, k)
            scores = proposal.scores | {"axes": float(proposal.view.space.n_axes)}
            note = proposal.grounds if leads else note
            rows.append(
                Candidate(proposal.method, proposal.k, proposal.code_length, scores, chosen, note)
            )
        rows += hearing.failures
    settled = any(row.chosen for row in rows)
    for level in levels:
        if not (settled and level is headline):
            name = level.method if level.k > 1 else "one population"
            rows.append(Candidate(name, level.k, chosen=level is headline, note="On offer."))
    return (*rows, *(hearings[0].mixtures.candidates() if hearings[0].mixtures else ()))


def _verdict(hearing: Hearing, found: int) -> tuple[Verdict, str]:
    if hearing.winner is None:
        rival = hearing.mixtures.rival[0] if hearing.mixtures else "one population"
        return "none", f"No gap divides the rows, and no distinct groups fit better than {rival}."
    if found == 1:
        return "none", "The only groups that stand apart are smaller than min_size."
    reason = hearing.winner.grounds
    if found < hearing.k:
        reason += f" Merging the smallest leaves {found}."
    return "separated" if hearing.winner.separated else "overlapping", reason


def _notes(view: View, request: Request) -> tuple[str, ...]:
    table, space, notes = view.sample.table, view.space, []
    owners = owners_of(table)
    if request.scale == "auto" and len(owners) > 1:
        unit = "as having one unit" if view.shared else "each in its own unit"
        notes.append(
            f'Columns were read {unit} (scale="{"shared" if view.shared else "columns"}").'
        )
    used = {owners[feature] for feature in space.features}
    if idle := [name for name in space.columns if name not in used]:
        names = ", ".join(idle[:8]) + (f" and {len(idle) - 8} more" if len(idle) > 8 else "")
        notes.append(f"These columns play no part in the clusters: {names}.")
    if space.basis is not None:
        notes.append(f"Rows were compared along their {space.n_axes} principal axes.")
    if table.n_rows > ROW_LIMITS.get(request.method or "", np.inf):
        count = len(view.sample.rows)
        notes.append(f"{request.method} was fitted on {count:,} rows, and predicts the others.")
    return tuple(notes)


def select_numeric(table: Table, request: Request, pairwise: Floats | None = None) -> Selection:
    """A named method clusters; the verdict, and k if it is open, still come from the jury.

    `pairwise` holds the true distances between rows that are coordinates found for them.
    """
    size = readings.sample_size(table, request)
    views = readings.scales(table, replace(request, method=None), size, pairwise)
    fitter = fitter_for(request.method, views[0].metric) if request.method else None
    hearings = _hearings(views, request)
    hearing = hearings[0]
    if fitter:
        size = ROW_LIMITS.get(request.method or "", size)
        shared = hearing.winner is not None and hearing.winner.view.shared
        view = readings.scales(table, request, size, pairwise)[-1 if shared else 0]
        view = view.reduced() if request.method == "mixture" else view
        levels, found, k = _forced_levels(hearing, view, fitter, request)
    else:
        view = hearing.winner.view if hearing.winner else views[0]
        levels, found, k = _levels(hearing, views[0], request)
    by_k = {level.k: level for level in reversed(levels)}
    if k not in by_k:
        raise InputError(
            f"The rows do not form {k} clusters that are large enough; lower k or min_size."
        )
    offered = [by_k[each] for each in sorted(by_k) if each <= (request.max_k or each)]
    verdict, reason = _verdict(hearing, found)
    if k != found:
        reason += f" The headline has {k}, as the options ask."
    candidates = _candidates(hearings, offered, k)
    if request.effort == "high":
        candidates += second_opinions(hearing.view, hearing.k, request.seed)
    return Selection(tuple(offered), k, verdict, reason, candidates, _notes(view, request))
