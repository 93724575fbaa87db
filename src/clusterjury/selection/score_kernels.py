"""The loops that score many labelings of one sample at once.

Labelings are [candidate, point]. Their clusters are stacked, and `starts` says where each begins.
"""

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import (
    WIDTH,
    add_to,
    fma,
    load,
    minimum,
    splat,
    store,
    total,
    where_less,
)

BINS = 24
"""Of the line through two centres, which lie at a quarter and at three quarters of it."""


@kernel
def sum_clusters(values: Floats, labels: Ints, starts: Ints, sums: Floats) -> None:
    """Add [point, lanes] float32 values into [cluster, lanes]."""
    for candidate in range(len(labels)):
        for point in range(len(values)):
            cluster = starts[candidate] + labels[candidate, point]
            for lane in range(0, values.shape[1], WIDTH):
                add_to(sums, (cluster, lane), load(values, (point, lane)))


@kernel
def count_together(stacked: Ints, starts: Ints, first: int, step: int, pairs: Floats) -> None:
    """The ordered pairs of points that two candidates both keep together, each with itself too.

    `stacked` is [point, candidate] stacked clusters. Fills the lower triangle of some candidates.
    """
    n = len(stacked)
    counts, sums = np.zeros(starts[-1], np.int32), np.zeros(starts[-1], np.int32)
    heads, following = np.empty(starts[-1], np.int64), np.empty(n, np.int64)
    for own in range(first, len(pairs), step):
        for cluster in range(starts[own], starts[own + 1]):
            heads[cluster] = -1
        for point in range(n):
            following[point], heads[stacked[point, own]] = heads[stacked[point, own]], point
        for cluster in range(starts[own], starts[own + 1]):
            point = heads[cluster]
            while point >= 0:
                for other in range(own + 1):
                    counts[stacked[point, other]] += 1
                point = following[point]
            for cell in range(np.uint64(starts[own + 1])):
                sums[cell] += counts[cell] * counts[cell]
                counts[cell] = 0
        for other in range(own + 1):
            for cell in range(starts[other], starts[other + 1]):
                pairs[own, other] += sums[cell]
                sums[cell] = 0


@kernel
def count_cut(by_point: Ints, neighbours: Ints, cut: Ints) -> None:
    """The links that each candidate cuts, from [point, candidate] labels."""
    for point in range(len(neighbours)):
        for rank in range(neighbours.shape[1]):
            other = neighbours[point, rank]
            for candidate in range(len(cut)):
                cut[candidate] += by_point[point, candidate] != by_point[other, candidate]


@kernel
def measure_borders(
    neighbours: Ints, weights: Floats, densities: Floats, labels: Ints, starts: Ints, out: Floats
) -> None:
    """For each cluster: the weight of the links that leave it, that times the lower density at
    their ends, the points with most of their weight outside, and the weight to its closest rival.
    """
    for candidate in range(len(labels)):
        own, first = labels[candidate], starts[candidate]
        k = starts[candidate + 1] - first
        between = np.zeros((k, k), np.float32)
        for point in range(len(neighbours)):
            cluster, leaving, depth = own[point], 0.0, 0.0
            for rank in range(neighbours.shape[1]):
                other = np.uint64(neighbours[point, rank])
                if own[other] != cluster:
                    between[cluster, own[other]] += weights[point, rank]
                    leaving += weights[point, rank]
                    depth += weights[point, rank] * min(densities[point], densities[other])
            out[first + cluster, 0] += leaving
            out[first + cluster, 1] += depth
            out[first + cluster, 2] += leaving > 0.5
        for cluster in range(k):
            for rival in range(k):
                both = between[cluster, rival] + between[rival, cluster]
                out[first + cluster, 3] = max(out[first + cluster, 3], both)


@kernel
def find_rivals(
    axes: Floats, means: Floats, spreads: Floats, labels: Ints, starts: Ints, out: Floats
) -> None:
    """For each cluster: the sum of its silhouettes, and the cluster that its points are next to.

    `axes` is [axis, point] in whole lanes. Distances to a cluster are root mean squares.
    """
    n, found = labels.shape[1], np.zeros((4, WIDTH), np.float32)
    for candidate in range(len(labels)):
        first, k = starts[candidate], starts[candidate + 1] - starts[candidate]
        votes = np.zeros((k, k), np.int32)
        for point in range(0, n, WIDTH):
            for lane in range(min(WIDTH, n - point)):
                found[0, lane] = labels[candidate, point + lane]
            own, inside, outside, rival = load(found, 0), splat(0), splat(np.inf), splat(0)
            for cluster in range(k):
                square = splat(spreads[first + cluster])
                for axis in range(len(axes)):
                    step = load(axes, (axis, point)) - splat(means[first + cluster, axis])
                    square = fma(step, step, square)
                away = (own - splat(cluster)) * (own - splat(cluster))
                inside = where_less(away, splat(0.5), square, inside)
                square = where_less(away, splat(0.5), splat(np.inf), square)
                rival = where_less(square, outside, splat(cluster), rival)
                outside = minimum(square, outside)
            store(found, (1, 0), inside)
            store(found, (2, 0), outside)
            store(found, (3, 0), rival)
            for lane in range(min(WIDTH, n - point)):
                cluster = labels[candidate, point + lane]
                near, far = np.sqrt(found[1, lane]), np.sqrt(found[2, lane])
                out[first + cluster, 0] += (far - near) / (max(near, far) + 1e-30)
                votes[cluster, np.int64(found[3, lane])] += 1
        for cluster in range(k):
            best = (cluster + 1) % k
            for other in range(k):
                best = other if votes[cluster, other] > votes[cluster, best] else best
            out[first + cluster, 1] = first + best


@kernel
def project_pairs(
    points: Floats,
    lines: Floats,
    offsets: Floats,
    rivals: Ints,
    labels: Ints,
    starts: Ints,
    out: Floats,
) -> None:
    """Lay each cluster and its rival along a line: a histogram, then each side's sum of squares.

    Points and lines are one lane wide. The cluster's centre falls at 0 and the rival's at 1.
    """
    n = len(points)
    heads, following = np.empty(len(rivals), np.int64), np.empty(n, np.int64)
    for candidate in range(len(labels)):
        for cluster in range(starts[candidate], starts[candidate + 1]):
            heads[cluster] = -1
        for point in range(n):
            cluster = starts[candidate] + labels[candidate, point]
            following[point], heads[cluster] = heads[cluster], point
        for cluster in range(starts[candidate], starts[candidate + 1]):
            line = load(lines, (cluster, 0))
            for side in range(2):
                point, squares = heads[rivals[cluster] if side else cluster], 0.0
                while point >= 0:
                    place = total(line * load(points, (point, 0))) - offsets[cluster]
                    squares += (place - side) ** 2
                    if -0.5 < place < 1.4999:
                        out[cluster, np.int64((place + 0.5) * (BINS / 2))] += 1
                    point = following[point]
                out[cluster, BINS + side] = squares
