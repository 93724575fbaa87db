"""Let candidates vote on each row, for an outcome that suits them better than any one of them."""

from typing import NamedTuple

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel

SWEEPS = 2


@kernel
def _move_rows(
    ballots: Ints, weights: Floats, price: float, shared: Floats, sizes: Floats, labels: Ints
) -> None:
    """Move each point to the cluster that gains most from it. None shrinks to under a half."""
    gains, floors = np.zeros(len(sizes)), sizes / 2
    for turn in range(SWEEPS * len(labels)):
        point = turn % len(labels)
        own = best = labels[point]
        if sizes[own] - 1 < floors[own]:
            continue
        sizes[own] -= 1
        for cluster in range(len(sizes)):
            gains[cluster] = -price * sizes[cluster]
        for voter in range(len(weights)):
            shared[ballots[point, voter], own] -= 1
            for cluster in range(len(sizes)):
                gains[cluster] += weights[voter] * shared[ballots[point, voter], cluster]
        for cluster in range(len(sizes)):
            best = cluster if gains[cluster] > gains[best] + 1e-9 else best
        for voter in range(len(weights)):
            shared[ballots[point, voter], best] += 1
        labels[point] = best
        sizes[best] += 1


class Voters(NamedTuple):
    ballots: Ints
    """[point, voter]: its cluster, among the stacked clusters of all voters."""
    starts: Ints
    support: Floats

    @classmethod
    def of(cls, labelings: list[Ints], support: Floats) -> "Voters":
        starts = np.cumsum([0, *(labels.max() + 1 for labels in labelings)])
        ballots = np.ascontiguousarray(np.array(labelings).T + starts[:-1], np.int64)
        return cls(ballots, starts, support / support.sum())

    def _shared(self, labels: Ints) -> Floats:
        k = int(labels.max()) + 1
        cells = np.bincount((self.ballots * k + labels[:, None]).ravel(), None, self.starts[-1] * k)
        return cells.reshape(-1, k).astype(float)

    def _rand(self, shared: Floats) -> tuple[Floats, Floats, Floats]:
        """By voter: the adjusted Rand index, its denominator, and the voter's share of pairs."""
        n, theirs = len(self.ballots), shared.sum(axis=1)
        sizes = shared[: self.starts[1]].sum(axis=0)
        both = np.add.reduceat(np.sum(shared * (shared - 1), axis=1), self.starts[:-1])
        other = np.add.reduceat(theirs * (theirs - 1), self.starts[:-1]) / (n * (n - 1))
        own = sizes @ (sizes - 1) / (n * (n - 1))
        room = (own + other) / 2 - own * other + 1e-12
        return (both / (n * (n - 1)) - own * other) / room, room, other

    def agreement(self, labels: Ints) -> float:
        """The mean adjusted Rand index with the voters, by their support."""
        return float(self.support @ self._rand(self._shared(labels))[0])

    def stays(self, labels: Ints) -> Floats:
        """For each point, the support of the voters in which its cluster's best match holds it."""
        shared = self._shared(labels)
        jaccard = shared / (np.add.outer(shared.sum(axis=1), np.bincount(labels)) - shared + 1e-9)
        ends = zip(self.starts, self.starts[1:], strict=False)
        matches = np.array([start + jaccard[start:end].argmax(axis=0) for start, end in ends])
        is_mutual = jaccard.argmax(axis=1)[matches] == np.arange(matches.shape[1])
        return (self.ballots == np.where(is_mutual, matches, -1).T[labels]) @ self.support

    def improve(self, labels: Ints) -> Ints:
        """Climb on `agreement`, which is nearly linear in the pairs kept together."""
        shared, moved = self._shared(labels), labels.astype(np.int64)
        rand, room, other = self._rand(shared)
        weights = self.support / room
        price = float(weights @ (other + rand * (0.5 - other)))
        _move_rows(self.ballots, weights, price, shared, np.bincount(labels).astype(float), moved)
        return moved if self.support @ self._rand(shared)[0] > self.support @ rand else labels
