"""A typed table, encoded as two arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clusterjury.data.equal_rows import group_equal_rows
from clusterjury.data.row_order import content_order
from clusterjury.data.schema import Schema
from clusterjury.runtime.arrays import Bools, Floats, Ints, read_only
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.tasks import row_blocks

MISSING = np.iinfo(np.uint16).max


@dataclass(frozen=True, eq=False)
class Table:
    schema: Schema
    codes: NDArray[np.uint16]
    """[row, coded column]: the index of a level, or MISSING."""
    numbers: Floats
    """[row, numeric column]: float64 in the user's units (dates in days), NaN where missing.

    It may be the user's own array: never write to it.
    """
    weights: Floats
    """Frequency times sampling weight, scaled so that the sum is the effective sample size."""
    frequencies: Floats
    """How many observed rows each row stands for, whatever their sampling weights."""
    unseen: dict[str, int] = field(default_factory=dict)
    """By column, how many cells were read as missing because the schema lacks their level."""
    n_apart: int = 0
    """How many rows were emptied because they are outliers."""

    @classmethod
    def of_numbers(cls, numbers: Floats) -> Self:
        """An unweighted table in which every column is a number."""
        schema, n_rows = Schema.of_numbers(numbers.shape[1]), len(numbers)
        codes, ones = np.empty((n_rows, 0), np.uint16), np.ones(n_rows)
        return cls(schema, codes, np.ascontiguousarray(numbers, np.float64), ones, ones)

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @property
    def usable(self) -> Bools:
        # The first column settles nearly every row.
        usable = (self.codes[:, :1] != MISSING).any(axis=1)
        usable |= ~np.isnan(self.numbers[:, :1]).all(axis=1)
        unsettled = np.flatnonzero(~usable)
        for block in row_blocks(len(unsettled), 4096):
            rows = unsettled[block]
            has_code = (self.codes[rows] != MISSING).any(axis=1)
            usable[rows] = has_code | ~np.isnan(self.numbers[rows]).all(axis=1)
        return usable

    @cached_property
    def extremes(self) -> Floats:
        """[lowest | highest, numeric column]; NaN for one with no value."""
        lows, highs = (np.full(self.numbers.shape[1], end) for end in (np.inf, -np.inf))
        if self.numbers.size:
            _widen(read_only(np.ascontiguousarray(self.numbers)), lows, highs)
        return np.where(lows <= highs, [lows, highs], np.nan)

    def values(self, names: Sequence[str]) -> Floats:
        """[column, row]: the numbers, or the scores of the levels. NaN where missing."""
        values = np.empty((len(names), self.n_rows))
        for out, name in zip(values, names, strict=True):
            column, place = self.schema[name], self.schema.places[name]
            if column.is_coded:
                np.append(column.scores, np.nan).take(self.codes[:, place], mode="clip", out=out)
            else:
                out[:] = self.numbers[:, place]
        return values

    @cached_property
    def order(self) -> Ints:
        """The rows' positions in an order that shuffling the table would not change."""
        return content_order(self.schema.coded, self.codes, self.numbers, self.extremes)

    @property
    def has_sampling_weights(self) -> bool:
        return not np.allclose(self.weights, self.frequencies)

    def take(self, rows: Ints | slice) -> Self:
        weights, frequencies = self.weights[rows], self.frequencies[rows]
        return type(self)(self.schema, self.codes[rows], self.numbers[rows], weights, frequencies)

    def reweighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights)

    def weighed(self, weights: Floats, frequencies: Floats) -> Self:
        table = replace(self, weights=weights, frequencies=frequencies)
        vars(table)["extremes"] = self.extremes  # It takes a pass over all the cells.
        return table

    def select(self, names: Collection[str]) -> Self:
        """The named columns, in the table's order."""
        schema, names = self.schema, set(names)
        if names.issuperset(schema.names):
            return self
        return replace(
            self,
            schema=replace(schema, columns=tuple(c for c in schema.columns if c.name in names)),
            codes=self.codes.compress([c.name in names for c in schema.coded], axis=1),
            numbers=self.numbers.compress([c.name in names for c in schema.numeric], axis=1),
        )

    def as_numbers(self) -> Self:
        """Under `Schema.as_numbers`."""
        old, new = self.schema, self.schema.as_numbers
        if new is old:
            return self
        if len(new.coded) == len(old.coded):
            return replace(self, schema=new)
        place = {column.name: index for index, column in enumerate(new.numeric)}
        numbers = np.empty((self.n_rows, len(place)))
        numbers[:, [place[column.name] for column in old.numeric]] = self.numbers
        for column, codes in zip(old.coded, self.codes.T, strict=True):
            if column.name in place:
                numbers[:, place[column.name]] = np.r_[column.values, np.nan].take(
                    codes, mode="clip"
                )
        kept = self.codes.compress([column.name not in place for column in old.coded], axis=1)
        return replace(self, schema=new, codes=kept, numbers=numbers)

    def distinct(self) -> tuple[Self, Ints]:
        """Equal rows merged, in order of first appearance, and each row's place among them."""
        first, place = group_equal_rows(self.codes, self.numbers)
        if len(first) == self.n_rows:
            return self, place
        merged = replace(
            self.take(first),
            weights=np.bincount(place, self.weights),
            frequencies=np.bincount(place, self.frequencies),
        )
        return merged, place


@kernel
def _widen(numbers: Floats, lows: Floats, highs: Floats) -> None:
    for row in range(len(numbers)):
        for column in range(len(lows)):
            value, low, high = numbers[row, column], lows[column], highs[column]
            lows[column] = value if value < low else low
            highs[column] = value if value > high else high
