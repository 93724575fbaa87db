"""Read values on pairs of ids (ratings, counts or edges) from a long table or a matrix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from clusterjury.data.cells import NUMBER_BLANKS, is_among, listed, quoted
from clusterjury.data.columns.parsing import look_like_dates, parse_numbers
from clusterjury.data.encoding import read_numbers
from clusterjury.data.forks import needs_polars
from clusterjury.data.graph import Graph
from clusterjury.data.identifiers import FEW
from clusterjury.data.ids import Ids, code_ids
from clusterjury.data.ratings import Ratings
from clusterjury.data.roles import Roles, find_columns
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError, one_of

# Values on pairs of ids, and what reading them takes in any layout.

Kind = Literal["ratings", "counts", "graph"]


@dataclass(frozen=True, eq=False)
class Relation:
    kind: Kind
    entries: Ratings
    ids: tuple[Ids, ...]
    names: tuple[str, ...]
    """Of the columns that hold each axis's ids."""
    value: str = "value"
    directed: bool | None = None
    """Where the input itself says."""
    notes: tuple[str, ...] = ()
    is_matrix: bool = False

    def graph(self, directed: bool | None = None) -> Graph:
        edges, directed = self.entries, self.directed if directed is None else directed
        return Graph.of_edges(edges.codes, edges.values, len(self.ids[0]), directed, self.is_matrix)


def holds_numbers(source: Source, name: str) -> bool:
    cells = source.column(name)
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)
    texts = cells.head(1000).drop_nulls()
    texts = texts.filter(~is_among(texts, NUMBER_BLANKS))
    return not np.isnan(parse_numbers(texts.str.replace_all(",", "."))).all() or not len(texts)


def read_values(source: Source, name: str, roles: Roles) -> Floats:
    missing = roles.by_column("missing", source.names).get(name, ()) + roles.every_missing
    try:
        return read_numbers(source, name, missing)
    except InputError as error:
        cause = str(error).partition(" Correct it")[0].replace("holds numbers", "must hold numbers")
        raise InputError(f"{cause} Make it a number, or list it in missing.") from error


def are_counts(values: Floats) -> bool:
    return bool(values.size and values.min() >= 0 and (values % 1 == 0).all())


def kind_note(kind: Kind, is_doubtful: bool) -> list[str]:
    is_needed = is_doubtful and kind != "graph"
    return [f"The values were read as {kind}; set kind if they are not."] if is_needed else []


# Tables with a line for each pair.

MOST_AXES = 6
NARROW = 4
"""A table with no more columns than this may be a long one."""

_ROWS = re.compile(r"(user|customer|row|doc|document)s?[ _]?(id)?", re.IGNORECASE)
_COLUMNS = re.compile(r"(item|movie|product|col|column|word|term)s?[ _]?(id)?", re.IGNORECASE)
_SOURCES = re.compile(r"(source|src|from)([ _]?(id|node))?|node[ _]?[1a]", re.IGNORECASE)
_TARGETS = re.compile(r"(target|dst|to)([ _]?(id|node))?|node[ _]?[2b]", re.IGNORECASE)
_INDEX = re.compile(r"unnamed[:_ ]+0|index|row ?names|_*index_level_0_*|\.\.\.1", re.IGNORECASE)
_COUNTS = re.compile(r"n|counts?|freq|frequency|quantity|plays|clicks|views", re.IGNORECASE)
_RATINGS = re.compile(r"ratings?|stars|score", re.IGNORECASE)
_TIMES = re.compile(r".*(time|date|year|day).*|t|ts|id|type|key", re.IGNORECASE)
_VALUES = re.compile(f"{_COUNTS.pattern}|{_RATINGS.pattern}|value|weight", re.IGNORECASE)


def evident_axes(source: Source, roles: Roles, kind: Kind | None) -> tuple[str, ...]:
    """The id columns of a long table that was not described, or none for a matrix."""
    if source.kind == "matrix" or roles.id:
        return ()
    names = _without_index(source, roles)
    for patterns in ((_SOURCES, _TARGETS), (_ROWS, _COLUMNS)):
        found = [[name for name in names if pattern.fullmatch(name)] for pattern in patterns]
        if all(found) and (len(names) <= 2 * NARROW or not holds_numbers(source, found[1][0])):
            return found[0][0], found[1][0]
    if not 2 <= len(names) <= NARROW:
        return ()
    if not holds_numbers(source, names[1]) or (kind == "graph" and not _is_square(source, names)):
        return names[:2]
    if kind == "ratings" and len(names) > 2 and all(_holds_ids(source, name) for name in names[:2]):
        return names[:2]
    if source.array is None and source.n_rows > 20 and holds_numbers(source, names[0]):
        raise InputError(
            f"The columns {listed(names)} could be pairs or a matrix. For pairs name rows, columns "
            "and value; for a matrix name its id column, or pass an array."
        )
    return ()


def _without_index(source: Source, roles: Roles) -> tuple[str, ...]:
    """The columns, less a first one that only numbers the lines, as a saved index does."""
    names = roles.clustered(source.names)
    if 2 < len(names) < source.n_rows and _INDEX.fullmatch(names[0]):
        ids = code_ids(source.cells(names[0]))[1]
        return names[1:] if ids.dtype != object and len(ids) == source.n_rows else names
    return names


@needs_polars
def is_edge_list(source: Source, roles: Roles) -> bool:
    """Whether columns named as the ends of edges hold ids, beside little else or of one kind."""
    if roles.id or roles.types or roles.every_type or roles.recodes or not source.named:
        return False
    if roles.describe or roles.covariates or roles.target or roles.has_weight_arrays:
        return False
    if len(names := roles.clustered(source.names)) > 2 * NARROW:
        return False
    ends = [name for end in (_SOURCES, _TARGETS) for name in [*filter(end.fullmatch, names)][:1]]
    if len(ends) < 2:
        return False
    texts = [source.column(name).drop_nulls().unique().sort() for name in ends]
    if any(each.dtype.is_nested() or len(each) <= 2 for each in texts):
        return False
    texts = [each.cast(pl.String).str.strip_suffix(".0") for each in texts]
    if any(
        look_like_dates(x) or 2 * x.str.contains(r"^-?\d+[.,:]\d+$").sum() > len(x) for x in texts
    ):
        return False
    others = set(_without_index(source, roles)) - set(ends)
    shared, fewer = texts[0].is_in(texts[1].implode()).sum(), min(map(len, texts))
    if all(_VALUES.fullmatch(name) or _TIMES.fullmatch(name) for name in others):
        return shared > 0 or fewer > FEW
    return fewer > FEW and shared > fewer / 2


def _holds_ids(source: Source, name: str) -> bool:
    """Whole numbers that repeat, and are more varied than the steps of any scale."""
    ids = code_ids(source.cells(name))[1]
    return ids.dtype != object and 21 < len(ids) <= source.n_rows / 2


def _is_square(source: Source, names: Sequence[str]) -> bool:
    return source.n_rows == len(names) - (not holds_numbers(source, names[0])) > 2 or (
        source.array is not None and source.n_rows == len(names)
    )


def read_long(
    source: Source, roles: Roles, kind: Kind | None, axes: tuple[str, ...], value: str | None = None
) -> Relation:
    if len({*axes, value}) <= len(axes):
        raise InputError("rows, columns and value name one column twice; give each its own.")
    values = np.ones(source.n_rows) if value is None else read_values(source, value, roles)
    notes = []
    if kind is None:
        kind = _kind_of_long(axes, value, values)
        notes += kind_note(kind, value is not None and not _RATINGS.fullmatch(value))
    if not 2 <= len(axes) <= (MOST_AXES if kind == "ratings" else 2):
        raise InputError(f"Name two columns of ids or, for ratings, up to {MOST_AXES}.")
    if kind == "ratings" and value is None:
        raise InputError("Ratings need value: the column that holds them.")
    columns = [source.cells(name) for name in axes]
    if kind == "graph":
        parts = [pl.Series(column) for column in columns]
        if parts[0].dtype != parts[1].dtype:
            parts = [part.cast(pl.String) for part in parts]
        codes, ids = code_ids(pl.concat([part.alias("") for part in parts]))
        coded = [(half, ids) for half in np.split(codes, 2)]
    else:
        coded = [code_ids(column) for column in columns]
    entries = Ratings.of(coded, values)
    if blank := source.n_rows - len(entries):
        notes.append(f"Lines with a blank id or value were left out ({blank:,} of them).")
    ids_by_axis = tuple(ids for _, ids in coded)
    return Relation(kind, entries, ids_by_axis, axes, value or "value", notes=tuple(notes))


def _kind_of_long(axes: Sequence[str], value: str | None, values: Floats) -> Kind:
    if len(axes) == 2 and _SOURCES.fullmatch(axes[0]) and _TARGETS.fullmatch(axes[1]):
        return "graph"
    if value is not None and (len(axes) > 2 or _RATINGS.fullmatch(value)):
        return "ratings"
    if value is None or (_COUNTS.fullmatch(value) and not (values < 0).any()):
        return "counts"
    seen = values[~np.isnan(values)]
    has_tail = (
        seen.size and seen.min() >= 0 and seen.max() > 10 and np.median(seen) < seen.max() / 5
    )
    return "counts" if has_tail else "ratings"


def evident_value(source: Source, roles: Roles, axes: Sequence[str]) -> str | None:
    """The column with a value's name, or else the one column of numbers that is no time."""
    others = [name for name in _without_index(source, roles) if name not in axes]
    if named := [name for name in others if _VALUES.fullmatch(name)]:
        return named[0]
    others = [name for name in others if not _TIMES.fullmatch(name) and holds_numbers(source, name)]
    return others[0] if len(others) == 1 or (others and not source.named) else None


@needs_polars
def read_pairs(source: Source, names: Sequence[str]) -> list[Any]:
    """The columns of ids in new data: by name, or by position where the data has other names."""
    if set(names) <= set(source.names):
        return [source.cells(name) for name in names]
    is_misplaced = any(
        name in names and name != own for name, own in zip(source.names, names, strict=False)
    )
    is_plain = len(source.names) == len(names) or (
        not source.named and len(source.names) > len(names)
    )
    if is_misplaced or not is_plain or source.kind == "matrix":
        lacking = next(name for name in names if name not in source.names)
        raise InputError(f"The pairs lack the column {quoted(lacking)}; give {listed(names)}.")
    return [source.cells(name) for name in source.names[: len(names)]]


@needs_polars
def read_ratings(columns: Sequence[Any], values: Any) -> tuple[Ratings, tuple[Ids, ...]]:
    """From columns of ids and a column of ratings, with each axis's ids."""
    source = open_source(values)
    if source.content.shape != (len(columns[0]), 1):
        raise InputError(f"There are {len(columns[0]):,} pairs; give one rating for each.")
    coded = [code_ids(column) for column in columns]
    source = Source.of_columns([source.column(source.names[0])], ["rating"])
    ratings = Ratings.of(coded, read_values(source, "rating", Roles()))
    return ratings, tuple(ids for _, ids in coded)


# Matrices and NetworkX graphs, whose ids keep their order.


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


# Read a relation from a long table or a matrix.


@needs_polars
def read_relation(
    source: Source, roles: Roles, kind: Any, rows: Any, columns: Any, value: Any
) -> Relation:
    """`rows`, `columns` and `value` name the columns of a long table, or are None."""
    if kind is not None:
        one_of("kind", kind, get_args(Kind))
    if source.kind == "text":
        raise InputError("The data is one column of text; give pairs of ids, or a matrix.")
    if (rows is None) != (columns is None):
        raise InputError("Give both rows and columns: the two columns that hold the ids.")
    values = () if value is None else find_columns(source.names, value, "value")
    if len(values) > 1:
        raise InputError(f"value names {listed(values)}; give one column.")
    if rows is not None:
        axes = find_columns(source.names, rows, "rows")
        axes += find_columns(source.names, columns, "columns")
        return read_long(source, roles, kind, axes, *values)
    if axes := evident_axes(source, roles, kind):
        values = values or tuple(filter(None, [evident_value(source, roles, axes)]))
        relation = read_long(source, roles, kind, axes, *values)
        note = f"The ids were taken from {listed(axes)}"
        note += f" and the values from {listed(values)}." if values else ", and each line counts 1."
        return replace(relation, notes=(note, *relation.notes))
    if values:
        raise InputError("value needs rows and columns: the two columns that hold the ids.")
    return read_wide(source, roles, kind)
