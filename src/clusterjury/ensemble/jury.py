"""Topics by jury: independent fits, then deliberation, a vote and appeals."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterjury.data.counts import Counts
from clusterjury.ensemble.deliberation import deliberate
from clusterjury.ensemble.review import review
from clusterjury.ensemble.voting import Ballots, agreement, hbgf
from clusterjury.models.bottleneck.annealing import anneal, melting_point, reheat
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.merging import cut, merge_by_overlap
from clusterjury.models.bottleneck.moves import Partition, filled, membership
from clusterjury.models.bottleneck.restarts import Outcomes, Starts, restart
from clusterjury.models.bottleneck.rows import Rows
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import padded
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import parallel_map

JURORS = Starts(2, 8)
_APPEALS = 2
_PAIR_CELLS = 10_000_000
"""Of the [pair of words, cluster] table."""
LEANING, _REHEAT = 0.3, 0.6
"""Shares of the melting point."""


@dataclass(frozen=True, eq=False)
class Jury:
    corpus: Corpus
    """With the words weighed as the jurors, on average, found them to matter."""
    before: list[Ints]
    after: list[Ints]
    agreement_before: float
    agreement_after: float
    labels: Ints
    """The decision."""


def convene(
    counts: Counts,
    k: int,
    seed: int,
    size: Starts = JURORS,
    *,
    rounds: int = 2,
    k_columns: int | None = None,
) -> Jury:
    """Only the agreement before deliberation says anything about the data.

    Where most jurors already agree, or there are no rounds, the best one decides alone.
    """
    corpus, (before, _, agreed, is_settled) = hear(Corpus.of(counts), k, seed, size)
    rows = leaning(corpus.rows, before[0], k)
    if is_settled or not rounds:
        return Jury(corpus, before, before, agreed, agreed, best_of(rows, before, k).labels)
    after = deliberate(
        rows.matrix, before, seed, k_columns=k_columns, rounds=rounds, penalty=rows.penalty
    )
    labels = conclude(rows, before, after, k, seed).labels
    del rows
    corpus, labels = reconsider(
        corpus.with_pairs(counts, _PAIR_CELLS // padded(k)), before, labels, seed
    )
    return Jury(corpus, before, after, agreed, agreement(after), labels)


def conclude(rows: Rows, before: list[Ints], after: list[Ints], k: int, seed: int) -> Partition:
    """Let a few panels of the jurors vote, and hear appeals against their verdicts."""
    merged, afresh = (
        [x for m, x in enumerate(after) if _merges(m) == way] for way in (True, False)
    )
    panels = [after, before, merged, afresh or merged]
    verdicts = parallel_map(
        lambda panel: decide(rows, panels[panel], k, derive(seed, panel)), range(len(panels))
    )
    for turn in range(_APPEALS):
        verdicts = appeal(verdicts, before[turn::2][:2], derive(seed, "appeal", turn))
    return verdicts[0]


def reconsider(corpus: Corpus, before: list[Ints], labels: Ints, seed: int) -> tuple[Corpus, Ints]:
    """Review a verdict, with the words weighed more sharply than a cold start could bear."""
    k = int(labels.max()) + 1
    corpus = corpus.stressing(np.mean(parallel_map(corpus.relevance, before[:4]), axis=0), power=1)
    rows = leaning(corpus.rows, labels, k)
    return corpus, review(rows, labels, k, generator(seed, "review")).labels


def hear(corpus: Corpus, k: int, seed: int, size: Starts) -> tuple[Corpus, Outcomes]:
    """The corpus with its words weighed by all the jurors, and what they found."""
    heard = restart(partial(juror, corpus, k, seed), size, "hearing jurors")
    return corpus.stressing(np.mean(heard.findings, axis=0)), heard


def juror(corpus: Corpus, k: int, seed: int, member: int) -> tuple[Ints, Floats]:
    """One fit from nothing: its labels, and the relevance of the words in its view.

    It first forms too many clusters, and learns from them which words matter. Half of the jurors
    then merge those clusters. The others start afresh, which suits topics of like size.
    """
    rng = generator(seed, "juror", member)
    fine, relevance = pilot(corpus, max(k, min(2 * k + 4, corpus.n_rows // 4)), rng)
    if not _merges(member):
        return anneal(fine.rows, k, rng).labels, relevance
    labels = cut(merge_by_overlap(reheat(fine, rng, 3), k), fine.k)[fine.labels]
    merged = Partition(leaning(fine.rows, labels, k), labels, k)
    return reheat(merged, rng, 3, 0.3).labels, relevance


def _merges(member: int) -> bool:
    """The first two do, as merging fails least often where the topics are plain."""
    return member % 4 < 2


def pilot(corpus: Corpus, k: int, rng: np.random.Generator) -> tuple[Partition, Floats]:
    """Quick clusters, on rows whose words are weighed by the relevance that those clusters show."""
    labels = anneal(corpus.rows, k, rng, 8).labels
    relevance = corpus.relevance(labels)
    return Partition(corpus.stressing(relevance).rows, labels, k), relevance


def leaning(rows: Rows, labels: Ints, k: int) -> Rows:
    """With a pull towards larger clusters, against the bottleneck's liking for equal ones."""
    return rows.penalized(LEANING * melting_point(Partition(rows, labels, k)))


def best_of(rows: Rows, labelings: list[Ints], k: int) -> Partition:
    return max((Partition(rows, labels, k) for labels in labelings), key=Partition.worth)


def decide(rows: Rows, labelings: list[Ints], k: int, seed: int, sweeps: int = 8) -> Partition:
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
    pooled = Rows.of(membership(blocs).T @ rows.matrix, penalty=rows.penalty)

    def retry(attempt: int) -> Partition:
        rng = generator(seed, attempt)
        labels = max((anneal(pooled, k, rng) for _ in range(3)), key=Partition.worth).labels
        return reheat(Partition(rows, labels[blocs], k), rng, 8, _REHEAT)

    fresh = parallel_map(retry, range(len(verdicts))) if pooled.n_rows > k else []
    return sorted(verdicts + fresh, key=Partition.worth, reverse=True)[: len(verdicts)]
