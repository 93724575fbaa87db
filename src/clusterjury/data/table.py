"""A typed table, encoded as two arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clusterjury.data.schema import Column, Schema
from clusterjury.runtime.arrays import Bools, Floats, Ints, read_only
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.tasks import row_blocks

# Find equal rows by hashing them, a block at a time.

_BLOCK_CELLS = 1 << 15
_TELLING = 4
"""So many measurements nearly always tell every row from every other."""


def group_equal_rows(codes: Ints, numbers: Floats) -> tuple[Ints, Ints]:
    """The first row of each group, ascending, and each row's group. NaN equals NaN."""
    n_rows = len(codes)
    if numbers.shape[1] > _TELLING:
        some = _hash_rows(codes[:, :0], numbers[:, :_TELLING], 0)
        some.sort()
        if (some[1:] != some[:-1]).all():
            return (rows := np.arange(n_rows)), rows
    for attempt in count():
        hashes = _hash_rows(codes, numbers, attempt)
        ordered = np.sort(hashes)
        starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
        if len(starts) >= n_rows:
            return (rows := np.arange(n_rows)), rows
        order = np.argsort(hashes)
        leader = np.empty(n_rows, np.intp)
        leader[order] = np.repeat(
            np.minimum.reduceat(order, starts), np.diff(starts, append=n_rows)
        )
        is_first = leader == np.arange(n_rows)
        blocks = _blocks(codes, numbers)
        repeats = (block.start + np.flatnonzero(~is_first[block]) for block in blocks)
        if all(_equal(codes, numbers, rows, leader[rows]) for rows in repeats):
            break
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[leader]


def _blocks(codes: Ints, numbers: Floats) -> list[slice]:
    return row_blocks(len(codes), 1 + _BLOCK_CELLS // (1 + codes.shape[1] + numbers.shape[1]))


def _hash_rows(codes: Ints, numbers: Floats, seed: int) -> Ints:
    random = np.random.default_rng(seed)
    code_keys, number_keys = (
        random.integers(1 << 64, size=part.shape[1], dtype=np.uint64) | np.uint64(1)
        for part in (codes, numbers)
    )
    hashes = np.empty(len(codes), np.uint64)
    for block in _blocks(codes, numbers):
        with np.errstate(invalid="ignore"):
            cells = numbers[block] + 0.0  # Turns -0.0 into 0.0.
        cells[np.isnan(cells)] = np.nan
        bits = cells.view(np.uint64)
        # Round numbers differ only in their high bits, which a product alone would lose.
        bits ^= bits >> 32
        bits *= number_keys
        bits ^= bits >> 29
        hashes[block] = bits @ number_keys + codes[block] @ code_keys
    return hashes


def _equal(codes: Ints, numbers: Floats, rows: Ints, others: Ints) -> bool:
    return np.array_equal(codes[rows], codes[others]) and np.array_equal(
        numbers[rows], numbers[others], equal_nan=True
    )


# An order of the rows that depends on their contents alone.
#
# Samples are drawn along it, so that shuffling a table changes nothing. Nor does the order of the
# columns, a unit or the name of a level change it, except among rows that nothing else tells apart.


@kernel
def _sum_shares(numbers: Floats, lows: Floats, spans: Floats, sums: Floats) -> None:
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            share = (numbers[row, column] - lows[column]) / spans[column]
            sums[column] += share if share == share else 0.0


@kernel
def _project(numbers: Floats, lows: Floats, spans: Floats, factors: Floats, keys: Floats) -> None:
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            share = (numbers[row, column] - lows[column]) / spans[column]
            keys[row] += factors[column] * (share if share == share else -0.618)


def _scrambled(values: Floats) -> Floats:
    """Far apart for values that differ, and equal for those that differ only by rounding."""
    return 2 + np.sin(7919 * values.round(6))


def _number_keys(numbers: Floats, extremes: Floats) -> Floats:
    numbers, (lows, highs) = read_only(np.ascontiguousarray(numbers, float)), extremes
    spans, sums, keys = (
        np.where(highs > lows, highs - lows, 1),
        np.zeros(len(lows)),
        np.zeros(len(numbers)),
    )
    _sum_shares(numbers, lows, spans, sums)
    _project(numbers, lows, spans, _scrambled(sums / max(len(numbers), 1)), keys)
    return keys


def _level_keys(codes: Ints, keys: Floats) -> Floats:
    """Each level stands for the number of its rows and their mean key."""
    found = keys.copy()
    for column in codes.T:
        counts = np.bincount(column)
        found += _scrambled(np.log1p(counts) + np.bincount(column, keys) / counts.clip(1))[column]
    return found


def _name_ranks(column: Column) -> Ints:
    return np.append(np.argsort(np.argsort(column.values or column.levels)), -1)


def content_order(
    coded: tuple[Column, ...], codes: Ints, numbers: Floats, extremes: Floats
) -> Ints:
    """The positions of the rows, which are distinct."""
    keys = _number_keys(numbers, extremes)
    for _ in range(2):
        keys = _level_keys(codes, keys).round(10)
        order = np.argsort(keys)
        is_tied = np.diff(keys[order]) == 0
        if not is_tied.any():
            return order
    places = np.flatnonzero(np.r_[is_tied, False] | np.r_[False, is_tied])
    rows = order[places]
    names = (
        _name_ranks(c).take(own, mode="clip") for c, own in zip(coded, codes[rows].T, strict=True)
    )
    order[places] = rows[np.lexsort((*names, *numbers[rows].T, keys[rows]))]
    return order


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
