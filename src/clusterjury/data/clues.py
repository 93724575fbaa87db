"""What typing goes by, and what it concludes."""

from collections.abc import Callable
from dataclasses import dataclass, field

from clusterjury.data.cells import (
    Cells,
)
from clusterjury.data.roles import Declared
from clusterjury.data.schema import Column, ColumnType
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Floats

CONSTANT = "it has the same value in every row"
EMPTY = "it has no values"


@dataclass(frozen=True)
class Guess:
    column: Column | None
    reason: str | None = None
    """Why the column should be set aside. A constant column comes with both."""


@dataclass
class Clues:
    """One column, on the rows that count, and what the user said of it."""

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

    @property
    def wants_levels(self) -> bool:
        return self.declared == "category" or isinstance(self.declared, tuple)

    @property
    def wants_dates(self) -> bool:
        declared = self.declared
        return isinstance(declared, str) and (declared in ("date", "dmy", "mdy") or "%" in declared)

    def base(self, kind: ColumnType, levels: tuple[str, ...] = ()) -> Column:
        return Column(self.name, kind, levels, declared=bool(self.declared), missing=self.missing)
