"""Which columns of an input hold the documents."""

import numpy as np
import polars as pl

from clusterjury.data.cells import listed, quoted
from clusterjury.data.counts import Prose
from clusterjury.data.identifiers import is_prose
from clusterjury.data.roles import Roles, suggest
from clusterjury.data.source import Source
from clusterjury.runtime.errors import InputError


def text_columns(source: Source, roles: Roles) -> tuple[str, ...]:
    """The columns that `text` names, or else those that hold prose."""
    if roles.text:
        return roles.find("text", source.names)
    if not isinstance(source.content, pl.DataFrame):
        raise InputError("The data holds numbers, not documents; cluster it as counts or a table.")
    names = roles.clustered(source.names)
    fields = names if len(names) == 1 else tuple(n for n in names if is_prose(source.column(n)))
    if not fields:
        raise InputError(f"No column looks like prose; name one of {listed(names)} in text.")
    return fields


def read_texts(source: Source, names: tuple[str, ...]) -> pl.DataFrame:
    columns = [source.column(name) for name in names]
    for index, column in enumerate(columns):
        if column.dtype == pl.List(pl.String):
            columns[index] = column.list.join(" ")
        elif column.dtype.is_nested() or (column.dtype.is_numeric() and column.is_finite().any()):
            raise InputError(f"Column {quoted(column.name)} does not hold text; name another.")
        elif column.dtype.is_numeric():
            columns[index] = column.clear(len(column))
    return pl.DataFrame(columns).cast(pl.String)


def new_texts(prose: Prose, source: Source) -> pl.DataFrame:
    """Bare documents stand for the main field."""
    absent = [name for name in prose.fields if name not in source.names]
    if not absent:
        return read_texts(source, prose.fields)
    if len(source.names) > 1 or not isinstance(source.content, pl.DataFrame):
        raise InputError(
            f"The new data lacks the text in {listed(absent)}, which the model needs. "
            + suggest(absent[0], source.names)
        )
    given = read_texts(source, source.names).to_series()
    main = given.name if given.name in prose.fields else prose.fields[np.argmin(prose.stress)]
    return pl.DataFrame({n: given if n == main else given.clear(len(given)) for n in prose.fields})
