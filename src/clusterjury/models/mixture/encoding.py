"""How the columns of a table enter a mixture. An encoding is frozen with the model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from clusterjury.data.schema import Schema
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored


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
