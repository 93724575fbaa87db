"""Encode the rows of an input as a table, under a frozen schema."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clusterjury.data.blocks import for_each_block, level_finder
from clusterjury.data.cells import Spelled, listed, spellings
from clusterjury.data.columns.plain import with_plain_numbers
from clusterjury.data.columns.sets import as_text, encode_items
from clusterjury.data.encoding import (
    as_written_in,
    check_finite,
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
from clusterjury.data.table import MISSING, Table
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
    table = Table(schema, codes, _numbers(schema.numeric, source), ones, ones, unseen)
    if not within_range(table.extremes):
        for column, numbers in zip(schema.numeric, table.numbers.T, strict=True):
            check_finite(column.name, numbers)
    return table


def with_empty_rows(table: Table) -> Table:
    """A row with no tick and nothing else in it is empty, and no row of noes."""
    schema, codes = table.schema, table.codes
    boxes = {at: c.blank for at, c in enumerate(schema.coded) if c.blank is not None}
    if 0 < len(boxes) < len(schema.columns):
        others = table.select([c.name for c in schema.columns if c.blank is None])
        rows, codes = np.flatnonzero(~others.usable), codes.copy()
        codes[rows[(codes[rows][:, list(boxes)] == [*boxes.values()]).all(axis=1)]] = MISSING
        return replace(table, codes=codes)
    return table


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
    needed = tuple(dict.fromkeys(column.source or column.name for column in schema.columns))
    present = source.positions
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

    by_source = defaultdict(list)
    for place in sorted(set(range(len(columns))).difference(ready)):
        by_source[columns[place].source].append(place)
    left = by_source.pop("", [])
    for name, places in by_source.items():
        items, first = [columns[place].item for place in places], columns[places[0]]
        known = spelled.get(name) or spellings(as_text(source.cells(name)))
        codes[places] = encode_items(items, first.notation, first.missing, known)
    unseen = {name: count for name, count in source.map(fill, left) if count}
    return np.ascontiguousarray(codes.T), unseen


def _numbers(columns: tuple[Column, ...], source: Source) -> Floats:
    ready = _ready(columns, source)
    names = tuple(columns[at].name for at in ready)
    if source.array is not None and len(ready) == len(columns) and names == source.names:
        return np.ascontiguousarray(source.array, np.float64)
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
        return out.dtype.kind == "f" or within_range(block)  # `tabulate` checks the numbers.

    names = [columns[place].name for place in places]
    return places if all(for_each_block(fill, source, names)) else []
