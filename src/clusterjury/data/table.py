"""A typed table, encoded as two arrays."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clusterjury.data.schema import Column, Schema
from clusterjury.runtime.arrays import Bools, Floats, Ints

MISSING = np.iinfo(np.uint16).max


@dataclass(frozen=True, eq=False)
class Table:
    schema: Schema
    codes: NDArray[np.uint16]
    """[row, coded column]: the index of a level, or MISSING."""
    numbers: Floats
    """[row, numeric column]: float64 in the user's units (dates in days), NaN where missing."""
    weights: Floats
    """Frequency times sampling weight, scaled so that the sum is the effective sample size."""
    frequencies: Floats
    """How many observed rows each row stands for, whatever their sampling weights."""

    @classmethod
    def of_numbers(cls, numbers: Floats) -> Self:
        """An unweighted table in which every column is a number."""
        n_rows, n_columns = numbers.shape
        schema = Schema(tuple(Column(f"x{index}", "number") for index in range(n_columns)))
        codes, ones = np.empty((n_rows, 0), np.uint16), np.ones(n_rows)
        return cls(schema, codes, np.ascontiguousarray(numbers, np.float64), ones, ones)

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @property
    def usable(self) -> Bools:
        return (self.codes != MISSING).any(axis=1) | ~np.isnan(self.numbers).all(axis=1)

    @property
    def has_sampling_weights(self) -> bool:
        return not np.allclose(self.weights, self.frequencies)

    def take(self, rows: Ints | slice) -> Self:
        parts = (self.codes, self.numbers, self.weights, self.frequencies)
        return type(self)(self.schema, *(part[rows] for part in parts))

    def reweighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights)

    def select(self, names: Collection[str]) -> Self:
        """The named columns, in the table's order."""
        schema = self.schema
        return replace(
            self,
            schema=replace(schema, columns=tuple(c for c in schema.columns if c.name in names)),
            codes=self.codes.compress([c.name in names for c in schema.coded], axis=1),
            numbers=self.numbers.compress([c.name in names for c in schema.numeric], axis=1),
        )

    def distinct(self) -> tuple[Self, Ints]:
        """Equal rows merged, in order of first appearance, and each row's place among them."""
        cells = np.hstack([self.codes.view(np.uint8), self.numbers.view(np.uint8)])
        keys = cells.view(f"V{cells.shape[1]}").ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        place = np.argsort(np.argsort(first))[group]
        merged = replace(
            self.take(np.sort(first)),
            weights=np.bincount(place, self.weights),
            frequencies=np.bincount(place, self.frequencies),
        )
        return merged, place
