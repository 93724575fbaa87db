"""Values seen at some cells of a grid whose axes are users, items and perhaps more."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from clusterjury.data.encoding import within_range
from clusterjury.data.ids import ABSENT, Ids
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Ratings:
    codes: tuple[Ints, ...]
    """For each axis, the 32-bit place of each rating's id."""
    sizes: tuple[int, ...]
    """The number of ids on each axis."""
    values: Floats

    @classmethod
    def of(cls, axes: Sequence[tuple[Ints, Ids]], values: Floats) -> Self:
        """From each axis's codes and ids. A line with a blank id or value is left out."""
        if not within_range(values):
            raise InputError("A value is infinite or too large; correct it or leave it blank.")
        whole = ~np.isnan(values)
        for codes, _ in axes:
            whole &= codes != ABSENT
        ratings = cls(tuple(codes for codes, _ in axes), tuple(len(ids) for _, ids in axes), values)
        return ratings if whole.all() else ratings.take(whole)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, lines: Ints | Bools | slice) -> Self:
        codes = tuple(column[lines] for column in self.codes)
        return type(self)(codes, self.sizes, self.values[lines])

    def counts(self, axis: int) -> Ints:
        """How many ratings each id has."""
        return np.bincount(self.codes[axis], minlength=self.sizes[axis])

    def in_order(self) -> Self:
        """Sorted by cell, so that the order of the input's lines changes nothing."""
        keys = self.codes[0].astype(np.int64)
        for column, size in zip(self.codes[1:], self.sizes[1:], strict=True):
            if int(keys.max(initial=0)) * size >= 2**62:
                keys = np.unique(keys, return_inverse=True)[1]
            keys *= size
            keys += column
        if (keys[1:] > keys[:-1]).all():
            return self
        ordered = self.take(np.argsort(keys))
        if ordered.n_cells == len(self):
            return ordered
        return ordered.take(np.lexsort((ordered.values, ordered.cells)))

    @cached_property
    def cells(self) -> Ints:
        """For ratings in order, a number from 0 that the ratings of one cell share."""
        opens = np.zeros(len(self), bool)
        for column in self.codes:
            opens[1:] |= column[1:] != column[:-1]
        return np.cumsum(opens, dtype=np.int32)

    @property
    def n_cells(self) -> int:
        return int(self.cells[-1]) + 1 if len(self) else 0

    def split(self, n_cells: int, rng: np.random.Generator) -> tuple[Self, Self]:
        """Ratings in order, as the rest and the ratings of `n_cells` cells drawn at random."""
        drawn = np.zeros(self.n_cells, bool)
        drawn[rng.choice(self.n_cells, n_cells, replace=False, shuffle=False)] = True
        aside = drawn[self.cells]
        return self.take(~aside), self.take(aside)

    def recoded(self, places: Sequence[Ints], sizes: Sequence[int]) -> Self:
        """The same ratings with each axis's codes looked up in its `places`."""
        codes = tuple(place[column] for place, column in zip(places, self.codes, strict=True))
        return type(self)(codes, tuple(sizes), self.values)
