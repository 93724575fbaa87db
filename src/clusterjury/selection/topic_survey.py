"""Fit counts at many values of k: whether they have topics, and how many to put first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from clusterjury.criteria.partitions import likeness
from clusterjury.criteria.words import WordCoder
from clusterjury.data.counts import Counts
from clusterjury.ensemble.ladder import Rung, descend, finest
from clusterjury.models.bottleneck.annealing import anneal, spaced
from clusterjury.models.bottleneck.emphasis import Corpus
from clusterjury.models.bottleneck.restarts import Starts
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import parallel_map
from clusterjury.selection.request import Request

MAX_K = 1_000
MOST_READABLE = 30
MOST_TOPICS = 512
"""Unless `max_k` is higher."""
RECURRING = 0.6
"""An agreement of independent fits that one distribution of words does not give."""
ENDLESS = 128
"""The finest level where the code shortens without end, as it does in most real prose."""
_LADDER = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 17, 20, 24, 30, 38, 48)
_ROWS, _DESCENTS, _FIRST_TRY, _MOST_OFFERED = 24_000, 4, 48, 7


@dataclass(frozen=True, eq=False)
class Survey:
    counts: Counts
    """The rows in `sample`, which are all of them unless there are very many."""
    sample: Ints
    corpus: Corpus
    """All rows, with the words weighed."""
    rungs: dict[int, Rung]
    bits: dict[int, float]
    """The code length of the sample at each k, and at 1."""
    seed: int

    @classmethod
    def of(cls, counts: Counts, corpus: Corpus, request: Request, *, fine: bool = True) -> Self:
        most = min(max(MOST_TOPICS, request.max_k or 0), MAX_K) if fine else 0
        sample = spaced(counts.n_rows, max(_ROWS, 20 * max(request.ks or (most,))))
        counts, part = counts.take(sample), corpus.take(sample)
        coder, ks = WordCoder(counts.matrix, counts.weights), _ladder(len(sample), request.ks)
        most, finer, likely = min(most, len(sample) // 8), {}, 0
        if most > 10:  # Up to there the ladder has every k.
            # Many more clusters are tried only if the data has a use for half of the first few.
            for limit in sorted({min(most, request.budget(_FIRST_TRY)), most}):
                first = finest(part, coder, limit, derive(request.seed, "finest"))
                if 2 * first.max() < limit:
                    ks = _ladder(len(sample), request.ks, 2 * int(first.max()) + 2)
                    break
            if first.max() > 0.95 * most and most > ENDLESS and request.max_k is None:
                most, first = ENDLESS, finest(part, coder, ENDLESS, request.seed)
            if (k := int(first.max()) + 1) > ks[-1]:
                # Only a code that stops falling well short of the limit can mark a true k.
                again = [finest(part, coder, most, request.seed)] if k < 0.7 * most else []
                fits = sorted([first, *again], key=coder.bits)
                k = int(fits[0].max()) + 1
                finer[k] = Rung(k, fits[0], fits, likeness(*fits) if again else np.nan, np.nan)
            elif k > 1:
                ks, likely = sorted({*ks, k}), k
        count = max(2, request.budget(_DESCENTS))
        size = Starts(max(2, count // 2) if likely else count, count)
        weighed, found = descend(part, ks, request.seed, size, likely or ks[0])
        rungs = finer | {rung.k: rung for rung in found}
        costs = parallel_map(lambda rung: coder.bits(rung.labels), rungs.values())
        bits = {1: coder.bits(np.zeros(len(sample), int)), **dict(zip(rungs, costs, strict=True))}
        corpus = replace(corpus, emphasis=weighed.emphasis)
        return cls(counts, sample, corpus, rungs, bits, request.seed)

    @cached_property
    def has_topics(self) -> bool:
        """Some level must shorten the code, and not just because words come in bursts."""
        shorter = [rung for k, rung in self.rungs.items() if self.bits[k] < self.bits[1]]
        if not shorter or any(rung.agreement > RECURRING for rung in shorter):
            return bool(shorter)
        return beats_shuffled(self.counts, max(rung.k for rung in shorter), self.seed)

    def ranking(self) -> list[int]:
        """Best first: where halving k loses much more than doubling it adds, and fits agree.

        Where no k stands out, a mild liking for middling ones keeps chance from choosing between
        3 and 30. A level must also be readable and shorten the code.
        """
        if not self.has_topics:
            return sorted(self.rungs)
        measured = [
            rung for _, rung in sorted(self.rungs.items()) if not np.isnan(rung.information)
        ]
        sizes = np.log2([1, *(rung.k for rung in measured)])
        gains = np.array([0.0, *(rung.information for rung in measured)])
        last = np.diff(np.interp([sizes[-1] - 0.5, sizes[-1]], sizes, gains))[0]
        slack = max(0.1 * np.max(gains[1:] / sizes[1:]), 1e-9)
        sizes, gains = np.append(sizes, sizes[-1] + 1), np.append(gains, gains[-1] + 2 * last)

        def merit(k: int) -> tuple[bool, bool, float]:
            steps = np.diff(np.interp(np.log2(k) + np.arange(-1, 2), sizes, gains))
            lost, added = np.maximum(steps, 0) + slack
            agreement = np.nan_to_num(self.rungs[k].agreement)
            is_readable = k <= MOST_READABLE or (k == self.shortest and agreement > 0.85)
            score = (
                np.log(lost / added) + agreement - 0.06 * np.log(min(k, MOST_READABLE) / 14) ** 2
            )
            # The first split of any collection gains the most, and must not pass for a knee.
            score -= 0.25 * max(0, 2 - np.log2(k))
            return k <= self.shortest and self.bits[k] < self.bits[1], is_readable, score

        return sorted(self.rungs, key=merit, reverse=True)

    @cached_property
    def shortest(self) -> int:
        return min(self.bits, key=lambda k: self.bits[k])

    def others(self, allowed: Sequence[int], headline: int) -> list[int]:
        """The levels to offer beside the headline: the shortest code, then the best far from it."""
        if not self.has_topics:
            return [k for k in allowed if k != headline][:_MOST_OFFERED]
        taken = [headline]
        for k in sorted(allowed, key=lambda k: k != self.shortest):
            is_apart = all(max(k, other) >= 1.4 * min(k, other) for other in taken)
            if is_apart and self.bits[k] < self.bits[1]:
                taken.append(k)
        return taken[1 : 1 + _MOST_OFFERED]


def beats_shuffled(counts: Counts, k: int, seed: int) -> bool:
    """Whether clusters tell clearly more than once the words are dealt to rows at random."""
    rng, cells = generator(seed, "shuffled"), counts.matrix.tocoo()
    dealt = sparse.csr_array((cells.data, (rng.permutation(cells.row), cells.col)), cells.shape)

    def worth(matrix: sparse.csr_array) -> float:
        corpus = Corpus.of(replace(counts, matrix=matrix, stressed=None))
        return anneal(corpus.rows, min(k, 16), generator(seed, "rival")).worth()

    real, shuffled = parallel_map(worth, [counts.matrix, dealt])
    return real > 1.1 * shuffled


def _ladder(n_rows: int, wanted: Sequence[int] | None, most: int = _LADDER[-1]) -> list[int]:
    """The usual values that the rows can fill, and up to twelve of those that the user allows."""
    ks = {k for k in _LADDER if k <= max(min(n_rows // 4, most), 12)}
    if wanted:
        places = np.linspace(0, len(wanted) - 1, 12).round().astype(int)
        ks.update(wanted[place] for place in places)
    return sorted(k for k in ks if 1 < k <= n_rows)
