"""Levels that the user makes by merging or splitting clusters. No other row changes cluster."""

import numpy as np

from clusterjury.data.dataset import Dataset
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored
from clusterjury.selection.outcome import Level


def _won_by(chances: Floats, winners: Ints) -> Floats:
    """Hold each rival just below the winner, so that a label stays the most probable cluster."""
    own = np.arange(len(winners)), winners
    held = np.minimum(chances, chances[own][:, None] * (1 - 1e-6))
    held[own] = chances[own]
    return held / held.sum(axis=1, keepdims=True)


@stored("merged")
class Merged:
    level: Level
    into: Ints
    """The new number of each of the level's clusters."""

    def __post_init__(self) -> None:
        if self.into.shape != (self.level.k,):
            raise ValueError("a merge does not match its level")

    def proba(self, data: Dataset) -> Floats:
        chances = self.level.proba(data)
        pooled = Level("merged", self, self.into).pool(chances)
        return _won_by(pooled, self.into[chances.argmax(axis=1)])

    def strangeness(self, data: Dataset) -> Floats:
        return self.level.predictor.strangeness(data)


@stored("split")
class Split:
    """The first part keeps the cluster's number, and the others come after all the clusters."""

    level: Level
    cluster: int
    parts: Level

    def __post_init__(self) -> None:
        if not 0 <= self.cluster < self.level.k:
            raise ValueError("a split names a cluster that its level lacks")

    @property
    def numbers(self) -> Ints:
        return np.r_[self.cluster, self.level.k + np.arange(self.parts.k - 1)]

    def proba(self, data: Dataset) -> Floats:
        whole, parts = self.level.proba(data), self.parts.proba(data)
        chances = np.pad(whole, ((0, 0), (0, self.parts.k - 1)))
        chances[:, self.numbers] = whole[:, [self.cluster]] * parts
        before = whole.argmax(axis=1)
        after = np.where(before == self.cluster, self.numbers[parts.argmax(axis=1)], before)
        return _won_by(chances, after)

    def strangeness(self, data: Dataset) -> Floats:
        return self.level.predictor.strangeness(data)
