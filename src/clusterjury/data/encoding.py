"""Turn cells into codes and numbers under a column's frozen rules, each cell on its own."""

from functools import partial

import numpy as np
import polars as pl

from clusterjury.data.blocks import level_finder
from clusterjury.data.cells import (
    BLANKS,
    NUMBER_BLANKS,
    Cells,
    Spelled,
    as_floats,
    fold,
    has_code,
    holds_numbers,
    is_among,
    quoted,
    spellings,
    tidy,
)
from clusterjury.data.columns import numerals
from clusterjury.data.columns.dates import parse_dates, temporal_days
from clusterjury.data.forks import needs_polars
from clusterjury.data.limits import MAX_MAGNITUDE
from clusterjury.data.schema import Column
from clusterjury.data.source import Source
from clusterjury.data.table import MISSING
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError


def encode_scale(column: Column, cells: Cells) -> tuple[Ints, int]:
    """Each number's nearest level or MISSING, and how many cells held no number."""
    numbers, strays = _parse(column, cells)
    check_finite(column.name, numbers)
    return level_finder([column])(numbers[None])[0], len(strays)


def encode_words(column: Column, spelled: Spelled) -> tuple[Ints, int]:
    """Each cell's level or MISSING, and how many cells held a level that the column lacks."""
    texts, place = spelled
    unseen = MISSING - 1
    exact = {level: code for code, level in enumerate(column.levels)}
    loose = dict.fromkeys(BLANKS, MISSING) | {fold(level): code for level, code in exact.items()}
    gaps = set(map(fold, column.missing))

    def find(text: str) -> int:
        answer = fold(text)
        return (
            MISSING if has_code(answer, gaps) else exact.get(tidy(text), loose.get(answer, unseen))
        )

    codes = np.array([find(text) for text in texts.to_list()], np.uint16)
    is_unseen = codes == unseen
    codes[is_unseen] = MISSING
    return codes.take(place), int(is_unseen.take(place).sum()) if is_unseen.any() else 0


def encode_numbers(column: Column, cells: Cells) -> Floats:
    """The numbers, NaN where missing. They may share memory with the cells."""
    numbers, strays = _parse(column, cells)
    if len(strays):
        kind = "dates" if column.type == "date" else "numbers"
        stray = quoted(cells[int(strays[0])])
        raise InputError(
            f"Column {quoted(column.name)} holds {kind}, "
            f"but row {strays[0] + 1:,} has {stray}. Correct it, list it in missing, "
            "or give the column another type in types."
        )
    check_finite(column.name, numbers)
    return numbers


@needs_polars
def read_numbers(source: Source, name: str, missing: tuple[str, ...] = ()) -> Floats:
    """A column that must hold numbers, however they are written. NaN where missing."""
    cells, mark, unit = source.cells(name), ".", ""
    if isinstance(cells, pl.Series) and cells.dtype == pl.String:
        texts = cells.unique(maintain_order=True).drop_nulls()
        mark, unit = number_notation(texts, source)
    return encode_numbers(Column(name, "number", missing=missing, notation=mark, unit=unit), cells)


def number_notation(texts: pl.Series, source: Source) -> tuple[str, str]:
    """The decimal mark and the unit of a column's distinct texts."""
    if not (
        texts.cast(pl.Float64, strict=False).has_nulls() or numerals.may_group_by_points(texts)
    ):
        return ".", ""
    unit = next(iter(numerals.units_in(texts)), "")
    return numerals.decimal_mark(texts, unit, partial(_table_mark, source)), unit


def _table_mark(source: Source) -> str | None:
    source = source.written or source
    rows = 1 + 20_000 // len(source.names)
    parts = [column.head(rows) for column in source.frame[:, :2000] if column.dtype == pl.String]
    return numerals.evident_mark(pl.concat(parts).drop_nulls()) if parts else None


def check_finite(name: str, numbers: Floats) -> None:
    if not within_range(numbers):
        row = np.flatnonzero(np.abs(numbers) > MAX_MAGNITUDE)[0]
        raise InputError(
            f"Column {quoted(name)} has {numbers[row]:g} in row {row + 1:,}, and numbers must lie "
            f"within ±{MAX_MAGNITUDE:g}. Correct it, or list it in missing."
        )


def within_range(numbers: Floats) -> bool:
    highest = np.fmax.reduce(numbers, axis=None, initial=0.0)
    return max(highest, -np.fmin.reduce(numbers, axis=None, initial=0.0)) <= MAX_MAGNITUDE


def without_codes(numbers: Floats, missing: tuple[str, ...]) -> Floats:
    """With NaN for the user's missing codes, also where they were stored in single precision."""
    if not missing:
        return numbers
    codes = numerals.parse_numbers(pl.Series(missing, dtype=pl.String))
    single = codes[np.abs(codes) < 1e6].astype(np.float32)
    return np.where(np.isin(numbers, np.r_[codes, single]), np.nan, numbers)


def _parse(column: Column, cells: Cells) -> tuple[Floats, Ints]:
    """The numbers, and the rows whose cells are neither numbers nor blank."""
    no_rows = np.empty(0, np.intp)
    is_date = column.type == "date"
    if isinstance(cells, pl.Series) and cells.dtype.is_temporal():
        return temporal_days(cells), no_rows
    if holds_numbers(cells) or cells.dtype == pl.Boolean:
        numbers = without_codes(as_floats(cells), column.missing)
        if not is_date or np.isnan(numbers).all():
            return numbers, no_rows
    elif cells.dtype == pl.String and not is_date and column.notation != ",":
        plain = pl.Series(cells).cast(pl.Float64, strict=False)
        if plain.null_count() == pl.Series(cells).null_count():
            return without_codes(plain.to_numpy(), column.missing), no_rows
    texts, place = spellings(cells)
    if is_date:
        numbers = parse_dates(texts, column.notation)
    else:
        numbers = numerals.parse_numbers(texts, column.notation or ".", column.unit)
    blank = is_among(texts, NUMBER_BLANKS.union(map(fold, column.missing)))
    strays = np.flatnonzero((np.isnan(numbers) & ~blank)[place])
    numbers = np.where(
        blank, np.nan, numbers if is_date else without_codes(numbers, column.missing)
    )
    return numbers[place], strays
