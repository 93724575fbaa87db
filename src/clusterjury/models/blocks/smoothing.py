"""Sixteen random values for each node, averaged over neighbours until slow patterns are left."""

import numpy as np

from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, Lanes, aligned_zeros, load, splat, store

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
