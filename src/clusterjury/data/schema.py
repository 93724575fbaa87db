"""What the columns of a table mean. A schema is frozen at the fit and saved with the model."""

from dataclasses import field
from typing import Literal

from clusterjury.runtime.stored import stored

ColumnType = Literal["category", "ordered", "count", "number", "date"]


@stored("column")
class Column:
    name: str
    type: ColumnType
    levels: tuple[str, ...] = ()
    """Categories in order of first appearance, or ordered answers from low to high."""

    @property
    def is_coded(self) -> bool:
        return self.type in ("category", "ordered")


@stored("schema")
class Schema:
    columns: tuple[Column, ...]
    set_aside: dict[str, str] = field(default_factory=dict)
    """Columns that were left out, each with the reason."""

    @property
    def coded(self) -> tuple[Column, ...]:
        """The columns of `Table.codes`."""
        return tuple(column for column in self.columns if column.is_coded)

    @property
    def numeric(self) -> tuple[Column, ...]:
        """The columns of `Table.numbers`."""
        return tuple(column for column in self.columns if not column.is_coded)
