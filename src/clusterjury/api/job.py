"""Data of any kind, read and ready to be clustered."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from clusterjury.data.counts import Counts
from clusterjury.data.dataset import Reader
from clusterjury.data.loading import Sides
from clusterjury.data.source import Source
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request

Accountant = Callable[[Ints], tuple[float, dict[str, float]]]
"""From labels to their code length in bits, and the bits a row saved on each column."""


@dataclass(frozen=True, eq=False)
class Job(Sides):
    kind: str
    data: Any
    """A `Dataset` with one row for each row of the input."""
    reader: Reader
    select: Callable[["Job", Request], Selection]
    """The search, which works on `rows`."""
    accountant: Callable[[Any], Accountant]
    """Called once with `rows`."""
    source: Source | None = None
    path: Path | None = None
    """The input, which no output may replace."""
    counts: Counts | None = None
    """The words of documents whose `data` is their embedding."""

    @cached_property
    def kept(self) -> Ints:
        """The positions of the rows that have a value and a weight."""
        kept = np.flatnonzero(self.data.usable & (self.data.weights > 0))
        if not len(kept):
            raise InputError("No row holds a usable value; check the columns and missing codes.")
        return kept

    @cached_property
    def _merged(self) -> tuple[Any, Ints]:
        rows = self.data if len(self.kept) == self.data.n_rows else self.data.take(self.kept)
        if self.target is None or not isinstance(rows, Table):
            rows, place = rows.distinct()
            # Three arrays of the numbers 0, 1, 2 and on would take a tenth of a table's memory.
            return rows, self.kept if np.array_equal(place, self.kept) else place
        # Equal rows may differ in their target.
        target = self.target.take(self.kept)
        codes, numbers = (
            np.hstack([rows.codes, target.codes]),
            np.hstack([rows.numbers, target.numbers]),
        )
        both, place = replace(rows, codes=codes, numbers=numbers).distinct()
        first = np.unique(place, return_index=True)[1]
        return replace(rows.take(first), weights=both.weights, frequencies=both.frequencies), place

    @property
    def rows(self) -> Any:
        """The kept rows, with equal ones merged: what searches and evidence work on."""
        return self._merged[0]

    @property
    def place(self) -> Ints:
        """For each kept row, its position in `rows`."""
        return self._merged[1]

    @cached_property
    def first_copies(self) -> Ints:
        """For each of `rows`, the first row of the input that it stands for."""
        if self.place is self.kept:
            return self.kept
        first = np.full(self.rows.n_rows, self.data.n_rows)
        np.minimum.at(first, self.place, self.kept)
        return first

    def of_rows(self, labels: Ints) -> Ints:
        """From the labels of the input to those of `rows`."""
        return labels[self.first_copies].astype(np.intp)

    @cached_property
    def input_place(self) -> Ints:
        """For each row of the input, its position in `rows`, or -1."""
        if len(self.kept) == self.data.n_rows:
            return self.place
        place = np.full(self.data.n_rows, -1)
        place[self.kept] = self.place
        return place
