"""Choose the clusters of a graph."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from clusterjury.criteria.labels import weighted_members, without_gaps
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.graph import Graph, with_values
from clusterjury.models.blocks.moves import merged, partition
from clusterjury.models.blocks.network import (
    MOST_CLUSTERS,
    Blocks,
    Network,
    compacted,
    tempering_power,
)
from clusterjury.models.blocks.predictor import BlockModel
from clusterjury.models.blocks.search import BlockSearch, search_graph
from clusterjury.models.blocks.sheets import Ruler, unevenness
from clusterjury.models.bottleneck.moves import membership
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map, row_blocks
from clusterjury.selection import engines
from clusterjury.selection.engines import EngineSearch
from clusterjury.selection.jury import Jury, Outcome
from clusterjury.selection.outcome import Level, Selection
from clusterjury.selection.pool import Pool, Proposal, Series, grid_of_ks
from clusterjury.selection.request import Request
from clusterjury.selection.views import View

# A graph before the jury: its slow eigenvectors as views, and the block model as an engine.

ROUNDS, STEPS = 4, 5
TIMES = {"diffusion": 12, "edges": 3}
"""Steps of a random walk, by view."""


@kernel
def _overlaps(starts: Ints, neighbours: Ints) -> Floats:
    """For each edge, the Jaccard overlap of its ends' neighbourhoods, as Jarvis and Patrick's."""
    marks, shared = np.full(len(starts) - 1, -1), np.empty(len(neighbours))
    for node in range(len(marks)):
        for edge in range(starts[node], starts[node + 1]):
            marks[neighbours[edge]] = node
        for edge in range(starts[node], starts[node + 1]):
            other, count = neighbours[edge], 0
            reach = starts[other + 1] - starts[other]
            # A hub's first few hundred neighbours stand for the rest.
            for back in range(starts[other], starts[other] + min(reach, 300)):
                count += marks[neighbours[back]] == node
            both = min(count * max(reach / 300, 1), starts[node + 1] - starts[node])
            shared[edge] = (both + 1) / (reach + starts[node + 1] - starts[node] - both + 1)
    return shared


def _stressed(links: Matrix) -> Matrix:
    """Edges count by the neighbours that their ends share."""
    links = with_values(links, links.data * _overlaps(links.indptr, links.indices))
    return links + links.T


def _diffusion(links: Matrix, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The slowest patterns of a lazy random walk, and how much of each one step leaves.

    A little weight is added to each degree, lest they sit on dangling nodes (Qin and Rohe).
    """
    degrees = links.sum(axis=1)
    degrees += 0.05 * degrees.mean()
    scale = sparse.diags_array(degrees**-0.5)
    walk = sparse.csr_array(scale @ links @ scale, dtype=np.float32)
    steady = np.sqrt(degrees / degrees.sum()).astype(np.float32)

    def times(vectors: Floats) -> Floats:
        for _ in range(STEPS):
            vectors = (2 * (walk @ vectors) + vectors) / 3
        return vectors - np.outer(steady, steady @ vectors)

    values, vectors = engines.leading_eigenvectors(times, len(degrees), ROUNDS, rng)
    return values ** (1 / STEPS), vectors


@dataclass(frozen=True, eq=False)
class BlockEngine:
    """In a large graph each point stands for the nodes that are nearest to it."""

    graph: Graph
    request: Request

    @cached_property
    def search(self) -> BlockSearch:
        return search_graph(self.graph, self.request.effort, self.request.seed)

    @property
    def network(self) -> Network:
        return self.search.network

    @cached_property
    def rows(self) -> Ints:
        n, most = self.network.n_nodes, engines.MOST_POINTS[self.request.effort]
        return np.sort(generator(self.request.seed, "sample").permutation(n)[:most])

    @cached_property
    def links(self) -> Matrix:
        return _stressed(self.network.undirected)

    @cached_property
    def patterns(self) -> tuple[Floats, Floats]:
        return _diffusion(self.links, generator(self.request.seed, "axes"))

    def axes(self, name: str) -> Floats:
        values, vectors = self.patterns
        return engines.at_unit_length(vectors * (values / values[0]) ** TIMES[name])

    @cached_property
    def anchors(self) -> Ints:
        """Each node's point."""
        if len(self.rows) == self.network.n_nodes:
            return self.rows
        axes = self.axes("edges").astype(np.float32)
        own, blocks = axes[self.rows].T.copy(), row_blocks(len(axes), 256)
        found = np.concatenate(parallel_map(lambda some: (axes[some] @ own).argmax(axis=1), blocks))
        found[self.rows] = np.arange(len(self.rows))
        return found

    @cached_property
    def views(self) -> list[View]:
        axes = {name: self.axes(name)[self.rows] for name in TIMES}
        first, last = engines.views_along(axes, self.graph, self.rows, generator(self.request.seed))
        members = weighted_members(self.anchors, np.ones(len(self.anchors)))
        links = sparse.csr_array(members @ self.links @ members.T)
        return [first, replace(last, links=links)]

    @cached_property
    def by_k(self) -> dict[int, Blocks]:
        own = self.search.own_choice
        ranked = sorted(self.search.found, key=lambda blocks: (blocks is own, blocks.saving))
        return {blocks.k: blocks for blocks in ranked}

    @cached_property
    def _proposed(self) -> dict[bytes, Blocks]:
        return {}

    def _of_points(self, blocks: Blocks) -> Ints:
        labels = without_gaps(blocks.labels[self.rows])
        self._proposed[labels.tobytes()] = blocks
        return labels

    def _labels(self, k: int) -> Ints:
        blocks = self.by_k[min(each for each in self.by_k if each >= k)]
        return self._of_points(blocks if blocks.k == k else merged(self.network, blocks, [k])[0])

    def afresh(self, k: int, turn: int) -> Ints:
        if k <= max(self.by_k):
            return self._labels(k)
        return self._of_points(partition(self.network, k, self.request.seed))

    def blocks(self, labels: Ints, *, settled: bool = False) -> Blocks:
        """From labels of the points. Nodes that only follow a point may then follow their edges."""
        if known := self._proposed.get(labels.astype(np.intp).tobytes()):
            return known
        found = labels[self.anchors]
        for _ in range(3 if settled and len(found) > len(labels) else 0):
            found = (self.links @ membership(found)).argmax(axis=1)
            found[self.rows] = labels
        return self.network.fit(found, "vote")

    def series(self) -> list[Series]:
        most, own = max(self.by_k), self.search.own_choice.k
        ks = {k for k in (*grid_of_ks(min(most, 2 * own + 10)), *self.by_k) if 1 < k <= most}
        return [Series("blocks", 0, self._labels, most, ks=tuple(sorted(ks)))] if ks else []

    @cached_property
    def ruler(self) -> Ruler:
        return Ruler(self.network, generator(self.request.seed, "ruler"))

    def scores(self, proposals: list[Proposal], rand: Floats) -> dict[str, Floats]:
        network, own = self.network, self.search.own_choice
        found, n = parallel_map(lambda each: self.blocks(each.labels), proposals), network.n_nodes
        links = network.undirected[self.rows]
        tails = np.repeat(np.arange(len(self.rows)), np.diff(links.indptr))

        def told(each: Proposal, blocks: Blocks) -> engines.Told:
            is_inside = blocks.labels[self.rows][tails] == blocks.labels[links.indices]
            inside = np.bincount(tails, links.data * is_inside, len(self.rows))
            stays = inside / network.strengths[self.rows]
            return engines.Told(blocks.gain / n, blocks.cost / n, each.labels, stays)

        scores = engines.information_scores(list(map(told, proposals, found)), proposals)
        alike = np.array([adjusted_rand(own.labels[self.rows], each.labels) for each in proposals])
        return scores | {
            "agreement with the block model": alike,
            "is the block model's": np.array([each is own for each in found], float),
            "k beyond the block model": np.log([each.k / own.k for each in found]),
            "rate inside": np.log([each.inside / each.between for each in found]) / 3,
            "stride": np.array(parallel_map(self.ruler.stride, found)),
        }

    def summary(self) -> dict[str, float]:
        search, links, values = self.search, self.network.undirected, self.patterns[0]
        own, n = search.own_choice, self.network.n_nodes
        gaps = np.log(1.001 - values.clip(max=1))
        return {
            "is a graph": 1,
            "mean degree": np.log(links.nnz / n),
            "uneven degrees": unevenness(self.network),
            "shared neighbours": np.log(
                _overlaps(links.indptr, links.indices).mean() * links.nnz / n
            ),
            "edges are short": search.is_local,
            "is a sheet": search.regions is not None,
            "has blocks": own.k > 1,
            "has blocks that are no patches": own.k > 1 and not search.is_local,
            "has faint blocks": own.beliefs is not None,
            "nats saved by blocks": np.arcsinh(search.best.saving / n),
            "slowest pattern": gaps[0],
            "widest step between patterns": np.diff(gaps).max(initial=0),
            "spread of the patterns": gaps[-1] - gaps[0],
        }


def graph_jury(graph: Graph, request: Request) -> Jury:
    engine = BlockEngine(graph, request)
    pool = Pool(engine.views, request, engine)
    return Jury(pool, pool.propose())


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


def at_k(search: BlockSearch, k: int, seed: int) -> Blocks:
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
        blocks = BlockSearch(network, found).most_lasting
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
