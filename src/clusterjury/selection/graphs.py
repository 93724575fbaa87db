"""Choose the clusters of a graph."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clusterjury.data.graph import Graph
from clusterjury.models.blocks.given_k import partition
from clusterjury.models.blocks.network import MOST_CLUSTERS, Blocks, Network, compacted
from clusterjury.models.blocks.predictor import BlockModel
from clusterjury.models.blocks.search import Search, search_graph
from clusterjury.models.blocks.weights import tempering_power
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import parallel_map
from clusterjury.selection.engine_search import EngineSearch
from clusterjury.selection.graph_views import BlockEngine, graph_jury
from clusterjury.selection.jury import Jury, Outcome
from clusterjury.selection.outcome import Level, Selection
from clusterjury.selection.request import Request


@dataclass(frozen=True, eq=False)
class GraphSearch(EngineSearch):
    @property
    def engine(self) -> Any:
        return self.jury.pool.engine

    def engine_on(self, weights: Floats, seed: int) -> tuple[BlockEngine, Graph]:
        """Of the edges among those nodes."""
        some = self.engine.graph.take(np.flatnonzero(weights))
        links = some.among_rows()
        some = some.take(np.flatnonzero(links.sum(axis=0) + links.sum(axis=1)))
        if not some.n_rows:
            raise InputError("The resample holds no edge.")
        return BlockEngine(some, replace(self.request, seed=seed)), some

    def modelled(self, engine: BlockEngine, data: Graph, labels: Ints) -> Level:
        blocks = engine.blocks(labels, settled=True)
        return Level(
            blocks.method, BlockModel.of(data, engine.network, blocks), np.arange(blocks.k)
        )

    def alone(self, k: int) -> Level:
        engine, recipes = self.engine, [(("blocks", 0), 1.0)]
        blocks = at_k(engine.search, k, self.request.seed)
        model = BlockModel.of(engine.graph, engine.network, blocks)
        refit = partial(self._rerun, blocks.k, recipes)
        return Level(blocks.method, model, np.arange(blocks.k), refit)

    def _level_of(self, jury: Jury, outcome: Outcome) -> Level:
        if jury.series_of(outcome.leader).method == "blocks":
            # A vote would only blur what the engine has settled on the whole graph.
            outcome = outcome._replace(labels=jury.proposals[outcome.leader].labels)
        return super()._level_of(jury, outcome)

    def _build(self, k: int) -> Level:
        return self.alone(k) if self.request.method else super()._build(k)

    def notes(self, jury: Jury, outcome: Outcome) -> tuple[str, ...]:
        return notes_on(self.engine.network, self.headline_k) if self.chance >= 0.5 else ()


def select_graph(graph: Graph, request: Request) -> Selection:
    """`graph` holds the nodes that have edges."""
    if request.method not in (None, "blocks"):
        raise InputError(
            f'method is {request.method!r}; for a graph give "blocks" or leave it out.'
        )
    if request.metric or request.column_weights:
        raise InputError("metric and column_weights do not apply to a graph; leave them out.")
    if request.ks:
        request = replace(request, ks=tuple(sorted({min(k, MOST_CLUSTERS) for k in request.ks})))
    return GraphSearch(graph_jury(graph, request), request).selection()


def notes_on(network: Network, k: int) -> tuple[str, ...]:
    notes = []
    if not network.power and k > 1:
        notes.append("The clusters show in which edges exist, more than in their weights.")
    if network.given_edges and k > 1:
        notes.append("The clusters show in the edges' weights, more than in which edges exist.")
    if k == MOST_CLUSTERS:
        notes.append(f"The limit is {MOST_CLUSTERS:,} clusters; the smallest were joined into one.")
    return tuple(notes)


def at_k(search: Search, k: int, seed: int) -> Blocks:
    own, k = search.own_choice, min(k, search.network.n_nodes, MOST_CLUSTERS)
    if k == own.k:
        return own
    found = [each for each in search.found if each.k == k]
    return max([*found, partition(search.network, k, seed, own)], key=lambda each: each.saving)


def block_model_of(graph: Graph, request: Request) -> tuple[BlockModel, str, tuple[str, ...]]:
    """The engine alone, as it predicts edges: its model, the reason for it, and notes."""
    search = search_graph(graph, request.effort, request.seed)
    network, blocks = search.network, search.own_choice
    if not request.allows(blocks.k):
        ks = [k for k in request.ks or (request.max_k or 1,) if request.allows(k)]
        found = parallel_map(lambda k: at_k(search, k, request.seed), ks)
        blocks = Search(network, found).most_lasting
    bits = blocks.saving / math.log(2)
    reason = f"{blocks.k} clusters describe the edges in {abs(bits):,.0f} bits "
    reason += f"{'less' if bits > 0 else 'more'} than the degrees alone."
    if blocks.k == 1:
        reason = "The block model keeps the nodes in one cluster."
    return BlockModel.of(graph, network, blocks), reason, notes_on(network, blocks.k)


def graph_accountant(graph: Graph) -> Callable[[Ints], tuple[float, dict[str, float]]]:
    """Prices labels of the rows: bits for them, and for the edges given them and the degrees."""
    links = graph.among_rows()
    network = Network.of(links, graph.directed, tempering_power(links.data))
    return lambda labels: (_bits(network, network.fit(compacted(labels), "")), {})


def _bits(network: Network, blocks: Blocks) -> float:
    return (network.plain_length - blocks.saving) / math.log(2)
