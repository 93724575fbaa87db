"""Check the block model where real graphs most often depart from it: in their triangles."""

import numpy as np

from clusterjury.models.blocks.network import Blocks, Network
from clusterjury.runtime.seeds import generator

PATHS = 20_000
SURPLUS = 1.25


def has_surplus_triangles(network: Network, blocks: Blocks, seed: int) -> bool:
    """Whether two neighbours of a node are linked far more often than their blocks suggest."""
    edges = Network.of(network.undirected, False, 0.0)
    links, rng = edges.links, generator(seed, "triangles")
    middles = rng.integers(network.n_nodes, size=PATHS)
    degrees = np.diff(links.indptr)[middles]
    first, second = (links.indices[links.indptr[middles] + rng.integers(degrees)] for _ in range(2))
    first, second = first[first != second], second[first != second]
    if not len(first):
        return False
    seen, expected = edges.cells(blocks.labels)
    rates = (seen / np.maximum(expected, 1e-300))[blocks.labels[first], blocks.labels[second]]
    chances = np.minimum(rates * edges.degrees[0, first] * edges.degrees[1, second] * edges.unit, 1)
    # The sampled paths repeat where the graph is small, and then tell no more than it does.
    scale = min(1.0, links.nnz / len(first))
    closed, due = scale * np.count_nonzero(links[first, second]), scale * float(chances.sum())
    return bool(closed > SURPLUS * due + 4 * np.sqrt(due + 1))
