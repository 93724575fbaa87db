"""`cocluster`: cluster the rows and columns of ratings, counts or a graph at once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from clusterjury.api.coclusters import CoClusters
from clusterjury.api.kinds.graphs import checked_graph
from clusterjury.criteria.bounds import Guarantee
from clusterjury.criteria.labels import ranks_by_size
from clusterjury.data.cells import quoted
from clusterjury.data.graph import Graph
from clusterjury.data.ids import IdIndex
from clusterjury.data.objects import is_networkx
from clusterjury.data.ratings import Ratings
from clusterjury.data.relations import Relation, are_counts, from_networkx, read_relation
from clusterjury.data.roles import Columns, Roles
from clusterjury.data.sources import open_source
from clusterjury.models.blocks.edges import EdgeModel, cell_figures
from clusterjury.models.blocks.network import tempering_power
from clusterjury.models.grid.counts import WIDEST, Density, choose_grid, hold_out, place_counts
from clusterjury.models.grid.model import RatingModel, certify_means, fit_ratings
from clusterjury.models.grid.options import GridOptions, Loss
from clusterjury.records.axis import Axis
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.errors import InputError, fraction
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import running
from clusterjury.selection.graphs import block_model_of
from clusterjury.selection.request import Effort, Request


def cocluster(
    data: Any,
    k: int | Iterable[int] | None = None,
    k_columns: int | Iterable[int] | None = None,
    seed: int = 0,
    *,
    rows: str | int | None = None,
    columns: Columns = None,
    value: str | int | None = None,
    kind: str | None = None,
    loss: Loss = "absolute",
    beta: float | None = None,
    ensemble: bool = True,
    directed: bool | None = None,
    delta: float = 0.05,
    id: Columns = None,
    ignore: Columns = None,
    missing: Any = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    max_k: int | None = None,
    effort: Effort = "normal",
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> CoClusters:
    """Cluster both sides of a matrix, predict the value of any pair, and bound the error.

    Args:
        data: A matrix, a long table with a line for each pair, or a NetworkX graph.
        k, k_columns: The clusters of rows and of columns: a number, a range, or None to choose.
        seed: The same data and seed give the same result.
        rows, columns: The columns of a long table that hold the ids. For ratings, `columns` may
            name several, each an axis of the grid.
        value: The column that holds the ratings, counts or weights. Without it a line counts 1.
        kind: "ratings", "counts" or "graph", where the data does not show it.
        loss: For ratings: "absolute", "squared" or "zero_one".
        beta: For ratings: the weight of the loss against the clusters' information.
        ensemble: For ratings: False predicts from the one readable grid alone.
        directed: For a graph: whether edges have a direction.
        delta: The chance that the bound may fail.
        id, ignore: The column of a matrix that names its rows; columns to leave out.
        missing: Codes that mean no value.
        sheet, header, encoding: How to read a file, as for `cluster`.
        max_k: The most clusters to consider on each side.
        effort: "low", "normal" or "high".
        n_jobs, client, progress: As for `cluster`.

    Raises:
        ValueError: The data or an option cannot be used.
    """
    requests = [Request.of(ks, max_k=max_k, effort=effort, seed=seed) for ks in (k, k_columns)]
    roles = Roles.of(id=id, ignore=ignore, missing=missing)
    options = GridOptions((), loss, beta, ensemble, None, requests[0].budget(3) / 3, delta, seed)
    with running(n_jobs, progress=progress, client=client):
        kind = kind or (None if directed is None else "graph")
        reading = {"sheet": sheet, "header": header, "encoding": encoding}
        relation, path = relation_in(data, roles, kind, rows, columns, value, **reading)
        if relation.kind != "ratings" and (loss != "absolute" or beta is not None):
            raise InputError(
                f'loss and beta apply to ratings, not {relation.kind}; give kind="ratings".'
            )
        if relation.kind == "graph":
            if k_columns is not None and requests[0].ks != requests[1].ks:
                raise InputError("Both ends of an edge share their clusters; give k alone.")
            return fit_graph(relation, requests[0], directed, delta, path).result
        requests += [requests[1]] * (len(relation.ids) - 2)
        options = replace(options, allowed=tuple(map(_allowed, requests)))
        fit = fit_rated if relation.kind == "ratings" else fit_counts
        return replace(fit(relation, options), input_path=path)


def relation_in(
    data: Any,
    roles: Roles,
    kind: str | None,
    rows: Any = None,
    columns: Any = None,
    value: Any = None,
    **reading: Any,
) -> tuple[Relation, Path | None]:
    """The values on pairs, and any file that they came from."""
    if is_networkx(data):
        return from_networkx(data), None
    source = open_source(data, **reading)
    relation = read_relation(source, roles, kind, rows, columns, value)
    return replace(relation, notes=source.notes + relation.notes), source.location


def _allowed(request: Request) -> range | None:
    if request.ks is None:
        return range(1, request.max_k + 1) if request.max_k else None
    ks = [k for k in request.ks if request.allows(k)]
    if len(ks) <= ks[-1] - ks[0]:
        raise InputError("k has gaps; give one number, or a range in steps of one.")
    return range(ks[0], ks[-1] + 1)


MOST_CLUSTERS = 512
"""On one side of a grid."""
MOST_CELLS = 512**2
MOST_TALLIES = 1 << 29
_AMOUNT = 10
"""Whole numbers are amounts, such as dollars, if most cells are empty and the rest this large."""


def _axis(
    relation: Relation, side: int, labels: Ints, sure: Floats, used: Bools, seed: int
) -> Axis:
    """With the clusters that win an id renumbered by size."""
    ranks = ranks_by_size(labels[used])
    sources = np.argsort(ranks)[: np.count_nonzero(np.bincount(labels[used]))]
    numbers = np.full(len(labels), -1, np.int32)
    numbers[used] = ranks[labels[used]]
    ids, confidence = relation.ids[side], (sure * used).astype(np.float32)
    return Axis(relation.names[side], IdIndex.of(ids, seed), numbers, confidence, sources, ids)


def _cells(entries: Ratings, axes: Sequence[Axis]) -> Ints:
    cells = np.zeros(len(entries), np.intp)
    for axis, codes in zip(axes, entries.codes, strict=True):
        cells *= axis.k
        cells += axis.labels[codes]
    return cells


def _totals(entries: Ratings, axes: Sequence[Axis], values: Floats | None) -> Floats:
    shape = [axis.k for axis in axes]
    return np.bincount(_cells(entries, axes), values, math.prod(shape)).reshape(shape).astype(float)


def _within_reach(options: GridOptions, sizes: Sequence[int]) -> GridOptions:
    """With no more clusters on a side than it has ids."""
    allowed = [
        ks and range(min(ks[0], size), min(ks[-1], size) + 1)
        for ks, size in zip(options.allowed, sizes, strict=True)
    ]
    most = [ks[-1] if ks else options.widest for ks in allowed]
    tallies = max(size * math.prod(most) // k for size, k in zip(sizes, most, strict=True))
    if any(allowed) and (
        max(most) > MOST_CLUSTERS or math.prod(most) > MOST_CELLS or tallies > MOST_TALLIES
    ):
        raise InputError(
            f"A grid of {' x '.join(map(str, most))} is too large; ask for at most "
            f"{MOST_CLUSTERS} clusters a side, and fewer where ids or axes are many."
        )
    return replace(options, allowed=tuple(allowed))


def _size_notes(axes: Sequence[Axis], allowed: Sequence[range | None], widest: int) -> list[str]:
    notes = []
    for axis, ks in zip(axes, allowed, strict=True):
        if ks and axis.k < ks[0]:
            notes.append(f"The data fills only {axis.k} of the clusters of {quoted(axis.name)}.")
        if not ks and axis.k == widest < len(axis.labels):
            notes.append(
                f"{quoted(axis.name)} reached the usual {widest} clusters; max_k allows more."
            )
    return notes


def fit_rated(relation: Relation, options: GridOptions) -> CoClusters:
    ratings = relation.entries.in_order()
    model, fitted, held = fit_ratings(ratings, _within_reach(options, ratings.sizes))
    axes = []
    for side, rows in enumerate(model.rows):
        # The grid's bound would pay several nats for each id that the held-out ratings moved.
        (labels, sure), used = model.assign(side, fitted), ratings.counts(side) > 0
        if (late := used & (rows == 0)).any():
            labels[late], sure[late] = (found[late] for found in model.assign(side, held))
        axes.append(_axis(relation, side, labels, sure, used, options.seed))
    counts = _totals(ratings, axes, None)
    means = _totals(ratings, axes, ratings.values) / np.where(counts, counts, np.nan)
    notes = [*relation.notes, *_size_notes(axes, options.allowed, options.widest)]
    if repeats := len(ratings) - ratings.n_cells:
        notes.append(f"Some ratings repeat a pair ({repeats:,} of them); each one counts.")
    result = CoClusters("ratings", tuple(axes), relation.value, model, means, counts, tuple(notes))
    if options.loss == "zero_one":  # A mean is no guess at a class.
        return result
    return replace(result, grid_guarantee=_grid_guarantee(result, model, fitted, held))


def _grid_guarantee(
    result: CoClusters, model: RatingModel, fitted: Ratings, held: Ratings
) -> Guarantee:
    axes, values = result.axes, np.append(fitted.values, held.values)
    sides = list(zip(axes, model.rows, held.codes, strict=True))
    late = sum(np.count_nonzero((axis.labels >= 0) & (rows == 0)) for axis, rows, _ in sides)
    covered = np.all([rows[codes] > 0 for _, rows, codes in sides], axis=0)
    found = certify_means(
        result.means,
        (_cells(fitted, axes), fitted.values),
        held,
        _cells(held, axes),
        covered,
        (values.min(), values.max()),
        model.forecast.grid.loss,
        model.guarantee,
    )
    scope = " The grid's bound is for ids that have a cluster"
    scope += f", bar {late:,} whose ratings were all held out." if late else "."
    if np.isnan(result.means).any():
        scope += " An empty cell guesses the middle of the scale."
    return replace(found, assumptions=found.assumptions + scope)


def fit_counts(relation: Relation, options: GridOptions) -> CoClusters:
    entries = relation.entries
    if (entries.values < 0).any() or not entries.values.any():
        raise InputError(
            'The counts are negative or all zero; for other values give kind="ratings".'
        )
    entries = entries.take(entries.values > 0)
    matrix = sparse.csr_array((entries.values, entries.codes), entries.sizes)
    fitted, held = hold_out(matrix, generator(options.seed, "holdout"))
    allowed, repeats = _within_reach(options, entries.sizes).allowed, options.repeats(2, 1, entries)
    searched = fitted
    is_lumpy = np.median(matrix.data) >= _AMOUNT and 2 * matrix.nnz < math.prod(matrix.shape)
    if (is_lumpy or not are_counts(matrix.data)) and (power := tempering_power(matrix.data)) < 1:
        # Amounts are no tallies of independent events, and a few large ones would drown the rest.
        unit = np.mean(matrix.data**power)
        searched, matrix = (each.power(power) / unit for each in (fitted, matrix))
    labels = choose_grid(searched, allowed, repeats, options.seed)
    model = Density.of(fitted, labels).certified(fitted, held, options.delta)
    used = [entries.counts(side) > 0 for side in (0, 1)]
    # Hashed features leave millions of columns empty.
    core = [own[is_used] for own, is_used in zip(labels, used, strict=True)]
    placed, axes = place_counts(matrix[used[0]][:, used[1]], core, options.seed), []
    for side, is_used in enumerate(used):
        own, sure = np.zeros(len(is_used), np.int32), np.zeros(len(is_used), np.float32)
        own[is_used], sure[is_used] = placed[side]
        axes.append(_axis(relation, side, own, sure, is_used, options.seed))
    counts = _totals(entries, axes, entries.values)
    lifts = counts / counts.sum(axis=1, keepdims=True) / (counts.sum(axis=0) / counts.sum())
    notes = [*relation.notes, *_size_notes(axes, options.allowed, WIDEST)]
    if not len(held[0]):
        notes.append("There is no bound, since the counts are too few or not whole numbers.")
    return CoClusters("counts", tuple(axes), relation.value, model, lifts, counts, tuple(notes))


@dataclass(eq=False)
class GraphFit:
    """A graph's clusters. The predictor of edges and its bound wait until they are asked for."""

    graph: Graph
    axes: tuple[Axis, Axis]
    value: str
    notes: tuple[str, ...]
    reason: str
    delta: float
    input_path: Path | None

    @cached_property
    def result(self) -> CoClusters:
        graph, labels = self.graph, self.axes[0].labels
        with running(1):
            model, cells = EdgeModel.of(graph, labels, self.delta), cell_figures(graph, labels)
        parts = (self.axes, self.value, model, *cells, self.notes, self.reason)
        return CoClusters("graph", *parts, input_path=self.input_path)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the finished model, and neither the edges nor the ids."""
        axes = tuple(replace(axis, ids=None) for axis in self.axes)
        return {"result": self.result, "axes": axes}


def fit_graph(
    relation: Relation, request: Request, directed: bool | None, delta: float, path: Path | None
) -> GraphFit:
    graph, notes = checked_graph(relation, directed)
    usable = graph.usable
    linked, sure = graph.take(np.flatnonzero(usable)), np.zeros(graph.n_nodes)
    model, reason, more = block_model_of(linked, request)
    sure[usable] = model.confidence(linked)
    nodes = _axis(relation, 0, model.labels, sure, usable, request.seed)
    axes, notes = (nodes, replace(nodes, name=relation.names[1])), notes + more
    return GraphFit(graph, axes, relation.value, notes, reason, fraction("delta", delta), path)
