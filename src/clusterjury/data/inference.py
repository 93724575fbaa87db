"""Decide what a column holds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import polars as pl

from clusterjury.data import numerals
from clusterjury.data.cells import (
    NUMBER_BLANKS,
    Cells,
    as_floats,
    blanks_among,
    fold,
    has_code,
    holds_numbers,
    is_among,
    listed,
    quoted,
    spellings,
    tidy,
)
from clusterjury.data.dates import look_like_dates, parse_dates, temporal_days
from clusterjury.data.encoding import are_plain_numbers, number_notation, without_codes
from clusterjury.data.identifiers import FEW, are_identifying, identifier_reason, is_prose
from clusterjury.data.limits import MAX_LEVEL_LENGTH, MAX_LEVELS
from clusterjury.data.quantities import MOST_COUNTS, type_quantity
from clusterjury.data.roles import Declared
from clusterjury.data.scales import in_order
from clusterjury.data.schema import Column, ColumnType
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError

__all__ = ["Guess", "Inference", "is_prose"]

CONSTANT = "it has the same value in every row"
EMPTY = "it has no values"
_MOST_CATEGORIES = 1000


@dataclass(frozen=True)
class Guess:
    column: Column | None
    reason: str | None = None
    """Why the column should be set aside. A constant column comes with both."""


@dataclass
class Inference:
    """Types one column, from the rows that count."""

    source: Source
    name: str
    cells: Cells
    frequencies: Floats
    declared: Declared | None
    missing: tuple[str, ...]
    insisted: bool
    """The user picked out this column, so it is kept even if it looks like an identifier."""
    distinct_rows: Callable[[], float]
    notes: list[str] = field(default_factory=list)

    def guess(self) -> Guess:
        cells = self.cells
        if isinstance(cells, pl.Series):
            if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
                return Guess(None, "it holds lists or objects, not single values")
            if cells.dtype.is_temporal() and not self._wants_levels:
                is_span = cells.dtype in (pl.Duration, pl.Time)
                return self._varying(
                    self._base("number" if is_span else "date"), temporal_days(cells)
                )
            if cells.dtype == pl.Boolean and self.declared in ("number", "count", "ordered"):
                cells = cells.cast(pl.Float64)
            elif cells.dtype == pl.String and are_plain_numbers(cells) and not _padded(cells):
                cells = cells if self._wants_levels or self._wants_dates else cells.cast(pl.Float64)
        if holds_numbers(cells) and not (self._wants_levels or self._wants_dates):
            return self._from_numbers(as_floats(cells), self.frequencies, self._base("number"))
        texts, place = spellings(cells)
        return self._from_texts(texts, np.bincount(place, self.frequencies))

    @property
    def _wants_levels(self) -> bool:
        return self.declared == "category" or isinstance(self.declared, tuple)

    @property
    def _wants_dates(self) -> bool:
        declared = self.declared
        return isinstance(declared, str) and (declared in ("date", "dmy", "mdy") or "%" in declared)

    def _base(self, kind: ColumnType, levels: tuple[str, ...] = ()) -> Column:
        return Column(self.name, kind, levels, declared=bool(self.declared), missing=self.missing)

    def _varying(self, column: Column, numbers: Floats) -> Guess:
        if np.isnan(numbers).all():
            return Guess(None, EMPTY)
        return Guess(column, CONSTANT if np.nanmin(numbers) == np.nanmax(numbers) else None)

    def _from_numbers(self, numbers: Floats, frequencies: Floats, column: Column) -> Guess:
        numbers = without_codes(numbers, self.missing)
        head = np.unique(numbers[:1024])
        head = head[np.isfinite(head)]
        may_be_id = not self.insisted and not column.unit and (head == np.rint(head)).all()
        enough = {None: MOST_COUNTS, "number": 1}.get(cast(str, self.declared), np.inf)
        if len(head) > enough and not may_be_id:
            return Guess(column)
        present = np.isfinite(numbers)
        if not present.any():  # Infinities are refused when the column is encoded.
            return Guess(None, EMPTY) if np.isnan(numbers).all() else Guess(column)
        numbers, frequencies = numbers[present], frequencies[present]
        values, total = np.unique(numbers), frequencies.sum()
        if may_be_id and (why := identifier_reason(self.name, values, total, self.distinct_rows)):
            return Guess(None, why)
        column = type_quantity(column, self.declared, numbers, frequencies, values)
        return Guess(column, CONSTANT if len(values) == 1 else None)

    def _from_texts(self, texts: pl.Series, frequencies: Floats) -> Guess:
        given = ~is_among(texts, NUMBER_BLANKS.union(map(fold, self.missing)))
        filled, counts = texts.filter(given), frequencies[given]
        is_factor = self.cells.dtype in (pl.Categorical, pl.Enum) and not self.declared
        guess = None
        if len(filled) and not (self._wants_levels or is_factor):
            if self._wants_dates or (not self.declared and look_like_dates(filled)):
                guess = self._from_dates(filled, counts)
            elif not (self.cells.dtype == pl.Enum and self.declared == "ordered"):
                guess = self._from_numerals(filled, counts)
        elif self.declared in ("number", "count") or self._wants_dates:
            return Guess(None, EMPTY)
        return guess or self._from_words(texts, frequencies)

    def _from_dates(self, texts: pl.Series, frequencies: Floats) -> Guess | None:
        notation = "" if self.declared in (None, "date") else str(self.declared)
        days = parse_dates(texts, notation)
        if not notation and np.isnan(days).any():
            first, second = parse_dates(texts, "dmy"), parse_dates(texts, "mdy")
            lead = int(np.isnan(second).sum() - np.isnan(first).sum())
            differing = np.flatnonzero(np.abs(first - second) > 0)
            if lead == 0 and len(differing):
                example = texts[int(differing[0])]
                if "." not in example[:3]:  # With points, the day comes first everywhere.
                    raise InputError(
                        f"Column {quoted(self.name)} has dates like {quoted(example)}, where the "
                        "day or the month could come first. Give it the type dmy or mdy in types."
                    )
            notation, days = ("dmy", first) if lead >= 0 else ("mdy", second)
        column = replace(self._base("date"), notation=notation)
        if not np.isnan(days).any():
            return self._varying(column, days)
        mostly = frequencies[np.isnan(days)].sum() <= 0.2 * frequencies.sum()
        return Guess(column) if self.declared or mostly else None

    def _from_numerals(self, texts: pl.Series, frequencies: Floats) -> Guess | None:
        required = self.declared in ("number", "count")
        if not required and not texts.str.contains(r"^\W*(?:[A-ZŁ]{1,3}\W*)?\d").any():
            return None
        if not self.declared and _padded(texts):
            self.notes.append(
                f"Column {quoted(self.name)} has leading zeros, so it is read as codes."
            )
            return None
        mark, unit = number_notation(texts, self.source)
        numbers = numerals.parse_numbers(texts, mark, unit)
        column = replace(self._base("number"), notation=mark, unit=unit)
        stray = np.isnan(numbers)
        if not stray.any():
            if unit and len(units := numerals.units_in(texts)) > 1:
                raise InputError(
                    f"Column {quoted(self.name)} mixes the units {listed(units)}. "
                    "Convert it to one unit, or ignore it."
                )
            return self._from_numbers(numbers, frequencies, column)
        share = frequencies[stray].sum() / frequencies.sum()
        n_numbers = int((~stray).sum())
        measured = n_numbers > FEW or (n_numbers > 3 and 2 * n_numbers > frequencies.sum())
        if required or (measured and (share <= 0.1 or stray.sum() <= 3)):
            if not required and not self.insisted:
                guess = self._from_numbers(numbers, frequencies, column)
                if guess.column is None:
                    return guess
            return Guess(column)  # Encoding it names the first cell that is no number.
        if share < 0.5 and not self.declared:
            self.notes.append(
                f"Column {quoted(self.name)} mixes numbers with {listed(texts.filter(stray), 3)}, "
                "so it is read as answers. If those mean no answer, list them in missing."
            )
        return None

    def _from_words(self, texts: pl.Series, frequencies: Floats) -> Guess:
        total = frequencies[~is_among(texts, NUMBER_BLANKS)].sum()
        free = not (self.insisted and self.declared)
        if free and not self.declared and is_prose(pl.Series(self.cells)):
            return Guess(None, "it holds free text, which the text option can cluster")
        if len(texts) > 4 * MAX_LEVELS:  # Too many to be worth tidying.
            return self._too_many(len(texts), total, free)
        if cast(int, texts.str.len_chars().max()) > MAX_LEVEL_LENGTH:
            return Guess(None, f"it has cells of over {MAX_LEVEL_LENGTH:,} characters")
        levels = self._levels(texts, frequencies)
        if not levels:
            return Guess(None, EMPTY)
        if isinstance(self.declared, tuple):
            if strays := [x for x in levels if fold(x) not in set(map(fold, self.declared))]:
                raise InputError(
                    f"Column {quoted(self.name)} holds {listed(strays, 3)}, which its levels in "
                    "types leave out. Add them there, or list them in missing."
                )
            gaps = set(map(fold, self.missing))
            order = tuple(level for level in self.declared if fold(level) not in gaps)
            varies = len(levels) > 1 or len(set(map(fold, order))) < len(order)
            return Guess(self._base("ordered", order), None if varies else CONSTANT)
        if len(levels) > (_MOST_CATEGORIES if free else MAX_LEVELS) or (
            free and are_identifying(len(levels), total, self.distinct_rows)
        ):
            return self._too_many(len(levels), total, free)
        ordered = self._order(levels)
        column = self._base("ordered", ordered) if ordered else self._base("category", levels)
        return Guess(column, CONSTANT if len(levels) == 1 else None)

    def _too_many(self, n_levels: int, total: float, free: bool) -> Guess:
        if not free:
            raise InputError(
                f"Column {quoted(self.name)} has {n_levels:,} categories and the limit is "
                f"{MAX_LEVELS:,}. Group the rare ones, or ignore the column."
            )
        self.notes.clear()
        if n_levels > _MOST_CATEGORIES and 2 * n_levels < total:
            return Guess(None, f"it has too many categories ({n_levels:,})")
        return Guess(None, f"it looks like an identifier ({n_levels:,} different values)")

    def _levels(self, texts: pl.Series, frequencies: Floats) -> tuple[str, ...]:
        """The answers in order of first appearance, each in its commonest spelling."""
        answers: dict[str, dict[str, float]] = {}
        for text, frequency in zip(texts, frequencies.tolist(), strict=True):
            forms = answers.setdefault(fold(text), {})
            forms[tidy(text)] = forms.get(tidy(text), 0.0) + frequency
        blanks, codes = blanks_among(answers), set(map(fold, self.missing))
        answers = {
            answer: forms
            for answer, forms in answers.items()
            if answer not in blanks and not has_code(answer, codes)
        }
        merged = next((forms for forms in answers.values() if len(forms) > 1), None)
        if merged and not isinstance(self.declared, tuple):
            self.notes.append(
                f"In column {quoted(self.name)}, answers that differ only in case, such as "
                f"{listed(merged, 3)}, are read as one."
            )
        return tuple(max(forms, key=forms.__getitem__) for forms in answers.values())

    def _order(self, levels: tuple[str, ...]) -> tuple[str, ...] | None:
        wanted = self.declared == "ordered"
        if self.declared == "category" or (len(levels) <= 2 and not wanted):
            return None
        if isinstance(self.cells.dtype, pl.Enum):
            rank = {fold(level): at for at, level in enumerate(self.cells.dtype.categories)}
            return tuple(sorted(levels, key=lambda level: rank[fold(level)]))
        if self.cells.dtype == pl.Categorical and not wanted and all(map(str.isdecimal, levels)):
            return None
        ordered = in_order(levels) if len(levels) <= 2 * FEW or wanted else None
        if wanted and not ordered and len(levels) > 2:
            raise InputError(
                f"The order of {listed(levels, 4)} in column {quoted(self.name)} is unknown. "
                "Give its levels from low to high in types."
            )
        return ordered or (levels if wanted else None)


def _padded(texts: pl.Series) -> bool:
    """Whether these are codes such as 0042, whose zeros a number would lose."""
    if not texts.head(16).str.contains(r"^[0-9]+$").all():
        return False
    return bool(texts.str.contains(r"^0[0-9]{3,}$").any() and texts.str.contains("^[0-9]+$").all())
