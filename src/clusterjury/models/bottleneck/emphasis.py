"""How much each word and each document counts when topics are sought."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from clusterjury.data.counts import Counts
from clusterjury.data.text.tokens import frequent, places_of
from clusterjury.models.bottleneck.rows import Rows, row_sums
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.stored import stored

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

    def damped(self, counts: Counts) -> tuple[Rows, Floats]:
        """The used columns before their weights apply, and the mass of each row."""
        source = counts.matrix if counts.stressed is None else counts.stressed
        rows = Rows.of(source).only(self.columns)
        if self.pairs is not None and counts.pairs is not None:
            rows = Rows.of(sparse.hstack([rows.matrix, _tally(counts.pairs, self.pairs)], "csr"))
        if self.is_prose:
            return rows.with_values(np.log1p(rows.values)), np.ones(counts.n_rows)
        relative = rows.masses / np.float32(self.typical_length)
        scales = np.repeat(3 * np.maximum(relative, 1), np.diff(rows.starts))
        return rows.with_values(np.log1p(rows.values / scales)), np.minimum(relative / 2, 1)

    def rows(self, counts: Counts) -> Rows:
        damped, masses = self.damped(counts)
        return damped.weighed(masses, self.weights)

    def rows_and_lengths(self, counts: Counts) -> tuple[Rows, Floats]:
        """Also how many single words of equal weight each row is worth."""
        damped, masses = self.damped(counts)
        words = damped if self.pairs is None else damped.only(np.arange(len(self.columns)))
        repeats = Rows.of(counts.matrix).only(self.columns).values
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
    damped: Rows
    masses: Floats
    boosts: Floats
    """For each used word, a factor that stays whatever is learned."""
    holders: Ints
    """For each used word, how many rows hold it."""

    @classmethod
    def of(cls, counts: Counts) -> Self:
        """At first a word counts less only if it is very common. Rows must have some weight."""
        plain, prose = Rows.of(counts.matrix), counts.vocabulary.prose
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
    def rows(self) -> Rows:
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
