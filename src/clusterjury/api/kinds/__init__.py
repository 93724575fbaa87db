"""One module for each kind of data, which reads it into a `Job`."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from clusterjury.api.job import Job
from clusterjury.data.forks import needs_polars
from clusterjury.data.loading import is_mostly_prose
from clusterjury.data.objects import is_networkx
from clusterjury.data.recoding import are_dense_counts, is_sparse_table
from clusterjury.data.relations import is_edge_list
from clusterjury.data.roles import Roles
from clusterjury.data.sources import Source, open_source
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import scattered

_MODULES = {
    "table": "tables",
    "text": "documents",
    "counts": "documents",
    "graph": "graphs",
    "distances": "distances",
}
_WIDE = 100


def detached(source: Source) -> Source:
    """With cells of its own. A result reads them long after the caller may have changed theirs."""
    if source.path is not None:
        return source
    if not isinstance(content := source.content, pl.DataFrame):
        return replace(source, content=content.copy())
    return replace(source, content=content[np.arange(source.n_rows)])  # It may wrap NumPy's memory.


def _holds_dense_counts(source: Source, roles: Roles) -> bool:
    is_declared = roles.types or roles.every_type or roles.missing or roles.every_missing
    is_tabular = roles.recodes or roles.target or roles.covariates or roles.outliers == "apart"
    if len(source.names) < _WIDE or is_declared or is_tabular:
        return False
    wanted, rows = set(roles.clustered(source.names)), scattered(source.n_rows, 200)
    places = [place for place, name in enumerate(source.names) if name in wanted]
    cells = source.content[rows][:, places]
    if isinstance(cells, pl.DataFrame):
        if not all(each.is_numeric() for each in cells.dtypes):
            return False
        cells = cells.to_numpy()
    return len(places) >= _WIDE and are_dense_counts(cells.astype(float))


def _evident_kind(source: Source, roles: Roles, may_count: bool) -> tuple[str, tuple[str, ...]]:
    """And notes on it."""
    if source.kind == "matrix":
        if roles.recodes or is_sparse_table(source.matrix):
            return "table", (
                'The sparse matrix is read as a table; for counts give kind="counts".',
            )
        return "counts", ()
    if source.kind == "text" and "set" in (roles.every_type, *roles.types.values()):
        return "table", ()
    if source.kind == "text" or roles.text or is_mostly_prose(source, roles):
        return "text", ()
    if is_edge_list(source, roles):
        return "graph", ('The rows are read as the edges of a graph; for rows give kind="table".',)
    if may_count and _holds_dense_counts(source, roles):
        return "counts", ('The numbers are read as counts; for measurements give kind="table".',)
    return "table", ()


@needs_polars
def prepare(
    data: Any,
    roles: Roles,
    kind: str | None = None,
    *,
    sheet: str | int | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    may_count: bool = False,
) -> Job:
    """Read `data` as `kind`, or as the kind that it shows itself to be.

    Only if it `may_count` can a dense array show itself to be counts.
    """
    if kind == "ratings":
        raise InputError("Ratings are clustered on both sides at once; use cocluster.")
    if kind is not None and kind not in _MODULES:
        raise InputError(f"kind is {kind!r}; choose {', '.join(_MODULES)}.")
    notes: tuple[str, ...] = ()
    if is_networkx(data):
        source, kind = data, "graph"
    else:
        source = detached(open_source(data, sheet=sheet, header=header, encoding=encoding))
        if kind is None:
            kind, notes = _evident_kind(source, roles, may_count)
    if kind != "table" and (roles.recodes or roles.outliers == "apart"):
        raise InputError(f"transform, outliers and haversine apply to tables, not to {kind}.")
    job: Job = import_module(f"{__name__}.{_MODULES[kind]}").prepare(source, roles, kind)
    return (
        job if is_networkx(data) else replace(job, path=source.location, notes=(*notes, *job.notes))
    )
