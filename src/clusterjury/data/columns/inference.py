"""Decide what a column holds."""

import re
from dataclasses import replace
from typing import cast

import numpy as np
import polars as pl

from clusterjury.data.blocks import Tally
from clusterjury.data.cells import (
    NUMBER_BLANKS,
    SHORT,
    as_floats,
    fold,
    holds_numbers,
    is_among,
    quoted,
)
from clusterjury.data.columns import numerals
from clusterjury.data.columns.categories import type_set, type_words
from clusterjury.data.columns.clues import CONSTANT, EMPTY, Clues, Guess
from clusterjury.data.columns.dates import (
    CLOCK,
    first_year_of,
    look_like_dates,
    order_of,
    parse_dates,
    temporal_days,
)
from clusterjury.data.columns.quantities import MOST_COUNTS, type_quantity
from clusterjury.data.columns.scales import calendar_place
from clusterjury.data.columns.sets import as_text, is_list
from clusterjury.data.encoding import mixed_units, number_notation, without_codes
from clusterjury.data.identifiers import FEW, identifier_reason, is_personal
from clusterjury.data.roles import date_type, period_of
from clusterjury.data.schema import Column
from clusterjury.runtime.arrays import Floats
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
    return _from_tally(clues, Tally(values, counts, numbers[0]), column)


def _from_tally(clues: Clues, tally: Tally, column: Column) -> Guess:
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
    if not clues.declared and numerals.are_padded(texts):
        clues.notes.append(
            f"Column {quoted(clues.name)} has leading zeros or signs, so it is read as codes."
        )
        return None
    mark, unit = number_notation(texts, clues.source)
    numbers = numerals.parse_numbers(texts, mark or ".", unit)
    column = replace(clues.base("number"), notation=mark, unit=unit)
    stray = np.isnan(numbers)
    if not stray.any():
        if unit and len(units := numerals.units_in(texts)) > 1:
            raise mixed_units(clues.name, units)
        return _from_numbers(clues, numbers, frequencies, column)
    if len(texts) > FEW and (units := numerals.mixed_measures(texts)):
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
