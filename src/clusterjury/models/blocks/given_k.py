"""Partitions with a given number of clusters."""

import numpy as np

from clusterjury.models.blocks import spectral
from clusterjury.models.blocks.communities import RESOLUTIONS, communities
from clusterjury.models.blocks.merging import merged
from clusterjury.models.blocks.moves import SETTLED_CLUSTERS, settle
from clusterjury.models.blocks.network import Blocks, Network, best_of
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.seeds import generator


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
        options.append(spectral.split(network, embedding, k, seed))
    filled = [network.fit(_filled(x.labels, k), x.method) for x in options]
    return best_of([settle(network, blocks, rng) for blocks in filled])


def _filled(labels: Ints, k: int) -> Ints:
    """With the largest cluster halved until there are k. Only twins leave a search short."""
    labels = labels.copy()
    for fresh in range(int(labels.max()) + 1, k):
        labels[np.flatnonzero(labels == np.bincount(labels).argmax())[::2]] = fresh
    return labels
