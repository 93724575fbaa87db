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
KNOBS = dict(prose_damp=1.0, prose_brev=0.0, e1=0.5, e2=0.15, floor=0.1, tiny=0.003)


@stored("emphasis")
class Emphasis:
    """Turns counts into rows whose mass is at most one."""

    columns: Ints
    """The words that are used, ascending."""
    weights: Floats
    """One for each of them."""
    typical_length: float
    burst: float
    """About how many repeats of a word count in full. Further ones count logarithmically."""
    brevity: float
    """A row has half its mass at this multiple of the typical length."""

    def __post_init__(self) -> None:
        if self.columns.ndim != 1 or self.columns.shape != self.weights.shape:
            raise ValueError("every word needs one weight")

    def damped(self, counts: Counts) -> tuple[Matrix, Floats]:
        """The used columns before their weights apply, and the mass of each row."""
        source = counts.matrix if counts.stressed is None else counts.stressed
        matrix = source[:, self.columns].astype(np.float32, copy=False)
        relative = matrix.sum(axis=1, dtype=float) / self.typical_length
        scales = self.burst * (np.maximum(relative, 1) if self.burst > 1 else 1 + 0 * relative)
        matrix.data = np.log1p(
            matrix.data / np.repeat(scales.astype(np.float32), np.diff(matrix.indptr))
        )
        return matrix, relative / np.maximum(relative + self.brevity, 1e-30)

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
        # Writers repeat a word that they have used, so in prose its first use says the most.
        burst, brevity = (KNOBS["prose_damp"], KNOBS["prose_brev"]) if prose else (3.0, 1.0)
        emphasis = Emphasis(columns, (rarity * boosts).astype(np.float32), length, burst, brevity)
        damped, masses = emphasis.damped(counts)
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
        excess = np.maximum(relevance / usual - KNOBS["floor"], KNOBS["tiny"])
        weights = excess ** KNOBS["e1"] * (self._holders + 1) ** KNOBS["e2"] * self.boosts
        return replace(self, emphasis=replace(self.emphasis, weights=weights.astype(np.float32)))
