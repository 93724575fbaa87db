"""Predict the weight between two nodes, and bound the error on a fresh draw of the graph.

Degrees and rates are rounded to fixed ladders, so that the predictors are countable and the bound
can charge for the one that was chosen.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from clusterjury.criteria.bounds import Guarantee, graph_bound, partition_cost
from clusterjury.criteria.partitions import entropy
from clusterjury.data.graph import Graph, unpacked, with_values
from clusterjury.data.ids import ABSENT
from clusterjury.models.blocks.network import pair_sums, totals
from clusterjury.models.cells import cell_totals
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.stored import stored

DEGREE_RUNGS = 64
RATE_RUNGS = 256


def _rounded(shares: Floats, per_octave: int, n_rungs: int) -> Floats:
    """To the nearest rung of a ladder that falls from one."""
    rungs = np.rint(-per_octave * np.log2(np.maximum(shares, 1e-300)))
    return np.exp2(np.minimum(np.maximum(rungs, 0), n_rungs - 1) / -per_octave)


def _on_ladder(rates: Floats) -> Floats:
    return 2**24 * _rounded(rates / 2**24, 4, RATE_RUNGS)


@kernel
def _on_edges(starts: Ints, neighbours: Ints, labels: Ints, reach: Floats, rates: Floats) -> Floats:
    shares = np.empty(len(neighbours))
    for node in range(len(starts) - 1):
        for edge in range(starts[node], starts[node + 1]):
            other = neighbours[edge]
            shares[edge] = reach[0, node] * reach[1, other] * rates[labels[node], labels[other]]
    return shares


def _reach(links: Matrix, labels: Ints) -> Floats:
    """[2, node]: degrees over their cluster's mean, shrunk as far as chance explains them."""
    degrees, n = totals(links), len(labels)
    means = np.array([np.bincount(labels, side) / np.bincount(labels) for side in degrees])
    means = np.maximum(means, 1e-300).take(labels, axis=1)
    gaps = degrees - means
    by_chance = 2 * (links.data @ links.data) - np.vdot(means, means) / n
    return 1 + max(0.0, 1 - by_chance / (np.vdot(gaps, gaps) + 1e-300)) * gaps / means


def cell_figures(graph: Graph, labels: Ints) -> tuple[Floats, Floats]:
    """[cluster, cluster]: the mean weight of a pair, and the number of edges."""
    links, sizes = graph.outgoing, np.bincount(labels + 1)[1:]
    sums = cell_totals(links, labels, labels)
    counts = cell_totals(with_values(links, np.ones(links.nnz)), labels, labels)
    if not graph.directed:
        np.fill_diagonal(counts, counts.diagonal() / 2)
    return sums / np.maximum(np.outer(sizes, sizes) - np.diag(sizes), 1), counts


@stored("edge_model")
class EdgeModel:
    """The last entry of `labels` and of `reach` stands for an unknown node."""

    labels: Ints
    reach: Floats
    """[2, node]: how readily it sends and receives edges, as shares of the largest."""
    rates: Floats
    heaviest: float
    typical: float
    """The mean weight of an edge."""
    guarantee: Guarantee | None = None
    published_bound: float | None = None
    """Seldin and Tishby's bound alone."""

    def __post_init__(self) -> None:
        if self.reach.shape != (2, len(self.labels)) or self.labels.max() >= len(self.rates):
            raise ValueError("the parts of an edge model do not match")

    @classmethod
    def of(cls, graph: Graph, labels: Ints, delta: float) -> Self:
        """`labels` has one for each node, with -1 for a node without edges."""
        labels, k = np.maximum(labels, 0), int(labels.max()) + 1
        heaviest = float(graph.outgoing.data.max())
        links = with_values(graph.outgoing, graph.outgoing.data / heaviest)
        reach = _reach(links, labels)
        reach = _rounded(reach / reach.max(), 2, DEGREE_RUNGS)
        seen, exposure = cell_totals(links, labels, labels), pair_sums(labels, reach, k)
        edge, overall = float(links.data.mean()), seen.sum() / exposure.sum()
        # The last cluster stands for an unknown node, which links by degree alone.
        rates = np.full((k + 1, k + 1), overall)
        # One more edge, where the degrees alone would put it, keeps empty cells above zero.
        rates[:k, :k] = (seen + edge) / (exposure + edge / overall)
        model = cls(
            np.append(labels, np.int32(k)),
            np.hstack([reach, np.sort(reach)[:, len(labels) // 2, None]]),
            _on_ladder(rates),
            heaviest,
            heaviest * edge,
        )
        return model._certified(links, len(graph.sides), delta)

    def predict(self, places: Sequence[Ints]) -> Floats:
        """The expected weight of each pair. A node has no edge to itself."""
        rates = self.rates[self.labels[places[0]], self.labels[places[1]]]
        shares = self.reach[0, places[0]] * self.reach[1, places[1]] * rates
        is_loop = (places[0] == places[1]) & (places[0] != ABSENT)
        return self.heaviest * np.minimum(shares, 1) * ~is_loop

    def proba(self, places: Sequence[Ints]) -> Floats:
        """The chance that each pair has an edge."""
        return np.minimum(self.predict(places) / self.typical, 1)

    def _certified(self, links: Matrix, n_sides: int, delta: float) -> Self:
        """`links` holds shares of the heaviest weight. If undirected, it has each edge twice."""
        n, k, twice = links.shape[0], len(self.rates) - 1, 3 - n_sides
        labels, reach, n_pairs = self.labels[:-1], self.reach[:, :-1], n * (n - 1) // twice
        starts, ends, weights = unpacked(links)
        uncapped = _on_edges(starts, ends, self.labels, self.reach, self.rates)
        guesses, seen = np.minimum(uncapped, 1), weights @ weights / twice
        # Pairs without an edge are summed by cluster and uncapped, which can only overstate.
        everywhere = float(np.vdot(self.rates[:k, :k] ** 2, pair_sums(labels, reach**2, k)))
        guessed = (max(0.0, everywhere - uncapped @ uncapped) + guesses @ guesses) / twice
        loss = max(0.0, seen - 2 * (weights @ guesses) / twice + guessed) / n_pairs
        plain = max(0.0, seen / n_pairs - (weights.sum() / twice / n_pairs) ** 2)

        shared, further = entropy(np.bincount(labels)), 0.0
        for side in reach[:n_sides]:
            sizes = np.unique(side, return_counts=True)[1]
            further += partition_cost([n], [len(sizes)], [entropy(sizes)])
            further += len(sizes) * math.log(DEGREE_RUNGS)
        published, halved = (
            graph_bound(loss, n_pairs, n, k, shared, RATE_RUNGS, chance, further=further)
            for chance in (delta, delta / 2)
        )
        # The expected loss is E(weight^2) - 2 E(weight x guess) + guess^2, summed over the pairs.
        doubt = math.log(4 / delta)
        squares = seen + math.sqrt(2 * seen * doubt) + 2 * doubt
        cost = partition_cost([n], [k], [shared]) + further + k**2 * math.log(RATE_RUNGS) + doubt
        products = _least_products(weights / twice, guesses, cost)
        bound = min(halved, (squares - 2 * products + guessed) / n_pairs)
        guarantee = Guarantee(
            "root mean squared error of predict() on a pair's weight",
            self.heaviest * math.sqrt(bound),
            delta,
            self.heaviest * math.sqrt(loss),
            self.heaviest * math.sqrt(plain),
            trivial=self.heaviest / 2,
            n=float(n_pairs),
            method="the lower of Seldin and Tishby's PAC-Bayes bound and Chernoff's bounds on the "
            "terms of the squared error, each charged for the clusters, degrees and rates",
            assumptions=f"Weights lie between 0 and {self.heaviest:g}, an absent edge weighs 0, "
            "and each pair's weight is drawn independently. The bound is on a fresh draw of all "
            "pairs of the same nodes.",
        )
        published = self.heaviest * math.sqrt(published)
        return replace(self, guarantee=guarantee, published_bound=published)


def _least_products(weights: Floats, guesses: Floats, cost: float) -> float:
    """A lower bound on the expected sum of weights times guesses, which cost so many nats.

    For a weight in [0, 1], (1 + stake x guess)^weight has a mean of at most
    exp(stake x guess x the mean weight). The stake is taken from a ladder, and charged for.
    """
    total, cost = weights.sum(), cost + math.log(RATE_RUNGS)
    price = min(cost / total, 20)
    stake = _on_ladder(math.expm1(math.sqrt(2 * price) + price / 2) * total / (weights @ guesses))
    return max(0.0, float((weights @ np.log(1 + stake * guesses) - cost) / stake))
