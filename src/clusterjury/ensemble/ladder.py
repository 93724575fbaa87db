"""Topics at many values of k, from a few independent descents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterjury.criteria.labels import cut
from clusterjury.criteria.words import WordCoder
from clusterjury.ensemble.jury import leaning, pilot
from clusterjury.models.bottleneck.annealing import reheat
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.merging import merge_by_overlap, merged_by_loss
from clusterjury.models.bottleneck.moves import Partition
from clusterjury.models.bottleneck.rows import Rows
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator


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

    rows: Rows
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
