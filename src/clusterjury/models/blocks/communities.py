"""Find communities by moving nodes and then whole groups, as the Louvain method does.

With one rate inside clusters and one between, the block model's likelihood is modularity at a
resolution that the rates give (Newman, 2016). The cost of the labels joins it as `crowding`.
"""

import math

import numpy as np

from clusterjury.data.graph import unpacked
from clusterjury.models.blocks.network import Blocks, Network, best_of, compacted
from clusterjury.runtime.arrays import Floats, Ints, Matrix
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.tasks import checkpoint

RESOLUTIONS = tuple(2.0**power for power in range(-1, 10))
POLISHES = 3
SLIGHT = 0.01
"""A polish that adds less than this share to the gain hardly changes the rates."""
VISITS_PER_NODE = 12
SHUFFLED_RUNS = 4096


@helper
def _move_nodes(
    starts: Ints,
    neighbours: Ints,
    weights: Floats,
    strengths: Floats,
    sizes: Ints,
    labels: Ints,
    queue: Ints,
    repulsion: float,
    crowding: Floats,
) -> int:
    """Move each queued node to its best cluster, and queue its neighbours again if it moved.

    A node may join a neighbour's cluster or, where labels cost something, the largest.
    `crowding` is the worth of a cluster of each size. Returns k, with labels from 0 to k - 1.
    """
    n = len(labels)
    pull, volumes, counts = np.zeros(n), np.zeros(n), np.zeros(n, np.uint32)
    near, is_idle = np.zeros(n + 2, np.uint32), np.zeros(n, np.uint32)
    largest = labels[0]
    for node in range(n):
        volumes[labels[node]] += strengths[node]
        counts[labels[node]] += sizes[node]
        largest = labels[node] if counts[labels[node]] > counts[largest] else largest
    head, tail, waiting = 0, 0, n
    for _ in range(VISITS_PER_NODE * n):
        if waiting == 0:
            break
        node = queue[head]
        head, waiting = (head + 1) * (head + 1 < n), waiting - 1
        is_idle[node] = 1
        own, strength, size = labels[node], strengths[node], sizes[node]
        volumes[own] -= strength
        counts[own] -= size
        near[0], near[1], n_near = own, largest if len(crowding) else own, np.uint64(2)
        for edge in range(starts[node], starts[node + 1]):
            cluster = labels[neighbours[edge]]
            near[n_near] = cluster
            n_near += np.uint64(pull[cluster] == 0)
            pull[cluster] += weights[edge]
        best, best_gain = own, -np.inf
        for place in range(n_near):
            cluster = near[place]
            gain = pull[cluster] - repulsion * strength * volumes[cluster]
            if len(crowding):
                gain += crowding[counts[cluster] + size] - crowding[counts[cluster]]
            is_better = gain > best_gain + 1e-9
            best, best_gain = cluster if is_better else best, gain if is_better else best_gain
        for place in range(n_near):
            pull[near[place]] = 0
        volumes[best] += strength
        counts[best] += size
        labels[node] = best
        if best != own:
            for edge in range(starts[node], starts[node + 1]):
                other = neighbours[edge]
                if is_idle[other] & (labels[other] != best):
                    is_idle[other], queue[tail] = 0, other
                    tail, waiting = (tail + 1) * (tail + 1 < n), waiting + 1
    k, numbers = 0, np.zeros(n, np.uint32)
    for node in range(n):
        if numbers[labels[node]] == 0:
            k += 1
            numbers[labels[node]] = k
        labels[node] = numbers[labels[node]] - 1
    return k


@helper
def _contract(
    starts: Ints, neighbours: Ints, weights: Floats, labels: Ints, k: int
) -> tuple[Ints, Ints, Floats]:
    """The graph whose nodes are the clusters, without loops."""
    first, following = np.zeros(k, np.uint32), np.zeros(len(labels), np.uint32)
    for node in range(len(labels)):
        following[node], first[labels[node]] = first[labels[node]], node + 1
    most = min(len(weights), k * k)
    ends, others, sums = np.zeros(k + 1, np.uint32), np.empty(most + 1, np.uint32), np.empty(most)
    pull, met_by, filled = np.zeros(k), np.zeros(k, np.uint32), np.uint64(0)
    for cluster in range(k):
        member, met_by[cluster] = first[cluster], cluster + 1
        while member:
            for edge in range(starts[member - 1], starts[member]):
                other = labels[neighbours[edge]]
                others[filled] = other
                filled += np.uint64(met_by[other] != cluster + 1)
                met_by[other] = cluster + 1
                pull[other] += weights[edge]
            member = following[member - 1]
        ends[cluster + 1], pull[cluster] = filled, 0
        for edge in range(ends[cluster], ends[cluster + 1]):
            sums[edge], pull[others[edge]] = pull[others[edge]], 0
    return ends, others[:filled], sums[:filled]


@kernel
def _descend(
    starts: Ints,
    neighbours: Ints,
    weights: Floats,
    strengths: Floats,
    labels: Ints,
    order: Ints,
    repulsion: float,
    crowding: Floats,
) -> None:
    sizes, homes = np.ones(len(labels), np.uint32), labels
    for level in range(len(labels)):
        queue, n = np.empty(len(labels) + 1, np.uint32), 0
        for node in order:
            queue[n] = node
            n += node < len(homes)
        k = _move_nodes(
            starts, neighbours, weights, strengths, sizes, homes, queue, repulsion, crowding
        )
        for node in range(len(labels) if level else 0):
            labels[node] = homes[labels[node]]
        if k == n:
            return
        starts, neighbours, weights = _contract(starts, neighbours, weights, homes, k)
        volumes, counts, fresh = np.zeros(k), np.zeros(k, np.uint32), np.zeros(k, np.uint32)
        for node in range(n):
            volumes[homes[node]] += strengths[node]
            counts[homes[node]] += sizes[node]
            fresh[homes[node]] = homes[node]
        strengths, sizes, homes = volumes, counts, fresh


def descend(
    network: Network, labels: Ints, resolution: float, crowding: float, rng: np.random.Generator
) -> Ints:
    """Move nodes from `labels`, then clusters as wholes, and so on until none merge."""
    checkpoint()
    links, strengths, n = network.undirected, network.strengths, network.n_nodes
    repulsion = resolution / strengths.sum()
    if network.given_edges:
        due = network.due + network.due.T if network.directed else network.due
        links, repulsion = links - resolution * due, 0.0
    counts = np.arange(n + 1.0 if crowding else 0.0)
    worth = crowding * counts * np.log(np.maximum(counts, 1))
    return louvain(links, strengths, labels, repulsion, worth, rng)


def louvain(
    links: Matrix,
    strengths: Floats,
    labels: Ints,
    repulsion: float,
    worth: Floats,
    rng: np.random.Generator,
) -> Ints:
    """Two nodes repel by `repulsion` times their strengths. `worth` is by size, or empty."""
    # Nodes are shuffled in runs, whose edges lie together in memory.
    n, labels = len(labels), labels.astype(np.uint32)
    run = 1 + n // SHUFFLED_RUNS
    order = (rng.permutation(-(-n // run))[:, None] * run + np.arange(run)).ravel()
    _descend(*unpacked(links), strengths, labels, order, repulsion, worth)
    return compacted(labels.view(np.int32))


def resolution_of(blocks: Blocks) -> float | None:
    """The resolution that the rates imply, or None where the clusters are no communities."""
    if blocks.k == 1 or blocks.inside <= blocks.between:
        return None
    return (blocks.inside - blocks.between) / math.log(blocks.inside / blocks.between)


def communities(network: Network, resolution: float, rng: np.random.Generator) -> Blocks:
    """Modularity's communities."""
    labels = descend(network, np.arange(network.n_nodes), resolution, 0.0, rng)
    return network.fit(labels, "communities")


def polish(network: Network, blocks: Blocks, rng: np.random.Generator) -> Blocks:
    """Descend under the clusters' own rates while that shortens the code."""
    for _ in range(POLISHES):
        if (resolution := resolution_of(blocks)) is None:
            break
        crowding = 1 / math.log(blocks.inside / blocks.between)
        labels = descend(network, blocks.labels, resolution, crowding, rng)
        if (labels == blocks.labels).all():
            break
        polished = network.fit(labels, blocks.method)
        gained, blocks = polished.saving - blocks.saving, best_of([blocks, polished])
        if gained <= SLIGHT * blocks.gain:
            break
    return blocks
