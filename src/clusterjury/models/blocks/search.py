"""Propose partitions of a network: communities, any pattern of blocks, and faint clusters."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from clusterjury.models.blocks import spectral
from clusterjury.models.blocks.beliefs import believe
from clusterjury.models.blocks.communities import communities
from clusterjury.models.blocks.network import Blocks, Network, compacted
from clusterjury.models.blocks.predictor import log_odds
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import WIDTH
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import checkpoint, parallel_map

RESOLUTIONS = tuple(2.0**power for power in range(-1, 10))
SPECTRAL_CLUSTERS = 24
SETTLED_CLUSTERS = 64
"""Past this many clusters, scoring every node against every cluster costs too much."""
SETTLING_ROUNDS = 12
FAINT = 1.5
"""Nats saved per node, below which it is worth summing over labelings."""
AMPLE_EDGES = 100_000
"""Past this many, searches vary little, so there are fewer and their resolutions further apart."""
MERGED_CLUSTERS = 500
COARSE_LEVELS = (24, 16, 12, 8, 6, 5, 4, 3, 2)


def settle(network: Network, blocks: Blocks, rng: np.random.Generator) -> Blocks:
    """Move nodes to their likeliest clusters while that shortens the code and empties none."""
    nodes, share = np.arange(network.n_nodes), 1.0
    for _ in range(SETTLING_ROUNDS if 1 < blocks.k <= SETTLED_CLUSTERS else 0):
        checkpoint()
        odds = log_odds(
            network.sides, blocks.labels, blocks.rates, network.degrees, nodes, network.given_edges
        )
        labels = np.where(rng.random(len(nodes)) < share, odds.argmax(axis=1), blocks.labels)
        if (labels == blocks.labels).all() and share == 1:
            break
        is_whole = np.bincount(labels, minlength=blocks.k).all()
        moved = network.fit(labels.astype(np.int32), blocks.method) if is_whole else blocks
        if moved.saving > blocks.saving:
            blocks = moved
        elif (share := share / 2) < 0.2:  # Neighbours that move at once can undo each other.
            break
    return blocks


def merged(network: Network, blocks: Blocks, ks: Sequence[int]) -> list[Blocks]:
    """Join the clusters whose union adds most modularity, down to each of the falling `ks`."""
    labels = compacted(blocks.labels, max(ks[0], MERGED_CLUSTERS))
    seen, expected = network.cells(labels)
    ties = seen - expected + (seen - expected).T
    np.fill_diagonal(ties, -np.inf)
    homes, left, found = np.arange(len(ties)), len(ties), []
    for k in ks:
        while left > k:
            kept, gone = divmod(int(ties.argmax()), len(ties))
            ties[kept] = ties[:, kept] = ties[kept] + ties[gone]
            ties[gone] = ties[:, gone] = -np.inf
            homes[homes == gone], left = kept, left - 1
        found.append(network.fit(compacted(homes[labels]), blocks.method))
    return found


def _climb(
    attempt: Callable[[float], list[Blocks]], steps: Iterable[float], patience: int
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


def propose(network: Network, repeats: int, seed: int) -> list[Blocks]:
    """Partitions of many sizes, the one with a single cluster among them."""

    def at_resolution(resolution: float) -> list[Blocks]:
        def run(repeat: int) -> list[Blocks]:
            rng = generator(seed, "communities", str(resolution), repeat)
            path = communities(network, resolution, rng)
            return [path[0], settle(network, path[-1], rng)]

        return [blocks for found in parallel_map(run, range(repeats)) for blocks in found]

    def at_k(k: float) -> list[Blocks]:
        starts[k] = _spectral(network, embedding, int(k), seed)
        return [settle(network, starts[k], generator(seed, "settle", int(k)))]

    def faintly(k: float) -> list[Blocks]:
        start = starts.get(k) or _spectral(network, embedding, int(k), seed)
        blocks = believe(network, start) if start.k > 1 else None
        return [blocks] if blocks else []

    found = [network.fit(np.zeros(network.n_nodes, np.int32), "one cluster")]
    is_large = network.links.nnz > AMPLE_EDGES
    repeats = max(1, repeats // 3) if is_large else repeats
    found += _climb(at_resolution, RESOLUTIONS[1::2] if is_large else RESOLUTIONS, patience=2)
    best = max(found, key=lambda blocks: blocks.saving)
    if best.k > 2 * SPECTRAL_CLUSTERS and best.saving > FAINT * network.n_nodes:
        # So many clear communities are past the reach of a few singular vectors.
        return found + merged(network, best, COARSE_LEVELS)
    most = min(SPECTRAL_CLUSTERS, network.n_nodes // 2)
    embedding = spectral.embed(network, most, generator(seed, "embedding"))
    starts: dict[float, Blocks] = {}
    found += _climb(at_k, range(2, most + 1), patience=4)
    best = max(found, key=lambda blocks: blocks.saving)
    if best.saving < FAINT * network.n_nodes and best.k <= WIDTH and not network.given_edges:
        ks = range(max(2, best.k - 1), min(most, WIDTH) + 1)
        found += _climb(faintly, ks, patience=3)
    return found


def partition(network: Network, k: int, seed: int, finer: Blocks | None = None) -> Blocks:
    """The best k clusters that a short search finds, or that merging `finer` gives."""
    rng = generator(seed, "partition", k)
    if k == 1:
        return network.fit(np.zeros(network.n_nodes, np.int32), "one cluster")
    for resolution in RESOLUTIONS[1:]:
        if finer and finer.k >= k:
            break
        finer = communities(network, resolution, rng)[0]
    assert finer is not None
    options = merged(network, finer, [k])
    if k <= SETTLED_CLUSTERS:
        embedding = spectral.embed(network, min(k, network.n_nodes), rng)
        options.append(_spectral(network, embedding, k, seed))
    options = [settle(network, network.fit(_filled(x.labels, k), x.method), rng) for x in options]
    return max(options, key=lambda blocks: blocks.saving)


def _filled(labels: Ints, k: int) -> Ints:
    """With the largest cluster halved until there are k. Only twins leave a search short."""
    labels = labels.copy()
    for fresh in range(int(labels.max()) + 1, k):
        labels[np.flatnonzero(labels == np.bincount(labels).argmax())[::2]] = fresh
    return labels
