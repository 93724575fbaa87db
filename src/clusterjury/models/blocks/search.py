"""Propose partitions of a network: communities, any pattern of blocks, and faint clusters."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.criteria.plateau import most_lasting
from clusterjury.models.blocks import spectral
from clusterjury.models.blocks.beliefs import believe
from clusterjury.models.blocks.communities import communities, descend, polish, resolution_of
from clusterjury.models.blocks.halves import halve
from clusterjury.models.blocks.merging import merged
from clusterjury.models.blocks.network import MOST_CLUSTERS, Blocks, Network, best_of, compacted
from clusterjury.models.blocks.predictor import Odds
from clusterjury.models.blocks.sheets import LOCAL_STRIDE, Ruler, regions
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import WIDTH
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import checkpoint, parallel_map

RESOLUTIONS = tuple(2.0**power for power in range(-1, 10))
FEW_VECTORS = 8
SETTLED_CLUSTERS = 64
"""Past this many clusters, scoring every node against every cluster costs too much."""
SETTLING_ROUNDS = 12
FAINT = 1.5
"""Nats saved per node, below which it is worth summing over labelings."""
HOPELESS, FAIR, CLEAR = 0.7, 1.3, 2.0
"""Nats gained for each nat spent on labels. Communities cut from noise earn less than the first."""
FURTHER_STARTS = (2, 1, 1)
"""Times the resolution that the best communities so far imply."""
AGREED = 0.9
"""The adjusted Rand index from which two starts have found the same clusters."""
STALLED = 1.5
"""Patches never agree, but their number stops growing by this factor."""
PROMISING = 0.7
"""A split that returns this share of its cost may pay once its nodes have moved."""
SPLITTING_ROUNDS = 6
COARSE_LEVELS = (24, 16, 12, 8, 6, 5, 4, 3, 2)
MOST_PATCHES = 500

Step = TypeVar("Step")


class Reach(NamedTuple):
    """How far a search goes."""

    repeats: int
    """Starts at each resolution."""
    spectral: int
    believed: int
    """The most clusters that singular vectors, and belief propagation, look for."""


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


def settle(network: Network, blocks: Blocks, rng: np.random.Generator) -> Blocks:
    """Move nodes to their likeliest clusters while that shortens the code and empties none."""
    nodes, share = np.arange(network.n_nodes), 1.0
    for _ in range(SETTLING_ROUNDS if 1 < blocks.k <= SETTLED_CLUSTERS else 0):
        checkpoint()
        model = blocks.labels, network.rates(blocks), network.degrees, network.given_edges
        labels = Odds(network.sides, nodes, *model).by_blocks(lambda odds, _: odds.argmax(axis=1))
        if (labels == blocks.labels).all():
            break
        if share < 1:
            labels = np.where(rng.random(len(nodes)) < share, labels, blocks.labels)
        is_whole = np.bincount(labels, minlength=blocks.k).all()
        moved = network.fit(labels, blocks.method) if is_whole else blocks
        if moved.saving > blocks.saving:
            blocks = moved
        elif (share := share / 2) < 0.2:  # Neighbours that move at once can undo each other.
            break
    return blocks


def _without_strays(network: Network, blocks: Blocks, rng: np.random.Generator) -> Blocks:
    """Settling can wear a cluster down to a node or two, which its own rates then hold in place."""
    is_stray = np.bincount(blocks.labels) < 3
    if not is_stray.any():
        return blocks
    labels = compacted(np.where(is_stray[blocks.labels], is_stray.argmin(), blocks.labels))
    return best_of([blocks, settle(network, network.fit(labels, blocks.method), rng)])


def _splits(network: Network, blocks: Blocks, rng: np.random.Generator) -> list[Blocks]:
    """Each finer partition that halving clusters leads to, while that shortens the code."""
    found: list[Blocks] = []
    for _ in range(0 if network.given_edges else SPLITTING_ROUNDS):
        sides, returns, _ = halve(network, blocks, rng)
        if returns.max() < PROMISING:
            break
        is_split = returns >= min(1, returns.max())
        labels = compacted(blocks.labels + blocks.k * (sides & is_split[blocks.labels]))
        finer = settle(network, polish(network, network.fit(labels, blocks.method), rng), rng)
        if finer.saving <= blocks.saving:
            break
        found.append(blocks := finer)
    return found


def _coarser(network: Network, blocks: Blocks) -> list[Blocks]:
    return merged(network, blocks, [k for k in COARSE_LEVELS if k < blocks.k])


def first_look(network: Network, reach: Reach, seed: int) -> Search:
    """Communities: one start if they are clear, or else until two starts agree.

    If they pay well, splits and merges complete the search.
    """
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
        best, is_agreed = (
            best_of([best, latest]),
            adjusted_rand(best.labels, latest.labels) > AGREED,
        )
        # Small blocks pass for patches while modularity joins them, so finer ones are judged too.
        finest = latest if latest.k == MOST_CLUSTERS else best
        is_local = is_local and ruler.are_patches(finest)
        if is_agreed or (is_local and best.k < STALLED * earlier.k):
            is_sure = is_agreed and best.gain > FAIR * best.cost
            break
    if is_local:
        patches = best_of([x for x in found if 1 < x.k <= MOST_PATCHES] or found[1:])
        if joined := regions(network, patches, rng):
            found += [*_coarser(network, patches), joined]
            return Search(network, found, is_final=True, is_local=True, regions=joined)
    if not is_sure:
        return Search(network, found, is_local=is_local)
    if best.family != "uniform":  # Polishing has moved the nodes under that family already.
        best = _without_strays(network, settle(network, best, rng), rng)
    found += [best, *_splits(network, best, rng)]
    is_local = is_local or (found[-1] is not best and ruler.are_patches(found[-1], LOCAL_STRIDE))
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


def _spectral(network: Network, embedding: Floats, k: int, seed: int) -> Blocks:
    return network.fit(spectral.split(embedding, k, derive(seed, "split", k)), "spectral")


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
        return _spectral(
            network, embedding(min(most, FEW_VECTORS) if k <= FEW_VECTORS else most), k, seed
        )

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
    found += _splits(network, best_of(found), generator(seed, "splits"))
    best = best_of(found)
    if _is_faint(network, best, reach):
        if best.k > WIDTH and (believed := believe(network, best)):
            found.append(believed)
        ks = range(max(2, best.k - 1), min(most, reach.believed) + 1)
        found += _climb(faintly, ks, patience=3)
    return first._replace(found=found)


def partition(network: Network, k: int, seed: int, finer: Blocks | None = None) -> Blocks:
    """The best k clusters that a short search finds, or that merging `finer` gives."""
    rng = generator(seed, "partition", k)
    if k == 1:
        return network.whole()
    for resolution in RESOLUTIONS[1:]:
        if finer and finer.k >= k:
            break
        finer = communities(network, resolution, rng)
    assert finer is not None
    options = merged(network, finer, [k])
    if k <= SETTLED_CLUSTERS:
        embedding = spectral.embed(network, min(k, network.n_nodes), rng)
        options.append(_spectral(network, embedding, k, seed))
    filled = [network.fit(_filled(x.labels, k), x.method) for x in options]
    return best_of([settle(network, blocks, rng) for blocks in filled])


def found_again(network: Network, like: Blocks, seed: int) -> Ints:
    """Labels from scratch, by the way that led to `like`. Nothing of its labels is used."""
    rng, resolution = generator(seed, "again"), resolution_of(like)
    if like.method not in ("communities", "valleys") or resolution is None:
        return partition(network, like.k, seed).labels
    is_sheet = like.method == "valleys"
    blocks = communities(network, max(1.0, resolution), rng)
    if not is_sheet:
        blocks = polish(network, blocks, rng)
    if blocks.k > like.k:
        (blocks,) = merged(network, blocks, [like.k], by_ratio=is_sheet)
    return blocks.labels


def _filled(labels: Ints, k: int) -> Ints:
    """With the largest cluster halved until there are k. Only twins leave a search short."""
    labels = labels.copy()
    for fresh in range(int(labels.max()) + 1, k):
        labels[np.flatnonzero(labels == np.bincount(labels).argmax())[::2]] = fresh
    return labels
