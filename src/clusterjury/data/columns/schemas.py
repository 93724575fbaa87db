"""Give the columns of an input their types."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress

import numpy as np
import polars as pl

from clusterjury.data.blocks import block_reader, tallies
from clusterjury.data.cells import Spelled
from clusterjury.data.columns.clues import Clues
from clusterjury.data.columns.inference import type_column
from clusterjury.data.columns.quantities import are_measurements
from clusterjury.data.roles import Roles
from clusterjury.data.schema import Column, Schema
from clusterjury.data.source import Source
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats

_HEAD_ROWS = 64


def infer_schema(
    source: Source, roles: Roles, names: Sequence[str], frequencies: Floats, *, clustered: bool
) -> tuple[Schema, list[str], dict[str, Spelled]]:
    """The schema, notes on it, and the spellings that were met, which encoding can reuse."""
    types, missing = (roles.by_column(option, source.names) for option in ("types", "missing"))
    every_type = roles.every_type if clustered else None
    named = types.keys() | missing.keys()
    numeric = [] if roles.every_missing else [n for n in names if n in source.numeric]
    free = [name for name in numeric if name not in named] if every_type in (None, "number") else []
    measured = _measured(source, free, frequencies)
    is_bare = source.array is not None and not source.named and not every_type
    if is_bare and len(measured) == len(source.names):
        return Schema.of_numbers(len(measured)), [], {}

    counted = None if frequencies.all() else np.flatnonzero(frequencies)
    repeats = frequencies if counted is None else frequencies[counted]
    picked = bool(roles.columns) or not clustered or len(roles.clustered(source.names)) == 1
    picked |= bool(every_type) and not source.named
    distinct_rows = cache(partial(_distinct_rows, source, names if clustered else (), frequencies))
    unsettled = [name for name in numeric if name not in measured]
    tallied = dict(zip(unsettled, tallies(source, unsettled, frequencies), strict=True))
    clues = [
        Clues(
            source,
            name,
            counted,
            repeats,
            types.get(name, every_type),
            roles.every_missing + missing.get(name, ()),
            picked or name in types,
            distinct_rows,
            tallied.get(name),
        )
        for name in names
        if name not in measured
    ]
    guesses = dict(zip((each.name for each in clues), source.map(type_column, clues), strict=True))
    kept = {
        name: Column(name, "number", declared=bool(every_type), checked=True) for name in measured
    }
    kept |= {name: each.column for name, each in guesses.items() if each.column and not each.reason}
    if clustered and not kept:  # Rows that are all alike are one cluster, not an error.
        kept = {name: guess.column for name, guess in guesses.items() if guess.column}
    set_aside = {name: str(guess.reason) for name, guess in guesses.items() if name not in kept}
    columns = tuple(_with_mark(kept[name], source) for name in names if name in kept)
    return (
        Schema(columns, set_aside, source.names, source.named),
        [note for each in clues for note in each.notes],
        {each.name: each.spelled for each in clues if each.spelled and counted is None},
    )


def _with_mark(column: Column, source: Source) -> Column:
    """Whole numbers in a file take its decimal mark, since new rows may group their thousands."""
    written = source.written
    if written is None or column.notation or column.name in written.numeric:
        return column
    if column.name not in source.numeric or not column.holds_numbers:
        return column
    head = written.frame.to_series(source.positions[column.name]).head(_HEAD_ROWS).to_list()
    if any(cell and "." in cell[:-1] for cell in head):
        return column
    return replace(column, notation=source.decimal_mark or "?")


def _measured(source: Source, names: list[str], frequencies: Floats) -> set[str]:
    """The columns that their first rows show to be plain measurements."""
    counts = frequencies[:_HEAD_ROWS] > 0
    if not names or not counts.any():
        return set()
    head = block_reader(source, names)(slice(_HEAD_ROWS))[:, counts]
    return set(compress(names, are_measurements(head).tolist()))


def _distinct_rows(source: Source, names: Sequence[str], frequencies: Floats) -> float:
    if len(names) <= 1:
        return np.inf
    if source.array is not None:
        rows = block_reader(source, names)(slice(None)).T[frequencies > 0]
        return len(Table.of_numbers(rows).distinct()[0].weights)
    hashes = pl.DataFrame({name: source.cells(name) for name in names}).hash_rows()
    return hashes.filter(frequencies > 0).n_unique()
