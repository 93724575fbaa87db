"""`method="nml"`: hard partitions, with k set by the NML code length alone."""

import math
from dataclasses import replace
from functools import partial

from clusterjury.data.table import Table
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.em import labels_of
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.search import EVERY_K, MAX_COMPONENTS
from clusterjury.models.nml.fitting import nml_encoding, partitions
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.selection.classes import sizes
from clusterjury.selection.classes.headline import Grouping
from clusterjury.selection.outcome import Candidate, Level, Selection
from clusterjury.selection.request import Request


def _refit(design: Design, k: int, weights: Floats, seed: int) -> Ints:
    found = partitions(design.reweighted(weights), min_k=k, max_k=k, restarts=1, seed=seed)
    return labels_of(design, found[max(found)].fit)


def select_shortest(table: Table, request: Request, default: Selection) -> Selection:
    """`default` is the ordinary search's outcome, whose verdict on the data stands."""
    design = design_of(table, nml_encoding(table))
    limit = min(request.ks[-1] if request.ks else MAX_COMPONENTS, request.max_k or MAX_COMPONENTS)
    found = partitions(
        design,
        min_k=request.min_k,
        max_k=max(limit, request.min_k),
        restarts=request.budget(2),
        seed=request.seed,
    )
    k = min(filter(request.allows, found), key=lambda k: found[k].cost, default=max(found))
    chosen = sizes.absorbed(design, Grouping.of(found[k].fit), request.min_size)
    if not request.allows(chosen.k):
        chosen = sizes.exactly(design, found, k, request.min_size, request.seed)
    groupings = {chosen.k: chosen}
    for size in (size for size in found if size <= EVERY_K and size != k):
        grouping = sizes.absorbed(design, Grouping.of(found[size].fit), request.min_size)
        groupings.setdefault(grouping.k, grouping)
    levels = tuple(
        Level(
            "nml",
            MixtureModel.of(design.layout, each.fit),
            each.groups,
            partial(_refit, design, size),
        )
        for size, each in sorted(groupings.items())
    )
    candidates = tuple(
        Candidate("nml", size, scored.cost / math.log(2), chosen=size == k)
        for size, scored in found.items()
    )
    reason = f"Of the hard partitions allowed, {chosen.k} clusters have the shortest NML code."
    return replace(
        default, levels=levels, k=chosen.k, reason=reason, candidates=candidates, notes=()
    )
