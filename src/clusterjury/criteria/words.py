"""The code length of counts, such as the words of documents, given each row's cluster.

The code sends the total of every word, then the labels, then each cluster's words under a
Dirichlet-multinomial that is centred on those totals. The rows' lengths are taken as known.
"""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from clusterjury.criteria.labels import weighted_members
from clusterjury.criteria.multinomial import large_alphabet, nml_cost
from clusterjury.runtime.arrays import Floats, Ints

_CONCENTRATIONS = 3.0 ** np.arange(20)
_WORDS_LISTED = 30


class WordCoder:
    def __init__(self, matrix: Any, weights: Floats) -> None:
        self.matrix, self.weights = matrix, weights
        totals = weights @ matrix
        self.base = totals / totals.sum()
        self.shared = float(large_alphabet(max(2, int((totals > 0).sum())), totals.sum()))

    def sums(self, labels: Ints) -> Any:
        """[cluster, word]"""
        sums = weighted_members(labels, self.weights) @ self.matrix
        sums.eliminate_zeros()
        return sums

    def cluster_cost(self, words: Ints, counts: Floats) -> float:
        """Nats for one cluster's words, with the name of the concentration that suits them."""
        base, total = self.base[words], counts.sum()

        def cost(step: int) -> float:
            if step >= len(_CONCENTRATIONS):
                return float(-counts @ np.log(base))
            strength = _CONCENTRATIONS[step]
            seen = gammaln(counts + strength * base) - gammaln(strength * base)
            return float(gammaln(total + strength) - gammaln(strength) - seen.sum())

        step = min(int(math.log(len(words) + 1, 3)), len(_CONCENTRATIONS) - 1)
        least = cost(step)
        for direction in (1, -1):
            while 0 <= step + direction < len(_CONCENTRATIONS):
                if (trial := cost(step + direction)) >= least:
                    break
                step, least = step + direction, trial
        return min(least, cost(len(_CONCENTRATIONS))) + math.log(len(_CONCENTRATIONS) + 1)

    def bits(self, labels: Ints) -> float:
        sums = self.sums(labels)
        rows = map(slice, sums.indptr[:-1], sums.indptr[1:])
        words = sum(self.cluster_cost(sums.indices[row], sums.data[row]) for row in rows)
        return (self.shared + label_cost(np.bincount(labels, self.weights)) + words) / math.log(2)

    def savings(self, labels: Ints) -> dict[int, float]:
        """The words that knowing the cluster saves most on, in bits a row, before any cost."""
        cells = self.sums(labels).tocoo()
        expected = cells.sum(axis=1)[cells.row] * self.base[cells.col]
        saved = np.bincount(cells.col, xlogy(cells.data, cells.data / expected))
        saved = saved / (self.weights.sum() * math.log(2))
        best = np.argsort(-saved, kind="stable")[:_WORDS_LISTED]
        return {int(word): float(saved[word]) for word in best if saved[word] > 1e-9}

    def shortest_cut(self, labels: Ints, pairs: Ints) -> int:
        """How many clusters are left where a series of merges has the shortest code."""
        sums, sizes = self.sums(labels), np.bincount(labels, self.weights)
        clusters = [sums[[row]] for row in range(len(sizes))]
        costs = np.array([self.cluster_cost(each.indices, each.data) for each in clusters])
        least, best = costs.sum() + label_cost(sizes), 0
        for step, (kept, absorbed) in enumerate(pairs, 1):
            both = clusters[kept] = clusters[kept] + clusters[absorbed]
            costs[kept], costs[absorbed] = self.cluster_cost(both.indices, both.data), 0
            sizes[kept], sizes[absorbed] = sizes[kept] + sizes[absorbed], 0
            if (total := costs.sum() + label_cost(sizes)) <= least:
                least, best = total, step
            elif step > best + 32:
                break
        return len(sizes) - best


def label_cost(sizes: Floats) -> float:
    """The NML code of the labels, in nats."""
    return nml_cost(sizes[sizes > 0])
