"""Read off a table how each of its columns should enter a mixture."""

import numpy as np

from clusterjury.data.schema import Column
from clusterjury.data.table import Table
from clusterjury.models.mixture.encoding import Encoding, Levels, Measure
from clusterjury.models.mixture.tallies import Tallier, Tallies, Tally, spreads_of
from clusterjury.runtime.arrays import Bools, Floats
from clusterjury.runtime.tasks import parallel_map, row_blocks

FINEST = 1e-3  # No column is read more finely than this share of its typical spread.
# Quartile ranges. A scale set by a wild value would leave the rest no digits, or below a floor.
WIDEST, WIDEST_IF_GUARDED = 1e4, 4.0
SPIKE_ROWS, SPIKE_SHARE = 5, 0.01
COMMON_SHARE = 0.003
CELLS_AT_ONCE = 100_000


def levels_of(column: Column) -> Levels:
    return Levels(column.name, max(len(column.levels), 1), column.type == "ordered")


def spikes(weights: Floats, least: float) -> Bools:
    """Among tallied values, those with `least` weight or more that tower over their neighbours."""
    around = np.concatenate(([0], weights, [0]))
    return (weights >= least) & (weights > 3 * np.maximum(around[:-2], around[2:]))


def _rounding_step(values: Floats) -> float:
    """Where values repeat, it is the lower quartile of the gaps between them."""
    quartile = (len(values) - 2) // 4
    return float(np.partition(values[1:] - values[:-1], quartile)[quartile])


def _spike_step(tally: Tally) -> float:
    """The span of as many neighbours as the highest spike holds, which is no denser than they."""
    values, weights = tally
    towering = np.where(spikes(weights, max(SPIKE_ROWS, SPIKE_SHARE * weights.sum())), weights, 0)
    if not towering.any() or len(values) < 3:
        return 0.0
    top = int(towering.argmax())
    nearest = np.argsort(np.abs(values - values[top]), kind="stable")[1:]
    nearest = nearest[: np.searchsorted(np.cumsum(weights[nearest]), weights[top]) + 1]
    return float(np.ptp(values[nearest]))


def _standards(tallies: Tallies, *, guarded: bool = False) -> list[list[float]]:
    """The columns' centres, scales, and precisions in units of those scales."""
    lows, centres, highs, scales, totals, heaviest = spreads_of(tallies)
    widest = WIDEST_IF_GUARDED if guarded else WIDEST
    ranges = np.where(highs > lows, highs - lows, np.inf)
    scales = np.where(scales > 0, np.minimum(scales / widest, ranges) * widest, 1.0)
    scales = np.maximum(scales, 1e-308)  # The reciprocal of a smaller one would overflow.
    steps = FINEST * np.minimum(ranges, scales) / scales
    repeats = (tallies.lengths > 1) & (totals > 1.2 * tallies.lengths)
    for index in np.flatnonzero(repeats).tolist():
        steps[index] = max(steps[index], _rounding_step(tallies.at(index).values) / scales[index])
    for index in np.flatnonzero(guarded & (heaviest >= SPIKE_ROWS)).tolist():
        steps[index] = max(steps[index], min(_spike_step(tallies.at(index)) / scales[index], 1.0))
    return [centres.tolist(), scales.tolist(), steps.tolist()]


def measure_of(name: str, tally: Tally, origin: float = 0.0, bend: float = 0.0) -> Measure:
    """Standardize a tallied column under a warp, and find its precision."""
    warped = Measure(name, 0.0, 1.0, 0.0, origin, bend).warp(tally.values)
    (centre,), (scale,), (step,) = _standards(Tallies.of_one(Tally(warped, tally.weights)))
    common = tally.weights >= max(SPIKE_ROWS, COMMON_SHARE * tally.weights.sum())
    if bend and common.any() and len(warped) > 1:
        # A warp pulls small counts apart, and a component must not win by sitting on one of them.
        gaps = np.diff(warped, prepend=-np.inf, append=np.inf)
        step = max(step, min(float(np.minimum(gaps[:-1], gaps[1:])[common].max()) / scale, 1.0))
    return Measure(name, centre, scale, step, origin, bend)


def plain_encoding(table: Table, *, guarded: bool = False) -> Encoding:
    """Levels as they are, and numbers standardized.

    If `guarded`, a spike of tied values counts as rounded, so that no component can win on it,
    and wild values have little say in the scale.
    """
    tallier, names = Tallier(table), [column.name for column in table.schema.numeric]

    def measures(columns: slice) -> list[Measure]:
        standards = _standards(tallier.tallies(columns), guarded=guarded)
        return list(map(Measure, names[columns], *standards))

    at_once = max(CELLS_AT_ONCE // max(min(table.n_rows, tallier.most), 1), 8)
    blocks = parallel_map(measures, row_blocks(len(names), at_once))
    coded = tuple(map(levels_of, table.schema.coded))
    return Encoding(coded, tuple(measure for block in blocks for measure in block))
