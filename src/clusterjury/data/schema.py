"""What the columns of a table mean. A schema is frozen at the fit and saved with the model."""

from dataclasses import field, replace
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from clusterjury.data.limits import MAX_LEVELS
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.stored import stored

ColumnType = Literal["category", "ordered", "count", "number", "date"]


@stored("column")
class Column:
    name: str
    type: ColumnType
    levels: tuple[str, ...] = ()
    """Categories in order of first appearance, or ordered answers from low to high."""
    values: tuple[float, ...] = ()
    """The number that each level stands for, where the cells were numbers."""
    origin: float = 0.0
    step: float = 1.0
    """A count column holds `origin + step * count`, so that its unit changes nothing."""
    declared: bool = False
    """The user gave the type."""
    missing: tuple[str, ...] = ()
    """The user's codes for no answer."""
    notation: str = ""
    """How text is read: "dmy", "mdy", "ymd" or a format for dates; for numbers the decimal mark,
    or "?" where they were whole and the file showed none."""
    unit: str = ""
    """What was written beside the numbers, such as "$", "%" or "kg"."""
    withheld: tuple[int, ...] = ()
    """The levels whose text is not kept, since it could point at a person."""
    digests: tuple[int, ...] = ()
    """A salted hash of each of those, by which new rows find it."""
    salt: str = ""
    cased: bool = False
    """Genotypes such as AA, Aa and aa are different levels."""
    first_year: int = 1969
    """A year of two digits lies in the hundred years that start here."""
    checked: bool = False
    """Cells must bear the column's own unit, and a new file shows its own decimal mark."""
    unit_group: str = ""
    """Numeric columns that share one are coordinates in one unit: a search scales them together,
    counts them as one column and leaves their skew alone."""
    period: float = 0.0
    """Of a cyclic column: after so many units it is back where it began."""
    blank: int | None = None
    """The level that an empty cell stands for, as under a box that was not ticked."""
    source: str = ""
    item: str = ""
    """It says whether the set in the column `source`, parted by `notation`, holds this item."""

    def __post_init__(self) -> None:
        if len(self.levels) > MAX_LEVELS or self.is_coded != bool(self.levels):
            raise ValueError(f"column {self.name!r} has the wrong number of levels")
        if len(self.values) not in (0, len(self.levels)) or not self.step > 0:
            raise ValueError(f"column {self.name!r} has a malformed scale")
        if len(self.withheld) != len(self.digests) or not all(
            0 <= level < len(self.levels) for level in self.withheld
        ):
            raise ValueError(f"column {self.name!r} withholds a level that it lacks")

    @property
    def is_coded(self) -> bool:
        return self.type in ("category", "ordered")

    @property
    def holds_numbers(self) -> bool:
        """Whether its cells are numbers, even if they are read as levels."""
        return bool(self.values) or self.type in ("number", "count")

    @property
    def scores(self) -> Floats:
        """Where each level lies: its number, or else its rank."""
        return np.array(self.values or range(len(self.levels)), np.float64)

    def counts(self, numbers: Floats) -> Floats:
        """The whole counts that a count column's numbers stand for. NaN stays NaN."""
        return np.maximum(np.rint((numbers - self.origin) / self.step), 0.0)

    def as_number(self) -> "Column":
        """This column as a plain number, if its cells were numbers and its type was inferred."""
        if self.declared or not (self.values or self.type == "count"):
            return self
        bare = replace(self, withheld=(), digests=())
        return replace(bare, type="number", levels=(), values=(), origin=0.0, step=1.0)


@stored("schema")
class Schema:
    columns: tuple[Column, ...]
    set_aside: dict[str, str] = field(default_factory=dict)
    """Columns that were left out, each with the reason."""
    input_names: tuple[str, ...] = ()
    """Every column of the input in order, to match new data that has no names."""
    named: bool = True
    """False where the input had no names, so that x0, x1, ... were made up."""

    @staticmethod
    @lru_cache(8)
    def of_numbers(n_columns: int) -> "Schema":
        """Of an array in which every column is a number."""
        names = default_names(n_columns)
        return Schema(
            tuple(Column(name, "number", checked=True) for name in names), {}, names, named=False
        )

    @cached_property
    def as_numbers(self) -> "Schema":
        """With every column whose cells were numbers as a plain number, unless it was declared."""
        columns = tuple(column.as_number() for column in self.columns)
        return self if columns == self.columns else replace(self, columns=columns)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def places(self) -> dict[str, int]:
        """Each column's place in `coded` or in `numeric`."""
        return {c.name: at for own in (self.coded, self.numeric) for at, c in enumerate(own)}

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return dict(zip(self.names, self.columns, strict=True))

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    @cached_property
    def coded(self) -> tuple[Column, ...]:
        """The columns of `Table.codes`."""
        return tuple(column for column in self.columns if column.is_coded)

    @cached_property
    def numeric(self) -> tuple[Column, ...]:
        """The columns of `Table.numbers`."""
        return tuple(column for column in self.columns if not column.is_coded)


@lru_cache(8)
def default_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(n_columns))
