"""How many bits the clusters save on rows that their model has not seen."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.data.dataset import Dataset
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map

Coder = Callable[[Any, Any], Callable[[Ints], Floats]]
"""Given training rows and test rows: from labels of the first to the bits of each of the second.

It fits a model within each cluster, and codes a test row by the mixture of those models.
"""


class Part(NamedTuple):
    """The rows of a sample, with their weights and labels."""

    rows: Ints
    weights: Floats
    labels: Ints

    @classmethod
    def of(cls, sample: Floats, labels: Ints) -> "Part":
        rows = np.flatnonzero(sample > 0)
        return cls(rows, sample[rows], without_gaps(labels[rows]))

    def thinned(self, most: int) -> "Part":
        kept = scattered(len(self.rows), most)
        return Part(self.rows[kept], self.weights[kept], without_gaps(self.labels[kept]))


@stored("held_out")
class HeldOut:
    bits: float
    """Per row, under a model fitted within each cluster."""
    single_bits: float
    """Per row, under the same kind of model fitted to one population."""
    error: float
    """The standard error of the gain over test rows. It is a guide, not a bound."""

    @property
    def gain(self) -> float:
        return self.single_bits - self.bits


def rows_of(data: Dataset, sample: Floats) -> Any:
    """The rows that a sample holds, under its weights."""
    drawn = np.flatnonzero(sample > 0)
    return data.take(drawn).reweighted(sample[drawn])


def held_out(data: Dataset, coder: Coder, first: Part, second: Part, size: float) -> HeldOut:
    """Two disjoint parts, worth `size` observations in all, are coded by each other's model."""
    sides = [data.take(part.rows).reweighted(part.weights) for part in (first, second)]

    def code(side: int) -> Floats:
        labels, test = (first, second)[side].labels, sides[1 - side]
        bits = coder(sides[side], test)
        single = bits(np.zeros_like(labels))
        return np.stack([bits(labels) if labels.any() else single, single, test.weights])

    clustered, single, weights = np.hstack(parallel_map(code, range(2)))
    gains = single - clustered
    variance = np.average((gains - np.average(gains, weights=weights)) ** 2, weights=weights)
    return HeldOut(
        bits=float(np.average(clustered, weights=weights)),
        single_bits=float(np.average(single, weights=weights)),
        error=float(np.sqrt(variance / max(1.0, size))),
    )
