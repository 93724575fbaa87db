"""Represent, propose, score and decide: from a table to the support for each of its clusterings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.seeds import generator
from clusterjury.selection import judge
from clusterjury.selection.pool import MOST_K, Pool, Proposal, Series
from clusterjury.selection.request import Request
from clusterjury.selection.sample import Sample, draw_sample
from clusterjury.selection.scores import Scores, score
from clusterjury.selection.table_scores import table_scores
from clusterjury.selection.views import View, views_of

# Let candidates vote on each row, for an outcome that suits them better than any one of them.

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


SAMPLE_ROWS = (2000, 5000)
"""A fifth of the rows, within these limits. The most are taken where neighbours are cheap to find,
and among many columns, which tend to hold many clusters."""
MANY_COLUMNS = 100
FEWEST_POINTS = 12
RIGHT_K = 0.1
VOTERS = 48
VALLEY = 5
"""Clusters are separated if at each border the density falls to under one part in this."""


def sample_of(
    table: Table, request: Request, weights: Floats | None = None, most: int = 0
) -> Sample:
    fewest, size = SAMPLE_ROWS
    if 3 < len(table.schema.columns) <= MANY_COLUMNS:
        size = int(np.clip(table.n_rows // 5, fewest, size))
    size = round(size * {"low": 0.4, "normal": 1, "high": 3}[request.effort])
    return draw_sample(table, most or size, generator(request.seed, "sample"), weights)


class Outcome(NamedTuple):
    """What the jury settles on at one k."""

    labels: Ints
    """Of the sample's points."""
    leader: int
    """The candidate that the vote started from."""
    voters: Voters
    peers: Voters
    """The best-supported candidates at this k."""
    support: Floats
    """Each candidate's, once k is settled."""


@dataclass(frozen=True, eq=False)
class Jury:
    pool: Pool
    proposals: list[Proposal]

    @classmethod
    def of(cls, table: Table, request: Request, pairwise: Floats | None = None) -> Self:
        pool = Pool(views_of(sample_of(table, request), request, pairwise), request)
        return cls(pool, pool.propose())

    @cached_property
    def ks(self) -> Ints:
        return np.array([each.k for each in self.proposals], int)

    @property
    def sample(self) -> Sample:
        return self.pool.views[0].sample

    @property
    def can_judge(self) -> bool:
        return len(self.sample.rows) >= FEWEST_POINTS and bool(self.proposals)

    def series_of(self, candidate: int) -> Series:
        return self.pool.series[self.proposals[candidate].series]

    def view_of(self, candidate: int) -> View:
        return self.pool.views[self.series_of(candidate).view]

    @cached_property
    def _scored(self) -> tuple[Scores, Floats]:
        return score(self.pool, self.proposals)

    @property
    def scores(self) -> Scores:
        return self._scored[0]

    @cached_property
    def case(self) -> judge.Case:
        """All that the judge is told."""
        series = np.array([each.series for each in self.proposals])
        own = [self.pool.series[each] for each in series]
        kinds = np.array([(each.method, self.pool.views[each.view].name) for each in own], object)
        return judge.Case(self.scores, series, kinds, table_scores(self.pool), self._scored[1])

    @cached_property
    def ruling(self) -> judge.Ruling:
        return judge.rule(self.case)

    @cached_property
    def plain(self) -> Floats:
        """Marks the k-means candidates of the view that gives every column its own unit."""
        names = [view.name for view in self.pool.views]
        place = names.index("unskewed") if "unskewed" in names else 0
        own = (self.pool.series[each.series] for each in self.proposals)
        return np.array([(each.method, each.view) == ("kmeans", place) for each in own], float)

    @cached_property
    def expected(self) -> Floats:
        """Each candidate's mean adjusted Rand index with the pool, by its support.

        The index hardly notices a splinter, so the support for its k counts a little too.
        """
        support = self.ruling.support
        return self.case.rand @ support + RIGHT_K * np.bincount(self.ks, support)[self.ks]

    @cached_property
    def consensus(self) -> Floats:
        """The agreement that k is chosen by. Under "none" only plain segmentations have any."""
        if self.ruling.chance_of_clusters < 0.5:
            return self.plain * self.scores["agreement at k"]
        return self.case.rand @ self.ruling.support

    def finer(self) -> "Jury":
        """With k up to the hundreds, if the favourite is near the most that were tried."""
        is_cut_short = self.can_judge and self.ks[self.expected.argmax()] >= 0.8 * MOST_K
        pool = replace(self.pool, limit=4 * MOST_K)
        return Jury(pool, pool.propose()) if is_cut_short and pool.most > 1.3 * MOST_K else self

    def widened(self, ks: list[int]) -> "Jury":
        """With every series at these ks too."""
        wanted = [k for k in ks if k not in self.pool.common_ks]
        known = {each[:2]: each for each in (*self.pool.propose(wanted), *self.proposals)}
        return (
            self
            if len(known) == len(self.proposals)
            else Jury(self.pool, [known[each] for each in sorted(known)])
        )

    def vote(self, eligible: Floats, chance: float, others: float = 1.0) -> Outcome:
        """Among the eligible candidates, which have one k.

        They have one share of the voice, and the whole pool has `others` shares.
        As far as there may be no clusters, the support goes to a plain segmentation.
        """
        at_k = (self.ruling.support + 1e-30) * eligible
        support = (at_k / at_k.sum() + self.ruling.support * others) / (1 + others)
        support = chance * support + (1 - chance) * self.plain * eligible
        support /= support.sum()
        leader = int(np.where(eligible, self.case.rand @ support, -np.inf).argmax())
        voters, peers = self._voters(support), self._voters(support * eligible)
        return Outcome(
            voters.improve(self.proposals[leader].labels), leader, voters, peers, support
        )

    def _voters(self, support: Floats) -> Voters:
        top = np.argsort(-support, kind="stable")[:VOTERS]
        top = top[support[top] > 0.01 * support.max()]
        return Voters.of([self.proposals[each].labels for each in top], support[top])

    def agreement(self, labels: Ints, rows: Ints, weights: Floats) -> float:
        """The mean adjusted Rand index of someone's labels with the supported pool.

        `rows` places each label in the table. Where copies of a row differ, a point draws one.
        """
        order, own = np.argsort(rows, kind="stable"), self.sample.rows
        totals = np.r_[0, np.cumsum(weights[order])]
        low, high = (totals[np.searchsorted(rows[order], own + step)] for step in (0, 1))
        draws = generator(self.pool.request.seed, "copies").uniform(low, high)
        drawn = order[np.searchsorted(totals[1:-1], draws, "right")]
        return self._voters(self.ruling.support).agreement(without_gaps(labels[drawn]))

    def is_separated(self, candidate: int) -> bool:
        return bool(self.scores["least gap"][candidate] > np.log(VALLEY))
