"""From a table with coded columns to its levels, headline and verdict."""

import math
from dataclasses import replace
from functools import cache, partial

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.mixture.design import Design, design_of, log_jacobian
from clusterjury.models.mixture.em import Fit, Form, labels_of, transfer
from clusterjury.models.mixture.encoding import Encoding
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import EVERY_K, MAX_COMPONENTS, Scored, fit_exactly
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.selection.classes import sizes
from clusterjury.selection.classes.components import (
    SEARCH_ROWS,
    WIDER_ROWS,
    Components,
    find_components,
    look_closer,
    read_columns,
    sample_of,
)
from clusterjury.selection.classes.headline import Grouping, headline, joined, level_at
from clusterjury.selection.classes.populations import Jury, overlaps
from clusterjury.selection.classes.reading import straightened
from clusterjury.selection.outcome import Candidate, Level, Selection, Verdict
from clusterjury.selection.request import Request

SEPARATED = 0.04  # Two equal Gaussians four deviations apart trade a little under this share.
POLISH_STEPS = 5
SEGMENTATIONS = 6  # Levels offered however few the code length supports.


def _components(sample: Table, request: Request) -> tuple[Components, list[str]]:
    encoding, linked, echoes = read_columns(sample)
    components = find_components(design_of(sample, encoding), linked, request)
    finest = components.finest
    if 1 < finest.fit.k <= EVERY_K and encoding.measures:
        # A column may look skewed only because it holds groups, or the reverse.
        labels = labels_of(components.design, finest.fit)
        measures = tuple(straightened(sample, each.name, labels) for each in encoding.measures)
        if [each.bend for each in measures] != [each.bend for each in encoding.measures]:
            design = design_of(sample, replace(encoding, measures=measures))
            rival = find_components(design, linked, request)
            components = min(components, rival, key=partial(_cost_in_own_units, sample))
    notes = [f"{echo!r} repeats {of!r}, so the two count as one." for echo, of in echoes.items()]
    return components, notes


def _cost_in_own_units(sample: Table, components: Components) -> float:
    design = components.design
    precision = design.weights @ ~np.isnan(design.numbers) @ np.log(design.layout.steps)
    stretch = sample.weights @ log_jacobian(sample, design.layout.encoding)
    return float(components.finest.cost + precision - stretch)


def _weighted(encoding: Encoding, request: Request) -> Encoding:
    """The user's column weights, scaled to a mean of 1 so that they only shift the balance."""
    given = {name: request.column_weights.get(name, 1.0) for name in encoding.names}
    mean = sum(given.values()) / len(given)
    if len(set(given.values())) == 1:
        return encoding
    return replace(encoding, powers={name: weight / mean for name, weight in given.items()})


def _refit(design: Design, form: Form, pieces: int, k: int, weights: Floats, seed: int) -> Ints:
    rows = design.reweighted(weights)
    fit = fit_exactly(rows, form, min(pieces, rows.n_rows), seed)
    groups = np.arange(fit.k)
    while groups.max() >= k:
        shared = overlaps(rows, fit, groups)
        groups = joined(groups, *divmod(int(shared.argmax()), len(shared)))
    return groups[labels_of(design, fit)]


def _verdict(design: Design, grouping: Grouping) -> Verdict:
    if grouping.k == 1:
        return "none"
    traded = overlaps(design, grouping.fit, grouping.groups).max()
    return "separated" if traded <= SEPARATED else "overlapping"


def _candidates(components: Components, jury: Jury, chosen: Grouping) -> tuple[Candidate, ...]:
    def candidate(scored: Scored) -> Candidate:
        fit, layout = scored.fit, components.design.layout
        method = f"mixture ({fit.form.covariance})" if layout.d > 1 else "mixture"
        scores = {"entropy": fit.entropy / fit.sizes.sum() / math.log(2)}
        scores["columns_used"] = float(np.count_nonzero(fit.form.families))
        note = "shortest code" if fit is jury.fit else ""
        return Candidate(
            method,
            fit.k,
            scored.cost / math.log(2),
            scores,
            fit is chosen.fit and chosen.k == fit.k,
            note,
        )

    tried = [candidate(each) for each in sorted(components.tried, key=lambda s: (s.fit.k, s.cost))]
    whole = tuple(range(jury.fit.k))
    if whole in jury.leads:
        bits = (components.finest.cost + jury.leads[whole]) / math.log(2)
        tried.insert(0, Candidate("one smooth population", 1, bits, note="the rival to all groups"))
    if not any(each.chosen for each in tried):
        bits = shortest_code(components.design.layout, chosen.fit)[0] / math.log(2)
        note = f"{chosen.fit.k} components"
        tried.append(Candidate("merged mixture", chosen.k, bits, chosen=True, note=note))
    return tuple(tried)


def _allowed_k(natural: Grouping, components: Components, request: Request) -> int:
    """The natural k if it is allowed, else the allowed one with the shortest code."""
    if request.allows(natural.k):
        return natural.k
    found = components.found
    return min(filter(request.allows, found), key=lambda k: found[k].cost, default=request.min_k)


def select_classes(table: Table, request: Request) -> Selection:
    seed = request.seed
    components, notes = _components(sample_of(table, request.budget(SEARCH_ROWS), seed), request)
    encoding = components.design.layout.encoding
    if components.design.n_rows < table.n_rows and components.finest.fit.k <= EVERY_K:
        wider = design_of(sample_of(table, request.budget(WIDER_ROWS), seed), encoding)
        components = look_closer(components, wider, seed)
    found, sample = components.found, components.design
    jury = Jury(sample, components.finest.fit, seed)
    natural, reason = headline(jury, found)
    verdict = _verdict(sample, natural)
    if jury.fit.k == max(found) < sample.n_rows and not request.ks and verdict != "none":
        limit = request.max_k or MAX_COMPONENTS
        notes.append(f"The code was still shrinking at the limit of {limit} clusters.")

    design = design_of(table, _weighted(encoding, request))

    @cache
    def final(fit: Fit) -> Fit:
        """The fit on all the rows, and under the column weights."""
        if design.layout.encoding.powers:
            return fit_exactly(design, Form.free(design.layout, "diagonal"), fit.k, seed, 8)
        return fit if sample.n_rows == design.n_rows else transfer(design, fit, 1.0, POLISH_STEPS)

    def finished(grouping: Grouping) -> Grouping:
        if design.layout.encoding.powers and grouping.k in found:
            grouping = Grouping.of(found[grouping.k].fit)
        return sizes.absorbed(design, grouping._replace(fit=final(grouping.fit)), request.min_size)

    k = _allowed_k(natural, components, request)
    chosen = finished(natural if k == natural.k or k not in found else level_at(jury, found[k].fit))
    if not request.allows(chosen.k):
        finer = {
            size: found[size]._replace(fit=final(found[size].fit)) for size in found if size >= k
        }
        chosen = sizes.exactly(design, finer, k, request.min_size, seed)
    if chosen.k != natural.k:
        reason += f" The limits given lead to {chosen.k}."
    if chosen.k < request.min_k:
        notes.append(f"The rows allow only {chosen.k} clusters that the model can tell apart.")

    groupings = {chosen.k: chosen}
    bend = [natural.k, jury.fit.k]
    for size in found:
        offered = size <= min(max(jury.fit.k, SEGMENTATIONS), EVERY_K) or size in bend
        if offered and size not in groupings and size <= (request.max_k or size):
            plain = Grouping.of(found[size].fit)
            grouping = natural if size == natural.k else plain
            if grouping is plain and verdict != "none" and size < jury.fit.k:
                grouping = level_at(jury, found[size].fit)
            grouping = finished(grouping)
            groupings.setdefault(grouping.k, grouping)

    model = cache(partial(MixtureModel.of, design.layout))
    levels = tuple(
        Level(
            "mixture",
            model(each.fit),
            each.groups,
            partial(_refit, design, found.get(each.pieces, found[1]).fit.form, each.pieces, size),
        )
        for size, each in sorted(groupings.items())
    )
    candidates = _candidates(components, jury, chosen)
    return Selection(levels, chosen.k, verdict, reason, candidates, tuple(notes))
