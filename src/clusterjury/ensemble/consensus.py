"""One answer, or a few different ones, from labelings that were made anywhere."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clusterjury.criteria.labels import ranks_by_size
from clusterjury.criteria.partitions import likeness
from clusterjury.data.counts import Counts
from clusterjury.data.table import Table
from clusterjury.ensemble.deliberation import deliberate
from clusterjury.ensemble.jury import leaning
from clusterjury.ensemble.tables import deliberate_on_table
from clusterjury.ensemble.voting import VOTES, Ballots, agreement
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.moves import membership
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.tasks import parallel_map


@dataclass(frozen=True, eq=False)
class Answer:
    labels: Ints
    """Numbered by falling size."""
    confidence: Floats
    method: str
    agreement_before: float
    agreement_after: float | None

    def spread(self, given: Ints, rows: Ints) -> "Answer":
        """From `rows` to all of the [labeling, row] array. The rest go by the votes alone."""
        marks, labels = membership(*given), np.full(given.shape[1], -1)
        labels[rows] = self.labels
        shared = (marks.T @ membership(labels)).toarray()
        others = np.flatnonzero(labels < 0)
        votes = marks[others] @ (shared / np.maximum(shared.sum(axis=1, keepdims=True), 1))
        labels[others] = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
        confidence = np.zeros(len(labels))
        confidence[rows] = self.confidence
        confidence[others] = votes.max(axis=1) / np.maximum(votes.sum(axis=1), 1e-30)
        return replace(self, labels=labels, confidence=confidence)


def answer(
    labelings: Sequence[Ints],
    weights: Floats,
    data: Table | Counts | None,
    ks: Sequence[int] | None,
    methods: Sequence[str],
    seed: int,
) -> Answer:
    """Deliberate if there is data, then vote. Labels have no gaps, and -1 abstains."""
    # A vote before deliberation is only a guide, so one method is enough.
    labels, method = vote(labelings, weights, ks, methods if data is None else methods[:1], seed)
    after = None
    if data is not None and labels.max() > 0:
        if isinstance(data, Table):
            after = deliberate_on_table(data, labelings, labels)
        else:
            after = _deliberate_on_counts(data, labelings, labels, seed)
        labels, method = vote(after, weights, ks or [int(labels.max()) + 1], methods, seed)
    labels = ranks_by_size(labels, weights)[labels]
    return Answer(
        labels,
        support(labelings, weights, labels),
        method,
        agreement(labelings, weights),
        None if after is None else agreement(after, weights),
    )


def vote(
    labelings: Sequence[Ints],
    weights: Floats,
    ks: Sequence[int] | None,
    methods: Sequence[str],
    seed: int,
) -> tuple[Ints, str]:
    """Of the methods and the values of k, the outcome that is most like the labelings."""
    ballots = Ballots.of(labelings, weights)
    first, kinds = ballots.first, [labels[ballots.first] for labels in labelings]

    def best(options: list[tuple[str, int]]) -> tuple[Ints, str, int]:
        found = parallel_map(lambda each: VOTES[each[0]](ballots, each[1], seed), options)
        if len(options) == 1:
            return found[0], *options[0]
        scores = [sum(likeness(x[first], each, ballots.weights) for each in kinds) for x in found]
        # A method that returns fewer clusters than were asked for has not done the job.
        place = max(
            range(len(found)), key=lambda i: (found[i].max() + 1 == options[i][1], scores[i])
        )
        return found[place], *options[place]

    ks = sorted({min(k, len(ballots.weights)) for k in ks or _plausible_ks(labelings)})
    ks = [ks[place] for place in np.unique(np.linspace(0, len(ks) - 1, 24).round().astype(int))]
    k = best([(methods[0], k) for k in ks])[2] if len(ks) > 1 else ks[0]
    return best([(method, k) for method in methods])[:2]


def support(labelings: Sequence[Ints], weights: Floats, labels: Ints) -> Floats:
    """For each row, the share of the labelings that back its label.

    A cluster backs the label that most of its rows have in full, and the others in proportion.
    """
    marks = membership(*labelings)
    shared = (marks.T @ (membership(labels) * weights[:, None])).toarray()
    backing = shared / np.maximum(shared.max(axis=1, keepdims=True), 1e-30)
    rows, clusters = marks.nonzero()
    totals = np.bincount(rows, backing[clusters, labels[rows]], len(labels))
    return totals / np.maximum(np.diff(marks.indptr), 1)


def _plausible_ks(labelings: Sequence[Ints]) -> Sequence[int]:
    """The k that most labelings share, or else any up to their largest."""
    sizes = Counter(int(labels.max()) + 1 for labels in labelings)
    ((commonest, count),) = sizes.most_common(1)
    return [commonest] if 2 * count > len(labelings) else range(2, max(sizes) + 1)


def _deliberate_on_counts(
    counts: Counts, labelings: Sequence[Ints], vote: Ints, seed: int
) -> list[Ints]:
    corpus = Corpus.of(counts)
    corpus = corpus.stressing(np.mean([corpus.relevance(each) for each in labelings], axis=0))
    return deliberate(leaning(corpus.rows, vote, int(vote.max()) + 1), labelings, seed)
