"""Send a table to the search that suits its columns."""

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.mixture.design import design_of
from clusterjury.models.mixture.em import labels_of
from clusterjury.models.mixture.encoding import plain_encoding
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.search import best_at_each_k, sweep
from clusterjury.selection.outcome import Candidate, Level, Selection
from clusterjury.selection.request import Request


def select_table(table: Table, request: Request) -> Selection:
    design = design_of(table, plain_encoding(table))
    sample = design.sample(8000, np.random.default_rng(request.seed))
    found = best_at_each_k(sweep(sample, min_k=request.min_k, max_k=max(request.min_k, 8)))
    k = min(filter(request.allows, found), key=lambda k: found[k].cost)
    levels = tuple(
        Level("mixture", MixtureModel.of(design.layout, scored.fit), np.arange(size))
        for size, scored in found.items()
        if size == k or len(np.unique(labels_of(sample, scored.fit))) == size
    )
    candidates = tuple(
        Candidate("mixture", size, scored.cost / np.log(2), chosen=size == k)
        for size, scored in found.items()
    )
    verdict = "overlapping" if k > 1 else "none"
    return Selection(levels, k, verdict, "It has the shortest code.", candidates)
