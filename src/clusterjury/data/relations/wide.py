"""Matrices and NetworkX graphs, whose ids keep their order."""

from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.ids import Ids, code_ids
from clusterjury.data.ratings import Ratings
from clusterjury.data.relations.relation import (
    Kind,
    Relation,
    are_counts,
    holds_numbers,
    kind_note,
    read_values,
)
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError


def read_wide(source: Source, roles: Roles, kind: Kind | None) -> Relation:
    row_names, width = (
        source.row_names if source.index is None else source.index,
        source.content.shape[1],
    )
    names = source.names if source.named or source.kind != "matrix" else ()
    if source.kind == "matrix":
        matrix = source.matrix
        rows: Ints = np.repeat(np.arange(source.n_rows, dtype=np.int32), np.diff(matrix.indptr))
        columns, values = matrix.indices, matrix.data.astype(float)
        shown: Kind = "counts" if (values >= 0).all() else "ratings"
    else:
        names = roles.clustered(names)
        if roles.id:
            row_names = source.column(roles.find("id", source.names)[0])
        elif names and (not holds_numbers(source, names[0]) or names[0] == "unnamed_0"):
            row_names, names = source.column(names[0]), names[1:]
        if not names:
            raise InputError("No column is left to hold values; check id and ignore.")
        width = len(names)
        table = np.column_stack([read_values(source, name, roles) for name in names])
        is_scale = table.min() >= 1 and table.max() <= 10
        shown = "counts" if are_counts(table) and not is_scale else "ratings"
        rows, columns = np.nonzero(
            ~np.isnan(table) & ((table != 0) | ((kind or shown) == "ratings"))
        )
        values = table[rows, columns]
    notes = kind_note(shown, kind is None)
    column_names = pl.Series(names) if source.named else None
    ids = [_side_ids(row_names, source.n_rows), _side_ids(column_names, width)]
    if kind == "graph":
        if source.n_rows != width:
            raise InputError(
                f"The matrix is {source.n_rows:,} x {width:,}; a graph needs a square one, or "
                "a list of edges with the columns source and target."
            )
        columns, ids = _aligned(columns, ids, row_names is not None or _are_positions(ids[1]))
    entries = Ratings.of(
        [(rows.astype(np.int32), ids[0]), (columns.astype(np.int32), ids[1])], values
    )
    return Relation(
        kind or shown, entries, tuple(ids), ("row", "column"), notes=tuple(notes), is_matrix=True
    )


def _side_ids(names: pl.Series | None, size: int) -> Ids:
    """In the matrix's order: its names if they tell all apart, and otherwise positions."""
    if names is not None:
        codes, ids = code_ids(names)
        if len(ids) == size:
            return ids[codes]
    return np.arange(size)


def _are_positions(ids: Ids) -> bool:
    """Whether the columns are labelled as the rows are counted, in whatever order."""
    return ids.dtype != object and np.array_equal(np.sort(ids), np.arange(len(ids)))


def _aligned(columns: Floats, ids: list[Ids], has_row_names: bool) -> tuple[Floats, list[Ids]]:
    """Columns as places among the rows, where both name the same nodes in another order."""
    if not has_row_names:
        return columns, [ids[1], ids[1]]
    places = {name: place for place, name in enumerate(ids[0].tolist())}
    if places.keys() == set(ids[1].tolist()):
        columns = np.array([places[name] for name in ids[1].tolist()])[columns]
    return columns, [ids[0], ids[0]]


def from_networkx(graph: Any) -> Relation:
    """Nodes keep the graph's order, and an edge without the attribute "weight" weighs 1."""
    places = {node: place for place, node in enumerate(graph)}
    edges = list(graph.edges(data="weight", default=1))
    try:
        weights = np.array([weight for *_, weight in edges], float)
    except (TypeError, ValueError) as error:
        raise InputError("An edge's weight is not a number; correct it.") from error
    ids = _side_ids(pl.Series([str(node) for node in places], dtype=pl.String), len(places))
    ends = [np.array([places[edge[end]] for edge in edges], np.int32) for end in (0, 1)]
    entries = Ratings.of([(end, ids) for end in ends], weights)
    return Relation(
        "graph", entries, (ids, ids), ("source", "target"), "weight", graph.is_directed()
    )
