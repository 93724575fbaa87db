"""Screen a typed table for what should not shape its clusters: codes, columns and rows."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from clusterjury.data.identifiers import FEW, FEWEST_ROWS, are_many
from clusterjury.data.roles import quantiles
from clusterjury.data.schema import Column
from clusterjury.data.table import MISSING, Table
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import row_blocks

# Find the codes, such as -999, that stand for no value.

_NUMBER = re.compile(r"-?(?:9*[89]|9+[67]|8{2,}|7{2,})(?:\.9+)?|-(?:[1-7]|999\.25|32768)|65535")
_DATE = re.compile(r"(?:0001|1753|1800|1900|1970)-01-01|1899-12-3[01]|(?:[29]9|20)99-12-31")


def sentinels(table: Table, frequencies: Floats) -> dict[str, tuple[str, ...]]:
    """By column, the codes that lie far from its other values."""
    schema, found = table.schema, {}
    ends = [*zip(schema.numeric, table.extremes.T.tolist(), strict=True)]
    ends += [(c, [c.values[0], c.values[-1]]) for c in schema.coded if len(c.values) > 2]
    for column, (low, high) in ends:
        is_date = column.type == "date"
        # On a scale that runs up to 9, or down to -1, the levels alone show that it is no code.
        if not (_code(low, is_date) or _code(high, is_date)) or high - low < len(column.values):
            continue
        (cells,) = table.values([column.name])
        seen = (frequencies > 0) & ~np.isnan(cells)
        values, place = np.unique(cells[seen], return_inverse=True)
        if codes := _far_codes(column, values, np.bincount(place, frequencies[seen])):
            found[column.name] = codes
    return found


@lru_cache(1024)
def _code(value: float, is_date: bool) -> str:
    """As it would be listed in `missing`, or "" if it has not the look of a code."""
    if is_date and not -719_162 <= value < 2_932_897:
        return ""
    text = f"{value:.{7 if value % 1 else 15}g}"
    text = str(date(1970, 1, 1) + timedelta(value // 1)) if is_date else text
    return text if (_DATE if is_date else _NUMBER).fullmatch(text) else ""


def _far_codes(column: Column, values: Floats, rows: Floats) -> tuple[str, ...]:
    is_date, start, stop = column.type == "date", 0, len(values)
    while start < stop and values[start] <= 0 and _code(values[start], is_date):
        start += 1
    while start < stop and values[stop - 1] > 0 and _code(values[stop - 1], is_date):
        stop -= 1
    if len(others := values[start:stop]) < 2:
        return ()
    low, high, step = others[0], others[-1], np.median(np.diff(others))
    # A list of prices such as 19, 49 and 99 has wide gaps too.
    is_scale = step == 1 and high - low < FEW
    are_prices = not is_scale and (len(others) <= FEW or np.mean(others // 1 % 10 == 9) > 0.5)

    def is_far(value: float, count: float) -> bool:
        gap = max(value - high, low - value)
        if is_date:
            return gap > high - low
        if abs(value) < 100 and count < FEWEST_ROWS and not is_scale:  # It could be chance.
            return False
        if value < 0 <= low:
            return gap > 3 * step or value <= -99 or (is_scale and gap > 1 and -high not in values)
        if 0 < value < 10:
            return is_scale and high <= 5 and len(others) > high - low and 9 in values
        return gap > (high - low) * (10 if are_prices else 1) and abs(value) > 1.5 * abs(high)

    codes = []
    for at in (*reversed(range(start)), *range(stop, len(values))):
        if is_far(values[at], rows[at]):
            codes.append(values[at])
        else:
            low, high = min(low, values[at]), max(high, values[at])
    return tuple(_code(value, is_date) for value in sorted(codes))


# Find the columns of many small levels that tell nothing about the others: ids by any name.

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


# Find the handful of rows that lie far from all others: no small cluster, and no long tail.

_FEWEST, _SAMPLE_ROWS = 30, 4000
_GAP = 1.5
"""The nearest outlier is so many times as far out as any other row, and more among few rows."""
_HANDFUL = 10
"""More rows than this, close together, are a cluster."""


@stored("fence")
class Fence:
    """A row is an outlier if it is over `limit` from the centre, in units of each column's tail."""

    centre: Floats
    below: Floats
    above: Floats
    limit: float

    def __post_init__(self) -> None:
        if not self.centre.shape == self.below.shape == self.above.shape:
            raise ValueError("a fence's sides differ in length")

    def offsets(self, numbers: Floats) -> Floats:
        offsets = numbers - self.centre
        offsets /= np.where(offsets < 0, self.below, self.above)
        return np.nan_to_num(offsets, copy=False).clip(-1e100, 1e100, out=offsets)

    def distances(self, numbers: Floats) -> Floats:
        blocks = row_blocks(len(numbers), 1 + (1 << 16) // len(self.centre))
        return np.concatenate([np.linalg.norm(self.offsets(numbers[x]), axis=1) for x in blocks])

    def outside(self, table: Table) -> Bools:
        return self.distances(table.numbers) > self.limit

    def blanked(self, table: Table) -> Table:
        """With no values in the outliers' rows, which therefore get the label -1."""
        far = self.outside(table)[:, None]
        codes, numbers = np.where(far, MISSING, table.codes), np.where(far, np.nan, table.numbers)
        return replace(table, codes=codes, numbers=numbers, n_apart=int(far.sum()))


def fence_of(table: Table, *, always: bool) -> Fence | None:
    """None for too few rows, and unless `always`, where a sample shows that none is far out."""
    numbers, frequencies, total = table.numbers, table.frequencies, table.frequencies.sum()
    if total < _FEWEST or not numbers.size:
        return None
    most = max(0.02 * total, min(0.05 * total, 5))
    rows = scattered(table.n_rows, _SAMPLE_ROWS)
    if len(rows) < table.n_rows and not always and frequencies[rows].any():
        rough = _tails(numbers[rows], frequencies[rows], most, total)
        if np.abs(rough.offsets(table.extremes)).max() < 0.6:
            return None
    fence = _tails(numbers, frequencies, most, total)
    distances = np.where(frequencies > 0, fence.distances(numbers), 0)
    order = np.argsort(-distances)
    order = order[: np.searchsorted(frequencies[order].cumsum(), most, "right") + 1]
    distances, near = distances[order], max(1.0, 2 * distances[order[-1]])
    count = int(np.sum(distances > near))
    points, rows = fence.offsets(numbers[order[:count]][:2000]), frequencies[order[:count]][:2000]
    is_cluster = (rows @ (np.linalg.norm(points - x, axis=1) < near) > _HANDFUL for x in points)
    count = next((at for at, found in enumerate(is_cluster) if found), len(points))
    gaps = np.flatnonzero(distances[:count] > (_GAP + 50 / total) * distances[1 : count + 1])
    inside = distances[gaps[-1] + 1 if len(gaps) else 0]
    return replace(fence, limit=float(max(near, _GAP * inside)))


def _tails(numbers: Floats, frequencies: Floats, most: float, total: float) -> Fence:
    """How far each column's tails would reach once in 100 tables, if they went on as they begin.

    Each step to a third of the rows is longer than the last, by as much as the tail's start is
    heavier than a normal one.
    """
    outer, inner = (most + 0.5) / total, 0.25
    shares, is_even = np.array([outer, inner, 0.5, 1 - inner, 1 - outer]), not np.ptp(frequencies)
    found = []
    for block in row_blocks(numbers.shape[1], 1 + (1 << 18) // len(numbers)):
        cells = np.ascontiguousarray(numbers[:, block].T)
        if is_even:
            cells, seen = np.sort(cells), (~np.isnan(cells)).sum(axis=1, keepdims=True)
            places = (shares * seen * (1 - 1e-12)).astype(int)
        else:
            order = cells.argsort()
            cells = np.take_along_axis(cells, order, 1)
            running = (frequencies[order] * ~np.isnan(cells)).cumsum(axis=1)
            places = np.array([row.searchsorted(shares * row[-1] * (1 - 1e-12)) for row in running])
        found.append(np.take_along_axis(cells, places, 1))
    quantiles = np.vstack(found).T
    centre, span = quantiles[2], quantiles[-1] - quantiles[0]
    steps = np.arange(1, round(np.log(100 * most * numbers.shape[1]) / np.log(3)) + 1)[:, None]

    normal = 1.05 * NormalDist().inv_cdf(outer) / NormalDist().inv_cdf(inner)

    def reach(far: Floats, near: Floats) -> Floats:
        far, near = np.abs(far - centre), np.abs(near - centre)
        growth = (far / np.maximum(normal * near, far / 3 + 1e-300)).clip(1)
        tail = (far - near) / np.log(inner / outer) * (growth ** steps.clip(max=6)).sum(axis=0)
        # A column that is mostly one value shows nothing of its tail.
        is_known = (span > 0) & ((near > 0) | (far == 0))
        return np.where(is_known, far + np.maximum(tail, span), np.inf)

    return Fence(centre, reach(*quantiles[:2]), reach(*quantiles[:2:-1]), np.inf)
