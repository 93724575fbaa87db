"""Fitted topics, as they are saved and as they predict."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from clusterjury.criteria.partitions import best_matching
from clusterjury.data.counts import Counts
from clusterjury.data.dataset import BLOCK
from clusterjury.models.bottleneck.annealing import spaced
from clusterjury.models.bottleneck.emphasis import Emphasis
from clusterjury.models.bottleneck.moves import Partition, Standing
from clusterjury.models.bottleneck.rows import Rows
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map, row_blocks

_BLOCK_CELLS = 400_000
_SHARPNESS = np.geomspace(512, 0.5, 21)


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
    growth: float = 0.5
    """A row of n words counts as at most sharpness x n ** growth independent ones."""

    def __post_init__(self) -> None:
        if len(self.starts) < 2:
            raise ValueError("there is no topic")
        is_whole = self.starts[0] == 0 and self.starts[-1] == len(self.words) == len(self.masses)
        is_known = ((self.words >= 0) & (self.words < len(self.emphasis.weights))).all()
        is_integer = self.starts.dtype.kind == self.words.dtype.kind == "i"
        if not (is_whole and is_known and is_integer and (np.diff(self.starts) >= 0).all()):
            raise ValueError("the topics' words are malformed")

    @classmethod
    def of(cls, emphasis: Emphasis, partition: Partition) -> Self:
        # Summing afresh drops what rounding has left behind of the rows that moved.
        sums = partition.rows.pooled(partition.labels, partition.k)
        return cls(emphasis, **_compressed(sums), penalty=partition.rows.penalty)

    @property
    def k(self) -> int:
        return len(self.starts) - 1

    @property
    def sums(self) -> Floats:
        """[word, topic]"""
        sums = np.zeros((len(self.emphasis.weights), self.k), np.float32)
        sums[self.words, np.repeat(np.arange(self.k), np.diff(self.starts))] = self.masses
        return sums

    def keeping(self, topics: Ints) -> Self:
        return replace(self, **_compressed(self.sums[:, topics]))

    @cached_property
    def _standing(self) -> Standing:
        return Standing.of(self.sums)

    def _gains(self, data: Counts) -> tuple[Floats, Floats]:
        """[topic, row], and how many words of equal weight each row is worth."""

        def block(part: Counts) -> tuple[Floats, Floats]:
            rows, lengths = self.emphasis.rows_and_lengths(part)
            return self._standing.gains(rows.penalized(self.penalty)), lengths

        gains, lengths = map(np.concatenate, zip(*self._in_blocks(block, data), strict=True))
        return gains.T.copy(), lengths

    def _in_blocks(self, task: Callable[[Counts], Any], data: Counts) -> list[Any]:
        data = replace(data, pairs=None) if self.emphasis.pairs is None else data
        size = 1 + min(_BLOCK_CELLS * data.n_rows // (1 + data.matrix.nnz), BLOCK)
        blocks = row_blocks(max(1, data.n_rows), size)
        return parallel_map(lambda rows: task(data.take(rows)), blocks)

    def _chances(self, gains: Floats, lengths: Floats, sharpness: Floats | float) -> Floats:
        """[..., topic, row]. A row with no known word goes by the topics' sizes."""
        scales = np.minimum(lengths, sharpness * lengths**self.growth).astype(np.float32)
        # Smaller chances would be denormal, which is very slow.
        chances = np.exp(np.maximum((gains - gains.max(axis=0)) * scales, -60))
        chances[..., lengths == 0] = self._standing.totals[0, : self.k, None] + 1e-30
        chances /= chances.sum(axis=-2, keepdims=True)
        return chances

    def proba(self, data: Counts) -> Floats:
        return self._chances(*self._gains(data), self.sharpness).T

    def labels(self, data: Counts) -> Ints:
        def block(part: Counts) -> Ints:
            rows, standing = self.emphasis.rows(part), self._standing
            gains = standing.gains(rows.penalized(self.penalty))
            return np.where(rows.masses > 0, gains.argmax(axis=1), standing.totals.argmax())

        return np.concatenate(self._in_blocks(block, data))

    def strangeness(self, data: Counts) -> Floats:
        """Nats a word under the best topic. An unknown word costs as much as the rarest could."""
        gains, lengths = self._gains(replace(data, pairs=None))
        most = np.log(100 * len(self.emphasis.weights))
        cost = np.where(lengths > 0, np.minimum(-gains.max(axis=0) - 1, most), most)
        unknown = data.unknown / np.maximum(data.unknown + data.lengths, 1e-30)
        return unknown * most + (1 - unknown) * cost

    def calibrated(self, data: Counts, opinions: list[Ints]) -> Self:
        """As sure as independent fits are of each other. Words that come in bursts overstate it."""
        rows = spaced(data.n_rows, 40_000 // self.k + 200)
        gains, lengths = self._gains(data.take(rows))
        labels = gains.argmax(axis=0)
        votes = np.array([best_matching(each[rows], labels)[each[rows]] for each in opinions])
        if (votes == labels).all():
            return self
        # A long document that wavers between two topics is no surer for its length.
        flat = replace(self, growth=0.0)
        chances = flat._chances(gains, lengths, _SHARPNESS[:, None, None])
        # A vote for a far topic is a fit gone astray, not evidence of doubt.
        fits = np.log(chances[:, votes[votes >= 0], np.nonzero(votes >= 0)[1]] + 0.02 / self.k)
        return replace(flat, sharpness=float(_SHARPNESS[fits.sum(axis=1, dtype=float).argmax()]))


def _compressed(sums: Floats) -> dict[str, Any]:
    starts, words, masses = Rows.of(sums.T).cells
    return {"starts": starts, "words": words.view(np.int32), "masses": masses}
