"""Start, improve, split and merge the partitions of a network."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.blocks.communities import RESOLUTIONS, communities, polish
from clusterjury.models.blocks.halves import halve
from clusterjury.models.blocks.network import Blocks, Network, best_of, compacted
from clusterjury.models.blocks.predictor import Odds
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.seeds import derive, generator
from clusterjury.runtime.tasks import checkpoint

# Coarser partitions, by joining clusters two at a time.


@kernel
def _join(cells: Floats, homes: Ints, n_merges: int) -> None:
    """`cells` is [cluster, cluster, (seen, expected)]. A cluster that is left is its own home."""
    k = len(homes)
    partners, strongest = np.zeros(k, np.int64), np.zeros(k)
    kept = gone = 0
    for _ in range(n_merges):
        best = -1
        for one in range(k):
            if homes[one] != one:
                continue
            if one == kept or partners[one] == kept or partners[one] == gone:
                strongest[one] = -np.inf
                for other in range(k):
                    if other != one and homes[other] == other:
                        seen = cells[one, other, 0] + cells[other, one, 0]
                        due = cells[one, other, 1] + cells[other, one, 1]
                        tie = seen - due
                        if tie > strongest[one]:
                            partners[one], strongest[one] = other, tie
            if best < 0 or strongest[one] > strongest[best]:
                best = one
        kept, gone = best, partners[best]
        for other in range(k):
            homes[other] = kept if homes[other] == gone else homes[other]
            for part in range(2):
                cells[kept, other, part] += cells[gone, other, part]
        for other in range(k):
            for part in range(2):
                cells[other, kept, part] += cells[other, gone, part]


def merged(network: Network, blocks: Blocks, ks: Sequence[int]) -> list[Blocks]:
    """Down to each of the falling `ks`. Each merge is the one that adds most modularity."""
    cells, labels, found = np.stack(network.cells(blocks.labels), axis=2), blocks.labels, []
    for k in ks:
        homes = np.arange(len(cells))
        _join(cells, homes, len(cells) - k)
        left = np.flatnonzero(homes == np.arange(len(cells)))
        cells, labels = cells.take(left, 0).take(left, 1), without_gaps(homes).take(labels)
        seen, expected = cells.transpose(2, 0, 1).copy()
        found.append(network.score(labels, seen, expected, blocks.method))
    return found


# Starts for any pattern of blocks, also where clusters link to others more than to themselves.

DENSE_NODES = 200


def embed(network: Network, n_vectors: int, rng: np.random.Generator) -> Floats:
    """[node, vector, side]: singular vectors of the weights over the roots of the degrees.

    The mean degree is added to each, lest the vectors sit on dangling nodes (Qin and Rohe, 2013).
    """
    links = network.links
    left, right = (sparse.diags_array((d + d.mean()) ** -0.5) for d in (links.sum(1), links.sum(0)))
    matrix = left @ (links - network.due if network.given_edges else links) @ right
    if network.n_nodes <= max(DENSE_NODES, 3 * n_vectors):
        rows, values, columns = np.linalg.svd(matrix.toarray())
    else:
        from scipy.sparse.linalg import svds

        start = rng.standard_normal(network.n_nodes)
        rows, values, columns = svds(matrix, n_vectors, tol=0.1, v0=start)
    order = np.argsort(-values, kind="stable")[:n_vectors]
    sides = [rows[:, order], columns[order].T] if network.directed else [rows[:, order]]
    return np.stack(sides, axis=2) * values[order, None]


def split(network: Network, embedding: Floats, k: int, seed: int) -> Blocks:
    """At most k clusters of the nodes' directions in the first k vectors."""
    points = embedding[:, :k].reshape(len(embedding), -1)
    points = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-12 * np.abs(points).max())
    labels = fit_kmeans(points, k, seed=derive(seed, "split", k), patience=1).labels
    return network.fit(compacted(labels), "spectral")


SETTLED_CLUSTERS = 64
"""Past this many clusters, scoring every node against every cluster costs too much."""
SETTLING_ROUNDS = 12
PROMISING = 0.7
"""A split that returns this share of its cost may pay once its nodes have moved."""
SPLITTING_ROUNDS = 6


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


def without_strays(network: Network, blocks: Blocks, rng: np.random.Generator) -> Blocks:
    """Settling can wear a cluster down to a node or two, which its own rates then hold in place."""
    is_stray = np.bincount(blocks.labels) < 3
    if not is_stray.any():
        return blocks
    labels = compacted(np.where(is_stray[blocks.labels], is_stray.argmin(), blocks.labels))
    return best_of([blocks, settle(network, network.fit(labels, blocks.method), rng)])


def splits(network: Network, blocks: Blocks, rng: np.random.Generator) -> list[Blocks]:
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


# Partitions with a given number of clusters.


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
        embedding = embed(network, min(k, network.n_nodes), rng)
        options.append(split(network, embedding, k, seed))
    filled = [network.fit(_filled(x.labels, k), x.method) for x in options]
    return best_of([settle(network, blocks, rng) for blocks in filled])


def _filled(labels: Ints, k: int) -> Ints:
    """With the largest cluster halved until there are k. Only twins leave a search short."""
    labels = labels.copy()
    for fresh in range(int(labels.max()) + 1, k):
        labels[np.flatnonzero(labels == np.bincount(labels).argmax())[::2]] = fresh
    return labels
