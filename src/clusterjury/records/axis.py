"""One side of a co-clustering."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from clusterjury.data.ids import ABSENT, IdIndex, Ids
from clusterjury.data.sources import open_source
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored, transient


@stored("cocluster_axis")
class Axis:
    """The ids of one side and their clusters, numbered by falling size."""

    name: str
    index: IdIndex
    labels: Ints
    """-1 for an id that has no value."""
    confidence: Floats
    sources: Ints
    """The model's own number for each cluster."""
    ids: Ids | None = transient()
    """In the order of `labels`. A saved model holds only their hashes."""

    def __post_init__(self) -> None:
        if not self.labels.shape == self.confidence.shape == (len(self.index),):
            raise ValueError("the labels of an axis do not match its ids")
        if self.labels.max() >= self.k:
            raise ValueError("the labels of an axis name a cluster that it lacks")

    @property
    def k(self) -> int:
        return len(self.sources)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.labels[self.labels >= 0], minlength=self.k)

    @property
    def order(self) -> Ints:
        """The ids' places, cluster by cluster with the surest first: a matrix reordered."""
        return np.lexsort((-self.confidence, np.where(self.labels < 0, self.k, self.labels)))

    def clusters_of(self, ids: Sequence[Any]) -> Ints:
        """The cluster of each id, or -1 for an unknown one. It works after a reload too."""
        places = self.index.look_up(open_source(ids).frame.to_series())
        return np.where(places == ABSENT, -1, self.labels[places])

    def extended(self, ids: Ids, labels: Ints, confidence: Floats) -> Self:
        return replace(
            self,
            index=self.index.extended(ids),
            labels=np.append(self.labels, labels),
            confidence=np.append(self.confidence, confidence),
            ids=None if self.ids is None else np.append(self.ids, ids),
        )
