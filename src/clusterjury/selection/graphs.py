"""Choose the clusters of a graph."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from clusterjury.criteria.plateau import most_lasting
from clusterjury.data.graph import Graph
from clusterjury.models.blocks.network import MOST_CLUSTERS, Blocks, Network, compacted
from clusterjury.models.blocks.predictor import BlockModel
from clusterjury.models.blocks.search import merged, partition, propose, settle
from clusterjury.models.blocks.triangles import has_surplus_triangles
from clusterjury.models.blocks.weights import can_stand_alone, tempering_power
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator, scattered
from clusterjury.runtime.tasks import parallel_map, spread_map
from clusterjury.selection.outcome import Candidate, Level, Selection, Verdict
from clusterjury.selection.request import Request

LEAST_SAVING = 3.0
"""Nats. A true code for a graph without clusters is beaten by this much once in 20 times."""
SEPARATED = 0.9
"""The mean chance of a node's cluster from which clusters count as separated."""
GAP = 0.02
"""The share of weight between clusters, below which they are more than patches."""
MOST_LEVELS = 12
JUDGED_NODES = 4000


def select_graph(graph: Graph, request: Request) -> Selection:
    """`graph` holds the nodes that have edges."""
    if request.method not in (None, "blocks"):
        raise InputError(
            f'method is {request.method!r}; for a graph give "blocks" or leave it out.'
        )
    if request.metric or request.column_weights:
        raise InputError("metric and column_weights do not apply to a graph; leave them out.")
    repeats = request.budget(3)
    networks = _networks(graph)
    searches = spread_map(lambda x: propose(x, repeats, request.seed), networks, "searching")
    network, found = max(zip(networks, searches, strict=True), key=lambda x: _best(x[1]).saving)
    has_clusters = _best(found).saving > LEAST_SAVING
    natural = _most_lasting(found) if has_clusters else found[0]
    is_local = (
        natural.k > 1
        and not network.given_edges
        and has_surplus_triangles(network, natural, request.seed)
    )
    if is_local:
        # Where neighbours share neighbours, any small patch looks like a block.
        coarser = [blocks for blocks in found if blocks.k > 1 and blocks.cost <= natural.cost]
        natural = max(coarser, key=lambda blocks: network.modularity(blocks.labels))
    by_k = _best_at_each_k(network, found, natural, request)
    headline = by_k.get(natural.k) or _most_lasting(list(by_k.values()))
    others = sorted(by_k.values(), key=lambda x: (x is not headline, x.k > 1, -x.saving))
    coarse = [x for x in others if x.k < headline.k and x.k <= 4]
    offered = sorted(
        list(dict.fromkeys([*others[:2], *coarse, *others]))[:MOST_LEVELS], key=lambda x: x.k
    )
    levels = tuple(
        Level(
            x.method,
            BlockModel.of(graph, network, x),
            np.arange(x.k),
            partial(_refit, network, x.k),
        )
        for x in offered
    )
    verdict, reason = _judge(graph, network, natural, _best(found), is_local)
    candidates = tuple(
        Candidate(
            x.method, k, (network.plain_length - x.saving) / math.log(2), chosen=x is headline
        )
        for k, x in sorted(by_k.items())
    )
    notes = []
    if len(networks) > 1 and not network.power and has_clusters:
        notes.append("The clusters show in which edges exist, more than in their weights.")
    if network.given_edges and has_clusters:
        notes.append("The clusters show in the edges' weights, more than in which edges exist.")
    if headline.k == MOST_CLUSTERS:
        notes.append(f"The limit is {MOST_CLUSTERS:,} clusters; the smallest were joined into one.")
    return Selection(levels, headline.k, verdict, reason, candidates, tuple(notes))


def graph_accountant(graph: Graph) -> Callable[[Ints], tuple[float, dict[str, float]]]:
    """Prices labels of the rows: bits for them, and for the edges given them and the degrees."""
    network = _networks(graph)[0]

    def account(labels: Ints) -> tuple[float, dict[str, float]]:
        return (network.plain_length - network.fit(compacted(labels), "").saving) / math.log(2), {}

    return account


def _networks(graph: Graph) -> list[Network]:
    """The weights and the edges together and, since either may be mere noise, each alone."""
    links = graph.among_rows()
    power = tempering_power(links.data)
    networks = [Network.of(links, graph.directed, power)]
    if np.ptp(links.data) > 0 and links.nnz < graph.n_rows * (graph.n_rows - 1):
        networks.append(Network.of(links, graph.directed, 0.0))
        if can_stand_alone(links, power / 2):
            networks.append(Network.of(links, graph.directed, power / 2, given_edges=True))
    return networks


def _best(found: list[Blocks]) -> Blocks:
    return max(found, key=lambda blocks: blocks.saving)


def _most_lasting(found: list[Blocks]) -> Blocks:
    best = _best(found)
    if best.beliefs is not None:
        return best
    rivals = [blocks for blocks in found if blocks.beliefs is None]
    return rivals[most_lasting([(blocks.k, blocks.gain, blocks.cost) for blocks in rivals])]


def _best_at_each_k(
    network: Network, found: list[Blocks], natural: Blocks, request: Request
) -> dict[int, Blocks]:
    def is_allowed(blocks: Blocks) -> bool:
        return request.allows(blocks.k) and np.bincount(blocks.labels).min() >= request.min_size

    rng, most = generator(request.seed, "levels"), min(network.n_nodes, MOST_CLUSTERS)
    ks = sorted({min(k, most) for k in request.ks or ()})
    found = found + parallel_map(lambda k: partition(network, k, request.seed, natural), ks)
    if not is_allowed(natural) and natural.k > 1:
        large = int((np.bincount(natural.labels) >= request.min_size).sum())
        k = max(1, min(large, request.max_k or large))
        found.append(settle(network, merged(network, natural, [k])[0], rng))
    allowed = [
        blocks for blocks in found if is_allowed(blocks) or (blocks.k == most and most in ks)
    ]
    if not allowed:
        raise InputError("No clustering meets both k and min_size; lower one of them.")
    ranked = sorted(allowed, key=lambda blocks: (blocks is natural, blocks.saving))
    return {blocks.k: blocks for blocks in ranked}


def _judge(
    graph: Graph, network: Network, natural: Blocks, best: Blocks, is_local: bool
) -> tuple[Verdict, str]:
    if natural.k == 1:
        return "none", "No partition describes the edges more briefly than the nodes' degrees do."
    sample = graph.take(scattered(graph.n_rows, JUDGED_NODES))
    sure = float(BlockModel.of(graph, network, natural).proba(sample).max(axis=1).mean())
    reason = (
        f"{natural.k} clusters describe the edges in {natural.saving / math.log(2):,.0f} bits less "
        f"than the degrees alone, and nodes are placed with mean confidence {sure:.2f}."
    )
    if best.k > natural.k:
        reason += f" Finer levels, up to {best.k} clusters, add ever less."
    seen = network.cells(natural.labels)[0]
    is_patchwork = is_local and seen.trace() < (1 - GAP) * seen.sum()
    if is_patchwork:
        reason += " Neighbours tend to share neighbours, so these may be patches of a continuum."
    is_clear = sure >= SEPARATED and natural.beliefs is None and not is_patchwork
    return "separated" if is_clear else "overlapping", reason


def _refit(network: Network, k: int, weights: Floats, seed: int) -> Ints:
    """From the edges of the nodes that have weight, topped up to half of all nodes."""
    draws = generator(seed, "half").random(len(weights)) + (weights > 0)
    kept = (weights > 0) | (draws >= np.median(draws))
    edges = network.links.tocoo()
    stays = kept[edges.row] | kept[edges.col]
    links = sparse.csr_array((edges.data[stays], (edges.row[stays], edges.col[stays])), edges.shape)
    return partition(Network.of(links, network.directed, 1, network.given_edges), k, seed).labels
