"""Topics by jury: independent fits, then deliberation, then a vote."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterjury.ensemble.deliberation import deliberate
from clusterjury.ensemble.voting import Ballots, agreement, hbgf
from clusterjury.models.bottleneck.annealing import anneal, melting_point, reheat
from clusterjury.models.bottleneck.emphasis import KNOBS, Corpus
from clusterjury.models.bottleneck.merging import cut, merge_by_overlap
from clusterjury.models.bottleneck.moves import Partition, Rows, filled
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import parallel_map, spread_map

KNOBS.update(pen=0.3, top=0.6)


def size_penalty(partition: Partition) -> float:
    """A pull towards larger clusters, against the bottleneck's liking for equal ones."""
    return KNOBS["pen"] * melting_point(partition)


def merged(partition: Partition, k: int, rng: np.random.Generator) -> Partition:
    """Merged down to k by overlap, and tidied."""
    joined = Partition(partition.rows, cut(merge_by_overlap(partition), k)[partition.labels], k)
    rows = partition.rows.penalized(size_penalty(joined))
    return reheat(Partition(rows, joined.labels, k), rng, 3, 0.3)


def pilot(corpus: Corpus, k: int, rng: np.random.Generator) -> tuple[Partition, Floats]:
    """Quick clusters, on rows whose words are weighed by the relevance that those clusters show."""
    labels = anneal(Rows.of(corpus.matrix), k, rng, 8).labels
    relevance = corpus.relevance(labels)
    return Partition(Rows.of(corpus.stressing(relevance).matrix), labels, k), relevance


def juror(corpus: Corpus, k: int, seed: int, member: int) -> tuple[Ints, Floats]:
    """One fit from nothing: its labels, and the relevance of the words in its view.

    It first forms too many clusters, and learns from them which words matter. Half of the jurors
    then start afresh, which suits topics of like size. The others merge their clusters.
    """
    rng = generator(seed, "juror", member)
    fine, relevance = pilot(corpus, max(k, min(2 * k + 4, corpus.n_rows // 4)), rng)
    if member % 2 == 0:
        return anneal(fine.rows, k, rng).labels, relevance
    return merged(reheat(fine, rng, 3), k, rng).labels, relevance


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
    """Only the agreement before deliberation says anything about the data."""
    heard = spread_map(partial(juror, corpus, k, seed), range(size), "hearing jurors")
    before = [labels for labels, _ in heard]
    corpus = corpus.stressing(np.mean([relevance for _, relevance in heard], axis=0))
    matrix = corpus.matrix
    rows = Rows.of(matrix)
    penalty = size_penalty(Partition(rows, before[0], k))
    if not rounds:
        fits = (Partition(rows.penalized(penalty), labels, k) for labels in before)
        return Jury(corpus, before, before, [], max(fits, key=Partition.worth))
    after, columns = deliberate(
        matrix, before, seed, k_columns=k_columns, rounds=rounds, penalty=penalty
    )
    panels = [after, before, after[0::2], after[1::2]]
    KNOBS["last"] = verdicts = parallel_map(
        lambda panel: decide(rows.penalized(penalty), panels[panel], k, derive(seed, panel)),
        range(len(panels)),
    )
    return Jury(corpus, before, after, columns, max(verdicts, key=Partition.worth))


def decide(rows: Rows, labelings: list[Ints], k: int, seed: int, sweeps: int = 10) -> Partition:
    """Vote, then let single rows correct the outcome."""
    rng = generator(seed, "vote")
    labels = filled(hbgf(Ballots.of(labelings, rows.masses), k, seed), k, rng)
    return reheat(Partition(rows, labels, k), rng, sweeps, KNOBS["top"]).settle(rng)
