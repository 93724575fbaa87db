"""Topics at many values of k, from a few independent descents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterjury.criteria.labels import cut
from clusterjury.criteria.words import WordCoder
from clusterjury.ensemble.jury import best_of, leaning, pilot
from clusterjury.ensemble.voting import agreement
from clusterjury.models.bottleneck.annealing import reheat
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.merging import merge_by_overlap, merged_by_loss
from clusterjury.models.bottleneck.moves import Partition
from clusterjury.models.bottleneck.restarts import Starts, restart
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map


@dataclass(frozen=True, eq=False)
class Rung:
    k: int
    labels: Ints
    """The best of the opinions."""
    opinions: list[Ints]
    agreement: float
    information: float
    """Nats that a row's topic tells about one of its words, with the row itself left out."""


def descend(
    corpus: Corpus, ks: Sequence[int], seed: int, size: Starts, likely: int
) -> tuple[Corpus, list[Rung]]:
    """A rung for each of the ascending `ks`, and the corpus with its words weighed.

    The descents end early if they agree at the `likely` k.
    """
    descents = restart(partial(_descent, corpus, ks, likely, seed), size, "trying each k").findings
    corpus = corpus.stressing(np.mean([relevance for _, relevance in descents], axis=0))
    rows = corpus.rows
    alone = Partition(rows, np.zeros(rows.n_rows), 1).gains()[:, 0]

    def rung(k: int) -> Rung:
        opinions = [found[k] for found, _ in descents]
        best = best_of(rows, opinions, k)
        best.settle(generator(seed, "rung", k), 2)
        gains = best.gains()[np.arange(rows.n_rows), best.labels] - alone
        information = float(np.average(gains, weights=rows.masses))
        return Rung(k, best.labels, opinions, agreement(opinions), information)

    return corpus, parallel_map(rung, ks)


def _descent(
    corpus: Corpus, ks: Sequence[int], likely: int, seed: int, member: int
) -> tuple[Ints, tuple[dict[int, Ints], Floats]]:
    rng = generator(seed, "descent", member)
    partition, relevance = pilot(corpus, ks[-1], rng)
    found = {ks[-1]: reheat(partition, rng, 2).labels}
    for k in ks[-2::-1]:
        partition = Partition(partition.rows, merged_by_loss(partition, k), k)
        found[k] = reheat(partition, rng, 2, 0.45).labels
    return found[likely], (found, relevance)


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
