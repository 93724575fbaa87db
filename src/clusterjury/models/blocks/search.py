"""Propose partitions of a network: communities, any pattern of blocks, and faint clusters."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.criteria.plateau import most_lasting
from clusterjury.data.graph import Graph
from clusterjury.models.blocks import moves
from clusterjury.models.blocks.communities import (
    RESOLUTIONS,
    SLIGHT,
    communities,
    descend,
    polish,
    resolution_of,
)
from clusterjury.models.blocks.moves import merged, settle, splits, without_strays
from clusterjury.models.blocks.network import (
    MOST_CLUSTERS,
    Blocks,
    Network,
    best_of,
    can_stand_alone,
    compacted,
    tempering_power,
)
from clusterjury.models.blocks.sheets import Ruler, regions
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, fma, load, padded, splat, store
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import checkpoint, parallel_map, spread_map, unthreaded

# Belief propagation, for clusters too faint to pay for their labels (Decelle and others, 2011).
#
# It sums over all labelings where the other searches pick one. It looks at which edges are present,
# with one rate inside clusters and one between.

SWEEPS = 60
SETTLED = 1e-3
"""The mean change in a node's beliefs at which sweeps stop."""


@kernel
def propagate(
    starts: Ints,
    reverse: Ints,
    messages: Floats,
    beliefs: Floats,
    state: Floats,
    inside: float,
    between: float,
    sends: bool,
) -> tuple[float, float, float]:
    """Update each node's beliefs and, if it `sends`, the messages that it passes on.

    `state` holds the clusters' log shares of the nodes, their shares of the edges' ends, and two
    rows of scratch.
    Returns the nodes' and edges' terms of the Bethe log likelihood, the share of edges inside
    clusters, and the mean change in beliefs.
    """
    base, excess, n_ends = splat(between), splat(inside - between), len(messages)
    likelihood, within, change = 0.0, 0.0, 0.0
    width = beliefs.shape[1]
    for node in range(len(beliefs)):
        degree, top, whole = starts[node + 1] - starts[node], splat(-np.inf), splat(0)
        for lane in range(0, width, WIDTH):
            pressure = splat(degree) * fma(excess, load(state, (1, lane)), base)
            field = load(state, (0, lane)) - pressure
            for edge in range(starts[node], starts[node + 1]):
                field += lanes.log(fma(excess, load(messages, (edge, lane)), base))
            store(state, (2, lane), field)
            top = lanes.maximum(top, field)
        peak = lanes.largest(top)
        for lane in range(0, width, WIDTH):
            store(state, (2, lane), lanes.exp(load(state, (2, lane)) - splat(peak)))
            whole += load(state, (2, lane))
        likelihood += peak + math.log(lanes.total(whole))
        for edge in range(starts[node], starts[node + 1]):
            total, shared = splat(0), splat(0)
            for lane in range(0, width, WIDTH):
                heard = load(messages, (edge, lane))
                told = load(state, (2, lane)) / fma(excess, heard, base)
                store(state, (3, lane), told)
                total, shared = total + told, fma(told, heard, shared)
            share = 1 / lanes.total(total)
            agreement = lanes.total(shared) * share
            pair = between + (inside - between) * agreement
            within += inside * agreement / pair
            for lane in range(0, width if sends else 0, WIDTH):
                store(messages, (reverse[edge], lane), load(state, (3, lane)) * splat(share))
            if not sends:
                likelihood -= math.log(pair) / 2
        longest, share = splat(0), 1 / lanes.total(whole)
        for lane in range(0, width, WIDTH):
            step = load(state, (2, lane)) * splat(share) - load(beliefs, (node, lane))
            longest = lanes.maximum(longest, step)
            if sends:
                lanes.add_to(state, (1, lane), step * splat(degree / n_ends))
                lanes.add_to(beliefs, (node, lane), step)
        change += lanes.largest(longest)
    return likelihood, within / n_ends, change / len(beliefs)


def believe(network: Network, start: Blocks) -> Blocks | None:
    """Learn the rates from 2 or more clusters. None if the beliefs fade or never settle."""
    links, k = network.undirected.sorted_indices(), start.k
    places = sparse.csr_array((np.arange(links.nnz), links.indices, links.indptr), links.shape)
    reverse, starts = places.T.tocsr().data, links.indptr.astype(np.int64)
    degrees, n_edges = np.diff(starts), links.nnz / 2
    beliefs, state = (
        lanes.aligned_zeros(network.n_nodes, padded(k)),
        lanes.aligned_zeros(4, padded(k)),
    )
    beliefs[:, :k] = 0.2 / k + 0.8 * np.eye(k)[start.labels]
    messages = beliefs[links.indices]
    state[0], state[1] = -1e30, degrees @ beliefs / links.nnz
    inside, between = start.inside, start.between
    for _ in range(SWEEPS):
        checkpoint()
        shares = beliefs[:, :k].mean(axis=0, dtype=float)
        state[0, :k] = np.log(shares + 1e-9)
        _, within, change = propagate(
            starts, reverse, messages, beliefs, state, inside, between, True
        )
        by_chance = float(np.clip(state[1] @ state[1], 1e-6, 1 - 1e-6))
        inside = (within * n_edges + 1) / (by_chance * n_edges + 1)
        between = ((1 - within) * n_edges + 1) / ((1 - by_chance) * n_edges + 1)
        if change < SETTLED:
            break
    gain, _, change = propagate(starts, reverse, messages, beliefs, state, inside, between, False)
    gain += n_edges * (1 + between + (inside - between) * by_chance)
    labels = compacted(beliefs.argmax(axis=1))
    if change > 10 * SETTLED or labels.max() + 1 < k:
        return None
    parameters = (math.log(n_edges) + (k - 1) * math.log(network.n_nodes)) / 2 + math.log(k)
    hard = network.fit(labels, "belief propagation")
    return replace(hard, cost=hard.gain - (gain - parameters), beliefs=beliefs.max(axis=1))


FEW_VECTORS = 8
FAINT = 1.5
"""Nats saved per node, below which it is worth summing over labelings."""
HOPELESS, FAIR, CLEAR = 0.7, 1.3, 2.0
"""Nats gained for each nat spent on labels. Communities cut from noise earn less than the first."""
FURTHER_STARTS = (2, 1, 1)
"""Times the resolution that the best communities so far imply."""
FRESH_STARTS = 3
AGREED = 0.9
"""The adjusted Rand index from which two starts have found the same clusters."""
STALLED = 1.5
"""Patches never agree, but their number stops growing by this factor."""
COARSE_LEVELS = (24, 16, 12, 8, 6, 5, 4, 3, 2)
LEAST_SAVING = 3.0
"""Nats. A true code for a graph without clusters is beaten by this much once in 20 times."""
THREADED_EDGES = 10_000

Step = TypeVar("Step")


class Reach(NamedTuple):
    """How far a search goes."""

    repeats: int
    """Starts at each resolution."""
    spectral: int
    believed: int
    """The most clusters that singular vectors, and belief propagation, look for."""


REACH = {"low": Reach(0, 8, 0), "normal": Reach(1, 24, 16), "high": Reach(4, 48, 64)}


class BlockSearch(NamedTuple):
    network: Network
    found: list[Blocks]
    """Partitions of many sizes. The first is a single cluster."""
    is_final: bool = False
    """Whether a wider search is needless."""
    is_local: bool = False
    """Whether edges join near neighbours, so that any small patch looks like a block."""
    regions: Blocks | None = None
    """Where the graph is a sheet, its parts between valleys."""

    @property
    def best(self) -> Blocks:
        return best_of(self.found)

    @property
    def most_lasting(self) -> Blocks:
        if self.best.beliefs is not None:
            return self.best
        rivals = [blocks for blocks in self.found if blocks.beliefs is None]
        return rivals[most_lasting([(blocks.k, blocks.gain, blocks.cost) for blocks in rivals])]

    @property
    def own_choice(self) -> Blocks:
        """What the block model alone makes of the graph."""
        natural = self.regions or self.most_lasting
        if natural.saving <= LEAST_SAVING:
            return self.found[0]
        if self.regions or not self.is_local or natural.inside <= natural.between:
            return natural
        # The code would favour ever smaller patches.
        coarser = [blocks for blocks in self.found if blocks.k > 1 and blocks.cost <= natural.cost]
        return max(coarser, key=lambda blocks: self.network.modularity(blocks.labels))


def _coarser(network: Network, blocks: Blocks) -> list[Blocks]:
    return merged(network, blocks, [k for k in COARSE_LEVELS if k < blocks.k])


def first_look(network: Network, reach: Reach, seed: int) -> BlockSearch:
    """Communities: one start if they are clear, or else until two starts agree."""
    rng = generator(seed, "first look")

    def start(resolution: float) -> Blocks:
        found.append(communities(network, resolution, rng))
        found.append(polish(network, found[-1], rng))
        return found[-1]

    found = [network.whole()]
    best = start(1.0)
    if best.gain <= HOPELESS * best.cost:
        return BlockSearch(network, found)
    ruler = Ruler(network, rng)
    is_local = ruler.has_short_edges(best)
    is_sure = best.gain > CLEAR * best.cost and not is_local
    for factor in () if is_sure else FURTHER_STARTS:
        earlier, latest = best, start(factor * (resolution_of(best) or 1))
        best = best_of([earlier, latest])
        is_agreed = adjusted_rand(earlier.labels, latest.labels) > AGREED
        # Small blocks pass for patches while modularity joins them, so finer ones are judged too.
        is_local = is_local and ruler.are_patches(best)
        if is_agreed or (is_local and best.k < STALLED * earlier.k):
            is_sure = is_agreed and best.gain > FAIR * best.cost
            break
    if is_local:
        patches = best_of([x for x in found if 1 < x.k < MOST_CLUSTERS] or found[1:])
        if joined := regions(network, patches, rng):
            found += [*_coarser(network, patches), joined]
            return BlockSearch(network, found, is_final=True, is_local=True, regions=joined)
    search = BlockSearch(network, found, is_local=is_local)
    return _completed(search, best, ruler, reach, rng) if is_sure else search


def _completed(
    first: BlockSearch, best: Blocks, ruler: Ruler, reach: Reach, rng: np.random.Generator
) -> BlockSearch:
    """With the finer and coarser levels of communities that pay well."""
    network, found, is_local = first.network, first.found, first.is_local
    if best.family != "uniform":  # Polishing has moved the nodes under that family already.
        best = without_strays(network, settle(network, best, rng), rng)
    found = [*found, best, *splits(network, best, rng)]
    is_local = is_local or (found[-1] is not best and ruler.are_patches(found[-1]))
    # Communities that needed splitting were sought at too low a resolution, and may be mixed up.
    for _ in range(0 if is_local or found[-1] is best else FRESH_STARTS):
        again = polish(network, communities(network, resolution_of(found[-1]) or 1, rng), rng)
        again = best_of([again, *splits(network, again, rng)])
        if again.saving <= found[-1].saving + SLIGHT * found[-1].gain:
            break
        found.append(again)
    best = found[-1]
    search = BlockSearch(network, found + _coarser(network, best), is_final=True, is_local=is_local)
    if (lasting := search.most_lasting).k < best.k:
        search.found.append(settle(network, lasting, rng))
    elif _is_faint(network, best, reach) and (believed := believe(network, best)):
        search.found.append(believed)
    return search


def _is_faint(network: Network, blocks: Blocks, reach: Reach) -> bool:
    is_in_reach = blocks.k <= reach.believed and not network.given_edges
    return is_in_reach and blocks.saving < FAINT * network.n_nodes


def _climb(
    attempt: Callable[[Step], list[Blocks]], steps: Iterable[Step], patience: int
) -> list[Blocks]:
    """What each step gives, until several in a row have brought nothing better."""
    found, best, misses = [], -np.inf, 0
    for step in steps:
        latest = attempt(step)
        found += latest
        saving = max((blocks.saving for blocks in latest if blocks.k > 1), default=-np.inf)
        best, misses = (saving, 0) if saving > best else (best, misses + 1)
        if misses >= patience:
            break
    return found


def widen(first: BlockSearch, reach: Reach, seed: int) -> BlockSearch:
    """Add communities at many resolutions, any pattern of blocks, and faint clusters."""
    network = first.network

    def at_resolution(resolution: float) -> list[Blocks]:
        def run(repeat: int) -> list[Blocks]:
            rng = generator(seed, "communities", str(resolution), repeat)
            labels = communities(network, resolution, rng).labels
            blocks = network.fit(descend(network, labels, resolution, 0.0, rng), "communities")
            return [blocks, settle(network, polish(network, blocks, rng), rng)]

        return [blocks for found in parallel_map(run, range(reach.repeats)) for blocks in found]

    @cache
    def embedding(n_vectors: int) -> Floats:
        return moves.embed(network, n_vectors, generator(seed, "embedding"))

    @cache
    def start(k: int) -> Blocks:
        n_vectors = min(most, FEW_VECTORS) if k <= FEW_VECTORS else most
        return moves.split(network, embedding(n_vectors), k, seed)

    def at_k(k: int) -> list[Blocks]:
        return [settle(network, start(k), generator(seed, "settle", k))]

    def faintly(k: int) -> list[Blocks]:
        blocks = believe(network, start(k)) if start(k).k > 1 else None
        return [blocks] if blocks else []

    found = first.found + _climb(at_resolution, RESOLUTIONS, patience=2)
    best = best_of(found)
    if best.k > 2 * reach.spectral and best.saving > FAINT * network.n_nodes:
        # So many clear communities are past the reach of a few singular vectors.
        return first._replace(found=found + _coarser(network, best))
    most = min(reach.spectral, network.n_nodes // 2)
    found += _climb(at_k, range(2, most + 1), patience=4)
    found += splits(network, best_of(found), generator(seed, "splits"))
    best = best_of(found)
    if _is_faint(network, best, reach):
        if best.k > WIDTH and (believed := believe(network, best)):
            found.append(believed)
        ks = range(max(2, best.k - 1), min(most, reach.believed) + 1)
        found += _climb(faintly, ks, patience=3)
    return first._replace(found=found)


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


def search_graph(graph: Graph, effort: str, seed: int) -> BlockSearch:
    """Under the reading of the weights that saves most. Every row must have an edge."""
    reach = REACH[effort]
    with unthreaded(graph.outgoing.nnz < THREADED_EDGES):
        searches = spread_map(partial(first_look, reach=reach, seed=seed), _networks(graph))
        leader = max(searches, key=lambda search: search.best.saving)
        if leader.regions or (leader.is_final and effort != "high"):
            return leader
        searches = spread_map(partial(widen, reach=reach, seed=seed), searches, "searching")
    return max(searches, key=lambda search: search.best.saving)
