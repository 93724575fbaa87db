"""Topics from an ensemble: independent fits, deliberation and a vote, at one k or at many."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import NamedTuple, Self

import numpy as np

from clusterjury.criteria.labels import cut
from clusterjury.criteria.partitions import overlaps
from clusterjury.criteria.words import WordCoder
from clusterjury.data.counts import Counts
from clusterjury.ensemble.deliberation import deliberate
from clusterjury.ensemble.voting import Ballots, agreement, hbgf
from clusterjury.models.bottleneck.moves import (
    Partition,
    anneal,
    filled,
    melting_point,
    membership,
    merge_by_loss,
    merge_by_overlap,
    merged_by_loss,
    reheat,
)
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.models.bottleneck.sequential import Outcomes, Starts, restart
from clusterjury.models.bottleneck.topics import Corpus
from clusterjury.models.hierarchies import components_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import padded
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import parallel_map

# A last look at a verdict, in which documents that belong together move as one.
#
# Replies, quotations and reports of one event share rare words. Under single moves each holds the
# others where they are, however badly their subject fits there.

_LEVELS = 2
_RARE = 20
"""The most rows that may hold a word that ties them."""
_WEAKEST_TIE = 0.05
"""As a Bhattacharyya coefficient."""


def review(rows: SparseRows, labels: Ints, k: int, rng: np.random.Generator) -> Partition:
    """Pool the rows into threads, and those again; then improve each level from the top down."""
    return _improved(rows, labels, k, rng, _LEVELS).settle(rng, 4)


def _improved(
    rows: SparseRows, labels: Ints, k: int, rng: np.random.Generator, depth: int
) -> Partition:
    threads = threads_of(rows) if depth else labels
    if depth and 4 * k < threads.max() < 0.95 * rows.n_rows:
        pooled = SparseRows.of(membership(threads).T.tocsr() @ rows.matrix, penalty=rows.penalty)
        start = filled(overlaps(threads, labels).favourites(), k, rng)
        labels = reheat(_improved(pooled, start, k, rng, depth - 1), rng, 8, 0.6).labels[threads]
    return Partition(rows, labels, k)


def threads_of(rows: SparseRows) -> Ints:
    """Join each row to the one that it shares most rare words with."""
    holders = np.bincount(rows.columns, minlength=rows.n_columns)
    rare = rows.weighed(np.ones(rows.n_rows)).only(np.flatnonzero(holders <= _RARE))
    rare = rare.with_values(np.sqrt(rare.values))
    closest = _closest(rare.cells, SparseRows.of(rare.matrix.T).cells)
    return components_of(rows.n_rows, np.arange(rows.n_rows), closest)


@kernel
def _closest(by_row: tuple[Ints, Ints, Floats], by_word: tuple[Ints, Ints, Floats]) -> Ints:
    """For each row, the other with the largest inner product; or itself if that is too small."""
    (starts, words, values), (firsts, holders, held) = by_row, by_word
    closest, ties = np.arange(len(starts) - 1), np.zeros(len(starts) - 1, np.float32)
    for row in range(len(closest)):
        for entry in range(starts[row], starts[row + 1]):
            for cell in range(firsts[words[entry]], firsts[words[entry] + 1]):
                ties[holders[cell]] += values[entry] * held[cell]
        ties[row], strongest = 0, _WEAKEST_TIE
        for entry in range(starts[row], starts[row + 1]):
            for cell in range(firsts[words[entry]], firsts[words[entry] + 1]):
                if ties[holders[cell]] > strongest:
                    closest[row], strongest = holders[cell], ties[holders[cell]]
                ties[holders[cell]] = 0
    return closest


# Topics by jury: independent fits, then deliberation, a vote and appeals.

_WAYS = ("overlap", "loss", "afresh", "afresh", "overlap", "overlap", "afresh", "afresh")
"""Of the jurors, in turn. The first two seldom fail on plain topics, and err in opposite ways:
one keeps large groups whole, and the other evens them out. So their agreement can end a hearing."""
_PAIR_CELLS = 10_000_000
"""Of the [pair of words, cluster] table."""
LEANING, _REHEAT = 0.3, 0.6
"""Shares of the melting point."""


class Procedure(NamedTuple):
    jurors: Starts = Starts(2, 8)
    hearings: int = 1
    """Each further one starts afresh, with the words weighed by the one before."""
    rounds: int = 2
    """Of deliberation. With none, the best juror decides alone."""
    appeals: int = 2
    k_columns: int | None = None


BY_EFFORT = {
    "low": Procedure(Starts(2, 3), appeals=0),
    "normal": Procedure(),
    "high": Procedure(Starts(4, 16), hearings=2, appeals=3),
}


@dataclass(frozen=True, eq=False)
class TopicJury:
    corpus: Corpus
    """With the words weighed as the jurors, on average, found them to matter."""
    before: list[Ints]
    after: list[Ints]
    agreement_before: float
    agreement_after: float
    labels: Ints
    """The decision."""


def convene(counts: Counts, k: int, seed: int, procedure: Procedure) -> TopicJury:
    """Only the agreement before deliberation says anything about the data.

    Where most jurors already agree, the best one decides alone.
    """
    corpus, (before, _, agreed, is_settled) = hear(Corpus.of(counts), k, seed, procedure.jurors)
    if is_settled or not procedure.rounds:
        labels = before[0]
        if agreed < 1:
            labels = best_of(leaning(corpus.rows, labels, k), before, k).labels
        return TopicJury(corpus, before, before, agreed, agreed, labels)
    heard, after = before, before
    for hearing in range(procedure.hearings):
        if hearing:
            corpus = _informed(corpus, after)
            corpus, (heard, *_) = hear(corpus, k, derive(seed, hearing), procedure.jurors)
        rows = leaning(corpus.rows, heard[0], k)
        after = deliberate(rows, heard, seed, procedure.rounds, procedure.k_columns)
    labels = conclude(rows, heard, after, seed, procedure.appeals).labels
    del rows
    corpus = corpus.with_pairs(counts, _PAIR_CELLS // padded(k))
    # Writers reuse their telling words, so in prose the last look can trust rare ones more.
    corpus = _informed(corpus, after, power=1 if corpus.emphasis.is_prose else 0.5)
    labels = review(leaning(corpus.rows, labels, k), labels, k, generator(seed, "review")).labels
    return TopicJury(corpus, before, after, agreed, agreement(after), labels)


def _informed(corpus: Corpus, labelings: list[Ints], power: float = 0.5) -> Corpus:
    return corpus.stressing(np.mean(parallel_map(corpus.relevance, labelings[:4]), axis=0), power)


def conclude(
    rows: SparseRows, before: list[Ints], after: list[Ints], seed: int, appeals: int
) -> Partition:
    """Let a few panels of the jurors vote, and hear appeals against their verdicts."""
    afresh = [labels for labels, way in zip(after, cycle(_WAYS)) if way == "afresh"]
    merged = [labels for labels, way in zip(after, cycle(_WAYS)) if way != "afresh"]
    panels, k = [after, before, merged, afresh or merged], int(before[0].max()) + 1
    verdicts = parallel_map(
        lambda panel: decide(rows, panels[panel], k, derive(seed, panel)), range(len(panels))
    )
    for turn in range(appeals):
        verdicts = appeal(verdicts, before[turn::appeals][:2], derive(seed, "appeal", turn))
    return max(verdicts, key=Partition.worth)


def hear(corpus: Corpus, k: int, seed: int, size: Starts) -> tuple[Corpus, Outcomes]:
    """The corpus with its words weighed by all the jurors, and what they found."""
    heard = restart(partial(juror, corpus, k, seed), size, "hearing jurors")
    return corpus.stressing(np.mean(heard.findings, axis=0)), heard


def juror(corpus: Corpus, k: int, seed: int, member: int) -> tuple[Ints, Floats]:
    """One fit from nothing: its labels, and the relevance of the words in its view.

    It first forms too many clusters, and learns from them which words matter. It then merges those
    clusters, or starts afresh, which suits faint topics of like size.
    """
    rng, way = generator(seed, "juror", member), _WAYS[member % len(_WAYS)]
    fine, relevance = pilot(corpus, max(k, min(2 * k + 4, corpus.n_rows // 4)), rng)
    if way == "afresh":
        return anneal(fine.rows, k, rng).labels, relevance
    reheat(fine, rng, 3)
    pairs = merge_by_overlap(fine, k) if way == "overlap" else merge_by_loss(fine, k)[0]
    labels = cut(pairs, fine.k)[fine.labels]
    merged = Partition(leaning(fine.rows, labels, k), labels, k)
    return reheat(merged, rng, 3, 0.3).labels, relevance


def pilot(corpus: Corpus, k: int, rng: np.random.Generator) -> tuple[Partition, Floats]:
    """Quick clusters, on rows whose words are weighed by the relevance that those clusters show."""
    labels = anneal(corpus.rows, k, rng, 8).labels
    relevance = corpus.relevance(labels)
    return Partition(corpus.stressing(relevance).rows, labels, k), relevance


def leaning(rows: SparseRows, labels: Ints, k: int) -> SparseRows:
    """With a pull towards larger clusters, against the bottleneck's liking for equal ones."""
    return rows.penalized(LEANING * melting_point(Partition(rows, labels, k)))


def best_of(rows: SparseRows, labelings: list[Ints], k: int) -> Partition:
    return max((Partition(rows, labels, k) for labels in labelings), key=Partition.worth)


def decide(
    rows: SparseRows, labelings: list[Ints], k: int, seed: int, sweeps: int = 8
) -> Partition:
    """Vote, then let single rows correct the outcome."""
    rng = generator(seed, "vote")
    labels = filled(hbgf(Ballots.of(labelings, rows.masses), k, seed), k, rng)
    return reheat(Partition(rows, labels, k), rng, sweeps, _REHEAT)


def appeal(verdicts: list[Partition], dissent: list[Ints], seed: int) -> list[Partition]:
    """Cluster afresh the blocs of rows that no opinion parts, and keep the best verdicts.

    A bloc can move where each of its rows alone would be held back by the others.
    """
    rows, k = verdicts[0].rows, verdicts[0].k
    blocs = Ballots.of([verdict.labels for verdict in verdicts] + dissent).place
    pooled = SparseRows.of(membership(blocs).T @ rows.matrix, penalty=rows.penalty)

    def retry(attempt: int) -> Partition:
        rng = generator(seed, attempt)
        labels = max((anneal(pooled, k, rng) for _ in range(3)), key=Partition.worth).labels
        return reheat(Partition(rows, labels[blocs], k), rng, 8, _REHEAT)

    fresh = parallel_map(retry, range(len(verdicts))) if pooled.n_rows > k else []
    return sorted(verdicts + fresh, key=Partition.worth, reverse=True)[: len(verdicts)]


# Topics at many values of k, from a few independent descents.


def finest(corpus: Corpus, coder: WordCoder, most: int, seed: int) -> Ints:
    """Form `most` topics, and merge them while the code gets shorter."""
    rng = generator(seed, "finest")
    partition, _ = pilot(corpus, most, rng)
    rows = reheat(partition, rng, 2).rows
    # The second pass merges the remains of clusters that the first has drained.
    for _ in range(2):
        pairs = merge_by_overlap(partition)
        k = coder.shortest_cut(partition.labels, pairs)
        if k == partition.k:
            break
        labels = cut(pairs[: partition.k - k], partition.k)[partition.labels]
        partition = Partition(leaning(rows, labels, k), labels, k).settle(rng, 4)
    return partition.labels


@dataclass(frozen=True, eq=False)
class Descent:
    """From many topics to two, by merging and then moving rows."""

    rows: SparseRows
    relevance: Floats
    found: dict[int, Ints]
    rng: np.random.Generator

    @classmethod
    def of(cls, corpus: Corpus, ks: Sequence[int], rng: np.random.Generator) -> Self:
        """At each of the ascending `ks`."""
        partition, relevance = pilot(corpus, ks[-1], rng)
        found = {ks[-1]: reheat(partition, rng, 2).labels.astype(np.int64)}
        descent = cls(partition.rows, relevance, found, rng)
        for k in ks[-2::-1]:
            found[k] = descent.labels(k)
        return descent

    def labels(self, k: int) -> Ints:
        finer = min(each for each in self.found if each >= k)
        if finer == k:
            return self.found[k]
        labels = merged_by_loss(Partition(self.rows, self.found[finer], finer), k)
        return reheat(Partition(self.rows, labels, k), self.rng, 2, 0.45).labels.astype(np.int64)
