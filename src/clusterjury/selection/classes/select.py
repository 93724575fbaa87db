"""From a table with coded columns to its levels, headline and verdict."""

import math

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import Scored
from clusterjury.selection.classes.components import Components, components_of
from clusterjury.selection.classes.headline import Grouping, headline
from clusterjury.selection.classes.levels import Offer
from clusterjury.selection.classes.populations import Jury, overlaps
from clusterjury.selection.classes.reading import without_strays
from clusterjury.selection.outcome import Candidate, Selection, Verdict
from clusterjury.selection.request import Request

SEPARATED = 0.04  # Two equal Gaussians four deviations apart trade a little under this share.


def _verdict(jury: Jury, grouping: Grouping) -> Verdict:
    if grouping.k == 1:
        return "none"
    traded = overlaps(jury.design, grouping.fit, grouping.groups).max()
    return "separated" if traded <= SEPARATED else "overlapping"


def _candidates(components: Components, jury: Jury, chosen: Grouping) -> tuple[Candidate, ...]:
    layout, bit = components.design.layout, math.log(2)

    def candidate(scored: Scored) -> Candidate:
        fit = scored.fit
        method = f"mixture ({fit.form.covariance})" if layout.d > 1 else "mixture"
        scores = {
            "entropy": fit.entropy / float(fit.sizes.sum()) / bit,
            "columns_used": float(np.count_nonzero(fit.form.families)),
        }
        wins = fit is chosen.fit and chosen.k == fit.k
        note = "The shortest code of any mixture." if fit is jury.fit else ""
        return Candidate(method, fit.k, scored.cost / bit, scores, wins, note)

    tried = [candidate(each) for each in sorted(components.tried, key=lambda s: (s.fit.k, s.cost))]
    if (lead := jury.leads.get(tuple(range(jury.fit.k)))) is not None:
        bits = (components.finest.cost + lead) / bit
        tried.insert(
            0, Candidate("one smooth population", 1, bits, note="The rival to all groups.")
        )
    if not any(each.chosen for each in tried):
        bits = shortest_code(layout, chosen.fit)[0] / bit
        note = f"Made of {chosen.fit.k} components."
        tried.append(Candidate("mixture", chosen.k, bits, chosen=True, note=note))
    return tuple(tried)


def select_classes(table: Table, request: Request) -> Selection:
    tame = without_strays(table)
    components, notes = components_of(tame, request)
    found = components.found
    jury = Jury(components.design, components.finest.fit, request.seed)
    natural, reason = headline(jury, found)
    offer = Offer(table if request.min_size else tame, jury, found, natural, request)
    chosen = offer.headline()
    if chosen.k != natural.k:
        reason += f" The headline has {chosen.k}, as the options ask."
    if chosen.k < request.min_k:
        notes.append(f"The rows allow only {chosen.k} clusters that the model can tell apart.")
    if natural.k > 1 and not request.ks and jury.fit.k == max(found) < jury.design.n_rows:
        notes.append(f"The code was still shrinking at the limit of {jury.fit.k} clusters.")
    candidates = _candidates(components, jury, chosen)
    verdict = _verdict(jury, natural)
    return Selection(offer.levels(chosen), chosen.k, verdict, reason, candidates, tuple(notes))
