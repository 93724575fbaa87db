"""Turn cells into codes and numbers under a column's frozen rules, each cell on its own."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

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
    fold_keeping_genotypes,
    has_code,
    holds_numbers,
    is_among,
    quoted,
    spellings,
    tidy,
)
from clusterjury.data.columns import parsing
from clusterjury.data.columns.parsing import CLOCK, clock_hours, parse_dates, temporal_days
from clusterjury.data.forks import needs_polars
from clusterjury.data.ids import digests_of
from clusterjury.data.limits import MAX_MAGNITUDE
from clusterjury.data.schema import Column, Schema
from clusterjury.data.source import Source
from clusterjury.data.table import MISSING
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.errors import InputError

# Cells that hold several answers, as "war;crime" or a list does.

LISTED = "\x1f"
"""Joins the items of a list."""
_SEPARATORS = (";", "|", "\n", ",")
_BRACKETS = r"^\s*(?:\[(.*)\]|\{(.*)\})\s*$"
_QUOTES = " \t\r'\""
_CELLS = 2000


def is_list(cells: Cells) -> bool:
    """Of words or whole numbers. Other lists are vectors or records."""
    inner = cells.dtype.inner if isinstance(cells.dtype, pl.List) else None
    return inner is not None and (inner in (pl.String, pl.Categorical) or inner.is_integer())


def as_text(cells: Cells) -> Cells:
    return pl.Series(cells).cast(pl.List(pl.String)).list.join(LISTED) if is_list(cells) else cells


def _split(texts: pl.Series, separator: str) -> pl.Series:
    lists = texts.str.replace(_BRACKETS, "$1$2").str.split(separator)
    return lists.list.eval(pl.element().str.strip_chars(_QUOTES))


def separator_of(texts: pl.Series, *, declared: bool = False, listed: bool = False) -> str:
    """What parts the items of these distinct cells, or "" if they are single answers."""
    if len(texts) > _CELLS:  # The same ones in any order of the rows.
        texts = texts.gather(texts.hash().arg_sort().head(_CELLS))
    if listed:
        return LISTED if declared or _are_sets(_split(texts, LISTED).to_list(), listed=True) else ""
    joined = "\0".join(texts.to_list())
    present = [mark for mark in _SEPARATORS if mark in joined]
    if declared:
        return next((mark for mark in [*present, "/", "+"] if mark in joined), ";")
    # A comma between digits is a decimal mark or parts thousands, unless there is a run of them.
    is_numeral = re.search(r"\d,\d", joined) and not re.search(r"\d,\d\d?,\d\d?\b", joined)
    marks = (mark for mark in present if not (mark == "," and is_numeral))
    return next((mark for mark in marks if _are_sets(_split(texts, mark).to_list())), "")


def _are_sets(cells: list[list[str]], *, listed: bool = False) -> bool:
    """Items recur in many combinations and at any position, as the parts of a name do not."""
    cells = [items for cell in cells if (items := list(filter(None, cell)))]
    items = [item for cell in cells for item in cell]
    places = Counter(item for item, _ in {(x, at) for cell in cells for at, x in enumerate(cell)})
    repeats = len(items) - sum(len(set(cell)) for cell in cells)
    is_combined = 5 * sum(len(cell) > 1 for cell in cells) >= len(cells) > 2
    recur = 2 * len(places) <= len(items) <= 2 * sum(places[item] > 1 for item in items)
    return (listed or (is_combined and recur)) and 20 * repeats <= len(items)


def items_in(texts: pl.Series, separator: str) -> tuple[Ints, list[str], Ints]:
    """For each mention of an item, its cell and its place among the spellings; and those."""
    lists = _split(texts, separator)
    spelt, place = spellings(lists.explode(empty_as_null=False))
    return np.repeat(np.arange(len(texts)), lists.list.len().to_numpy()), spelt.to_list(), place


def encode_items(
    items: Sequence[str], separator: str, missing: Sequence[str], spelled: Spelled
) -> Ints:
    """[item, row]: whether the cell holds it, or MISSING. An empty cell holds none."""
    texts, place = spelled
    is_listed = separator == LISTED or texts.str.contains(LISTED, literal=True).any()
    cells, spelt, mentions = items_in(texts, LISTED if is_listed else separator)
    known, gaps = {fold(item): at for at, item in enumerate(items)}, set(map(fold, missing))
    keys = list(map(fold, spelt))
    found = [-1 if has_code(key, gaps) else known.get(key, -2) for key in keys]
    marks = np.zeros((len(items) + 2, len(texts)), np.uint16)
    marks[np.array(found, np.intp)[mentions], cells] = 1
    is_missing = (marks[-1] > 0) | is_among(texts, BLANKS - {""})
    marks[:, is_missing & ~marks[:-2].any(axis=0)] = MISSING
    return marks[:-2].take(place, axis=1)


def encode_scale(column: Column, cells: Cells) -> tuple[Ints, int]:
    """Each number's nearest level or MISSING, and how many cells held no number."""
    numbers, strays = _parse(column, cells)
    check_finite(column.name, numbers)
    return level_finder([column])(numbers[None])[0], len(strays)


def encode_words(column: Column, spelled: Spelled) -> tuple[Ints, int]:
    """Each cell's level or MISSING, and how many cells held a level that the column lacks."""
    texts, place = spelled
    unseen = MISSING - 1
    key = fold_keeping_genotypes if column.cased else fold
    hidden = dict(zip(column.digests, column.withheld, strict=True))
    exact = {level: code for code, level in enumerate(column.levels)}
    for code in column.withheld:
        exact.pop(column.levels[code], None)
    loose = {key(level): code for level, code in exact.items()}
    gaps = set(map(fold, column.missing))
    blank = MISSING if column.blank is None else column.blank

    def find(text: str) -> int:
        answer = key(text)
        if gaps and has_code(fold(text), gaps):
            return MISSING
        code = exact.get(tidy(text), loose.get(answer))
        if code is None and hidden:
            code = hidden.get(int(digests_of(column.salt, [answer])[0]))
        return code if code is not None else blank if answer in BLANKS else unseen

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
    if column.type == "date" and column.missing:
        days = parse_dates(pl.Series(column.missing), "%Y-%m-%d")
        numbers = np.where(np.isin(numbers // 1, days), np.nan, numbers)
    check_finite(column.name, numbers)
    return numbers


@needs_polars
def read_numbers(source: Source, name: str, missing: tuple[str, ...] = ()) -> Floats:
    """A column that must hold numbers, however they are written. NaN where missing."""
    cells, mark, unit = source.cells(name), "", ""
    if isinstance(cells, pl.Series) and cells.dtype == pl.String:
        texts = cells.unique(maintain_order=True).drop_nulls()
        mark, unit = number_notation(texts, source)
    column = Column(name, "number", missing=missing, notation=mark, unit=unit, checked=True)
    return encode_numbers(column, cells)


def number_notation(texts: pl.Series, source: Source) -> tuple[str, str]:
    """The decimal mark and the unit of a column's distinct texts."""
    if not (texts.cast(pl.Float64, strict=False).has_nulls() or parsing.may_group_by_points(texts)):
        return "", ""
    unit = next(iter(parsing.units_in(texts)), "")
    return parsing.decimal_mark(texts, unit, lambda: source.decimal_mark), unit


def as_written_in(source: Source, schema: Schema) -> Schema:
    """With the decimal marks of some new rows, which need not be those of the fit."""
    positions: dict[bool, list[int]] = {False: [], True: []}
    for column in schema.columns:
        position = source.positions[column.source or column.name]
        if column.checked and column.holds_numbers and source.dtypes[position] == pl.String:
            positions[column.notation in ("?", ",") or source.decimal_mark == ","].append(position)
    marked: set[str] = set()
    for doubts_points, chosen in positions.items():
        for mark in ",."[: 1 + doubts_points] if chosen else "":
            found = source.frame[:, chosen].select(pl.all().str.contains(mark, literal=True).any())
            marked.update(compress(found.columns, found.row(0)))
    if not marked:
        return schema
    columns = (_with_own_mark(source, c) if c.name in marked else c for c in schema.columns)
    return replace(schema, columns=tuple(columns))


def _with_own_mark(source: Source, column: Column) -> Column:
    texts = pl.Series(source.cells(column.name)).unique(maintain_order=True).drop_nulls()
    if not len(doubtful := parsing.read_both_ways(texts, column.unit)):
        return column
    if own := parsing.evident_mark(texts, column.unit):
        return replace(column, notation=own)
    fitted, shown = column.notation, source.decimal_mark
    if fitted == parsing.decimal_mark(texts, column.unit, lambda: None) != "":
        return column
    if {fitted, shown} == {".", ","} or (fitted == "?" and not shown and "." in doubtful[0]):
        raise InputError(
            f"Column {quoted(column.name)} has {quoted(doubtful[0])}, where the mark could part "
            "decimals or thousands. Write its numbers as they were written at the fit."
        )
    return replace(column, notation=shown or fitted)


def mixed_units(name: str, units: list[str]) -> InputError:
    named = " and ".join(quoted(unit) if unit else "none" for unit in units[:3])
    return InputError(
        f"Column {quoted(name)} mixes the units {named}. Write every number in one unit, which for "
        "new rows is that of the fit, or ignore the column."
    )


def _check_units(column: Column, texts: pl.Series, numbers: Floats) -> None:
    counted: Bools = np.nan_to_num(numbers) != 0
    if column.checked and (units := parsing.clashing_units(texts.filter(counted), column.unit)):
        raise mixed_units(column.name, units)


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


def without_rounding(values: Floats) -> Floats:
    """With zero for the tiny negative numbers that a subtraction such as 1 - cosine leaves."""
    if not values.size or not values.min() < 0:
        return values
    slack = max(1e-6 * float(values.max()), 1e-12)
    return np.where((values < 0) & (values >= -slack), 0, values)


def without_codes(numbers: Floats, missing: tuple[str, ...]) -> Floats:
    """With NaN for the user's missing codes, also where they were stored in single precision."""
    if not missing:
        return numbers
    codes = parsing.parse_numbers(pl.Series(missing, dtype=pl.String))
    single = codes[np.abs(codes) < 1e6].astype(np.float32)
    return np.where(np.isin(numbers, np.r_[codes, single]), np.nan, numbers)


def needs_unit(column: Column) -> bool:
    """Whether a bare number is in doubt: beside 41k, 900 could be either size."""
    return column.checked and column.unit in parsing.MULTIPLES


def _parse(column: Column, cells: Cells) -> tuple[Floats, Ints]:
    """The numbers, and the rows whose cells are neither numbers nor blank."""
    no_rows = np.empty(0, np.intp)
    is_date = column.type == "date"
    if column.notation == CLOCK and not holds_numbers(cells):
        cells = clock_hours(pl.Series(cells))
    if isinstance(cells, pl.Series) and cells.dtype.is_temporal():
        return temporal_days(cells), no_rows
    may_be_bare = not needs_unit(column)
    if may_be_bare and (holds_numbers(cells) or cells.dtype == pl.Boolean):
        numbers = without_codes(as_floats(cells), column.missing)
        if not is_date or np.isnan(numbers).all():
            return numbers, no_rows
    elif may_be_bare and cells.dtype == pl.String and not is_date and column.notation != ",":
        plain = pl.Series(cells).cast(pl.Float64, strict=False)
        if plain.null_count() == pl.Series(cells).null_count():
            return without_codes(plain.to_numpy(), column.missing), no_rows
    texts, place = spellings(cells)
    if is_date:
        numbers = parse_dates(texts, column.notation, column.first_year)
    else:
        numbers = parsing.parse_numbers(texts, "," if column.notation == "," else ".", column.unit)
    blank = is_among(texts, NUMBER_BLANKS.union(map(fold, column.missing)))
    strays = np.flatnonzero((np.isnan(numbers) & ~blank)[place])
    numbers = np.where(
        blank, np.nan, numbers if is_date else without_codes(numbers, column.missing)
    )
    if not is_date:
        _check_units(column, texts, numbers)
    return numbers[place], strays
