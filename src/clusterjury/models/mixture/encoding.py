"""How the columns of a table enter a mixture. An encoding is frozen with the model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from clusterjury.data.schema import Column, Schema
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map, row_blocks


@stored("mixture.levels")
class Levels:
    """A category or an ordered answer; or, with `edges`, a number read as the bin it falls in."""

    name: str
    arity: int
    ordered: bool
    edges: Floats | None = None

    def __post_init__(self) -> None:
        if self.arity < 1 or (self.edges is not None and self.edges.shape != (self.arity - 1,)):
            raise ValueError("the levels and their edges disagree")

    def bins(self, values: Floats) -> Ints:
        """The bin of each number, and `arity` for a gap."""
        edges = np.empty(0) if self.edges is None else self.edges
        return np.where(np.isnan(values), self.arity, np.searchsorted(edges, values))


@dataclass(frozen=True, eq=False)
class Events:
    """A Poisson count."""

    name: str


@stored("mixture.measure")
class Measure:
    """A Gaussian column: (warp(x) - centre) / scale, where warp is asinh((x - origin) / bend)."""

    name: str
    centre: float
    scale: float
    step: float
    """The precision to which the column was recorded, in units of `scale`."""
    origin: float = 0.0
    bend: float = 0.0
    """Zero leaves the column as it is."""

    def warp(self, values: Floats) -> Floats:
        return np.arcsinh((values - self.origin) / self.bend) if self.bend else values

    def log_slope(self, values: Floats) -> Floats:
        """The log of the derivative of the whole map, zero at gaps."""
        stretch = np.hypot(values - self.origin, self.bend) if self.bend else 1.0
        return np.where(np.isnan(values), 0.0, -np.log(self.scale * stretch))


@stored("mixture.encoding")
class Encoding:
    coded: tuple[Levels | Events, ...]
    measures: tuple[Measure, ...]
    powers: dict[str, float] = field(default_factory=dict)
    """Exponents on columns' likelihoods, 1 where not given. They need independent columns."""

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.coded] + [each.name for each in self.measures]

    @classmethod
    def of(cls, features: Iterable[Levels | Events | Measure]) -> "Encoding":
        features = list(features)
        return cls(
            tuple(feature for feature in features if not isinstance(feature, Measure)),
            tuple(feature for feature in features if isinstance(feature, Measure)),
        )


@lru_cache(maxsize=8)
def places_in(schema: Schema) -> dict[str, tuple[bool, int]]:
    """For each name, whether the column is coded, and its index among those of its kind."""
    groups = (schema.coded, schema.numeric)
    return {each.name: (each.is_coded, i) for group in groups for i, each in enumerate(group)}


def column_of(table: Table, name: str) -> Floats:
    coded, index = places_in(table.schema)[name]
    return (table.codes if coded else table.numbers)[:, index]


# The distinct values of numeric columns with their weights, and where those lie.

SUMMARY_ROWS = (2_000, 20_000)
SUMMARY_CELLS = 2_000_000  # Sets the rows that are summarized, within that range.


class Tally(NamedTuple):
    values: Floats
    """Ascending."""
    weights: Floats


class Tallies(NamedTuple):
    """Of several columns, each at the start of its own row."""

    values: Floats
    weights: Floats
    lengths: Ints

    def at(self, index: int) -> Tally:
        length = self.lengths[index]
        return Tally(self.values[index, :length], self.weights[index, :length])


class TallySummary(NamedTuple):
    """One entry for each tallied column."""

    lows: Floats
    medians: Floats
    highs: Floats
    """The three quartiles."""
    scales: Floats
    """The root mean square about the median."""
    totals: Floats
    heaviest: Floats
    """The weight of all the values, and of the commonest."""


@kernel
def _condense(values: Floats, weights: Floats, lengths: Ints) -> None:
    """Merge the equal values of each sorted row. A row of gaps becomes one zero."""
    for index in range(len(values)):
        own, masses, length = values[index], weights[index], 0
        for at in range(len(own)):
            if own[at] != own[at]:
                break
            if length and own[at] == own[length - 1]:
                masses[length - 1] += masses[at]
            else:
                own[length], masses[length] = own[at], masses[at]
                length += 1
        if length == 0:
            own[0], masses[0] = 0.0, 1.0
        lengths[index] = max(length, 1)


@helper
def _between(values: Floats, weights: Floats, at: int, beyond: float) -> float:
    """The value at `beyond` more weight than lies below the middle of `values[at]`."""
    if at + 1 == len(values) or beyond <= 0:
        return values[at]
    share = 2 * beyond / (weights[at] + weights[at + 1])
    return values[at] + (share * values[at + 1] - share * values[at])


@kernel
def _find_spreads(tallies: Tallies, out: Floats) -> None:
    for index, length in enumerate(tallies.lengths):
        values, weights = tallies.values[index, :length], tallies.weights[index, :length]
        total = heaviest = 0.0
        for weight in weights:
            total, heaviest = total + weight, max(heaviest, weight)
        at, below = 0, weights[0] / 2
        for quartile in range(3):
            wanted = total * (quartile + 1) / 4
            while at + 1 < length and below + (weights[at] + weights[at + 1]) / 2 <= wanted:
                below += (weights[at] + weights[at + 1]) / 2
                at += 1
            out[quartile, index] = _between(values, weights, at, wanted - below)
        median, square = out[1, index], 0.0
        # Measured in its own span, a column of any size has squares that fit.
        span = max(median - values[0], values[length - 1] - median, 1e-300)
        for at in range(length):
            square += weights[at] * ((values[at] - median) * (1 / span)) ** 2
        out[3, index] = span * math.sqrt(square / total)
        out[4, index], out[5, index] = total, heaviest


def spreads_of(tallies: Tallies) -> TallySummary:
    out = np.empty((len(TallySummary._fields), len(tallies.lengths)))
    _find_spreads(tallies, out)
    return TallySummary(*out)


def _tallied(numbers: Floats, weights: Floats) -> Tallies:
    values = np.array(numbers.T, float, order="C")
    if weights.min() == weights.max():
        values.sort(axis=1)
        masses = np.full(values.shape, weights[0], float)
    else:
        order = values.argsort(axis=1)
        values, masses = np.take_along_axis(values, order, 1), weights.astype(float)[order]
    tallies = Tallies(values, masses, np.empty(len(values), np.int64))
    _condense(*tallies)
    return tallies


class Tallier:
    """Tallies the numeric columns of one table, from a sample of its rows if they are many."""

    def __init__(self, table: Table) -> None:
        self.table, self.weighed = table, np.flatnonzero(table.weights > 0)
        if not len(self.weighed):
            self.weighed = np.arange(table.n_rows)
        fewest, most = SUMMARY_ROWS
        self.most = min(max(SUMMARY_CELLS // max(table.numbers.shape[1], 1), fewest), most)
        rows = self.weighed
        if len(rows) > self.most:
            rows = rows[scattered(len(rows), self.most)]
        self.rows = rows if len(rows) < table.n_rows else slice(None)

    def tallies(self, columns: slice) -> Tallies:
        numbers, weights = self.table.numbers[:, columns], self.table.weights
        sample = numbers[self.rows]
        found = _tallied(sample, np.maximum(weights[self.rows], 1e-300))
        if len(sample) < len(self.weighed):
            # A sample says too little of a column that is mostly gaps, or nearly all one value.
            scant = (np.isnan(sample).mean(axis=0) > 0.5) | (found.lengths == 1)
            for index in np.flatnonzero(scant):
                rows = self.weighed[~np.isnan(numbers[self.weighed, index])]
                if len(rows):
                    values, masses = _tallied(numbers[rows, index, None], weights[rows]).at(0)
                    kept = scattered(len(values), len(sample))
                    found.lengths[index] = len(kept)
                    found.values[index, : len(kept)] = values[kept]
                    found.weights[index, : len(kept)] = masses[kept]
        return found

    def tally(self, index: int) -> Tally:
        return self.tallies(slice(index, index + 1)).at(0)


# Read off a table how each of its columns should enter a mixture.

FINEST = 1e-3  # No column is read more finely than this share of its typical spread.
# Quartile ranges. A scale set by a wild value would leave the rest no digits, or below a floor.
WIDEST, WIDEST_IF_GUARDED = 1e4, 4.0
SPIKE_ROWS, SPIKE_SHARE = 5, 0.01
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
