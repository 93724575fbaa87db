"""Work on many columns of numbers at once, so that a wide table costs no loop in Python."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from clusterjury.data.schema import Column
from clusterjury.data.source import Source
from clusterjury.data.table import MISSING
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.tasks import parallel_map, row_blocks

_BLOCK_CELLS, _TASK_CELLS = 1 << 22, 1 << 20
_CACHED_ROWS = 256
"""Kernels take so many rows of each column in turn, which suits both orders in memory."""
_SLOT_BITS = 10


class Block(NamedTuple):
    """Row r of column c is `cells[starts[c] + r * step]`."""

    cells: Floats
    starts: Ints
    step: int
    n_rows: int


class Tally(NamedTuple):
    values: Floats
    """The distinct numbers of a column, ascending."""
    frequencies: Floats
    first: float
    """The number that comes first in the input."""


def floats(source: Source, names: Sequence[str], n_rows: int | None = None) -> Floats:
    """The first rows, or all, of columns that hold numbers. It may be the user's own array."""
    content, positions = source.content, [source.positions[name] for name in names]
    is_all = positions == list(range(len(source.names)))
    if isinstance(content, np.ndarray):
        return np.asarray(content[:n_rows] if is_all else content[:n_rows, positions], np.float64)
    if not is_all or any(kind != pl.Float64 for kind in source.dtypes):
        content = content.select(pl.nth(positions).head(n_rows or len(content)).cast(pl.Float64))
    return content[:n_rows].to_numpy()


def block_of(matrix: Floats, positions: Sequence[int]) -> Block:
    matrix = matrix if matrix.flags.forc and matrix.flags.aligned else matrix.copy()
    cells = matrix.ravel("K")
    cells.flags.writeable = False  # Numba would compile anew for an array that is not.
    down, across = (matrix.shape[1], 1) if matrix.flags.c_contiguous else (1, len(matrix))
    return Block(cells, np.array(positions, np.int64) * across, down, len(matrix))


def blocks(source: Source, names: Sequence[str]) -> Iterator[tuple[slice, Block]]:
    """The named columns, a few at a time where they must be copied."""
    array = source.array
    if names and array is not None and array.dtype == np.float64 and array.flags.forc:
        yield slice(0, len(names)), block_of(array, [source.positions[name] for name in names])
        return
    # Eight columns fill a cache line of each row.
    for group in row_blocks(len(names), 8 * (1 + _BLOCK_CELLS // (8 * source.n_rows))):
        yield group, block_of(floats(source, names[group]), range(group.stop - group.start))


def tallies(block: Block, frequencies: Floats, most: int) -> list[Tally | None]:
    """For each column, or None where it has no number, an infinite one or over `most` of them."""

    def of_columns(group: slice) -> list[Tally | None]:
        part = block._replace(starts=block.starts[group])
        values, counts, sizes = _tally(*part, frequencies, most)
        order = np.argsort(values[:, : max(sizes.max(), 1)], axis=1)
        ascending, counts = (np.take_along_axis(x, order, axis=1) for x in (values, counts))
        return [
            Tally(ascending[column, :size], counts[column, :size], first) if size > 0 else None
            for column, (size, first) in enumerate(
                zip(sizes.tolist(), values[:, 0].tolist(), strict=True)
            )
        ]

    groups = row_blocks(len(block.starts), min(max(_TASK_CELLS // block.n_rows, 8), 1024))
    return [tally for found in parallel_map(of_columns, groups) for tally in found]


@kernel
def _tally(
    cells: Floats, starts: Ints, step: int, n_rows: int, frequencies: Floats, most: int
) -> tuple[Floats, Floats, Ints]:
    """Values in order of appearance, their frequencies, and how many there are or else -1."""
    values, counts = np.full((len(starts), most), np.inf), np.zeros((len(starts), most))
    sizes = np.zeros(len(starts), np.int64)
    slots = np.full((len(starts), 1 << _SLOT_BITS), -1, np.int16)
    for first in range(0, n_rows, _CACHED_ROWS):
        for column in range(len(starts)):
            for row in range(first, min(first + _CACHED_ROWS, n_rows) if sizes[column] >= 0 else 0):
                value = cells[starts[column] + row * step] + 0.0
                if np.isnan(value) or frequencies[row] == 0:
                    continue
                bits = np.float64(value).view(np.uint64)
                mixed = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
                slot = np.int64(mixed >> np.uint64(64 - _SLOT_BITS))
                while slots[column, slot] >= 0 and values[column, slots[column, slot]] != value:
                    slot = (slot + 1) % (1 << _SLOT_BITS)
                if slots[column, slot] < 0:
                    if sizes[column] == most or np.isinf(value):
                        sizes[column] = -1
                        break
                    slots[column, slot] = sizes[column]
                    values[column, sizes[column]] = value
                    sizes[column] += 1
                counts[column, slots[column, slot]] += frequencies[row]
    return values, counts, sizes


def _row_tasks(block: Block) -> list[tuple[int, int]]:
    size = max(_TASK_CELLS // len(block.starts), _CACHED_ROWS)
    return [(rows.start, rows.stop) for rows in row_blocks(block.n_rows, size)]


def copy_numbers(block: Block, numbers: Floats, places: Ints) -> float:
    """Fill the columns `places` of `numbers`. Returns the largest magnitude."""
    tasks = _row_tasks(block)
    return max(parallel_map(lambda rows: _copy(*block[:3], *rows, numbers, places), tasks))


@kernel
def _copy(
    cells: Floats, starts: Ints, step: int, start: int, stop: int, numbers: Floats, places: Ints
) -> float:
    largest = 0.0
    for first in range(0, len(starts), 32):
        for row in range(start, stop):
            for column in range(first, min(first + 32, len(starts))):
                value = cells[starts[column] + row * step]
                numbers[row, places[column]] = value
                if abs(value) > largest:
                    largest = abs(value)
    return largest


def nearest_levels(block: Block, columns: Sequence[Column], codes: Ints, places: Ints) -> float:
    """Fill the rows `places` of the [column, row] `codes`. Returns the largest magnitude."""
    values = np.array([value for column in columns for value in column.values], np.float64)
    ends = np.cumsum([0, *(len(column.values) for column in columns)])
    owners = np.repeat(np.arange(len(columns)), np.diff(ends))
    order = np.lexsort((values, owners))
    borders = (values[order][1:] + values[order][:-1]) / 2
    scales = borders, order - ends[owners], ends, codes, places
    return max(parallel_map(lambda rows: _nearest(*block[:3], *rows, *scales), _row_tasks(block)))


@kernel
def _nearest(
    cells: Floats,
    starts: Ints,
    step: int,
    start: int,
    stop: int,
    borders: Floats,
    levels: Ints,
    ends: Ints,
    codes: Ints,
    places: Ints,
) -> float:
    largest, values, ranks = 0.0, np.empty(_CACHED_ROWS), np.empty(_CACHED_ROWS, np.int64)
    for first in range(start, stop, _CACHED_ROWS):
        size = min(_CACHED_ROWS, stop - first)
        for column in range(len(starts)):
            for row in range(size):
                values[row], ranks[row] = cells[starts[column] + (first + row) * step], ends[column]
                if abs(values[row]) > largest:
                    largest = abs(values[row])
            # A binary search of all the rows in step, which leaves no branch to guess.
            span = ends[column + 1] - ends[column]
            while span > 1:
                half = span // 2
                for row in range(size):
                    ranks[row] += half * (values[row] > borders[ranks[row] + half - 1])
                span -= half
            for row in range(size):
                level = MISSING if np.isnan(values[row]) else levels[ranks[row]]
                codes[places[column], first + row] = level
    return largest
