"""Fitted topics, as they are saved and as they predict."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from clusterjury.criteria.partitions import best_matching
from clusterjury.data.counts import Counts
from clusterjury.models.bottleneck.annealing import spaced
from clusterjury.models.bottleneck.emphasis import Emphasis
from clusterjury.models.bottleneck.moves import Partition, Rows, Standing, membership
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map, row_blocks


@stored("topics")
class Topics:
    """A row goes to the topic that it would add most information to."""

    emphasis: Emphasis
    starts: Ints
    words: Ints
    masses: Floats
    """With `starts` and `words`, the compressed rows of [topic, word that the emphasis uses]."""
    penalty: float
    sharpness: float = 1e6
    """A row of n words counts as at most sharpness x sqrt(n) independent ones."""

    def __post_init__(self) -> None:
        if len(self.starts) < 2:
            raise ValueError("there is no topic")
        self.sums.check_format()

    @classmethod
    def of(cls, emphasis: Emphasis, partition: Partition) -> Self:
        # Summing afresh drops what rounding has left behind of the rows that moved.
        sums = sparse.csr_array(membership(partition.labels).T @ partition.rows.matrix)
        return cls(emphasis, sums.indptr, sums.indices, sums.data, partition.rows.penalty)

    @property
    def k(self) -> int:
        return len(self.starts) - 1

    @property
    def sums(self) -> sparse.csr_array:
        shape = self.k, len(self.emphasis.columns)
        return sparse.csr_array((self.masses, self.words, self.starts), shape)

    def keeping(self, topics: Ints) -> Self:
        sums = self.sums[topics]
        return replace(self, starts=sums.indptr, words=sums.indices, masses=sums.data)

    @cached_property
    def _standing(self) -> Standing:
        return Standing.of(self.sums.T)

    def _gains(self, data: Counts) -> tuple[Floats, Floats]:
        """[row, topic], and how many words of equal weight each row is worth."""
        matrix = self.emphasis.weighed(*self.emphasis.damped(data))
        rows = Rows.of(matrix, penalty=self.penalty)
        gains = self._standing.gains(rows)
        repeats = data.matrix[:, self.emphasis.columns].data
        squares = sparse.csr_array(
            (matrix.data**2 / repeats, matrix.indices, matrix.indptr), matrix.shape
        )
        return gains, rows.masses**2 / np.maximum(squares.sum(axis=1), 1e-30)

    def _logits(self, gains: Floats, lengths: Floats, sharpness: float) -> Floats:
        scales = np.minimum(lengths, sharpness * np.sqrt(lengths))
        logits = gains - gains.max(axis=1, keepdims=True)
        logits *= scales[:, None].astype(np.float32)
        logits[lengths == 0] = np.log(self._standing.totals[0, : self.k] + 1e-30)
        return logits

    def proba(self, data: Counts) -> Floats:
        return softmax(self._logits(*self._gains(data), self.sharpness), axis=1)

    def labels(self, data: Counts) -> Ints:
        def block(rows: slice) -> Ints:
            gains, lengths = self._gains(data.take(rows))
            return np.where(lengths > 0, gains.argmax(axis=1), self._standing.totals.argmax())

        return np.concatenate(parallel_map(block, row_blocks(data.n_rows, 8192)))

    def strangeness(self, data: Counts) -> Floats:
        """Nats a word under the best topic. An unknown word costs as much as the rarest could."""
        gains, lengths = self._gains(data)
        most = np.log(100 * len(self.emphasis.columns))
        cost = np.where(lengths > 0, np.minimum(-gains.max(axis=1) - 1, most), most)
        unknown = data.unknown / np.maximum(data.unknown + data.lengths, 1e-30)
        return unknown * most + (1 - unknown) * cost

    def calibrated(self, data: Counts, opinions: list[Ints]) -> Self:
        """As sure as independent fits are of each other. Words that come in bursts overstate it."""
        rows = spaced(data.n_rows, 100_000 // self.k + 200)
        gains, lengths = self._gains(data.take(rows))
        labels = gains.argmax(axis=1)
        votes = np.zeros(gains.shape)
        for opinion in opinions:
            matched = best_matching(opinion[rows], labels)[opinion[rows]]
            np.add.at(votes, (np.flatnonzero(matched >= 0), matched[matched >= 0]), 1)

        def fit(sharpness: float) -> float:
            # A vote for a far topic is a fit gone astray, not evidence of doubt.
            chances = softmax(self._logits(gains, lengths, sharpness), axis=1)
            return float(np.sum(votes * np.log(chances + 0.02 / self.k)))

        return replace(self, sharpness=max(np.geomspace(64, 0.25, 17).tolist(), key=fit))
