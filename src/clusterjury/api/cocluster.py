"""`cocluster`: cluster the rows and columns of ratings, counts or a graph at once."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from clusterjury.api.coclusters import CoClusters
from clusterjury.api.cofitting import fit_counts, fit_graph, fit_rated
from clusterjury.data.objects import is_networkx
from clusterjury.data.relations.reading import read_relation
from clusterjury.data.relations.relation import Relation
from clusterjury.data.relations.wide import from_networkx
from clusterjury.data.roles import Columns, Roles
from clusterjury.data.sources import open_source
from clusterjury.models.grid.options import Options
from clusterjury.models.grid.scale import Loss
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running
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
    options = Options((), loss, beta, ensemble, None, requests[0].budget(3) / 3, delta, seed)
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
