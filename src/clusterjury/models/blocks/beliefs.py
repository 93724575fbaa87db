"""Belief propagation, for clusters too faint to pay for their labels (Decelle and others, 2011).

It sums over all labelings where the other searches pick one. It looks at which edges are present,
with one rate inside clusters and one between, and at most one cluster to a lane.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from clusterjury.models.blocks.network import Blocks, Network, compacted
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, Lanes, load, splat, store
from clusterjury.runtime.tasks import checkpoint

SWEEPS = 60
SETTLED = 1e-3
"""The mean change in a node's beliefs at which sweeps stop."""


@helper
def _normalized(odds: Lanes) -> Lanes:
    return odds * splat(1 / lanes.total(odds))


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

    `state` holds the clusters' log shares of the nodes, and their shares of the edges' ends.
    Returns the nodes' and edges' terms of the Bethe log likelihood, the share of edges inside
    clusters, and the mean change in beliefs.
    """
    base, excess, n_ends = splat(between), splat(inside - between), len(messages)
    likelihood, within, change = 0.0, 0.0, 0.0
    ends = load(state, (1, 0))
    for node in range(len(beliefs)):
        degree = starts[node + 1] - starts[node]
        field = load(state, (0, 0)) - splat(degree) * lanes.fma(excess, ends, base)
        for edge in range(starts[node], starts[node + 1]):
            field += lanes.log(lanes.fma(excess, load(messages, (edge, 0)), base))
        top = lanes.largest(field)
        odds = lanes.exp(field - splat(top))
        likelihood += top + math.log(lanes.total(odds))
        for edge in range(starts[node], starts[node + 1]):
            heard = load(messages, (edge, 0))
            told = _normalized(odds / lanes.fma(excess, heard, base))
            agreement = lanes.total(told * heard)
            pair = between + (inside - between) * agreement
            within += inside * agreement / pair
            if sends:
                store(messages, (reverse[edge], 0), told)
            else:
                likelihood -= math.log(pair) / 2
        step = _normalized(odds) - load(beliefs, (node, 0))
        change += lanes.largest(step)
        if sends:
            ends = lanes.fma(step, splat(degree / n_ends), ends)
            lanes.add_to(beliefs, (node, 0), step)
    store(state, (1, 0), ends)
    return likelihood, within / n_ends, change / len(beliefs)


def believe(network: Network, start: Blocks) -> Blocks | None:
    """Learn the rates from 2 to 16 clusters. None if the beliefs fade or never settle."""
    links, k = network.undirected.sorted_indices(), start.k
    places = sparse.csr_array((np.arange(links.nnz), links.indices, links.indptr), links.shape)
    reverse, starts = places.T.tocsr().data, links.indptr.astype(np.int64)
    degrees, n_edges = np.diff(starts), links.nnz / 2
    beliefs, state = lanes.aligned_zeros(network.n_nodes, WIDTH), lanes.aligned_zeros(2, WIDTH)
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
