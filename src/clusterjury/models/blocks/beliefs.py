"""Belief propagation, for clusters too faint to pay for their labels (Decelle and others, 2011).

It sums over all labelings where the other searches pick one. It looks at which edges are present,
with one rate inside clusters and one between.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from clusterjury.models.blocks.network import Blocks, Network, compacted
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, fma, load, padded, splat, store
from clusterjury.runtime.tasks import checkpoint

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
