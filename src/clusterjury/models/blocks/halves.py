"""Look inside every cluster at once for two communities, or two sides that link to each other."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from clusterjury.data.graph import unpacked
from clusterjury.models.blocks.network import Blocks, Network
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, Lanes, aligned_zeros, load, splat, store

# Sixteen random values for each node, averaged over neighbours until slow patterns are left.

SWEEPS = 8


@helper
def neighbours_sum(
    starts: Ints, neighbours: Ints, weights: Floats, values: Floats, node: int
) -> Lanes:
    total = splat(0)
    for edge in range(starts[node], starts[node + 1]):
        total = lanes.fma(splat(weights[edge]), load(values, (neighbours[edge], 0)), total)
    return total


@kernel
def _smooth(
    starts: Ints,
    neighbours: Ints,
    weights: Floats,
    strengths: Floats,
    groups: Ints,
    signs: Floats,
    values: Floats,
) -> None:
    means, volumes = np.zeros_like(values), np.zeros(len(values))
    for node in range(len(values)):
        volumes[groups[node]] += strengths[node]
    for sweep in range(SWEEPS + 1):
        for node in range(len(values)):
            group, step = groups[node], load(values, (node, 0))
            if strengths[node] > 1e-30:
                if sweep:
                    around = neighbours_sum(starts, neighbours, weights, values, node)
                    around = around * splat(1 / strengths[node]) - load(means, (group, 0))
                    store(values, (node, 0), around * load(signs, 0))
                    step = load(values, (node, 0)) - step
                lanes.add_to(means, (group, 0), step * splat(strengths[node] / volumes[group]))
            else:
                store(values, (node, 0), splat(0))


def slow_patterns(
    edges: tuple[Ints, ...],
    strengths: Floats,
    groups: Ints,
    signs: Floats,
    rng: np.random.Generator,
) -> Floats:
    """[node, lane], with a mean of zero in each group. No edge may join two groups.

    In a lane whose sign is -1, a node turns away from its neighbours.
    """
    values = aligned_zeros(len(groups), WIDTH)
    rng.random(dtype=np.float32, out=values)
    values -= 0.5
    starts, neighbours, weights = edges
    _smooth(starts, neighbours, weights.astype(np.float32), strengths, groups, signs, values)
    return values


SIGNS = np.array([1] * 12 + [-1] * 4, np.float32)
HEIGHTS = np.array([0] * 4 + [1] * 4 + [2] * 4 + [0] * 4, np.float32)
"""Where each lane's pattern is cut, in standard deviations. High cuts find small parts."""


class Halves(NamedTuple):
    sides: Bools
    """For each node."""
    returns: Floats
    """For each cluster, the nats gained on its inner edges for each nat spent on the sides."""
    widths: Floats
    """For each cluster, the weight that a cut through its middle crosses."""


@kernel
def _inner_edges(
    starts: Ints, neighbours: Ints, weights: Floats, labels: Ints
) -> tuple[tuple[Ints, Ints, Floats], Floats]:
    """The edges within clusters, and the weight of each node's."""
    ends, others, kept = np.zeros_like(starts), np.empty_like(neighbours), np.empty_like(weights)
    strengths, filled = np.zeros(len(labels)), np.uint64(0)
    for node in range(len(labels)):
        strength = 0.0
        for edge in range(starts[node], starts[node + 1]):
            is_inner = labels[neighbours[edge]] == labels[node]
            others[filled], kept[filled] = neighbours[edge], weights[edge]
            filled += np.uint64(is_inner)
            strength += weights[edge] * is_inner
        ends[node + 1], strengths[node] = filled, strength
    return (ends, others[:filled], kept[:filled]), strengths


@kernel
def _cut(
    starts: Ints,
    neighbours: Ints,
    weights: Floats,
    strengths: Floats,
    labels: Ints,
    heights: Floats,
    values: Floats,
    sums: Floats,
) -> None:
    """Turn values into sides, 0 or 1, and add to [figure, cluster, lane] sums.

    The figures are each side's nodes, the weight inside each, that between, and the squares.
    """
    sizes = np.zeros(sums.shape[1])
    for node in range(len(labels)):
        value = load(values, (node, 0))
        lanes.add_to(sums, (5, labels[node], 0), value * value)
        sizes[labels[node]] += 1
    for node in range(len(labels)):
        spread = lanes.sqrt(load(sums, (5, labels[node], 0)) * splat(1 / sizes[labels[node]]))
        value = load(values, (node, 0))
        side = lanes.where_less(spread * load(heights, 0), value, splat(1), splat(0))
        store(values, (node, 0), side)
    for node in range(len(labels)):
        up, cluster = load(values, (node, 0)), labels[node]
        to_up = neighbours_sum(starts, neighbours, weights, values, node)
        down, to_down = splat(1) - up, lanes.maximum(splat(strengths[node]) - to_up, splat(0))
        lanes.add_to(sums, (0, cluster, 0), up)
        lanes.add_to(sums, (1, cluster, 0), down)
        lanes.add_to(sums, (2, cluster, 0), up * to_up)
        lanes.add_to(sums, (3, cluster, 0), down * to_down)
        lanes.add_to(sums, (4, cluster, 0), down * to_up)


def halve(network: Network, blocks: Blocks, rng: np.random.Generator) -> Halves:
    """The best of sixteen cuts through each cluster."""
    labels, sums = blocks.labels, np.zeros((6, blocks.k, WIDTH), np.float32)
    edges, strengths = _inner_edges(*unpacked(network.undirected), labels)
    values = slow_patterns(edges, strengths, labels, SIGNS, rng)
    _cut(*edges, strengths, labels, HEIGHTS, values, sums)
    n_up, n_down, up, down, between, _ = sums.astype(float)
    of_up, of_down, sizes = up + between, down + between, n_up + n_down
    volumes = of_up + of_down
    counts = np.array([up, down, between, of_up, of_down, volumes, n_up, n_down, sizes]).T
    terms = xlogy(counts, counts)
    gains, costs = terms[..., :6] @ [0.5, 0.5, 1, -1, -1, 0.5], terms[..., 6:] @ [-1, -1, 1]
    returns = gains.T / (costs.T + np.log1p(sizes + volumes))
    sides = values[np.arange(len(labels)), returns.argmax(axis=1)[labels]] > 0
    # An uneven cut stands for an even one that is wider. The median is of the first four lanes.
    widths = np.sort((between * volumes**2 / (4 * of_up * of_down + 1e-300))[:, :4])
    widths = (widths[:, 1] + widths[:, 2]) / 2
    # Dangling nodes draw the cuts away from a dense core, whose halves could not hold its edges.
    least = volumes[:, 0] / 2 - (sizes[:, 0] / 2) ** 2 * edges[2].max(initial=0)
    return Halves(sides, returns.max(axis=1), np.maximum(widths, least))
