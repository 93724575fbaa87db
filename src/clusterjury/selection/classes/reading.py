"""Decide how each column enters the mixture, so that its mere shape cannot pass for clusters."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import xlogy

from clusterjury.data.schema import Column
from clusterjury.data.table import Table
from clusterjury.models.mixture.encoding import Encoding, Levels, Measure, column_of, places_in
from clusterjury.models.mixture.features import levels_of, measure_of, spikes
from clusterjury.models.mixture.tallies import Tallier, Tallies, Tally, spreads_of
from clusterjury.runtime.arrays import Bools, Floats, Ints

BINS = 8
STRAY_ROWS = 2  # At either end of a column. More may be a small cluster.
SHIFTS = (0.003, 0.02, 0.1, 0.5, 2.0)  # Of a logarithm's zero from the data, in quartile ranges.


def _heavy(weights: Floats) -> Bools:
    """The values, such as a zero or a cap, that hold more rows than any bell curve would give."""
    total = weights.sum()
    return spikes(weights, max(8, 0.04 * total)) | (weights >= max(8, 0.2 * total))


def _binned(name: str, values: Floats, weights: Floats, heavy: Bools) -> Levels:
    """A bin for each spike, and bins of equal weight for the rest."""
    rest = np.cumsum(np.where(heavy, 0, weights))
    n_bins = int(np.clip(rest[-1] // 20, 2, BINS))
    band = np.ceil(rest / (rest[-1] or 1) * n_bins - 1e-9)
    apart = (np.diff(band) > 0) | heavy[1:] | heavy[:-1]
    edges = (values[1:] / 2 + values[:-1] / 2)[apart]
    return Levels(name, len(edges) + 1, True, edges)


def _tally(table: Table, name: str) -> Tally:
    return Tallier(table).tally(places_in(table.schema)[name][1])


def _warps(tally: Tally) -> list[tuple[float, float]]:
    """Origins and bends that straighten a long right tail, a long left one, or both."""
    values, ((low,), (centre,), (high,), *_) = tally.values, spreads_of(Tallies.of_one(tally))
    spread = (high - low) or (values[-1] - values[0]) or 1.0
    right = [(values[0] - shift * spread, shift * spread / 4) for shift in SHIFTS]
    left = [(values[-1] + shift * spread, shift * spread / 4) for shift in SHIFTS]
    return [*right, *left, (centre, spread / 3), (centre, spread)]


def straightened(table: Table, name: str, labels: Ints) -> Measure:
    """The warp under which the column is closest to one Gaussian for each label."""
    tally = _tally(table, name)
    column = column_of(table, name)
    seen = ~np.isnan(column)
    values, weights, labels = column[seen], table.weights[seen], labels[seen]
    plain = measure_of(name, tally)
    sizes = np.maximum(np.bincount(labels, weights), 1e-9)

    def cost(origin: float, bend: float) -> float:
        warp = Measure(name, 0.0, 1.0, 0.0, origin, bend)
        warped, slopes = warp.warp(values), warp.log_slope(values)
        residuals = warped - (np.bincount(labels, weights * warped) / sizes)[labels]
        rounding = np.exp(2 * (slopes + np.log(plain.step) + np.log(plain.scale))) / 12
        scatter = np.bincount(labels, weights * (residuals**2 + rounding))
        variances = (scatter + 2 * scatter.sum() / sizes.sum()) / (sizes + 2)
        naming = np.log(sizes.sum() + 1) + np.log(2 * len(SHIFTS) + 2) if bend else 0.0
        return float(xlogy(sizes, variances).sum() / 2 - weights @ slopes + naming)

    if len(tally.values) < 3:
        return plain
    best = min([(0.0, 0.0), *_warps(tally)], key=lambda warp: cost(*warp))
    return measure_of(name, tally, float(best[0]), float(best[1]))


def _feature(table: Table, column: Column) -> Levels | Measure:
    if column.is_coded:
        return levels_of(column)
    values, weights = _tally(table, column.name)
    heavy = _heavy(weights)
    if heavy.any() or len(values) == 1:
        return _binned(column.name, values, weights, heavy)
    return straightened(table, column.name, np.zeros(table.n_rows, np.int64))


def _content(table: Table, column: Column) -> list[int]:
    """A key that depends on neither the column's place, nor its unit, nor its levels' names."""
    head = column_of(table, column.name)[:200]
    return np.unique(head, return_inverse=True)[1].tolist()


def reading_of(table: Table) -> Encoding:
    """Numbers with spikes become ordered bins, and skewed ones are straightened."""
    columns = sorted(table.schema.columns, key=partial(_content, table))
    return Encoding.of(_feature(table, column) for column in columns)


def without_strays(table: Table) -> Table:
    """With gaps for the odd values that lie a whole range beyond the rest of their column.

    They would get a component to themselves, or set the scale for every other row.
    """
    numbers, tallier = table.numbers, Tallier(table)
    for index in range(numbers.shape[1]):
        values, weights = tallier.tally(index)
        below, above = np.cumsum(weights), np.cumsum(weights[::-1])[::-1]
        rest = values[(below > STRAY_ROWS) & (above > STRAY_ROWS)]
        if len(rest) > 1 and weights.sum() >= 10 * STRAY_ROWS:
            span, cells = rest[-1] - rest[0], table.numbers[:, index]
            strays = (cells < rest[0] - span) | (cells > rest[-1] + span)
            if strays.any():
                numbers = numbers.copy() if numbers is table.numbers else numbers
                numbers[strays, index] = np.nan
    return table if numbers is table.numbers else replace(table, numbers=numbers)
