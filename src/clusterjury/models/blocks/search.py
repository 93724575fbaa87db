"""Propose partitions of a network: communities, any pattern of blocks, and faint clusters."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.criteria.plateau import most_lasting
from clusterjury.data.graph import Graph
from clusterjury.models.blocks import spectral
from clusterjury.models.blocks.beliefs import believe
from clusterjury.models.blocks.communities import (
    RESOLUTIONS,
    SLIGHT,
    communities,
    descend,
    polish,
    resolution_of,
)
from clusterjury.models.blocks.merging import merged
from clusterjury.models.blocks.moves import settle, splits, without_strays
from clusterjury.models.blocks.network import MOST_CLUSTERS, Blocks, Network, best_of
from clusterjury.models.blocks.sheets import Ruler, regions
from clusterjury.models.blocks.weights import can_stand_alone, tempering_power
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.lanes import WIDTH
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map, spread_map, unthreaded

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


class Search(NamedTuple):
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


def first_look(network: Network, reach: Reach, seed: int) -> Search:
    """Communities: one start if they are clear, or else until two starts agree."""
    rng = generator(seed, "first look")

    def start(resolution: float) -> Blocks:
        found.append(communities(network, resolution, rng))
        found.append(polish(network, found[-1], rng))
        return found[-1]

    found = [network.whole()]
    best = start(1.0)
    if best.gain <= HOPELESS * best.cost:
        return Search(network, found)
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
            return Search(network, found, is_final=True, is_local=True, regions=joined)
    search = Search(network, found, is_local=is_local)
    return _completed(search, best, ruler, reach, rng) if is_sure else search


def _completed(
    first: Search, best: Blocks, ruler: Ruler, reach: Reach, rng: np.random.Generator
) -> Search:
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
    search = Search(network, found + _coarser(network, best), is_final=True, is_local=is_local)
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


def widen(first: Search, reach: Reach, seed: int) -> Search:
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
        return spectral.embed(network, n_vectors, generator(seed, "embedding"))

    @cache
    def start(k: int) -> Blocks:
        n_vectors = min(most, FEW_VECTORS) if k <= FEW_VECTORS else most
        return spectral.split(network, embedding(n_vectors), k, seed)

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


def search_graph(graph: Graph, effort: str, seed: int) -> Search:
    """Under the reading of the weights that saves most. Every row must have an edge."""
    reach = REACH[effort]
    with unthreaded(graph.outgoing.nnz < THREADED_EDGES):
        searches = spread_map(partial(first_look, reach=reach, seed=seed), _networks(graph))
        leader = max(searches, key=lambda search: search.best.saving)
        if leader.regions or (leader.is_final and effort != "high"):
            return leader
        searches = spread_map(partial(widen, reach=reach, seed=seed), searches, "searching")
    return max(searches, key=lambda search: search.best.saving)
