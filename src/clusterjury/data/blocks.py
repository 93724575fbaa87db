"""Work on many columns of numbers at once, so that a wide table costs no loop in Python."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clusterjury.data.schema import Column
from clusterjury.data.source import Source
from clusterjury.data.table import MISSING
from clusterjury.runtime.arrays import Floats, Ints, for_kernel
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.tasks import parallel_map, row_blocks

MOST_TALLIED = 256

_BLOCK_CELLS, _FEWEST_ROWS = 1 << 17, 2000
_SLOT_BITS = 10
_NO_NUMPY_TYPE = (pl.Decimal, pl.Int128, pl.UInt128, pl.UInt64)
"""Alone or beside signed integers."""


class DistinctValues(NamedTuple):
    values: Floats
    """The distinct numbers of a column, ascending."""
    frequencies: Floats
    first: float
    """The number that comes first in the input."""


def block_reader(source: Source, names: Sequence[str]) -> Callable[[slice], Floats]:
    """From rows to the [column, row] float64 of the named columns, which hold numbers."""
    content, positions = source.content, [source.positions[name] for name in names]
    is_all = positions == list(range(len(source.names)))
    if isinstance(content, np.ndarray):
        return lambda rows: np.asarray(content[rows].T[... if is_all else positions], np.float64)
    frame = content if is_all else content[:, positions]
    if any(type(source.dtypes[position]) in _NO_NUMPY_TYPE for position in positions):
        frame = frame.cast(pl.Float64)
    return lambda rows: np.asarray(frame[rows].to_numpy().T, np.float64)


def _blocks(n_rows: int, n_columns: int) -> list[slice]:
    return row_blocks(n_rows, max(_FEWEST_ROWS, _BLOCK_CELLS // n_columns))


def for_each_block(
    task: Callable[[slice, Floats], Any], source: Source, names: Sequence[str]
) -> list[Any]:
    """`task(rows, block)` for blocks of rows that stay in the cache."""
    read = block_reader(source, names)
    return parallel_map(lambda rows: task(rows, read(rows)), _blocks(source.n_rows, len(names)))


def tallies(
    source: Source, names: Sequence[str], frequencies: Floats
) -> list[DistinctValues | None]:
    """None for a column that has no number, an infinite one, or too many different ones."""

    def of_columns(group: slice) -> list[DistinctValues | None]:
        read, width = block_reader(source, names[group]), group.stop - group.start
        values, counts = np.full((width, MOST_TALLIED), np.inf), np.zeros((width, MOST_TALLIED))
        sizes, slots = np.zeros(width, np.int64), np.full((width, 1 << _SLOT_BITS), -1, np.int16)
        for rows in _blocks(source.n_rows, width):
            if sizes.max() >= 0:
                block, repeats = for_kernel(read(rows)), for_kernel(frequencies[rows])
                _tally(block, repeats, values, counts, sizes, slots)
        order = np.argsort(values[:, : max(sizes.max(), 1)], axis=1)
        ascending, counts = (np.take_along_axis(each, order, axis=1) for each in (values, counts))
        return [
            DistinctValues(ascending[at, :size], counts[at, :size], values[at, 0])
            if size > 0
            else None
            for at, size in enumerate(sizes.tolist())
        ]

    groups = row_blocks(len(names), min(max(8 * _BLOCK_CELLS // source.n_rows, 8), 1024))
    return [tally for found in parallel_map(of_columns, groups) for tally in found]


@kernel
def _tally(
    block: Floats, frequencies: Floats, values: Floats, counts: Floats, sizes: Ints, slots: Ints
) -> None:
    """Add to each column's hash table of values, in order of appearance. Size -1 gives it up."""
    for column in range(len(block)):
        for row in range(block.shape[1] if sizes[column] >= 0 else 0):
            value = block[column, row] + 0.0
            if np.isnan(value) or frequencies[row] == 0:
                continue
            bits = np.float64(value).view(np.uint64)
            mixed = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            slot = np.int64(mixed >> np.uint64(64 - _SLOT_BITS))
            while slots[column, slot] >= 0 and values[column, slots[column, slot]] != value:
                slot = (slot + 1) % (1 << _SLOT_BITS)
            if slots[column, slot] < 0:
                if sizes[column] == MOST_TALLIED or np.isinf(value):
                    sizes[column] = -1
                    break
                slots[column, slot] = sizes[column]
                values[column, sizes[column]] = value
                sizes[column] += 1
            counts[column, slots[column, slot]] += frequencies[row]


def level_finder(columns: Sequence[Column]) -> Callable[[Floats], Ints]:
    """From a block to each cell's nearest level, or MISSING."""
    values = np.array([value for column in columns for value in column.values], np.float64)
    ends = np.cumsum([0, *(len(column.values) for column in columns)])
    owners = np.repeat(np.arange(len(columns)), np.diff(ends))
    order = np.lexsort((values, owners))
    borders, levels = (values[order][1:] + values[order][:-1]) / 2, order - ends[owners]
    return lambda block: _nearest(for_kernel(block), borders, levels, ends)


@kernel
def _nearest(block: Floats, borders: Floats, levels: Ints, ends: Ints) -> Ints:
    codes, ranks = np.empty(block.shape, np.uint16), np.empty(block.shape[1], np.uint32)
    for column in range(len(block)):
        cells, span = block[column], ends[column + 1] - ends[column]
        for row in range(len(cells)):
            ranks[row] = ends[column]
        while span > 1:  # A binary search of all the rows in step, with no branch to guess.
            half = np.uint32(span // 2)
            for row in range(len(cells)):
                ranks[row] += half * (cells[row] > borders[np.uint32(ranks[row] + half - 1)])
            span -= half
        for row in range(len(cells)):
            codes[column, row] = MISSING if np.isnan(cells[row]) else levels[ranks[row]]
    return codes
