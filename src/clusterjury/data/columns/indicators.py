"""Find the yes/no columns that together encode one category."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clusterjury.data.cells import fold
from clusterjury.data.limits import MAX_COMPARED, MAX_LEVELS
from clusterjury.data.schema import Column
from clusterjury.data.table import MISSING, Table
from clusterjury.runtime.arrays import Bools, Floats
from clusterjury.runtime.seeds import scattered

_EVIDENCE = 10
"""Independent columns would share at least so many rows, where these share none."""
_ROWS, _SPARSE_COLUMNS = 2000, 5000


def marked_level(column: Column) -> int | None:
    """Which of a column's two levels says yes."""
    if len(column.levels) != 2 or column.source:
        return None
    if column.values or column.blank is not None:
        return int(np.argmax(column.values)) if column.values else 0
    return next((i for i in (0, 1) if fold(column.levels[i]) in ("1", "true", "yes")), None)


def _bits(marks: Bools) -> int:
    return int.from_bytes(np.packbits(marks).tobytes())


class _Flags:
    """Each column as the set of rows that say yes, in the bits of an integer."""

    def __init__(self, marks: list[int], gaps: list[int], frequencies: Floats) -> None:
        self.marks, self.gaps, self.n_rows = marks, gaps, len(frequencies)
        self.total = frequencies.sum()
        self.shares = [mark.bit_count() / self.n_rows for mark in marks]
        if np.ptp(frequencies):
            packed = (np.frombuffer(m.to_bytes(-(-self.n_rows // 8)), np.uint8) for m in marks)
            rows = (np.unpackbits(each, count=self.n_rows) for each in packed)
            self.shares = [each @ frequencies / self.total for each in rows]

    def exclusive(self, columns: Sequence[int], *, skipping: bool = False) -> list[int]:
        """The first of the columns, as long as no two share a row."""
        group, union = [], 0
        for column in columns:
            if not union & self.marks[column]:
                group.append(column)
                union |= self.marks[column]
            elif not skipping:
                break
        return group

    def is_complete(self, group: Sequence[int]) -> bool:
        union = 0
        for column in group:
            union |= self.marks[column] | self.gaps[column]
        return union.bit_count() == self.n_rows

    def evidence(self, group: Sequence[int]) -> float:
        shares = [self.shares[column] for column in group]
        return self.total * (sum(shares) ** 2 - sum(share**2 for share in shares)) / 2

    def is_category(self, group: Sequence[int], others: Sequence[int] = ()) -> bool:
        """Traits of different clusters exclude each other too, but many others besides."""
        is_rare_pair = len(group) == 2 and sum(self.shares[column] for column in group) < 0.25
        if is_rare_pair or self.evidence(group) < _EVIDENCE:
            return False
        return (len(group) > 2 and self.is_complete(group)) or not any(
            not self.marks[own] & self.marks[other] and self.evidence((own, other)) >= _EVIDENCE
            for other in set(others).difference(group)
            for own in group
        )

    def runs(self, columns: Sequence[int]) -> Iterator[list[int]]:
        start = 0
        while start < len(columns):
            yield (run := self.exclusive(columns[start : start + MAX_LEVELS - 1]))
            start += len(run)


def indicator_groups(table: Table, names: Sequence[str]) -> list[list[str]]:
    """Among the named columns, groups of which no row has two: by name, by position, or neither."""
    columns = [table.schema[name] for name in names]
    cells = [table.codes[:, table.schema.places[name]] for name in names]
    marks = [_bits(own == marked_level(c)) for c, own in zip(columns, cells, strict=True)]
    flags = _Flags(marks, [_bits(own == MISSING) for own in cells], table.frequencies)
    by_prefix = defaultdict(list)
    for at, name in enumerate(names):
        for found in re.finditer(r"[\W_]+", name[:100]):
            by_prefix[name[: found.end()]].append(at)
    groups, left = [], dict.fromkeys(range(len(names)))

    def accept(group: list[int]) -> None:
        groups.append([names[at] for at in sorted(group)])
        for at in group:
            del left[at]

    for prefix in sorted(by_prefix, key=len):
        group = [at for at in by_prefix[prefix] if at in left]
        is_exclusive = 1 < len(group) < MAX_LEVELS and flags.exclusive(group) == group
        if is_exclusive and (flags.evidence(group) >= _EVIDENCE / 3 or flags.is_complete(group)):
            accept(group)
    # One level of a category stands alone once the first is dropped, and so does any plain flag.
    for run in list(flags.runs(list(left))):
        if flags.is_category(run, [at for at in left if abs(at - run[0]) < MAX_COMPARED]):
            accept(run)
    untried = sorted(left, key=lambda at: -flags.shares[at]) if len(left) <= MAX_COMPARED else []
    while untried:
        group = flags.exclusive(untried, skipping=True)
        if flags.is_complete(group) and flags.is_category(group, list(left)):
            accept(group)
        untried = [at for at in untried[1:] if at in left]
    return groups


def is_sparse_table(matrix: Any) -> bool:
    """Whether a sparse matrix holds measurements or encoded categories, and not counts."""
    if matrix.shape[1] > _SPARSE_COLUMNS or not matrix.nnz:
        return False
    if matrix.data.min() < -1e-6 * abs(float(matrix.data.max())):
        return True
    cells = matrix[scattered(matrix.shape[0], _ROWS)].astype(float).tocsc()
    cells.eliminate_zeros()
    filled, highest = np.diff(cells.indptr), cells.max(axis=0).toarray().ravel()
    is_flag = np.isclose(cells.sum(axis=0), filled * highest) & (filled > 0)
    marks = [_bits(each) for each in (cells[:, is_flag] != 0).T.toarray()]
    flags = _Flags(marks, [0] * len(marks), np.ones(cells.shape[0]))
    runs = [run for run in flags.runs(range(len(marks))) if flags.evidence(run) >= 2 * _EVIDENCE]
    encoded = sum(marks[at].bit_count() for run in runs for at in run)
    numbers = cells[:, ~is_flag & (filled > 0)]
    is_full = numbers.nnz >= 0.8 * np.prod(numbers.shape)
    if 2 * encoded > filled[is_flag].sum():
        return bool(is_full or any(len(run) > 2 and flags.is_complete(run) for run in runs))
    # Shares, tf-idf and counts in some unit are still counts.
    steps = numbers.data / numbers.data.min(initial=np.inf)
    is_whole = any(np.allclose(x, np.rint(x), 0, 1e-4) for x in (numbers.data, steps))
    lengths = (cells.power(power).sum(axis=1) for power in (1, 2))
    return bool(is_full and not is_whole and not any(np.allclose(x, x[0]) for x in lengths))
