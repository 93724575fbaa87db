"""The one resampling engine. A sample is a vector of row weights, so no row is ever copied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from clusterjury.data.dataset import Dataset
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import spread_map

Refit = Callable[[Floats, int], Ints]
"""Fit afresh under new row weights (zero leaves a row out) and a seed, then label every row."""

Scheme = Callable[[np.random.Generator], Sequence[Floats]]
"""Draw the samples of one round."""

Measure = TypeVar("Measure")

_FEWEST_PATTERNS = 30
_CHANCE_TWINS = 0.1
_MOST_UNITS = 5e8  # NumPy draws without replacement from fewer than 1e9.


class Resampled(NamedTuple):
    sample: Floats
    labels: Ints


@dataclass(frozen=True, eq=False)
class Units:
    """What is drawn whole: a row with all its copies, or one observation of a common pattern."""

    weights: Floats
    counts: Ints
    """How many units each row holds."""
    order: Ints | None = None
    """Of the rows. Units are drawn along it, so that their order in the input changes nothing."""

    @classmethod
    def whole(cls, weights: Floats) -> Self:
        return cls(weights, (weights > 0).astype(np.int64))

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """The units of distinct rows. Copies stay together unless chance explains them."""
        if not isinstance(data, Table):
            return cls.whole(data.weights)
        if not _copies_are_coincidences(data):
            return replace(cls.whole(data.weights), order=data.order)
        counts = data.frequencies * min(1.0, _MOST_UNITS / data.frequencies.sum())
        return cls(
            data.weights, np.maximum(counts.round(), 1).astype(np.int64) * (counts > 0), data.order
        )

    @cached_property
    def total(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def _each(self) -> Floats:
        return self.weights if self._one_each else self.weights / np.maximum(self.counts, 1)

    @cached_property
    def _rows(self) -> Ints | None:
        """The row of each unit, unless the units are too many to list."""
        few = self.total <= 4 * len(self.counts)
        return np.repeat(self._order, self.counts[self._order]) if few else None

    @cached_property
    def _order(self) -> Ints:
        return np.arange(len(self.counts)) if self.order is None else self.order

    @cached_property
    def _one_each(self) -> bool:
        return bool(np.all(self.counts == 1))

    def disjoint(self, rng: np.random.Generator, *sizes: int) -> list[Floats]:
        """Samples of so many units each, no two of which share a unit."""
        if self._rows is not None:
            drawn = rng.choice(self._rows, sum(sizes), replace=False)
            return [self._weigh(part) for part in np.split(drawn, np.cumsum(sizes)[:-1])]
        left, samples = self.counts, []
        for size in sizes:
            taken = np.empty_like(left)
            taken[self._order] = rng.multivariate_hypergeometric(left[self._order], size)
            left = left - taken
            samples.append(taken * self._each)
        return samples

    def halves(self, rng: np.random.Generator, most: int | None = None) -> list[Floats]:
        """Two disjoint halves, or two samples of `most` units if that is smaller."""
        if most is not None and most < self.total // 2:
            return self.disjoint(rng, most, most)
        return self.disjoint(rng, self.total - self.total // 2, self.total // 2)

    def bootstrap(self, rng: np.random.Generator) -> list[Floats]:
        """One sample of full size, drawn with replacement."""
        if self._rows is not None:
            drawn = rng.integers(self.total, size=self.total)
            return [self._weigh(self._rows[drawn])]
        return [rng.multinomial(self.total, self.counts / self.total) * self._each]

    def independent_size(self, sample: Floats) -> float:
        """How many independent observations a sample is worth (Kish), copies counting as one."""
        squares = float(sample @ self._each)
        return min(float(sample.sum()) ** 2 / squares, float(sample.sum())) if squares else 0.0

    def _weigh(self, rows: Ints) -> Floats:
        return np.bincount(rows, self._each[rows], len(self.counts))


def _copies_are_coincidences(table: Table) -> bool:
    """Whether the table is so coarse that separate observations give equal rows anyway.

    Holding a common answer pattern out of a sample would then distort the population.
    """
    frequencies = table.frequencies
    if frequencies.max() < 2:
        return False
    if frequencies.sum() ** 2 / (frequencies @ frequencies) < _FEWEST_PATTERNS:
        return True
    twins = float(table.n_rows)
    for column in (*table.codes.T, *table.numbers.T):
        shares = np.bincount(np.unique(column, return_inverse=True)[1], frequencies)
        twins *= float(shares @ shares) / frequencies.sum() ** 2
        if twins < _CHANCE_TWINS:
            return False
    return True


def resample(
    refit: Refit, scheme: Scheme, measure: Callable[..., Measure], rounds: int | range, seed: int
) -> list[Measure]:
    """For each round: draw its samples, refit on each, and call `measure` on the outcomes."""

    def play(turn: int) -> Measure:
        samples = enumerate(scheme(generator(seed, "resample", turn)))
        return measure(
            *(Resampled(s, refit(s, derive(seed, "refit", turn, i))) for i, s in samples)
        )

    return spread_map(play, rounds if isinstance(rounds, range) else range(rounds), "resampling")
