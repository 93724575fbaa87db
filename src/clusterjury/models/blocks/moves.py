"""Improve a partition under any family of rates: move its nodes, and split its clusters."""

import numpy as np

from clusterjury.models.blocks.communities import polish
from clusterjury.models.blocks.halves import halve
from clusterjury.models.blocks.network import Blocks, Network, best_of, compacted
from clusterjury.models.blocks.predictor import Odds
from clusterjury.runtime.tasks import checkpoint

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
