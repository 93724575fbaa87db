"""Descend from given centres to a local optimum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import call

import numpy as np

from clusterjury.models.kmeans import kernels
from clusterjury.models.kmeans.cloud import Cloud
from clusterjury.models.kmeans.kernels import COUNT, MASS
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.tasks import checkpoint, parallel_map


@dataclass(frozen=True)
class Optimum:
    """Centres in the cloud's frame, and the rows nearest to each. No cluster is empty."""

    centres: Floats
    masses: Floats
    labels: Floats
    distances: Floats
    inertia: float
    n_steps: int


def descend(cloud: Cloud, start: Floats, tolerance: float, max_steps: int) -> Optimum:
    """Lloyd's steps, until one gains less than `tolerance` of the inertia.

    Centres that end with no rows are dropped.
    """
    means, centres, frame = start.copy(), cloud.narrow(start), cloud.frame
    labels, distances, counted = np.zeros((3, len(cloud.weights)), np.float32)
    counted[:] = -1
    blocks = cloud.blocks(len(start))
    block_sums = np.zeros((len(blocks), len(start), cloud.n_columns + 2))

    def sweeper(rows: slice, sums: Floats) -> Callable[[], tuple[float, int]]:
        assign = cloud.assigner(rows, centres, labels, distances)
        source = cloud.points[rows], frame.origin, frame.scale, cloud.exact_weights[rows]
        transfer = partial(kernels.transfer, *source, labels[rows], counted[rows], sums)
        return lambda: (assign(), transfer())

    sweeps = list(map(sweeper, blocks, block_sums))
    checkpoint()
    history, sums = np.array([np.inf, 0.0]), block_sums[0]
    for step in range(max_steps + 1):
        if len(blocks) == 1:
            inertia, moved = sweeps[0]()
        else:
            inertia, moved = map(sum, zip(*parallel_map(call, sweeps), strict=True))
            sums = block_sums.sum(axis=0)
        if step == max_steps - 1:
            history[:], moved = (np.inf, 0), 1  # The last step goes to the means and no further.
        if step == max_steps or not kernels.advance(
            sums, means, centres, inertia, int(moved), tolerance, history
        ):
            break
    masses = sums[:, MASS]
    filled = (sums[:, COUNT] > 0) & (masses > 0)
    if not filled.all():
        labels = (np.cumsum(filled, dtype=np.float32) - 1)[labels.astype(np.intp)]
        means, masses = means[filled], masses[filled]
    return Optimum(means, masses, labels, distances, inertia, step)
