"""What every search returns, whatever the kind of data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from clusterjury.data.dataset import BLOCK, Dataset
from clusterjury.evidence.resampling import Refit
from clusterjury.models.predictor import OnePopulation, Predictor
from clusterjury.runtime.arrays import Bools, Floats, Ints, for_kernel
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.stored import stored, transient
from clusterjury.runtime.tasks import row_blocks

# From the chances of components to each row's cluster, in one pass.


class Choices(NamedTuple):
    labels: Ints
    confidence: Floats
    tied: Bools
    """Where another cluster is as likely, so that the one with the lower number won."""


def choose(chances: Floats, groups: Ints) -> Choices:
    """`groups` holds the cluster of each column of the [row, component] `chances`."""
    if chances.shape[1:] != groups.shape or groups.min() < 0:
        raise ValueError("the groups do not match the components")
    found = Choices(*(np.empty(len(chances), kind) for kind in (np.int64, np.float32, bool)))
    _choose(for_kernel(chances), groups.astype(np.int64), np.zeros(groups.max() + 1), *found)
    return found


@kernel
def _choose(
    chances: Floats, groups: Ints, pooled: Floats, labels: Ints, confidence: Floats, tied: Bools
) -> None:
    for row in range(len(chances)):
        for component in range(len(groups)):
            pooled[groups[component]] += chances[row, component]
        best, most, second, total = 0, -1.0, -1.0, 0.0
        for cluster in range(len(pooled)):
            chance, pooled[cluster] = pooled[cluster], 0.0
            best = cluster if chance > most else best
            second = max(second, min(chance, most))
            most, total = max(most, chance), total + chance
        labels[row], confidence[row], tied[row] = best, most / total, second == most


Verdict = Literal["separated", "overlapping", "none", "too_little_data"]


@stored("candidate")
class Candidate:
    """One method at one k, with the figures that it was judged by."""

    method: str
    k: int
    code_length: float | None = None
    """Bits."""
    scores: dict[str, float] = field(default_factory=dict)
    chosen: bool = False
    note: str = ""
    """Why it won, lost or failed."""


@stored("level")
class Level:
    """One clustering on offer. A cluster is a set of the predictor's components."""

    method: str
    predictor: Predictor
    groups: Ints
    """The cluster of each component, from 0 without gaps."""
    refit: Refit | None = transient()

    def __post_init__(self) -> None:
        if self.groups.dtype.kind not in "iu" or self.k != len(np.unique(self.groups)):
            raise ValueError("a level's clusters must be numbered from 0 without gaps")

    @classmethod
    def one_population(cls) -> Self:
        return cls("none", OnePopulation(), np.zeros(1, np.int64))

    @property
    def k(self) -> int:
        return int(self.groups.max()) + 1

    def without_refit(self) -> Self:
        """A refit holds the rows."""
        return replace(self, refit=None)

    def pool(self, chances: Floats) -> Floats:
        """From the predictor's [row, component] chances to [row, cluster]."""
        order = np.argsort(self.groups, kind="stable")
        pooled = chances[:, order].astype(float, copy=False)
        if self.k < len(order):
            starts = np.searchsorted(self.groups[order], np.arange(self.k))
            pooled = np.add.reduceat(pooled, starts, axis=1)
        return pooled / pooled.sum(axis=1, keepdims=True)

    def proba(self, data: object) -> Floats:
        """[row, cluster]. A row's label is always its most probable cluster."""
        return self.pool(self.predictor.proba(data))

    def labels(self, data: Dataset) -> Ints:
        """Each row's most probable cluster, found a block at a time."""
        labels = np.empty(data.n_rows, np.intp)
        for rows in row_blocks(data.n_rows, BLOCK):
            block = data if data.n_rows <= BLOCK else data.take(rows)
            labels[rows] = choose(self.predictor.proba(block), self.groups).labels
        return labels


class Offer(NamedTuple):
    """What a search can still give without searching again. Each is made when first asked for."""

    ks: tuple[int, ...]
    """The levels that it recommends."""
    level: Callable[[int], Level]
    """At any k, or as near as the rows allow."""
    alternatives: Callable[[], tuple[Level, ...]] = tuple
    agreement: Callable[[Ints, Ints, Floats], float] | None = None
    """Of labels, given their rows and weights, with the clusterings that the jury supports."""


@dataclass(frozen=True)
class Selection:
    levels: tuple[Level, ...]
    """At most one for each k, ascending. Each of their clusters wins at least one row."""
    k: int
    """The headline level."""
    verdict: Verdict
    """About the data: it can be "none" where the user asked for several clusters."""
    reason: str
    """Why this verdict and this k, in a sentence or two."""
    candidates: tuple[Candidate, ...]
    notes: tuple[str, ...] = ()
    chance_of_clusters: float | None = None
    segments_k: int = 0
    """Under "none", the level that is the best plain segmentation."""
    offer: "Offer | None" = None

    @property
    def headline(self) -> Level:
        return next(level for level in self.levels if level.k == self.k)

    def with_all_levels(self) -> "Selection":
        levels = {level.k: level for level in self.levels}
        for k in self.offer.ks if self.offer else ():
            if self.offer and k not in levels:
                levels.setdefault((level := self.offer.level(k)).k, level)
        return replace(self, levels=tuple(levels[k] for k in sorted(levels)))


# Levels that the user makes by merging or splitting clusters. No other row changes cluster.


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
