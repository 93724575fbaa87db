"""How much each word and each document counts when topics are sought."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from clusterjury.data.counts import Counts
from clusterjury.models.bottleneck.rows import Rows, row_sums
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored

_TAG_SHARE = 0.25
"""Of a typical document's words, what its tags amount to."""
_IDLE = 0.1
"""A word that tells less than this share of what the usual word does is left out."""
_LIGHTEST = 1e-4
"""Of the heaviest row's weight. A lighter row would be lost in the rounding of float32 sums."""


@stored("emphasis")
class Emphasis:
    """Turns counts into rows whose mass is at most one."""

    columns: Ints
    """The words that are used, ascending."""
    weights: Floats
    """One for each of them."""
    typical_length: float
    is_prose: bool
    """Writers repeat a word once they have used it, so in prose its first use says the most, and
    every document counts the same. In other counts a few repeats count in full, and a row counts
    by its sum, up to twice the typical one."""

    def __post_init__(self) -> None:
        if self.columns.ndim != 1 or self.columns.shape != self.weights.shape:
            raise ValueError("every word needs one weight")

    def damped(self, counts: Counts) -> tuple[Rows, Floats]:
        """The used columns before their weights apply, and the mass of each row."""
        source = counts.matrix if counts.stressed is None else counts.stressed
        rows = Rows.of(source).only(self.columns)
        if self.is_prose:
            return rows.with_values(np.log1p(rows.values)), np.ones(counts.n_rows)
        relative = rows.masses / np.float32(self.typical_length)
        scales = np.repeat(3 * np.maximum(relative, 1), np.diff(rows.starts))
        return rows.with_values(np.log1p(rows.values / scales)), np.minimum(relative / 2, 1)

    def rows(self, counts: Counts) -> Rows:
        damped, masses = self.damped(counts)
        return damped.weighed(masses, self.weights)

    def rows_and_lengths(self, counts: Counts) -> tuple[Rows, Floats]:
        """Also how many words of equal weight each row is worth."""
        damped, masses = self.damped(counts)
        repeats = Rows.of(counts.matrix).only(self.columns).values
        values = damped.values * self.weights.astype(np.float32).take(damped.columns)
        sums, squares = (row_sums(damped.starts, each) for each in (values, values**2 / repeats))
        return damped.weighed(masses, self.weights), sums**2 / np.maximum(squares, 1e-30)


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
        holders = np.bincount(plain.columns)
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

    @property
    def n_rows(self) -> int:
        return len(self.masses)

    @cached_property
    def rows(self) -> Rows:
        return self.damped.weighed(self.masses, self.emphasis.weights)

    def take(self, rows: Ints) -> Self:
        if len(rows) == self.n_rows:
            return self
        damped = Rows.of(self.damped.matrix[rows])
        holders = np.bincount(damped.columns, minlength=damped.n_columns)
        return replace(self, damped=damped, masses=self.masses[rows], holders=holders)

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

    def stressing(self, relevance: Floats) -> Self:
        """With the words weighed by their relevance. This finds stop words in any language."""
        usual = np.maximum(relevance, 0) @ self.holders / len(self.damped.values)
        if usual <= 0:
            return self

        def under(excess: Floats) -> Self:
            weights = (np.sqrt(excess) * self.boosts).astype(np.float32)
            return replace(self, emphasis=replace(self.emphasis, weights=weights))

        excess = np.maximum(relevance / usual - _IDLE, 0)
        stressed = under(excess)
        is_bare = np.count_nonzero(stressed.rows.masses) < 0.99 * self.n_rows
        return under(excess + 0.003) if is_bare else stressed
