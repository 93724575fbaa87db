"""Find communities by moving nodes and then whole groups, as the Louvain method does.

With one rate inside clusters and one between, the block model's likelihood is modularity at a
resolution that the rates give (Newman, 2016). The cost of the labels joins it as `crowding`.
"""

import math

import numpy as np

from clusterjury.models.blocks.network import Blocks, Network, compacted, pooled_rates
from clusterjury.models.bottleneck.moves import membership
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.tasks import checkpoint

POLISHES = 3
VISITS_PER_NODE = 12


@kernel
def move_nodes(
    starts: Ints,
    neighbours: Ints,
    weights: Floats,
    masses: Floats,
    totals: Floats,
    labels: Ints,
    queue: Ints,
    repulsion: float,
    crowding: float,
    largest: int,
) -> None:
    """Move each queued node to its best cluster, and queue its neighbours again if it moved.

    `masses` is [node, (degree, size)] and `totals` the same for clusters. A node may join a
    neighbour's cluster or, where labels cost something, the `largest`.
    """
    n = len(labels)
    pull, near, waiting = np.zeros(n), np.zeros(n + 2, np.int32), np.zeros(n, np.int32)
    head, tail = 0, n
    while head < tail and head < VISITS_PER_NODE * n:
        node = queue[head % n]
        head += 1
        waiting[node] = 1
        own, degree, size = labels[node], masses[node, 0], masses[node, 1]
        totals[own, 0] -= degree
        totals[own, 1] -= size
        near[0], near[1], n_near = own, largest if crowding > 0 else own, 2
        for edge in range(starts[node], starts[node + 1]):
            if neighbours[edge] != node:
                cluster = labels[neighbours[edge]]
                near[n_near] = cluster
                n_near += pull[cluster] == 0
                pull[cluster] += weights[edge]
        best, best_gain = own, -np.inf
        for place in range(n_near):
            cluster = near[place]
            gain = pull[cluster] - repulsion * degree * totals[cluster, 0]
            if crowding > 0:
                before = totals[cluster, 1]
                gain += crowding * ((before + size) * math.log(before + size))
                gain -= crowding * (before * math.log(max(before, 1.0)))
            if gain > best_gain + 1e-9:
                best, best_gain = cluster, gain
        for place in range(n_near):
            pull[near[place]] = 0
        totals[best, 0] += degree
        totals[best, 1] += size
        labels[node] = best
        if best != own:
            for edge in range(starts[node], starts[node + 1]):
                other = neighbours[edge]
                if waiting[other] == 1 and labels[other] != best:
                    waiting[other], queue[tail % n] = 0, other
                    tail += 1


def descend(
    network: Network, labels: Ints, resolution: float, crowding: float, rng: np.random.Generator
) -> Ints:
    """Move nodes from `labels`, then clusters as wholes, and so on until none merge."""
    links, labels = network.undirected, labels.astype(np.int32)
    masses = np.column_stack([links.sum(axis=1), np.ones(network.n_nodes)])
    repulsion, groups = resolution / masses[:, 0].sum(), np.arange(network.n_nodes)
    if network.given_edges:
        due = network.due + network.due.T if network.directed else network.due
        links, repulsion = links - resolution * due, 0.0
    while True:
        checkpoint()
        n = len(labels)
        totals = np.column_stack([np.bincount(labels, part, n) for part in masses.T])
        starts, neighbours = links.indptr.astype(np.int64), np.asarray(links.indices, np.int32)
        queue, largest = rng.permutation(n), int(totals[:, 1].argmax())
        move_nodes(
            starts,
            neighbours,
            links.data,
            masses,
            totals,
            labels,
            queue,
            repulsion,
            crowding,
            largest,
        )
        labels = compacted(labels, n)
        groups, k = labels[groups], int(labels.max()) + 1
        if k == n:
            return groups
        members = membership(labels)
        links = members.T.tocsr() @ (links @ members)
        masses = np.column_stack([np.bincount(labels, part) for part in masses.T])
        labels = np.arange(k, dtype=np.int32)


def communities(network: Network, resolution: float, rng: np.random.Generator) -> list[Blocks]:
    """Modularity's communities, and then each improvement that their own rates lead to."""
    labels = descend(network, np.arange(network.n_nodes), resolution, 0.0, rng)
    labels = descend(network, labels, resolution, 0.0, rng)
    found = [network.fit(compacted(labels), "communities")]
    for _ in range(POLISHES):
        if found[-1].k == 1:
            break
        inside, between = pooled_rates(*network.cells(found[-1].labels), "uniform")[0, :2]
        if inside <= between:
            break
        contrast = math.log(inside / between)
        labels = descend(network, labels, (inside - between) / contrast, 1 / contrast, rng)
        polished = network.fit(compacted(labels), "communities")
        if polished.saving <= found[-1].saving + 1e-6:
            break
        found.append(polished)
    return found
