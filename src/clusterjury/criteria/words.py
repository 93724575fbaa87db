"""The code length of counts, such as the words of documents, given each row's cluster.

The code sends the total of every word, then the labels, then each cluster's words under a
Dirichlet-multinomial that is centred on those totals. The rows' lengths are taken as known.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria.multinomial import large_alphabet, nml_cost
from clusterjury.runtime.arrays import Floats, Ints, for_kernel
from clusterjury.runtime.jit import helper, kernel

_CONCENTRATIONS = 20
"""The powers of three that a cluster may choose from, beside infinity."""
_WORDS_LISTED = 30


@kernel
def _sums(
    cells: tuple[Ints, Ints, Floats], weights: Floats, labels: Ints, order: Ints, n_words: int
) -> tuple[Ints, Ints, Floats]:
    """The compressed rows of [cluster, word]. `order` sorts the rows by label."""
    starts, columns, values = cells
    ends, held = np.zeros(labels[order[-1]] + 2, np.int64), np.zeros(n_words)
    room = min(len(values), n_words * len(ends)) + 1
    words, counts, size, first = np.empty(room, np.int32), np.empty(room), 0, 0
    for place, row in enumerate(order):
        if weights[row] > 0:
            for entry in range(starts[row], starts[row + 1]):
                word = words[size] = columns[entry]
                size += held[word] == 0 and values[entry] > 0
                held[word] += weights[row] * values[entry]
        if place + 1 == len(order) or labels[order[place + 1]] != labels[row]:
            for cell in range(first, size):
                counts[cell], held[words[cell]] = held[words[cell]], 0
            ends[labels[row] + 1 :] = first = size
    return ends, words[:size], counts[:size]


@helper
def _cost_at(step: int, words: Ints, counts: Floats, base: Floats) -> float:
    strength = 3.0**step
    cost = math.lgamma(counts.sum() + strength) - math.lgamma(strength)
    for cell in range(len(words)):
        prior = strength * base[words[cell]]
        if counts[cell] == 1:
            cost -= math.log(prior)
        else:
            cost -= math.lgamma(counts[cell] + prior) - math.lgamma(prior)
    return cost


@kernel
def cluster_cost(words: Ints, counts: Floats, base: Floats) -> float:
    """Nats for one cluster's words, with the name of the concentration that suits them."""
    step = min(int(math.log(len(words) + 1) / math.log(3)), _CONCENTRATIONS - 1)
    least, first = _cost_at(step, words, counts, base), step
    for direction in (1, -1):
        while 0 <= step + direction < _CONCENTRATIONS:
            trial = _cost_at(step + direction, words, counts, base)
            if trial >= least:
                break
            step, least = step + direction, trial
        if step != first:
            break
    plain = 0.0
    for cell in range(len(words)):
        plain -= counts[cell] * math.log(base[words[cell]])
    return min(least, plain) + math.log(_CONCENTRATIONS + 1)


class WordCoder:
    def __init__(self, matrix: Any, weights: Floats) -> None:
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        self.cells = starts, columns, for_kernel(matrix.data, np.float32)
        self.weights = weights.astype(float)
        totals = matrix.T @ self.weights
        self.base = totals / totals.sum()
        self.shared = float(large_alphabet(max(2, int((totals > 0).sum())), totals.sum()))

    def _sums(self, labels: Ints) -> tuple[Ints, Ints, Floats]:
        order = np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")
        return _sums(self.cells, self.weights, labels.astype(np.int64), order, len(self.base))

    def _clusters(self, labels: Ints) -> list[tuple[Ints, Floats]]:
        """The words of each, and their counts."""
        ends, words, counts = self._sums(labels)
        return [(words[a:b], counts[a:b]) for a, b in pairwise(ends.tolist())]

    def bits(self, labels: Ints) -> float:
        words = sum(cluster_cost(*cluster, self.base) for cluster in self._clusters(labels))
        return (self.shared + label_cost(np.bincount(labels, self.weights)) + words) / math.log(2)

    def savings(self, labels: Ints) -> dict[int, float]:
        """The words that knowing the cluster saves most on, in bits a row, before any cost."""
        ends, words, counts = self._sums(labels)
        clusters = np.repeat(np.arange(len(ends) - 1), np.diff(ends))
        expected = np.bincount(clusters, counts)[clusters] * self.base[words]
        saved = np.bincount(words, xlogy(counts, counts / expected))
        saved = saved / (self.weights.sum() * math.log(2))
        best = np.argsort(-saved, kind="stable")[:_WORDS_LISTED]
        return {int(word): float(saved[word]) for word in best if saved[word] > 1e-9}

    def shortest_cut(self, labels: Ints, pairs: Ints) -> int:
        """How many clusters are left where a series of merges has the shortest code."""
        clusters, sizes = self._clusters(labels), np.bincount(labels, self.weights)
        costs = np.array([cluster_cost(*cluster, self.base) for cluster in clusters])
        least, best = costs.sum() + label_cost(sizes), 0
        for step, (kept, absorbed) in enumerate(pairs.tolist(), 1):
            both = np.bincount(clusters[kept][0], clusters[kept][1], len(self.base))
            both[clusters[absorbed][0]] += clusters[absorbed][1]
            words = np.flatnonzero(both > 0).astype(np.int32)
            clusters[kept] = words, both[words]
            costs[kept], costs[absorbed] = cluster_cost(words, both[words], self.base), 0
            sizes[kept], sizes[absorbed] = sizes[kept] + sizes[absorbed], 0
            if (total := costs.sum() + label_cost(sizes)) <= least:
                least, best = total, step
            elif step > best + 32:
                break
        return len(sizes) - best


def label_cost(sizes: Floats) -> float:
    """The NML code of the labels, in nats."""
    return nml_cost(sizes[sizes > 0].astype(float))
