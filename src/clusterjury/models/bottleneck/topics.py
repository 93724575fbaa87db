"""Fitted topics, as they are saved and as they predict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from clusterjury.criteria.partitions import best_matching
from clusterjury.data.counts import Counts
from clusterjury.data.dataset import BLOCK
from clusterjury.data.text.tokens import frequent, places_of
from clusterjury.models.bottleneck.moves import Partition, Standing, spaced
from clusterjury.models.bottleneck.rows import SparseRows, row_sums
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map, row_blocks

# How much each word and each document counts when topics are sought.

_TAG_SHARE = 0.25
"""Of a typical document's words, what its tags amount to."""
_IDLE = 0.1
"""A word that tells less than this share of what the usual word does is left out."""
_FEWEST_HOLDERS = 3
"""Of a pair of words."""
_LIGHTEST = 1e-4
"""Of the heaviest row's weight. A lighter row would be lost in the rounding of float32 sums."""


@stored("emphasis")
class Emphasis:
    """Turns counts into rows whose mass is at most one."""

    columns: Ints
    """The words that are used, ascending."""
    weights: Floats
    """One for each of them, and then for each of the `pairs`."""
    typical_length: float
    is_prose: bool
    """Writers repeat a word once they have used it, so in prose its first use says the most, and
    every document counts the same. In other counts a few repeats count in full, and a row counts
    by its sum, up to twice the typical one."""
    pairs: Ints | None = None
    """The hashes of the pairs of neighbouring words that are used too, ascending."""

    def __post_init__(self) -> None:
        n_pairs = 0 if self.pairs is None else len(self.pairs)
        if self.columns.ndim != 1 or self.weights.shape != (len(self.columns) + n_pairs,):
            raise ValueError("every word needs one weight")
        for listed in (self.columns, self.columns if self.pairs is None else self.pairs):
            if listed.dtype.kind != "i" or (np.diff(listed, prepend=-1) <= 0).any():
                raise ValueError("the words and their pairs must be whole numbers that ascend")

    def damped(self, counts: Counts) -> tuple[SparseRows, Floats]:
        """The used columns before their weights apply, and the mass of each row."""
        source = counts.matrix if counts.stressed is None else counts.stressed
        rows = SparseRows.of(source).only(self.columns)
        if self.pairs is not None and counts.pairs is not None:
            rows = SparseRows.of(
                sparse.hstack([rows.matrix, _tally(counts.pairs, self.pairs)], "csr")
            )
        if self.is_prose:
            return rows.with_values(np.log1p(rows.values)), np.ones(counts.n_rows)
        relative = rows.masses / np.float32(self.typical_length)
        scales = np.repeat(3 * np.maximum(relative, 1), np.diff(rows.starts))
        return rows.with_values(np.log1p(rows.values / scales)), np.minimum(relative / 2, 1)

    def rows(self, counts: Counts) -> SparseRows:
        damped, masses = self.damped(counts)
        return damped.weighed(masses, self.weights)

    def rows_and_lengths(self, counts: Counts) -> tuple[SparseRows, Floats]:
        """Also how many single words of equal weight each row is worth."""
        damped, masses = self.damped(counts)
        words = damped if self.pairs is None else damped.only(np.arange(len(self.columns)))
        repeats = SparseRows.of(counts.matrix).only(self.columns).values
        values = words.values * self.weights.astype(np.float32).take(words.columns)
        sums, squares = (row_sums(words.starts, each) for each in (values, values**2 / repeats))
        rows = damped.weighed(masses, self.weights)
        return rows, np.maximum(sums**2 / np.maximum(squares, 1e-30), rows.masses > 0)


def _tally(pairs: Matrix, wanted: Ints) -> Matrix:
    """[row, wanted pair]"""
    places = places_of(pairs.indices.astype(np.int32, copy=False), wanted)
    is_wanted = places >= 0
    starts = np.searchsorted(np.flatnonzero(is_wanted), pairs.indptr)
    cells = pairs.data[is_wanted] * np.float32(0.5), places[is_wanted], starts.astype(np.int32)
    # Two transpositions sort the cells of each row in linear time.
    matrix = sparse.csr_array(cells, (pairs.shape[0], len(wanted))).tocsc()
    matrix.sum_duplicates()
    return matrix.tocsr()


@dataclass(frozen=True, eq=False)
class Corpus:
    """Counts made ready for a search."""

    emphasis: Emphasis
    damped: SparseRows
    masses: Floats
    boosts: Floats
    """For each used word, a factor that stays whatever is learned."""
    holders: Ints
    """For each used word, how many rows hold it."""

    @classmethod
    def of(cls, counts: Counts) -> Self:
        """At first a word counts less only if it is very common. Rows must have some weight."""
        plain, prose = SparseRows.of(counts.matrix), counts.vocabulary.prose
        # A canned answer may share no word with another, and is a topic all the same.
        copies = np.log2((counts.weights / np.median(counts.weights)).clip(2)).astype(int)
        holders = np.bincount(plain.columns, copies.repeat(np.diff(plain.starts))).astype(int)
        # Words of a handful of rows cost memory and tie those rows together, right or wrong.
        columns = np.flatnonzero(holders >= min(max(counts.n_rows // 5000, 2), 5))
        if not len(columns) or not plain.only(columns).masses.all():
            is_shared = 2 * holders[holders > 1].sum() > len(plain.values)
            columns = np.flatnonzero(holders >= (2 if is_shared else 1))
        holders, length = holders[columns], float(np.median(plain.masses))
        boosts = np.ones(len(columns), np.float32)
        if prose and prose.tags:
            share = _TAG_SHARE * length / len(prose.tags.columns)
            boosts[columns >= counts.vocabulary.size - prose.n_tags] = max(1.0, share)
        rarity = np.clip(np.log((counts.n_rows + 1) / holders), 0.1, 2.5)
        emphasis = Emphasis(columns, (rarity * boosts).astype(np.float32), length, bool(prose))
        damped, masses = emphasis.damped(counts)
        if not prose:
            # A prepared matrix has no stop words, and its common terms name broad topics.
            boosts *= holders**0.15
        weights = np.maximum(counts.weights, _LIGHTEST * counts.weights.max())
        return cls(emphasis, damped, masses * weights / weights.mean(), boosts, holders)

    def with_pairs(self, counts: Counts, most: int) -> Self:
        """With the commonest pairs of words as further columns, which have no weight yet."""
        if counts.pairs is None:
            return self
        seen, _ = frequent(counts.pairs.indices, _FEWEST_HOLDERS)
        holders = np.bincount(_tally(counts.pairs, seen).indices, minlength=len(seen))
        best = np.sort(np.argsort(-holders, kind="stable")[:most])
        best = best[holders[best] >= _FEWEST_HOLDERS]
        weights = np.pad(self.emphasis.weights, (0, len(best)))
        emphasis = replace(self.emphasis, weights=weights, pairs=seen[best])
        boosts = np.pad(self.boosts, (0, len(best)), constant_values=1)
        holders = np.append(self.holders, holders[best])
        return type(self)(emphasis, emphasis.damped(counts)[0], self.masses, boosts, holders)

    @property
    def n_rows(self) -> int:
        return len(self.masses)

    @cached_property
    def rows(self) -> SparseRows:
        return self.damped.weighed(self.masses, self.emphasis.weights)

    def relevance(self, labels: Ints) -> Floats:
        """For each word, the nats that one use of it tells about a row's cluster.

        Each use is judged by the word's other uses, so a word gains nothing from being rare.
        """
        k = int(labels.max()) + 1
        table = self.damped.pooled(labels, k).ravel()
        cells = np.flatnonzero(table > 0)
        (words, clusters), sums = np.divmod(cells, k), table[cells]
        shares = (np.bincount(clusters, sums, k) + 1e-9) / sums.sum()
        holders, portions = self.holders[words], sums / np.bincount(words, sums)[words]
        others = np.maximum(portions * holders - 1, 0)
        ratios = (others / shares[clusters] + 3) / (holders + 2)
        return np.bincount(words, portions * np.log(ratios), len(self.holders))

    def stressing(self, relevance: Floats, power: float = 0.5) -> "Corpus":
        """With the words weighed by their relevance. This finds stop words in any language."""
        usual = np.maximum(relevance, 0) @ self.holders / len(self.damped.values)
        if usual <= 0:
            return self

        def under(excess: Floats) -> "Corpus":
            weights = (excess**power * self.boosts).astype(np.float32)
            return replace(self, emphasis=replace(self.emphasis, weights=weights))

        excess = np.maximum(relevance / usual - _IDLE, 0)
        stressed = under(excess)
        is_bare = np.count_nonzero(stressed.rows.masses) < 0.99 * self.n_rows
        return under(excess + 0.05 ** (1 / power)) if is_bare else stressed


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
    starts, words, masses = SparseRows.of(sums.T).cells
    return {"starts": starts, "words": words.view(np.int32), "masses": masses}
