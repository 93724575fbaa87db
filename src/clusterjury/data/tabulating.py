"""Encode the rows of an input as a table, under a frozen schema."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clusterjury.data.blocks import for_each_block, level_finder
from clusterjury.data.cells import Spelled, listed, spellings
from clusterjury.data.columns.plain import with_plain_numbers
from clusterjury.data.encoding import (
    as_written_in,
    encode_numbers,
    encode_scale,
    encode_words,
    needs_unit,
    within_range,
)
from clusterjury.data.forks import needs_polars
from clusterjury.data.roles import suggest
from clusterjury.data.schema import Column, Schema
from clusterjury.data.source import Source
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError


@needs_polars
def encode(schema: Schema, data: Any) -> Table:
    """New rows. A row's encoding does not depend on the other rows."""
    source = _under_fitted_names(schema, open_source(data).as_table())
    read = as_written_in(source, schema) if source.array is None else schema
    spelt_plainly = [c.name for c in read.columns if c.holds_numbers and c.notation != ","]
    return replace(tabulate(read, with_plain_numbers(source, spelt_plainly), {}), schema=schema)


def tabulate(schema: Schema, source: Source, spelled: Mapping[str, Spelled]) -> Table:
    """For a source that has the schema's names. `spelled` holds spellings that are known."""
    codes, unseen = _codes(schema.coded, source, spelled)
    ones = np.ones(source.n_rows)
    return Table(schema, codes, _numbers(schema.numeric, source), ones, ones, unseen)


def _under_fitted_names(schema: Schema, source: Source) -> Source:
    names = _match(schema, source)
    if all(fitted == given for fitted, given in names.items()):
        return source
    positions = [source.positions[name] for name in names.values()]
    if source.array is None:
        columns = [source.frame.to_series(at) for at in positions]
        return Source.of_columns(columns, names, written=source)
    is_all = positions == list(range(len(source.names)))
    content = source.array if is_all else source.array[:, positions]
    return replace(source, content=content, matrix_names=tuple(names))


def _match(schema: Schema, source: Source) -> dict[str, str]:
    """The source's name for each column of the schema."""
    needed, present = schema.names, source.positions
    if source.has_labels:
        taken = set(needed)
        folded = {name.casefold(): name for name in source.names if name not in taken}
        found = {name: name if name in present else folded.get(name.casefold()) for name in needed}
        absent = [name for name, match in found.items() if match is None]
        if not absent:
            return {name: str(match) for name, match in found.items()}
        # Labels that agree in part are no mere positions.
        if (schema.named and source.named) or (len(absent) < len(needed) and needed[0].isdecimal()):
            raise InputError(
                f"The new data lacks {listed(absent)}, which the model needs. "
                + suggest(absent[0], source.names)
            )
    for layout in (schema.input_names, needed):
        if len(layout) == len(source.names):
            return dict(zip(layout, source.names, strict=True))
    raise InputError(
        f"The new data has {len(source.names):,} columns, but the model was fitted on "
        f"{len(schema.input_names or needed):,}. Give the same columns in the same order."
    )


def _ready(columns: tuple[Column, ...], source: Source) -> list[int]:
    """The places of the columns whose cells are the numbers that they stand for."""
    return [
        place
        for place, column in enumerate(columns)
        if column.name in source.numeric and not column.missing
        if column.holds_numbers and not needs_unit(column)
    ]


def _codes(
    columns: tuple[Column, ...], source: Source, spelled: Mapping[str, Spelled]
) -> tuple[Ints, dict[str, int]]:
    ready = _ready(columns, source)
    # Blocks of rows can be written as they are to lie; whole columns are turned afterwards.
    order: Any = "F" if len(ready) == len(columns) else "C"
    codes = np.empty((len(columns), source.n_rows), np.uint16, order)
    if ready:
        nearest = level_finder([columns[place] for place in ready])
        ready = _fill(codes, nearest, ready, columns, source)

    def fill(place: int) -> tuple[str, int]:
        column = columns[place]
        if column.values:
            codes[place], unseen = encode_scale(column, source.cells(column.name))
        else:
            known = spelled.get(column.name) or spellings(source.cells(column.name))
            codes[place], unseen = encode_words(column, known)
        return column.name, unseen

    left = sorted(set(range(len(columns))).difference(ready))
    unseen = {name: count for name, count in source.map(fill, left) if count}
    return np.ascontiguousarray(codes.T), unseen


def _numbers(columns: tuple[Column, ...], source: Source) -> Floats:
    ready = _ready(columns, source)
    if source.array is not None and tuple(columns[at].name for at in ready) == source.names:
        numbers = np.ascontiguousarray(source.array, np.float64)
        if len(ready) == len(columns) and within_range(numbers):
            return numbers
    numbers = np.empty((source.n_rows, len(columns)))
    ready = ready and _fill(numbers.T, np.asarray, ready, columns, source)
    for place in sorted(set(range(len(columns))).difference(ready)):
        numbers[:, place] = encode_numbers(columns[place], source.cells(columns[place].name))
    return numbers


def _fill(
    out: Floats,
    convert: Callable[[Floats], Floats],
    places: list[int],
    columns: tuple[Column, ...],
    source: Source,
) -> list[int]:
    """The places in the [column, row] `out` that are done: none if a number is out of range, so
    that reading each column on its own can name the cell.
    """

    def fill(rows: slice, block: Floats) -> bool:
        out[places if len(places) < len(out) else slice(None), rows] = convert(block)
        return within_range(block)

    names = [columns[place].name for place in places]
    return places if all(for_each_block(fill, source, names)) else []
