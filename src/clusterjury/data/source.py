"""An input that has been opened, before its columns are given a meaning."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
import polars as pl

from clusterjury.data.cells import Cells
from clusterjury.data.columns.parsing import evident_mark
from clusterjury.data.limits import MAX_MATRIX_SIDE, check_size, check_width
from clusterjury.data.schema import default_names
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import parallel_map

Outcome = TypeVar("Outcome")

_LONG = 20_000


@dataclass(frozen=True, eq=False)
class Source:
    content: Any
    """A polars frame, a 2-D numeric array or a SciPy CSR array."""
    kind: Literal["table", "text", "matrix"] = "table"
    named: bool = True
    """Whether the input gave its columns names."""
    matrix_names: tuple[str, ...] = ()
    """The column names of an array or a matrix, where it has them."""
    row_names: pl.Series | None = None
    path: Path | None = None
    notes: tuple[str, ...] = ()
    written: "Source | None" = None
    """The input as it was, where some of its text has since been turned into numbers."""
    index: pl.Series | None = None
    """The whole numbers that label a frame's rows, unless they just count them."""
    names_are_cells: bool = False
    """The columns are the items that the input's lines list."""
    annotated: Any = None
    """The AnnData that it came from."""
    embed: Any = None
    """For new rows, their vectors or what makes them."""

    @classmethod
    def of_columns(
        cls, columns: list[pl.Series], names: Iterable[object] | None, **details: Any
    ) -> Self:
        check_width(len(columns))
        titles = default_names(len(columns)) if names is None else unique_names(names)
        frame = pl.DataFrame(dict(zip(titles, columns, strict=True)))
        return cls(frame, named=names is not None, **details)

    @classmethod
    def of_matrix(
        cls, matrix: Any, names: Iterable[object] = (), rows: Iterable[object] = (), **details: Any
    ) -> Self:
        from scipy import sparse

        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise InputError("A sparse matrix needs two dimensions and real numbers.")
        if max(matrix.shape) > MAX_MATRIX_SIDE:
            raise InputError(
                f"The matrix has shape {matrix.shape} and the limit is {MAX_MATRIX_SIDE:,} a side. "
                "Drop its empty rows and columns."
            )
        titles, row_names = unique_names(names), list(map(str, rows))
        counts = (len(row_names), len(titles))
        for given, size, side in zip(counts, matrix.shape, ("row", "column"), strict=True):
            if given not in (0, size):
                raise InputError(
                    f"The matrix has {size:,} {side}s but {given:,} {side} names. "
                    "Check that the files belong together."
                )
        content = sparse.csr_array(matrix)
        if not content.has_canonical_format:  # SciPy would tidy the user's arrays in place.
            content = content.copy()
            content.sum_duplicates()
        return cls(
            content,
            "matrix",
            bool(titles),
            titles,
            pl.Series("id", row_names, pl.String) if row_names else None,
            **details,
        )

    @property
    def location(self) -> Path | None:
        """The path, whatever the current folder may later be."""
        return self.path and self.path.absolute()

    @property
    def n_rows(self) -> int:
        return self.content.shape[0]

    @cached_property
    def names(self) -> tuple[str, ...]:
        if isinstance(self.content, pl.DataFrame):
            return tuple(self.content.columns)
        return self.matrix_names or default_names(self.content.shape[1])

    @property
    def matrix(self) -> Any:
        """The SciPy CSR array, or None."""
        return self.content if self.kind == "matrix" else None

    @property
    def array(self) -> Floats | None:
        return self.content if isinstance(self.content, np.ndarray) else None

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The input as a frame. The cells of a text file are strings, as they were written."""
        if isinstance(self.content, pl.DataFrame):
            return self.content
        n_rows, n_columns = self.content.shape
        check_width(n_columns)
        check_size(n_rows, n_columns)
        dense = self.content.toarray() if self.kind == "matrix" else self.content
        return pl.DataFrame(dict(zip(self.names, dense.T, strict=True)))

    @cached_property
    def dtypes(self) -> list[Any]:
        """The polars type of each column. Those of an array count as Float64."""
        return getattr(self.content, "dtypes", None) or [pl.Float64()] * len(self.names)

    @cached_property
    def numeric(self) -> frozenset[str]:
        """The columns that hold numbers, as opposed to text that may spell them."""
        if not isinstance(self.content, pl.DataFrame):
            return frozenset(self.names)
        return frozenset(compress(self.names, (kind.is_numeric() for kind in self.dtypes)))

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @property
    def has_labels(self) -> bool:
        """Whether the names are the input's own, be they only 0, 1, 2 and on."""
        return self.named or (isinstance(self.content, pl.DataFrame) and self.names[0] == "0")

    @cached_property
    def first_texts(self) -> list[pl.Series]:
        """The head of each column of text, as it was written: the habits of the whole file."""
        content = (self.written or self).content
        if not isinstance(content, pl.DataFrame):
            return []
        head = content[: 1 + 20_000 // content.width, :2000]
        return [column.alias("") for column in head if column.dtype == pl.String]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The one that the text of all columns shows."""
        if not self.first_texts:
            return None
        texts = pl.concat(self.first_texts)
        return evident_mark(texts.filter(texts.str.contains(r"\d[.,]\d")).unique())

    @cached_property
    def writes_na(self) -> bool:
        """Whether NA stands among numbers, so that it is how this input says "no value"."""
        return any(
            (texts == "NA").any() and texts.str.contains(r"^-?[\d.,]+$").any()
            for texts in self.first_texts
        )

    def cells(self, name: str) -> Cells:
        """One column, without a copy where the input is a frame or an array."""
        position = self.positions[name]
        if isinstance(self.content, pl.DataFrame):
            return self.content.to_series(position).alias("")  # Polars reads ^...$ as a pattern.
        if self.kind == "matrix":
            return self.content[:, [position]].toarray().ravel()
        return self.content[:, position]

    def as_table(self) -> Self:
        return replace(self, content=self.frame, kind="table") if self.kind == "matrix" else self

    def map(self, task: Callable[[Any], Outcome], columns: Iterable[Any]) -> list[Outcome]:
        """A task for each of some columns, on threads if they are long enough to gain by it."""
        return list(map(task, columns)) if self.n_rows < _LONG else parallel_map(task, columns)

    def column(self, name: str) -> pl.Series:
        return pl.Series(name, self.cells(name))


def unique_names(names: Iterable[object]) -> tuple[str, ...]:
    """Names without stray spaces. A blank one is made up, and a repeat gets _2, _3, ..."""
    titles = [
        ("" if name is None else str(name).strip()) or f"unnamed_{index}"
        for index, name in enumerate(names)
    ]
    taken, seen = set(titles), Counter[str]()
    if len(taken) == len(titles):
        return tuple(titles)
    for index, title in enumerate(titles):
        seen[title] += 1
        if seen[title] > 1:
            while f"{title}_{seen[title]}" in taken:
                seen[title] += 1
            titles[index] = f"{title}_{seen[title]}"
            taken.add(titles[index])
    return tuple(titles)
