"""Each point's nearest neighbours, found without holding all the distances at once."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clusterjury.models.hierarchies import components_of
from clusterjury.runtime.arrays import Floats, Ints, for_kernel, squared_lengths
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.tasks import checkpoint, row_blocks

TREE_COLUMNS = 5  # With more, a matrix product beats a k-d tree.


class Neighbours(NamedTuple):
    """[point, rank], nearest first. A point is not its own neighbour."""

    distances: Floats
    indices: Ints

    @property
    def edges(self) -> tuple[Ints, Ints]:
        """The tail and the head of each."""
        n, count = self.indices.shape
        return np.repeat(np.arange(n), count), self.indices.ravel()

    def components(self) -> Ints:
        """Each point's connected part."""
        return components_of(len(self.indices), *self.edges)


@helper
def insert(least: Floats, indices: Ints, point: int, place: int, value: float, other: int) -> None:
    """Put a neighbour into a point's ascending list, at `place` or before it."""
    while place and least[point, place - 1] > value:
        least[point, place] = least[point, place - 1]
        indices[point, place] = indices[point, place - 1]
        place -= 1
    least[point, place], indices[point, place] = value, other


@kernel
def _keep_least(block: Floats, first: int, least: Floats, indices: Ints) -> None:
    last = least.shape[1] - 1
    for row in range(len(block)):
        point, bar = first + row, np.inf
        for other in range(block.shape[1]):
            value = block[row, other]
            if value < bar and other != point:
                insert(least, indices, point, last, value, other)
                bar = least[point, last]


def nearest_by(distances: Callable[[slice], Floats], n: int, count: int) -> Neighbours:
    """From a function that gives the distances of a block of points to all `n`."""
    shape = (n, min(count, n - 1))
    least, indices = np.full(shape, np.inf), np.zeros(shape, np.int64)
    for rows in row_blocks(n, 64):
        checkpoint()
        _keep_least(for_kernel(distances(rows)), rows.start, least, indices)
    return Neighbours(least, indices)


def nearest(points: Floats, count: int, metric: str = "euclidean") -> Neighbours:
    from scipy.spatial import KDTree, distance

    n, d = points.shape
    if metric != "euclidean":
        return nearest_by(lambda rows: distance.cdist(points[rows], points, metric), n, count)
    if d <= TREE_COLUMNS:
        distances, indices = KDTree(points, 16, balanced_tree=False).query(
            points, min(count + 1, n)
        )
        # Among equal points, a point need not come first in its own list.
        own = indices == np.arange(n)[:, None]
        indices = np.where(own, indices[:, :1], indices)
        return Neighbours(distances[:, 1:].copy(), indices[:, 1:].copy())
    squares = squared_lengths(points)
    left, right = np.c_[-2 * points, np.ones(n)], np.vstack([points.T, squares])
    least, indices = nearest_by(lambda rows: left[rows] @ right, n, count)
    return Neighbours(np.sqrt(np.maximum(least + squares[:, None], 0)), indices)


@kernel
def _count_shared(indices: Ints, shared: Floats) -> None:
    marks = np.full(len(indices), -1)
    for point in range(len(indices)):
        marks[point] = point
        for rank in range(indices.shape[1]):
            marks[indices[point, rank]] = point
        for rank in range(indices.shape[1]):
            count = 1
            for back in range(indices.shape[1]):
                count += marks[np.uint64(indices[indices[point, rank], back])] == point
            shared[point, rank] = count


def shared_neighbours(indices: Ints) -> Floats:
    """[point, rank]: the Jaccard overlap of two neighbourhoods (Jarvis and Patrick)."""
    shared = np.empty(indices.shape)
    _count_shared(np.ascontiguousarray(indices, np.int64), shared)
    return shared / (2 * indices.shape[1] + 2 - shared)


# Neighbours along thin curves, where a chance gap may be wider than the way to the next curve.

NEAR = 6
"""The neighbours that give a point's direction."""
THIN = 0.18
"""On curves less of those neighbours' scatter than this lies off their line; in a plane, 0.27."""
STRETCH = 3
"""How much longer a step across a curve counts than one along it."""
POWER_STEPS = 8


@kernel
def _trace(points: Floats, indices: Ints, stride: int, lines: Floats, off: Floats) -> None:
    """For every so many points, the line through their neighbours and the share that is off it."""
    d, near = points.shape[1], min(NEAR, indices.shape[1])
    scatter, mean, image = np.empty((d, d)), np.empty(d), np.empty(d)
    for point in range(0, len(points), stride):
        total = length = 0.0
        for a in range(d):
            mean[a] = 0.0
            for rank in range(near):
                lines[point, a] = points[indices[point, rank], a] - points[point, a]
                mean[a] += lines[point, a] / (near + 1)
            for b in range(a + 1):
                product = -(near + 1) * mean[a] * mean[b]
                for rank in range(near):
                    other = indices[point, rank]
                    step = points[other, a] - points[point, a]
                    product += step * (points[other, b] - points[point, b])
                scatter[a, b] = scatter[b, a] = product
            total += scatter[a, a]
        for _ in range(POWER_STEPS):
            length = 1e-300
            for a in range(d):
                image[a] = 0.0
                for b in range(d):
                    image[a] += scatter[a, b] * lines[point, b]
                length += image[a] ** 2
            length = math.sqrt(length)
            for a in range(d):
                lines[point, a] = image[a] / length
        off[point] = 1 - length / (total + 1e-150)


@kernel
def _stretch(points: Floats, lines: Floats, distances: Floats, indices: Ints) -> None:
    """Measure each point's neighbours afresh, and keep them in order."""
    for point in range(len(points)):
        for rank in range(indices.shape[1]):
            other = indices[point, rank]
            square = here = there = 0.0
            for axis in range(points.shape[1]):
                step = points[other, axis] - points[point, axis]
                square += step * step
                here += step * lines[point, axis]
                there += step * lines[other, axis]
            along = min((here * here + there * there) / 2, square)
            length = math.sqrt(along + STRETCH**2 * (square - along))
            insert(distances, indices, point, rank, length, other)


def along_curves(points: Floats, neighbours: Neighbours) -> Neighbours:
    """With steps across a curve stretched, if most points lie on thin ones."""
    distances, indices = (np.array(part, order="C") for part in neighbours)
    lines, off, stride = np.empty(points.shape), np.empty(len(points)), 1 + len(points) // 100
    _trace(points, indices, stride, lines, off)
    if 2 * np.count_nonzero(off[::stride] > THIN) > len(off[::stride]):
        return neighbours
    # The second round takes its lines from neighbours that are surely on the same curve.
    for _ in range(2):
        _trace(points, indices, 1, lines, off)
        _stretch(points, lines, distances, indices)
    return Neighbours(distances, indices)
