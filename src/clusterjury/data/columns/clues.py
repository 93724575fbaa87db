"""What typing goes by, and what it concludes."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from clusterjury.data.blocks import Tally
from clusterjury.data.cells import Cells, Spelled, spellings
from clusterjury.data.roles import Declared, date_type
from clusterjury.data.schema import Column, ColumnType
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Floats, Ints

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
    tally: Tally | None = None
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
        return texts, np.bincount(place, self.frequencies)

    @property
    def rows(self) -> Floats:
        """For each distinct text, the rows that hold it. A row of any weight is at least one."""
        assert self.spelled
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
