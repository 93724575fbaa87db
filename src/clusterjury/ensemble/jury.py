"""Topics by jury: independent fits, then deliberation, a vote and appeals."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterjury.ensemble.deliberation import deliberate
from clusterjury.ensemble.voting import Ballots, agreement, hbgf
from clusterjury.models.bottleneck.annealing import anneal, melting_point, reheat
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.merging import cut, merge_by_overlap
from clusterjury.models.bottleneck.moves import Partition, Rows, filled, membership
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import parallel_map, spread_map

_APPEALS = 2
_LEANING, _REHEAT = 0.3, 0.6
"""Shares of the melting point."""


@dataclass(frozen=True, eq=False)
class Jury:
    corpus: Corpus
    """With the words weighed as the jurors, on average, found them to matter."""
    before: list[Ints]
    after: list[Ints]
    columns: list[Ints]
    """Each juror's clusters of the used words."""
    partition: Partition
    """The decision."""

    @property
    def agreement_before(self) -> float:
        return agreement(self.before)

    @property
    def agreement_after(self) -> float:
        return agreement(self.after)


def convene(
    corpus: Corpus,
    k: int,
    seed: int,
    size: int = 8,
    *,
    rounds: int = 2,
    k_columns: int | None = None,
) -> Jury:
    """Only the agreement before deliberation says anything about the data.

    With no rounds, the best juror decides alone.
    """
    corpus, before = hear(corpus, k, seed, range(size))
    rows = leaning(Rows.of(corpus.matrix), before[0], k)
    if not rounds:
        return Jury(corpus, before, before, [], best_of(rows, before, k))
    after, columns = deliberate(
        rows.matrix, before, seed, k_columns=k_columns, rounds=rounds, penalty=rows.penalty
    )
    return Jury(corpus, before, after, columns, conclude(rows, before, after, k, seed))


def conclude(rows: Rows, before: list[Ints], after: list[Ints], k: int, seed: int) -> Partition:
    """Let a few panels of the jurors vote, and hear appeals against their verdicts."""
    panels = [after, before, after[0::2], after[1::2]]
    verdicts = parallel_map(
        lambda panel: decide(rows, panels[panel], k, derive(seed, panel)), range(len(panels))
    )
    for turn in range(_APPEALS):
        verdicts = appeal(verdicts, before[2 * turn :][:2], derive(seed, "appeal", turn))
    return verdicts[0]


def hear(corpus: Corpus, k: int, seed: int, members: range) -> tuple[Corpus, list[Ints]]:
    """The corpus with its words weighed by all the jurors, and each one's labels."""
    heard = spread_map(partial(juror, corpus, k, seed), members, "hearing jurors")
    relevance = np.mean([relevance for _, relevance in heard], axis=0)
    return corpus.stressing(relevance), [labels for labels, _ in heard]


def juror(corpus: Corpus, k: int, seed: int, member: int) -> tuple[Ints, Floats]:
    """One fit from nothing: its labels, and the relevance of the words in its view.

    It first forms too many clusters, and learns from them which words matter. Half of the jurors
    then start afresh, which suits topics of like size. The others merge their clusters.
    """
    rng = generator(seed, "juror", member)
    fine, relevance = pilot(corpus, max(k, min(2 * k + 4, corpus.n_rows // 4)), rng)
    if member % 2 == 0:
        return anneal(fine.rows, k, rng).labels, relevance
    labels = cut(merge_by_overlap(reheat(fine, rng, 3)), k)[fine.labels]
    return reheat(
        Partition(leaning(fine.rows, labels, k), labels, k), rng, 3, 0.3
    ).labels, relevance


def pilot(corpus: Corpus, k: int, rng: np.random.Generator) -> tuple[Partition, Floats]:
    """Quick clusters, on rows whose words are weighed by the relevance that those clusters show."""
    labels = anneal(Rows.of(corpus.matrix), k, rng, 8).labels
    relevance = corpus.relevance(labels)
    return Partition(Rows.of(corpus.stressing(relevance).matrix), labels, k), relevance


def leaning(rows: Rows, labels: Ints, k: int) -> Rows:
    """With a pull towards larger clusters, against the bottleneck's liking for equal ones."""
    return rows.penalized(_LEANING * melting_point(Partition(rows, labels, k)))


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
