"""Find equal rows by hashing them, a block at a time."""

from itertools import count

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.tasks import row_blocks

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
