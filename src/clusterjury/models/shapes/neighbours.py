"""Each point's nearest neighbours, found without holding all the distances at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clusterjury.models.forests import forest_of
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

    def islands(self) -> Ints:
        """Each point's connected part."""
        return forest_of(len(self.indices), *self.edges).labels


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
