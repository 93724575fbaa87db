"""What typing goes by, and what it concludes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from clusterjury.data.blocks import DistinctValues
from clusterjury.data.cells import Cells, Spelled, quoted, spellings
from clusterjury.data.columns.parsing import number_texts
from clusterjury.data.identifiers import FEW, FEWEST_ROWS
from clusterjury.data.limits import MAX_LEVELS, MAX_MAGNITUDE
from clusterjury.data.roles import Declared, date_type
from clusterjury.data.schema import Column, ColumnType
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.errors import InputError

CONSTANT = "it has the same value in every row"
EMPTY = "it has no values"


@dataclass(frozen=True)
class Guess:
    column: Column | None
    reason: str | None = None
    """Why the column should be set aside. A constant column comes with both."""
    items: tuple[Column, ...] = ()
    """What stands for a column of sets."""


@dataclass
class Clues:
    """One column, on the rows that count, and what the user said of it."""

    source: Source
    name: str
    counted: Ints | None
    """The rows that count, if not all do."""
    frequencies: Floats
    declared: Declared | None
    missing: tuple[str, ...]
    insisted: bool
    """The user picked out this column, so it is kept even if it looks like an identifier."""
    distinct_rows: Callable[[], float]
    tally: DistinctValues | None = None
    """Of a column of few numbers."""
    spelled: Spelled | None = None
    """Once `spell` has been called."""
    notes: list[str] = field(default_factory=list)

    @property
    def cells(self) -> Cells:
        cells = self.source.cells(self.name)
        return cells if self.counted is None else cells[self.counted]

    def spell(self, cells: Cells) -> tuple[pl.Series, Floats]:
        """The distinct texts and their frequencies."""
        texts, place = self.spelled = spellings(cells)
        self._totals = np.bincount(place, self.frequencies)
        return texts, self._totals

    @property
    def rows(self) -> Floats:
        """For each distinct text, the rows that hold it. A row of any weight is at least one."""
        assert self.spelled
        if self.frequencies.min(initial=1) >= 1:
            return self._totals
        return np.bincount(self.spelled[1], np.maximum(self.frequencies, 1))

    @property
    def wants_levels(self) -> bool:
        return self.declared == "category" or isinstance(self.declared, tuple)

    @property
    def wants_dates(self) -> bool:
        declared = self.declared
        return isinstance(declared, str) and date_type(declared) is not None

    def base(self, kind: ColumnType, levels: tuple[str, ...] = ()) -> Column:
        declared = bool(self.declared)
        return Column(
            self.name, kind, levels, declared=declared, missing=self.missing, checked=True
        )


# Tell ordered answers, counts and measurements apart, by rules that no change of unit affects.

MOST_COUNTS = 200
"""A column with more distinct values is never taken for counts."""


def are_measurements(head: Floats) -> Bools:
    """For each column of [column, row], whether these first rows show that it can only be a
    number: it has too many values for a scale, too uneven for counts, and a fraction among them.
    """
    ordered = np.sort(head, axis=1)  # NaN comes last, and fails every comparison.
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.diff(ordered, axis=1)
        span = np.fmax.reduce(ordered, axis=1) - ordered[:, 0]
        uneven = span > MOST_COUNTS * np.where(gaps > 0, gaps, np.inf).min(axis=1, initial=np.inf)
        fractional = (np.floor(ordered) < ordered).any(axis=1)
    return ((gaps > 0).sum(axis=1) >= FEW) & uneven & fractional


def type_quantity(
    column: Column, declared: Declared | None, tally: DistinctValues, total: float
) -> Column:
    """Refine a number column that has `total` observations."""
    values = tally.values
    if declared == "number" or max(-values[0], values[-1]) > MAX_MAGNITUDE:
        return column
    if declared == "count":
        wrong = values[(values < 0) | (values != np.rint(values))]
        if len(wrong):
            raise InputError(
                f"Column {quoted(column.name)} holds {wrong[0]:g}, which is not a count. "
                "Give it the type number, or list the value in missing."
            )
        return replace(column, type="count")
    if declared == "ordered" and len(values) > MAX_LEVELS:
        raise InputError(
            f"Column {quoted(column.name)} has {len(values):,} levels and the limit is "
            f"{MAX_LEVELS:,}. Give it the type number."
        )
    if len(values) <= 2 and not declared:
        return _coded(column, "category", values if tally.first == values[0] else values[::-1])
    # In a tiny table a measurement has few values too, but they do not recur.
    if declared or (len(values) <= min(FEW, total / 3) and _is_scale(tally)):
        return _coded(column, "ordered", values)
    if FEW < len(values) <= min(MOST_COUNTS, total / 3) and (step := _count_step(*tally[:2])):
        return replace(column, type="count", origin=float(values[0]), step=step)
    return column


def _is_scale(tally: DistinctValues) -> bool:
    """A rare value far off the steps of the others is one row's own figure, and no level."""
    return tally.frequencies.min() >= FEWEST_ROWS or _even_step(tally.values) is not None


def _even_step(values: Floats) -> float | None:
    """The step of an even scale, not too long, on which all the values lie."""
    span, gap = values[-1] - values[0], np.diff(values).min()
    if span > (MOST_COUNTS - 0.5) * gap:
        return None
    step = span / np.rint(span / gap)
    steps = (values - values[0]) / step
    return float(step) if np.abs(steps - np.rint(steps)).max() < 1e-3 else None


def _coded(column: Column, kind: ColumnType, values: Floats) -> Column:
    plain = tuple((values + 0.0).tolist())
    return replace(column, type=kind, levels=number_texts(plain), values=plain)


def _count_step(values: Floats, frequencies: Floats) -> float | None:
    """The step between values that look like counts: few even steps, thinning out to the right.

    Larger or far more spread counts are described better as numbers.
    """
    if (step := _even_step(values)) is None:
        return None
    counts, shares = np.rint((values - values[0]) / step), frequencies / frequencies.sum()
    mean = shares @ counts
    small = mean <= min(10, 0.4 * counts[-1]) and shares @ (counts - mean) ** 2 <= 5 * mean
    thin_tail = shares[counts > 0.75 * counts[-1]].sum() < 0.05
    return step if small and thin_tail else None
