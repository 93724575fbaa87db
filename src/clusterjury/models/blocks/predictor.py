"""Place nodes in the clusters of a block model, from their edges."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from clusterjury.data.graph import Graph, unpacked, with_values
from clusterjury.models.blocks.network import Blocks, Network
from clusterjury.models.grid.kernels import soften
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, load, padded, splat
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map, row_blocks

CELLS_AT_ONCE = 1 << 17


@kernel
def _add_odds(
    starts: Ints,
    neighbours: Ints,
    weights: Floats,
    nodes: Ints,
    labels: Ints,
    far: Floats,
    tables: Floats,
    given_edges: bool,
    odds: Floats,
) -> None:
    """`tables` is [2, far cluster, own cluster]: the rates and their logs.

    A further row of rates holds the weight due to each cluster from all nodes together.
    """
    for row in range(len(odds)):
        node = nodes[row]
        for lane in range(0, odds.shape[1], WIDTH):
            strength, logs, exposure = 0.0, splat(0), splat(0)
            for edge in range(starts[row], starts[row + 1]):
                other = neighbours[edge]
                cluster = labels[other]
                if cluster >= 0:
                    strength += weights[edge]
                    logs = lanes.fma(splat(weights[edge]), load(tables, (1, cluster, lane)), logs)
                    if given_edges:
                        exposure += splat(far[other]) * load(tables, (0, cluster, lane))
            if not given_edges:
                exposure = load(tables, (0, tables.shape[1] - 1, lane))
                if node >= 0 and labels[node] >= 0:  # A node cannot link to itself.
                    exposure -= splat(far[node]) * load(tables, (0, labels[node], lane))
            spent = splat(strength) * lanes.log(lanes.maximum(exposure, splat(1e-12)))
            lanes.add_to(odds, (row, lane), logs - spent)


class Odds:
    """For rows of edges to nodes with the given labels, rates and degrees.

    `nodes` says which node each row is, if any. A row's own degree is fitted under each cluster,
    so only where its edges go counts.
    """

    def __init__(
        self,
        sides: Sequence[Matrix],
        nodes: Ints,
        labels: Ints,
        rates: Floats,
        degrees: Floats,
        given_edges: bool,
    ) -> None:
        k, self._nodes, self._sides = len(rates), nodes.astype(np.int32), []
        self.priors = np.full(padded(k), -1e30, np.float32)
        self.priors[:k] = np.log(np.bincount(labels + 1, minlength=k + 1)[1:] + 0.5)
        for links, table, far in zip(sides, (rates.T, rates), degrees[::-1], strict=False):
            tables = np.ones((2, k + 1, padded(k)), np.float32)
            tables[0, :k, :k] = table
            tables[0, k, :k] = np.bincount(labels + 1, far, k + 1)[1:] @ table
            np.log(tables[0, :k], out=tables[1, :k])
            model = labels.astype(np.int32), far.astype(float), tables, bool(given_edges)
            self._sides.append((*unpacked(links), model))

    def of(self, rows: slice) -> Floats:
        """[row, cluster] log odds, padded to whole lanes."""
        nodes = self._nodes[rows]
        odds = np.empty((len(nodes), len(self.priors)), np.float32)
        odds[:] = self.priors
        for starts, neighbours, weights, model in self._sides:
            _add_odds(starts[rows.start :], neighbours, weights, nodes, *model, odds)
        return odds

    def by_blocks(self, task: Callable[[Floats, slice], Floats]) -> Floats:
        """`task(odds, rows)` for all rows, a block at a time."""
        blocks = row_blocks(len(self._nodes), CELLS_AT_ONCE // len(self.priors)) or [slice(0, 0)]
        return np.concatenate(parallel_map(lambda rows: task(self.of(rows), rows), blocks))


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
        scaling = network.power, network.unit, network.given_edges
        return cls(labels, network.rates(blocks), degrees, *scaling, beliefs)

    def _scaled(self, data: Graph) -> list[Matrix]:
        return [with_values(side, side.data**self.power / self.unit) for side in data.sides]

    def _odds(self, data: Graph) -> Odds:
        if data.n_nodes != len(self.labels):
            raise ValueError("the edges lead to nodes that the model lacks")
        model = self.labels, self.rates, self.degrees, self.given_edges
        return Odds(self._scaled(data), data.nodes, *model)

    def _chances(self, odds: Floats, nodes: Ints) -> Floats:
        """A fitted node keeps its cluster, which the whole graph settled."""
        rows = np.flatnonzero((nodes >= 0) & (self.labels[nodes] >= 0))
        fitted = nodes[rows]
        own = rows, self.labels[fitted]
        if self.beliefs is not None:
            odds[own] = -1e30
        soften(odds)
        if self.beliefs is not None:
            odds[rows] *= 1 - self.beliefs[fitted, None]
            odds[own] = self.beliefs[fitted]
        doubted = np.flatnonzero(odds[own] < 0.501)
        if len(doubted):
            rows, labels = rows[doubted], own[1][doubted]
            odds[rows, labels] = 1.001 * odds[rows].max(axis=1)
            odds[rows] /= odds[rows].sum(axis=1, keepdims=True)
        return odds[:, : len(self.rates)]

    def proba(self, data: Graph) -> Floats:
        """[row, cluster]."""
        return self._odds(data).by_blocks(lambda odds, rows: self._chances(odds, data.nodes[rows]))

    def confidence(self, data: Graph) -> Floats:
        """The chance of each fitted node's own cluster, without a table of all chances."""

        def own(odds: Floats, rows: slice) -> Floats:
            nodes = data.nodes[rows]
            return self._chances(odds, nodes)[np.arange(len(nodes)), self.labels[nodes]]

        return self._odds(data).by_blocks(own)

    def strangeness(self, data: Graph) -> Floats:
        """Nats for each unit of a row's weight, under the cluster that suits it best."""
        odds, k = self._odds(data), len(self.rates)
        best = odds.by_blocks(lambda some, _: (some - odds.priors)[:, :k].max(axis=1))
        return -best / np.maximum(sum(side.sum(axis=1) for side in self._scaled(data)), 1e-12)
