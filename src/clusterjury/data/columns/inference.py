"""Decide what each column of an input holds, and so make its schema."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import cast

import numpy as np
import polars as pl

from clusterjury.data.blocks import DistinctValues, block_reader, tallies
from clusterjury.data.cells import (
    BLANKS,
    NUMBER_BLANKS,
    SHORT,
    Spelled,
    as_floats,
    fold,
    holds_numbers,
    is_among,
    listed,
    quoted,
    spellings,
    tidy,
)
from clusterjury.data.columns import parsing
from clusterjury.data.columns.categories import calendar_place, type_set, type_words
from clusterjury.data.columns.clues import (
    CONSTANT,
    EMPTY,
    MOST_COUNTS,
    Clues,
    Guess,
    are_measurements,
    type_quantity,
)
from clusterjury.data.columns.parsing import (
    CLOCK,
    first_year_of,
    look_like_dates,
    order_of,
    parse_dates,
    temporal_days,
)
from clusterjury.data.encoding import as_text, is_list, mixed_units, number_notation, without_codes
from clusterjury.data.identifiers import FEW, identifier_reason, is_personal
from clusterjury.data.roles import Roles, date_type, period_of
from clusterjury.data.schema import Column, Schema
from clusterjury.data.source import Source
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Bools, Floats
from clusterjury.runtime.errors import InputError


def type_column(clues: Clues) -> Guess:
    if clues.declared in ("latitude", "longitude"):
        clues.declared = "number"
    if (period := period_of(clues.declared)) and not getattr(
        clues.cells.dtype, "is_nested", bool
    )():
        return _cyclic(clues, period)
    may_be_set = clues.declared == "set" or (
        not clues.declared and is_list(clues.source.cells(clues.name))
    )
    if may_be_set and (guess := type_set(clues, clues.spell(as_text(clues.cells))[0])):
        return guess
    as_numbers = not (clues.wants_levels or clues.wants_dates)
    if clues.tally and as_numbers and not clues.missing:
        return _from_tally(clues, clues.tally, clues.base("number"))
    cells = clues.cells
    if isinstance(cells, pl.Series):
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            if getattr(cells.dtype, "inner", pl.Null).is_float():
                return Guess(None, "it holds vectors, which are clustered only if embed names it")
            return Guess(None, "it holds lists or objects, not single values")
        if cells.dtype.is_temporal() and not clues.wants_levels:
            is_span = cells.dtype in (pl.Duration, pl.Time)
            return _varying(clues.base("number" if is_span else "date"), temporal_days(cells))
        if cells.dtype == pl.Boolean and clues.declared in ("number", "count", "ordered"):
            cells = cells.cast(pl.Float64)
    if holds_numbers(cells) and as_numbers:
        return _from_numbers(clues, as_floats(cells), clues.frequencies, clues.base("number"))
    return _from_texts(clues, *clues.spell(cells))


def _cyclic(clues: Clues, period: float) -> Guess:
    """Numbers, times of day, dates, or the names of weekdays or months."""
    texts = pl.Series(clues.cells).drop_nulls().head(50).cast(pl.String)
    if texts.str.contains(r"^\s*\d\d?:\d\d").any():
        return Guess(replace(clues.base("number"), period=period, notation=CLOCK))
    is_named = any(calendar_place(text) is not None for text in texts)
    kind = "category" if is_named else "date" if look_like_dates(texts) else "number"
    guess = type_column(replace(clues, declared=kind))
    if (column := guess.column) is None:
        return guess
    if any(
        calendar_place(x) is None for at, x in enumerate(column.levels) if at not in column.withheld
    ):
        raise InputError(f"Cyclic column {quoted(clues.name)} has words that are no day or month.")
    days = {24: 1.0, 12: 365.2425, 365: 365.2425}.get(int(period), period)
    period = days if column.type == "date" else period
    return replace(guess, column=replace(column, period=period))


def _varying(column: Column, numbers: Floats) -> Guess:
    if np.isnan(numbers).all():
        return Guess(None, EMPTY)
    return Guess(column, CONSTANT if np.nanmin(numbers) == np.nanmax(numbers) else None)


def _from_numbers(clues: Clues, numbers: Floats, frequencies: Floats, column: Column) -> Guess:
    numbers = without_codes(numbers, clues.missing)
    head = np.unique(numbers[:1024])
    head = head[np.isfinite(head)]
    may_be_id = not clues.insisted and not column.unit and (head == np.rint(head)).all()
    enough = {None: MOST_COUNTS, "number": 1}.get(cast(str, clues.declared), np.inf)
    if len(head) > enough and not may_be_id:
        return Guess(column)
    present = np.isfinite(numbers)
    if not present.any():  # Infinities are refused when the column is encoded.
        return Guess(None, EMPTY) if np.isnan(numbers).all() else Guess(column)
    numbers, frequencies = numbers[present], frequencies[present]
    values = np.unique(numbers)
    if len(values) > MOST_COUNTS:  # Then only the sum of their frequencies matters.
        counts = frequencies.sum(keepdims=True)
    else:
        counts = np.bincount(np.searchsorted(values, numbers), frequencies)
    return _from_tally(clues, DistinctValues(values, counts, numbers[0]), column)


def _from_tally(clues: Clues, tally: DistinctValues, column: Column) -> Guess:
    total = tally.frequencies.sum()
    may_be_id = not clues.insisted and not column.unit
    if may_be_id and (
        why := identifier_reason(clues.name, tally.values, total, clues.distinct_rows)
    ):
        return Guess(None, why)
    column = type_quantity(column, clues.declared, tally, total)
    if column.is_coded and not clues.declared and len(tally.values) > 2 and is_personal(clues.name):
        return type_words(clues, *clues.spell(clues.cells))
    return Guess(column, CONSTANT if len(tally.values) == 1 else None)


def _from_texts(clues: Clues, texts: pl.Series, frequencies: Floats) -> Guess:
    if not clues.declared and (guess := type_set(clues, texts)):
        return guess
    if (
        not clues.declared
        and len(texts) <= SHORT
        and not re.search(r"\d", "".join(texts.to_list()))
    ):
        return type_words(clues, texts, frequencies)
    given = ~is_among(texts, NUMBER_BLANKS.union(map(fold, clues.missing)))
    filled, counts = texts.filter(given), frequencies[given]
    is_factor = clues.cells.dtype in (pl.Categorical, pl.Enum) and not clues.declared
    guess = None
    if len(filled) and not (clues.wants_levels or is_factor):
        if clues.wants_dates or (not clues.declared and look_like_dates(filled)):
            guess = _from_dates(clues, filled, counts)
        elif not (clues.cells.dtype == pl.Enum and clues.declared == "ordered"):
            guess = _from_numerals(clues, filled, counts)
    elif clues.declared in ("number", "count") or clues.wants_dates:
        return Guess(None, EMPTY)
    return guess or type_words(clues, texts, frequencies)


def _from_dates(clues: Clues, texts: pl.Series, frequencies: Floats) -> Guess | None:
    notation, first_year = date_type(str(clues.declared)) or ("", None)
    if notation:
        days = parse_dates(texts, notation)
    else:
        notation, days = order_of(clues.name, texts)
    mostly = frequencies[np.isnan(days)].sum() <= 0.2 * frequencies.sum()
    if not (clues.declared or mostly):
        return None
    first_year = first_year or first_year_of(clues.name, texts, notation, days)
    column = replace(clues.base("date"), notation=notation, first_year=first_year)
    return Guess(column) if np.isnan(days).any() else _varying(column, days)


def _from_numerals(clues: Clues, texts: pl.Series, frequencies: Floats) -> Guess | None:
    required = clues.declared in ("number", "count")
    if not required and not texts.str.contains(r"^\W*(?:[A-ZŁ]{1,3}\W*)?\d").any():
        return None
    if not clues.declared and parsing.are_padded(texts):
        clues.notes.append(
            f"Column {quoted(clues.name)} has leading zeros or signs, so it is read as codes."
        )
        return None
    mark, unit = number_notation(texts, clues.source)
    numbers = parsing.parse_numbers(texts, mark or ".", unit)
    column = replace(clues.base("number"), notation=mark, unit=unit)
    stray = np.isnan(numbers)
    if not stray.any():
        if unit and len(units := parsing.units_in(texts)) > 1:
            raise mixed_units(clues.name, units)
        return _from_numbers(clues, numbers, frequencies, column)
    if len(texts) > FEW and (units := parsing.mixed_measures(texts)):
        raise mixed_units(clues.name, units)
    share = frequencies[stray].sum() / frequencies.sum()
    n_numbers = int((~stray).sum())
    measured = n_numbers > FEW or (n_numbers > 3 and 2 * n_numbers > frequencies.sum())
    if required or (measured and (share <= 0.1 or stray.sum() <= 3)):
        if not required and not clues.insisted:
            guess = _from_numbers(clues, numbers, frequencies, column)
            if guess.column is None:
                return guess
        return Guess(column)  # Encoding it names the first cell that is no number.
    if share < 0.5 and not clues.declared:
        clues.notes.append(
            f"Column {quoted(clues.name)} mixes numbers with words, so it is read as answers. "
            "If the words mean no answer, list them in missing."
        )
    return None


# Give the columns of an input their types.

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
