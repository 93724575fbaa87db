"""Place nodes in the clusters of a block model, from their edges."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from clusterjury.data.graph import Graph, Matrix
from clusterjury.models.blocks.network import Blocks, Network
from clusterjury.models.bottleneck.moves import membership
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored


def log_odds(
    sides: Sequence[Matrix],
    labels: Ints,
    rates: Floats,
    degrees: Floats,
    nodes: Ints,
    given_edges: bool,
) -> Floats:
    """[row, cluster], for rows of edges to nodes with the given labels, degrees and rates.

    `nodes` says which node each row is, if any, since a node cannot link to itself. A row's own
    degree is fitted under each cluster, so only where its edges go counts.
    """
    members = membership(labels).astype(float)
    odds = np.tile(np.log(members.sum(axis=0) + 0.5), (len(nodes), 1))
    for links, table, far in zip(sides, (rates, rates.T), degrees[::-1], strict=False):
        reached = links @ members
        if given_edges:
            exposure = (links.sign() * far @ members) @ table.T
        else:
            exposure = np.ascontiguousarray(table.T)[labels[nodes]]
            exposure *= -np.where(nodes >= 0, far[nodes], 0)[:, None]
            exposure += table @ (far @ members)
        np.log(np.maximum(exposure, 1e-12, out=exposure), out=exposure)
        exposure *= reached.sum(axis=1)[:, None]
        odds -= exposure
        odds += reached @ np.log(table.T, order="C")
    return odds


@stored("block_model")
class BlockModel:
    labels: Ints
    """Of each node of the graph, or -1 if it had no edges."""
    rates: Floats
    degrees: Floats
    power: float
    unit: float
    given_edges: bool
    beliefs: Floats | None = None

    def __post_init__(self) -> None:
        k = len(self.rates)
        fits = self.rates.shape == (k, k) and self.degrees.shape == (2, len(self.labels))
        if not fits or self.labels.min() < -1 or self.labels.max() >= k:
            raise ValueError("the parts of a block model do not match")

    @classmethod
    def of(cls, graph: Graph, network: Network, blocks: Blocks) -> Self:
        def by_node(values: Floats, blank: int) -> Floats:
            spread = np.full((*values.shape[:-1], graph.n_nodes), blank, values.dtype)
            spread[..., graph.nodes] = values
            return spread

        beliefs = None if blocks.beliefs is None else by_node(blocks.beliefs, 0)
        labels, degrees = by_node(blocks.labels, -1), by_node(network.degrees, 0)
        return cls(
            labels, blocks.rates, degrees, network.power, network.unit, network.given_edges, beliefs
        )

    def _scaled(self, data: Graph) -> list[Matrix]:
        return [
            (side.power(self.power) if self.power else side.sign()) / self.unit
            for side in data.sides
        ]

    def proba(self, data: Graph) -> Floats:
        """[row, cluster]. A fitted node keeps its cluster, which the whole graph settled."""
        odds = log_odds(
            self._scaled(data), self.labels, self.rates, self.degrees, data.nodes, self.given_edges
        )
        odds -= odds.max(axis=1, keepdims=True)
        chances = np.exp(np.maximum(odds, -600, out=odds), out=odds)
        if len(self.rates) > 1:
            rows = np.flatnonzero((data.nodes >= 0) & (self.labels[data.nodes] >= 0))
            own = rows, self.labels[data.nodes[rows]]
            ahead, chances[own] = chances[own], 0
            if self.beliefs is not None:
                sure = self.beliefs[data.nodes[rows]].astype(float)
                ahead = chances.sum(axis=1)[rows] * sure / np.maximum(1 - sure, 1e-9)
            chances[own] = np.maximum(ahead, 1.001 * chances.max(axis=1)[rows])
        chances /= chances.sum(axis=1, keepdims=True)
        return chances

    def strangeness(self, data: Graph) -> Floats:
        """Nats for each unit of a row's weight, under the cluster that suits it best."""
        sides = self._scaled(data)
        odds = log_odds(sides, self.labels, self.rates, self.degrees, data.nodes, self.given_edges)
        odds -= np.log(np.bincount(self.labels[self.labels >= 0], minlength=len(self.rates)) + 0.5)
        return -odds.max(axis=1) / np.maximum(sum(side.sum(axis=1) for side in sides), 1e-12)
