"""Find the handful of rows that lie far from all others: no small cluster, and no long tail."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from clusterjury.data.table import MISSING, Table
from clusterjury.runtime.arrays import Bools, Floats
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import row_blocks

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
