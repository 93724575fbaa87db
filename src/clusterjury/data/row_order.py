"""An order of the rows that depends on their contents alone.

Samples are drawn along it, so that shuffling a table changes nothing. Nor does the order of the
columns, a unit or the name of a level change it, except among rows that nothing else tells apart.
"""

import numpy as np

from clusterjury.data.schema import Column
from clusterjury.runtime.arrays import Floats, Ints, read_only
from clusterjury.runtime.jit import kernel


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
