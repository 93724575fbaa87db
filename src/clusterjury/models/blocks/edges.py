"""Predict the weight between two nodes, with Seldin and Tishby's bound for graphs.

Degrees and rates are rounded to fixed ladders, so that the predictors are countable and the bound
can charge for the one that was chosen.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from clusterjury.criteria.grid_bounds import graph_bound, partition_cost
from clusterjury.criteria.guarantee import Guarantee
from clusterjury.criteria.partitions import entropy
from clusterjury.data.graph import Graph
from clusterjury.data.ids import ABSENT
from clusterjury.models.blocks.network import pair_sums
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored

DEGREE_RUNGS = 64
RATE_RUNGS = 256


def _rounded(shares: Floats, per_octave: int, n_rungs: int) -> Floats:
    """To the nearest rung of a ladder that falls from one."""
    rungs = np.rint(-per_octave * np.log2(np.maximum(shares, 1e-300)))
    return 2.0 ** (-np.clip(rungs, 0, n_rungs - 1) / per_octave)


@stored("edge_model")
class EdgeModel:
    """The last entry of `labels` and of `reach` stands for an unknown node."""

    labels: Ints
    reach: Floats
    """[2, node]: outgoing and incoming degree, as shares of the largest."""
    rates: Floats
    heaviest: float
    typical: float
    """The mean weight of an edge."""
    guarantee: Guarantee | None = None

    def __post_init__(self) -> None:
        if self.reach.shape != (2, len(self.labels)) or self.labels.max() >= len(self.rates):
            raise ValueError("the parts of an edge model do not match")

    @classmethod
    def of(cls, graph: Graph, labels: Ints, delta: float) -> Self:
        """`labels` has one for each node, with -1 for a node without edges."""
        edges, k = graph.outgoing.tocoo(), int(labels.max()) + 1
        labels, heaviest = np.maximum(labels, 0), float(edges.data.max())
        degrees = np.stack([edges.sum(axis=1), edges.sum(axis=0)])
        reach = _rounded(degrees / degrees.max(), 2, DEGREE_RUNGS)
        cells = labels[edges.row].astype(np.int64) * k + labels[edges.col]
        seen = np.bincount(cells, edges.data / heaviest, k * k).reshape(k, k)
        exposure = pair_sums(labels, reach, k)
        # One more edge, where the degrees alone would put it, keeps empty cells above zero.
        edge = edges.data.mean() / heaviest
        rates = (seen + edge) / (exposure + edge * exposure.sum() / seen.sum())
        # The last cluster stands for an unknown node, which links by degree alone.
        rates = np.pad(rates, (0, 1), constant_values=seen.sum() / exposure.sum())
        model = cls(
            np.append(labels, k),
            np.column_stack([reach, np.median(reach, axis=1)]),
            2**24 * _rounded(rates / 2**24, 4, RATE_RUNGS),
            heaviest,
            float(edges.data.mean()),
        )
        return replace(model, guarantee=model._certify(graph, delta))

    def _shares(self, sources: Ints, targets: Ints) -> Floats:
        rates = self.rates[self.labels[sources], self.labels[targets]]
        return self.reach[0, sources] * self.reach[1, targets] * rates

    def predict(self, places: Sequence[Ints]) -> Floats:
        """The expected weight of each pair. A node has no edge to itself."""
        is_loop = (places[0] == places[1]) & (places[0] != ABSENT)
        return self.heaviest * np.minimum(self._shares(*places), 1) * ~is_loop

    def proba(self, places: Sequence[Ints]) -> Floats:
        """The chance that each pair has an edge."""
        return np.minimum(self.predict(places) / self.typical, 1)

    def _certify(self, graph: Graph, delta: float) -> Guarantee:
        edges, n, k = graph.outgoing.tocoo(), graph.n_nodes, len(self.rates) - 1
        labels, reach = self.labels[:-1], self.reach[:, :-1]
        weights, guesses = edges.data / self.heaviest, self._shares(edges.row, edges.col)
        # Pairs without an edge are summed by cluster and uncapped, which can only overstate.
        everywhere = float(np.vdot(self.rates[:k, :k] ** 2, pair_sums(labels, reach**2, k)))
        errors = weights - np.minimum(guesses, 1)
        n_pairs = n * (n - 1)
        loss = (max(0.0, everywhere - guesses @ guesses) + errors @ errors) / n_pairs
        plain = max(0.0, weights @ weights / n_pairs - (weights.sum() / n_pairs) ** 2)
        further = 0.0
        for side in reach[: len(graph.sides)]:
            sizes = np.unique(side, return_counts=True)[1]
            further += partition_cost([n], [len(sizes)], [entropy(sizes)])
            further += len(sizes) * math.log(DEGREE_RUNGS)
        n_pairs //= 1 if graph.directed else 2
        shared = entropy(np.bincount(labels))
        bound = graph_bound(loss, n_pairs, n, k, shared, RATE_RUNGS, delta, further=further)
        return Guarantee(
            "root mean squared error of a pair's weight",
            self.heaviest * math.sqrt(bound),
            delta,
            self.heaviest * math.sqrt(loss),
            self.heaviest * math.sqrt(plain),
            trivial=self.heaviest / 2,
            n=float(n_pairs),
            method="Seldin and Tishby's PAC-Bayes bound for graphs, charged for the degrees too",
            assumptions=f"Weights lie between 0 and {self.heaviest:g}, an absent edge weighs 0, "
            "and each pair's weight is drawn independently. The bound is on a fresh draw of all "
            "pairs of the same nodes.",
        )
