"""How much each word and each document counts when topics are sought."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from clusterjury.data.counts import Counts
from clusterjury.models.bottleneck.moves import Matrix, pooled
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored

_TAG_SHARE = 0.25
"""Of a typical document's words, what its tags amount to."""
_IDLE = 0.1
"""A word that tells less than this share of what the usual word does is left out."""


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

    def damped(self, counts: Counts) -> tuple[Matrix, Floats]:
        """The used columns before their weights apply, and the mass of each row."""
        source = counts.matrix if counts.stressed is None else counts.stressed
        matrix = source[:, self.columns].astype(np.float32, copy=False)
        if self.is_prose:
            return matrix.log1p(), np.ones(counts.n_rows)
        relative = matrix.sum(axis=1, dtype=float) / self.typical_length
        scales = np.repeat(3 * np.maximum(relative, 1).astype(np.float32), np.diff(matrix.indptr))
        matrix.data = np.log1p(matrix.data / scales)
        return matrix, np.minimum(relative / 2, 1)

    def weighed(self, damped: Matrix, masses: Floats) -> Matrix:
        values = damped.data * self.weights.astype(np.float32)[damped.indices]
        return with_masses(
            sparse.csr_array((values, damped.indices, damped.indptr), damped.shape), masses
        )


def with_masses(matrix: Matrix, masses: Floats) -> Matrix:
    """Each row scaled to sum to its mass."""
    factors = (masses / np.maximum(matrix.sum(axis=1), 1e-30)).astype(np.float32)
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


@dataclass(frozen=True, eq=False)
class Corpus:
    """Counts made ready for a search."""

    emphasis: Emphasis
    damped: Matrix
    masses: Floats
    boosts: Floats
    """For each used word, a factor that stays whatever is learned."""

    @classmethod
    def of(cls, counts: Counts) -> Self:
        """At first a word counts less only if it is very common. Rows must have some weight."""
        matrix, prose = counts.matrix, counts.vocabulary.prose
        words, holders = np.unique(matrix.indices, return_counts=True)
        # Words of a handful of rows cost memory and tie those rows together, right or wrong.
        is_used = holders >= np.clip(counts.n_rows // 5000, 2, 5)
        if not np.diff(matrix[:, words[is_used]].indptr).all():
            is_used = holders >= (2 if 2 * holders[holders > 1].sum() > matrix.nnz else 1)
        columns = words[is_used]
        length = float(np.median(counts.lengths))
        boosts = np.ones(len(columns), np.float32)
        if prose and prose.tags:
            share = _TAG_SHARE * length / len(prose.tags.columns)
            boosts[columns >= counts.vocabulary.size - prose.n_tags] = max(1.0, share)
        rarity = np.clip(np.log((counts.n_rows + 1) / holders[is_used]), 0.1, 2.5)
        emphasis = Emphasis(columns, (rarity * boosts).astype(np.float32), length, bool(prose))
        damped, masses = emphasis.damped(counts)
        if (
            not prose
        ):  # A prepared matrix has no stop words, and its common terms name broad topics.
            boosts *= holders[is_used] ** 0.15
        return cls(emphasis, damped, masses * counts.weights / counts.weights.mean(), boosts)

    @property
    def n_rows(self) -> int:
        return len(self.masses)

    @property
    def matrix(self) -> Matrix:
        return self.emphasis.weighed(self.damped, self.masses)

    def take(self, rows: Ints) -> Self:
        if len(rows) == self.n_rows:
            return self
        return replace(self, damped=self.damped[rows], masses=self.masses[rows])

    @cached_property
    def _holders(self) -> Ints:
        return np.bincount(self.damped.indices, minlength=self.damped.shape[1])

    def relevance(self, labels: Ints) -> Floats:
        """For each word, the nats that one use of it tells about a row's cluster.

        Each use is judged by the word's other uses, so a word gains nothing from being rare.
        """
        table = pooled(self.damped, labels, int(labels.max()) + 1)
        shares = (table.sum(axis=0) + 1e-9) / table.sum()
        words, clusters = np.nonzero(table)
        holders = self._holders[words]
        portions = table[words, clusters] / table.sum(axis=1)[words]
        others = np.maximum(portions * holders - 1, 0)
        ratios = (others / shares[clusters] + 3) / (holders + 2)
        return np.bincount(words, portions * np.log(ratios), len(table))

    def stressing(self, relevance: Floats) -> Self:
        """With the words weighed by their relevance. This finds stop words in any language."""
        usual = np.maximum(relevance, 0) @ self._holders / self.damped.nnz
        if usual <= 0:
            return self
        excess = np.maximum(relevance / usual - _IDLE, 0)
        if np.mean(self.damped @ excess == 0) > 0.01:  # Rows would be left with nothing.
            excess += 0.003
        weights = np.sqrt(excess) * self.boosts
        return replace(self, emphasis=replace(self.emphasis, weights=weights.astype(np.float32)))
