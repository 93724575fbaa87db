"""Read a relation from a long table or a matrix."""

from dataclasses import replace
from typing import Any, get_args

from clusterjury.data.cells import listed
from clusterjury.data.forks import needs_polars
from clusterjury.data.relations.long import evident_axes, evident_value, read_long
from clusterjury.data.relations.relation import (
    Kind,
    Relation,
)
from clusterjury.data.relations.wide import read_wide
from clusterjury.data.roles import Roles, find_columns
from clusterjury.data.source import Source
from clusterjury.runtime.checks import one_of
from clusterjury.runtime.errors import InputError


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
