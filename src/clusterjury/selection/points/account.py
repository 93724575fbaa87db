"""Say what was tried, what won and why."""

import numpy as np

from clusterjury.data.cells import abridged
from clusterjury.models.shapes.space import owners_of
from clusterjury.models.shapes.views import View
from clusterjury.selection.outcome import Candidate, Level, Verdict
from clusterjury.selection.points.forced import ROW_LIMITS
from clusterjury.selection.points.jury import Hearing
from clusterjury.selection.request import Request


def candidates_of(hearings: list[Hearing], levels: list[Level], k: int) -> tuple[Candidate, ...]:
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


def verdict_of(hearing: Hearing, found: int) -> tuple[Verdict, str]:
    if hearing.winner is None:
        rival = hearing.mixtures.rival[0] if hearing.mixtures else "one population"
        return "none", f"No gap divides the rows, and no distinct groups fit better than {rival}."
    if found == 1:
        return "none", "The only groups that stand apart are smaller than min_size."
    reason = hearing.winner.grounds
    if found < hearing.k:
        reason += f" Merging the smallest leaves {found}."
    return "separated" if hearing.winner.separated else "overlapping", reason


def notes_on(view: View, request: Request) -> tuple[str, ...]:
    table, space, notes = view.sample.table, view.space, []
    owners = owners_of(table)
    if request.scale == "auto" and len(owners) > 1:
        unit = "as having one unit" if view.shared else "each in its own unit"
        notes.append(
            f'Columns were read {unit} (scale="{"shared" if view.shared else "columns"}").'
        )
    used = {owners[feature] for feature in space.features}
    if idle := [name for name in space.columns if name not in used]:
        notes.append(f"These columns play no part in the clusters: {abridged(idle)}.")
    if space.basis is not None:
        notes.append(f"Rows were compared along their {space.n_axes} principal axes.")
    if table.n_rows > ROW_LIMITS.get(request.method or "", np.inf):
        count = len(view.sample.rows)
        notes.append(f"{request.method} was fitted on {count:,} rows, and predicts the others.")
    return tuple(notes)
