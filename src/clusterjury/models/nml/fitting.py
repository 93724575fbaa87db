"""NML clustering of a table, from its columns to the best partition at each k."""

from itertools import starmap
from typing import Literal

from clusterjury.criteria.histogram import mdl_histogram
from clusterjury.data.table import Table
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Form, labels_of
from clusterjury.models.mixture.encoding import Encoding, Levels, Measure
from clusterjury.models.mixture.features import plain_encoding
from clusterjury.models.mixture.prior import Prior
from clusterjury.models.mixture.search import MAX_COMPONENTS, Scored, best_at_each_k, grown
from clusterjury.models.mixture.tallies import Tallier
from clusterjury.models.nml.criteria import Name, PartitionCriterion
from clusterjury.models.nml.search import PartitionChain, Search
from clusterjury.runtime.seeds import generator

Numbers = Literal["gaussian", "histogram"]

SEARCH_ROWS = 20_000
SMOOTHING = Prior(level_rows=0.5, variance_rows=0.5)
"""Without it a count of zero would bar a row from a cluster for good."""


def nml_encoding(table: Table, numbers: Numbers = "gaussian") -> Encoding:
    plain = plain_encoding(table, guarded=True)
    if numbers == "gaussian":
        return plain
    tallier = Tallier(table)

    def binned(index: int, measure: Measure) -> Levels:
        values, weights = tallier.tally(index)
        edges = mdl_histogram(values, measure.step * measure.scale, weights).edges
        return Levels(measure.name, len(edges) + 1, True, edges)

    return Encoding((*plain.coded, *starmap(binned, enumerate(plain.measures))), ())


def partitions(
    design: Design,
    *,
    min_k: int = 1,
    max_k: int = MAX_COMPONENTS,
    criterion: Name = "nml",
    search: Search = "emsg",
    sample_size: float = 1.0,
    restarts: int = 2,
    seed: int = 0,
) -> dict[int, Scored]:
    """The best partition found at each k. Many rows are searched on a sample, then polished."""
    form = Form.free(design.layout, "diagonal", SMOOTHING)
    sample = design.sample(SEARCH_ROWS, generator(seed, "sample"))
    judge = PartitionCriterion(sample, criterion, sample_size)
    chain = PartitionChain(sample, form, seed, judge, restarts, search=search)
    if (least := min(min_k, sample.n_rows)) > 1:
        chain.restart(least, restarts)
        chain.swap(least, least)
    chains = grown([chain], min_k, max_k)
    found = {k: scored for k, scored in best_at_each_k(chains).items() if k >= least}
    if sample is design:
        return found
    judge = PartitionCriterion(design, criterion, sample_size)
    whole = PartitionChain(design, form, seed, judge, search=search)
    best = min(found, key=lambda k: found[k].cost)
    polished = (
        whole.partition(labels_of(design, found[k].fit)) for k in found if abs(k - best) < 2
    )
    return {fit.k: Scored(judge(design.layout, fit)[0], fit) for fit in polished}
