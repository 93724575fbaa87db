"""The search over a table of numbers."""

import math
from dataclasses import replace

from clusterjury.data.table import Table
from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.selection.outcome import Selection
from clusterjury.selection.points import readings
from clusterjury.selection.points.account import candidates_of, notes_on, verdict_of
from clusterjury.selection.points.forced import METHODS, ROW_LIMITS, fitter_for
from clusterjury.selection.points.jury import Hearing, hear
from clusterjury.selection.points.links import CLEAR
from clusterjury.selection.points.offer import forced_levels, jury_levels
from clusterjury.selection.points.opinions import second_opinions
from clusterjury.selection.request import Request

__all__ = ["METHODS", "select_numeric"]

FEWEST_POINTS = 12


def _saving(hearing: Hearing) -> float:
    """The bits that the best mixture saves, which compare across choices of columns."""
    return hearing.mixtures.bits_saved if hearing.mixtures else math.inf if hearing.curved else 0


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
    if not leader or readings.is_weighted(request):
        keep = False
    elif len(views[0].space.features) == 2:
        # One noise column hides little, while a test of dependence can miss a shape.
        keep = not screened.winner or screened.k <= whole.k or whole.cuts_across(screened.winner)
    elif leader.scores.get("support", CLEAR) < CLEAR:
        keep = False
    else:
        more = whole.k > screened.k and not screened.cuts_across(leader)
        # A mixture on all columns is news only if the columns left out added to it.
        sharper = leader.method == "mixture" and _saving(whole) > 1.1 * _saving(screened)
        keep = (sharper and whole.k >= screened.k) or (more and leader.method != "mixture")
        keep |= more and screened.k > 1 and _saving(whole) >= _saving(screened)
    return [whole, screened] if keep else [screened, whole]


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
        levels, found, k = forced_levels(hearing, view, fitter, request)
    else:
        view = hearing.winner.view if hearing.winner else views[0]
        levels, found, k = jury_levels(hearing, views[0], request)
    by_k = {level.k: level for level in reversed(levels)}
    if k not in by_k:
        raise InputError(
            f"The rows do not form {k} clusters that are large enough; lower k or min_size."
        )
    offered = [by_k[each] for each in sorted(by_k) if each <= (request.max_k or each)]
    verdict, reason = verdict_of(hearing, found)
    if k != found:
        reason += f" The headline has {k}, as the options ask."
    candidates = candidates_of(hearings, offered, k)
    if request.effort == "high":
        candidates += second_opinions(hearing.view, hearing.k, request.seed)
    return Selection(tuple(offered), k, verdict, reason, candidates, notes_on(view, request))
