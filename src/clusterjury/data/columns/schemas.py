"""Give the columns of an input their types."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress

import numpy as np
import polars as pl

from clusterjury.data.blocks import block_reader, tallies
from clusterjury.data.cells import BLANKS, Spelled, is_among, listed, spellings, tidy
from clusterjury.data.columns.clues import CONSTANT, Clues, Guess
from clusterjury.data.columns.inference import type_column
from clusterjury.data.columns.quantities import are_measurements
from clusterjury.data.roles import Roles
from clusterjury.data.schema import Column, Schema
from clusterjury.data.source import Source
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Bools, Floats

_HEAD_ROWS = 64
_UNTICKED = "not ticked"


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
    boxes = _tick_boxes([each for each in clues if guesses[each.name].reason == CONSTANT], guesses)
    kept |= boxes
    sets = {name: guess.items for name, guess in guesses.items() if guess.items}
    if clustered and not (kept or sets):  # Rows that are all alike are one cluster, not an error.
        kept = {name: guess.column for name, guess in guesses.items() if guess.column}
    used = {name: (_with_mark(column, source),) for name, column in kept.items()} | sets
    set_aside = {name: str(guess.reason) for name, guess in guesses.items() if name not in used}
    columns = tuple(column for name in names for column in used.get(name, ()))
    notes = [note for each in clues for note in each.notes]
    if boxes:
        notes.append(f"A blank in {listed(boxes)} is read as {_UNTICKED}.")
    return (
        Schema(columns, set_aside, source.names, source.named),
        notes,
        {each.name: each.spelled for each in clues if each.spelled and counted is None},
    )


def _tick_boxes(constant: list[Clues], guesses: dict[str, Guess]) -> dict[str, Column]:
    """Of the columns with a single answer, those that are often blank, and their fellows."""
    boxes, blank, rows = {}, 0.0, None
    for clues in constant:
        column = guesses[clues.name].column
        if column is None or column.type != "category" or clues.declared:
            continue
        texts, place = clues.spelled or spellings(clues.cells)
        if not (is_blank := is_among(texts, BLANKS)[place]).any():
            continue
        rows = clues.frequencies * _filled(clues) if rows is None else rows
        # Numbers are codes of options, and not a constant measurement with gaps.
        label = tidy(str(column.values[0])) if column.values else column.levels[0]
        if (share := rows @ is_blank / rows.sum()) and (not column.values or label.isdecimal()):
            levels, blank = (label, _UNTICKED), max(blank, share)
            boxes[clues.name] = replace(column, levels=levels, values=(), blank=1, notation="")
    return boxes if blank >= 0.1 else {}


def _filled(clues: Clues) -> Bools:
    """Which of the rows that count are not wholly empty."""
    if clues.source.array is not None:
        filled = np.array(~np.isnan(clues.source.array).all(axis=1))
    else:
        frame = clues.source.frame.fill_nan(None)
        filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    return filled if clues.counted is None else filled[clues.counted]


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
