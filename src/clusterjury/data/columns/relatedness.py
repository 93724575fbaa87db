"""Find the columns of many small levels that tell nothing about the others: ids by any name."""

from collections.abc import Collection, Iterator

import numpy as np

from clusterjury.data.identifiers import FEW, are_many
from clusterjury.data.table import MISSING, Table
from clusterjury.data.weights import quantiles
from clusterjury.runtime.arrays import Floats, Ints

_ROWS = 50_000
_CHANCE = 1e-3
"""That an unrelated column is kept, as far as the chi-squared law holds."""


def unrelated_columns(table: Table, frequencies: Floats, names: Collection[str]) -> list[str]:
    """Those of the named columns that have many levels, and that no other column depends on."""
    rows = slice(None, None, 1 + table.n_rows // _ROWS)
    table, frequencies = table.take(rows), frequencies[rows]
    many = {}
    for column, codes in zip(table.schema.coded, table.codes.T, strict=True):
        if column.name in names and column.type == "category" and len(column.levels) > FEW:
            seen = codes != MISSING
            if are_many(np.bincount(codes[seen], frequencies[seen], 1)):
                many[column.name] = codes
    threshold = _CHANCE / len(table.schema.columns)

    def tells(name: str) -> bool:
        return any(
            _chance(many[name], codes, frequencies, may_repeat=other in many) < threshold
            for other, codes in _grouped(table, frequencies)
            if other != name
        )

    if len(many) == len(table.schema.columns):
        return []
    return [name for name in many if not tells(name)]


def _grouped(table: Table, frequencies: Floats) -> Iterator[tuple[str, Ints]]:
    """Each column's codes, with numbers in quartiles."""
    yield from zip((column.name for column in table.schema.coded), table.codes.T, strict=True)
    for column, values in zip(table.schema.numeric, table.numbers.T, strict=True):
        quartiles = quantiles(values, frequencies, np.array([0.25, 0.5, 0.75]))
        yield column.name, np.where(np.isnan(values), MISSING, quartiles.searchsorted(values))


def _chance(levels: Ints, others: Ints, frequencies: Floats, *, may_repeat: bool) -> float:
    """The p-value of Pearson's test. An id under a second name is no evidence."""
    from scipy.special import chdtrc

    seen = (levels != MISSING) & (others != MISSING) & (frequencies > 0)
    if not seen.any():
        return 1.0
    levels, others = (np.unique(each[seen], return_inverse=True)[1] for each in (levels, others))
    weights, height = frequencies[seen], levels.max() + 1
    if may_repeat and len(np.unique(others * height + levels)) == max(height, others.max() + 1):
        return 1.0
    is_rare = np.bincount(others, weights) < 0.01 * weights.sum()
    others = np.unique(np.where(is_rare[others], -1, others), return_inverse=True)[1]
    width = others.max() + 1
    counts = np.bincount(levels * width + others, weights, height * width).reshape(height, width)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / weights.sum()
    freedom = (height - 1) * (width - 1)
    return float(chdtrc(freedom, ((counts - expected) ** 2 / expected).sum())) if freedom else 1.0
