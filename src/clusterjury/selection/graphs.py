"""Choose the clusters of a graph."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterjury.data.graph import Graph
from clusterjury.models.blocks.given_k import found_again, partition
from clusterjury.models.blocks.merging import merged
from clusterjury.models.blocks.moves import settle
from clusterjury.models.blocks.network import MOST_CLUSTERS, Blocks, Network, compacted
from clusterjury.models.blocks.predictor import BlockModel
from clusterjury.models.blocks.search import Reach, Search, first_look, widen
from clusterjury.models.blocks.weights import can_stand_alone, tempering_power
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map, spread_map, unthreaded
from clusterjury.selection.outcome import Candidate, Level, Selection, Verdict
from clusterjury.selection.request import Request

LEAST_SAVING = 3.0
"""Nats. A true code for a graph without clusters is beaten by this much once in 20 times."""
SEPARATED = 0.9
"""The mean chance of a node's cluster from which clusters count as separated."""
GAP = 0.02
"""The share of weight between the regions of a sheet, below which they count as separated."""
MOST_LEVELS = 12
REACH = {"low": Reach(0, 8, 0), "normal": Reach(1, 24, 16), "high": Reach(4, 48, 64)}
THREADED_EDGES = 10_000


class Choice(NamedTuple):
    network: Network
    by_k: dict[int, Blocks]
    headline: Blocks
    model: BlockModel
    confidence: Floats
    """Of each row, in the headline."""
    verdict: Verdict
    reason: str
    notes: tuple[str, ...]


def choose(graph: Graph, request: Request) -> Choice:
    """`graph` holds the nodes that have edges."""
    if request.method not in (None, "blocks"):
        raise InputError(
            f'method is {request.method!r}; for a graph give "blocks" or leave it out.'
        )
    if request.metric or request.column_weights:
        raise InputError("metric and column_weights do not apply to a graph; leave them out.")
    networks = _networks(graph)
    with unthreaded(graph.outgoing.nnz < THREADED_EDGES):
        search = _search(networks, request)
    network, natural = search.network, _natural(search)
    by_k = _best_at_each_k(search, natural, request)
    headline = by_k.get(natural.k) or Search(network, list(by_k.values())).most_lasting
    model = BlockModel.of(graph, network, headline)
    confidence = sure = model.confidence(graph)
    if natural is not headline:
        sure = BlockModel.of(graph, network, natural).confidence(graph)
    notes = []
    if len(networks) > 1 and not network.power and natural.k > 1:
        notes.append("The clusters show in which edges exist, more than in their weights.")
    if network.given_edges and natural.k > 1:
        notes.append("The clusters show in the edges' weights, more than in which edges exist.")
    if headline.k == MOST_CLUSTERS:
        notes.append(f"The limit is {MOST_CLUSTERS:,} clusters; the smallest were joined into one.")
    judgement = _judge(search, natural, float(sure.mean()))
    return Choice(network, by_k, headline, model, confidence, *judgement, tuple(notes))


def select_graph(graph: Graph, request: Request) -> Selection:
    """The choice, with other levels on offer."""
    network, by_k, headline, model, _, verdict, reason, notes = choose(graph, request)
    others = sorted(by_k.values(), key=lambda x: (x is not headline, x.k > 1, -x.saving))
    coarse = [x for x in others if x.k < headline.k and x.k <= 4]
    offered = list(dict.fromkeys([*others[:2], *coarse, *others]))[:MOST_LEVELS]
    levels = tuple(
        Level(
            x.method,
            model if x is headline else BlockModel.of(graph, network, x),
            np.arange(x.k),
            partial(_refit, network, x),
        )
        for x in sorted(offered, key=lambda x: x.k)
    )
    candidates = tuple(
        Candidate(x.method, k, _bits(network, x), chosen=x is headline)
        for k, x in sorted(by_k.items())
    )
    return Selection(levels, headline.k, verdict, reason, candidates, notes)


def graph_accountant(graph: Graph) -> Callable[[Ints], tuple[float, dict[str, float]]]:
    """Prices labels of the rows: bits for them, and for the edges given them and the degrees."""
    links = graph.among_rows()
    network = Network.of(links, graph.directed, tempering_power(links.data))
    return lambda labels: (_bits(network, network.fit(compacted(labels), "")), {})


def _bits(network: Network, blocks: Blocks) -> float:
    return (network.plain_length - blocks.saving) / math.log(2)


def _networks(graph: Graph) -> list[Network]:
    """The weights and the edges together and, since either may be mere noise, each alone."""
    links = graph.among_rows()
    is_weighted = links.data.min() < links.data.max()
    power = tempering_power(links.data) if is_weighted else 1.0
    networks = [Network.of(links, graph.directed, power)]
    if is_weighted and links.nnz < graph.n_rows * (graph.n_rows - 1):
        networks.append(Network.of(links, graph.directed, 0.0))
        if can_stand_alone(links, power / 2):
            networks.append(Network.of(links, graph.directed, power / 2, given_edges=True))
    return networks


def _search(networks: list[Network], request: Request) -> Search:
    """Of the reading that saves most."""
    reach, seed = REACH[request.effort], request.seed
    searches = spread_map(partial(first_look, reach=reach, seed=seed), networks)
    leader = max(searches, key=lambda search: search.best.saving)
    if leader.regions or (leader.is_final and request.effort != "high"):
        return leader
    wider = partial(widen, reach=reach, seed=seed)
    return max(spread_map(wider, searches, "searching"), key=lambda search: search.best.saving)


def _natural(search: Search) -> Blocks:
    """The partition that the graph itself suggests."""
    network, natural = search.network, search.regions or search.most_lasting
    if natural.saving <= LEAST_SAVING:
        return search.found[0]
    if search.regions or not search.is_local or natural.inside <= natural.between:
        return natural
    # The code would favour ever smaller patches.
    coarser = [blocks for blocks in search.found if blocks.k > 1 and blocks.cost <= natural.cost]
    return max(coarser, key=lambda blocks: network.modularity(blocks.labels))


def _best_at_each_k(search: Search, natural: Blocks, request: Request) -> dict[int, Blocks]:
    def is_allowed(blocks: Blocks) -> bool:
        is_large = request.min_size <= 1 or np.bincount(blocks.labels).min() >= request.min_size
        return request.allows(blocks.k) and is_large

    network, most = search.network, min(search.network.n_nodes, MOST_CLUSTERS)
    ks = sorted({min(k, most) for k in request.ks or ()})
    others = [k for k in ks if k != natural.k or not is_allowed(natural)]
    found = search.found + parallel_map(
        lambda k: partition(network, k, request.seed, natural), others
    )
    if not is_allowed(natural) and natural.k > 1:
        large = int((np.bincount(natural.labels) >= request.min_size).sum())
        k, rng = max(1, min(large, request.max_k or large)), generator(request.seed, "levels")
        found.append(settle(network, merged(network, natural, [k])[0], rng))
    allowed = [
        blocks for blocks in found if is_allowed(blocks) or (blocks.k == most and most in ks)
    ]
    if not allowed:
        raise InputError("No clustering meets both k and min_size; lower one of them.")
    ranked = sorted(allowed, key=lambda blocks: (blocks is natural, blocks.saving))
    return {blocks.k: blocks for blocks in ranked}


def _judge(search: Search, natural: Blocks, sure: float) -> tuple[Verdict, str]:
    if search.regions:
        sheet = "The graph is a continuous sheet, like a lattice"
        if natural.k == 1:
            return "none", f"{sheet}, and narrows nowhere. Any clusters are mere patches of it."
        seen = search.network.cells(natural.labels)[0]
        between = 1 - seen.trace() / seen.sum()
        reason = f"{sheet}. It narrows between {natural.k} regions, which {between:.1%} of its "
        return "separated" if between < GAP else "overlapping", f"{reason}weight joins."
    if natural.k == 1:
        return "none", "No partition describes the edges more briefly than the nodes' degrees do."
    reason = (
        f"{natural.k} clusters describe the edges in {natural.saving / math.log(2):,.0f} bits less "
        f"than the degrees alone, and nodes are placed with mean confidence {sure:.2f}."
    )
    if search.best.k > natural.k:
        reason += f" Finer levels, up to {search.best.k} clusters, add ever less."
    return "separated" if sure >= SEPARATED and natural.beliefs is None else "overlapping", reason


def _refit(network: Network, like: Blocks, weights: Floats, seed: int) -> Ints:
    """From the edges of the nodes that have weight, topped up to half of all nodes."""
    kept = weights > 0
    if 2 * kept.sum() + 1 < len(kept):
        draws = generator(seed, "half").random(len(kept)) + kept
        kept = draws >= np.median(draws)
    return found_again(network.touching(kept), like, seed)
