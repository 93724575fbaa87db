"""How the columns of a table enter a mixture. An encoding is frozen with the model."""

from collections.abc import Iterable
from dataclasses import field, replace
from functools import lru_cache

import numpy as np

from clusterjury.data.schema import Column, Schema
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.stored import stored

SUMMARY_ROWS = 20_000
FINEST = 1e-3  # No column is read more finely than this share of its typical spread.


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


@stored("mixture.events")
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

    @property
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


def tally(table: Table, name: str) -> tuple[Floats, Floats]:
    """A numeric column's distinct values and their weights, from a sample of the rows if many."""
    values, weights = column_of(table, name), table.weights
    seen = np.flatnonzero(~np.isnan(values) & (weights > 0))
    if len(seen) > SUMMARY_ROWS:
        seen = np.random.default_rng(0).choice(seen, SUMMARY_ROWS, replace=False, shuffle=False)
    if not len(seen):
        return np.zeros(1), np.ones(1)
    distinct, place = np.unique(values[seen], return_inverse=True)
    return distinct, np.bincount(place, weights[seen])


def quantiles(values: Floats, weights: Floats, shares: Floats | list[float]) -> Floats:
    """Of ascending values."""
    return np.interp(shares, (np.cumsum(weights) - weights / 2) / weights.sum(), values)


def measure_of(
    name: str, values: Floats, weights: Floats, origin: float = 0.0, bend: float = 0.0
) -> Measure:
    """Standardize a tallied column and find its precision."""
    values = Measure(name, 0.0, 1.0, 0.0, origin, bend).warp(values)
    low, centre, high = quantiles(values, weights, [0.25, 0.5, 0.75])
    span = float(np.abs(values - centre).max()) or 1.0
    scale = span * float(np.average(((values - centre) / span) ** 2, weights=weights)) ** 0.5 or 1.0
    finest = FINEST * min((high - low) / scale or 1.0, 1.0)
    # Where values repeat, the lower quartile of the gaps between them is the rounding step.
    repeats = len(values) > 1 and weights.sum() > 1.2 * len(values)
    step = np.quantile(np.diff(values), 0.25, method="lower") / scale if repeats else 0.0
    return Measure(name, float(centre), scale, float(max(step, finest)), origin, bend)


def plain_feature(table: Table, column: Column) -> Levels | Measure:
    """Levels as they are, and numbers standardized."""
    if column.is_coded:
        return Levels(column.name, max(len(column.levels), 1), column.type == "ordered")
    return measure_of(column.name, *tally(table, column.name))


def spikes(weights: Floats, least: float) -> Bools:
    """Among tallied values, those with `least` weight or more that tower over their neighbours."""
    around = np.pad(weights, 1)
    return (weights >= least) & (weights > 3 * np.maximum(around[:-2], around[2:]))


def guarded_feature(table: Table, column: Column) -> Levels | Measure:
    """As `plain_feature`, but a spike of tied values counts as rounded, so that none can win.

    The step is the span of as many of its neighbours, which leaves the spike no denser than they.
    """
    feature = plain_feature(table, column)
    if isinstance(feature, Levels):
        return feature
    values, weights = tally(table, column.name)
    towering = np.where(spikes(weights, max(5, weights.sum() / 100)), weights, 0)
    if not towering.any() or len(values) < 3:
        return feature
    top = int(towering.argmax())
    nearest = np.argsort(np.abs(values - values[top]), kind="stable")[1:]
    nearest = nearest[: np.searchsorted(np.cumsum(weights[nearest]), weights[top]) + 1]
    step = min(float(np.ptp(values[nearest])) / feature.scale, 1.0)
    return replace(feature, step=step) if step > feature.step else feature


def plain_encoding(table: Table) -> Encoding:
    return Encoding.of(plain_feature(table, column) for column in table.schema.columns)
