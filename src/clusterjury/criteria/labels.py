"""Number the clusters of one labeling afresh, and sum rows by it."""

from typing import Any

import numpy as np
from scipy import sparse

from clusterjury.runtime.arrays import Floats, Ints, for_kernel
from clusterjury.runtime.jit import kernel


def without_gaps(labels: Ints) -> Ints:
    """Numbered from 0, in the same order. A label of -1 counts as a cluster, and comes first."""
    shifted = labels.astype(np.intp) + 1
    return (np.cumsum(np.bincount(shifted) > 0) - 1)[shifted]


def without_gaps_keeping_noise(labels: Ints) -> Ints:
    """As `without_gaps`, but -1 stays -1."""
    return without_gaps(np.append(labels, -1))[:-1] - 1


def cut(pairs: Ints, n: int) -> Ints:
    """The group of each of n items once the (kept, absorbed) pairs are joined."""
    groups = np.arange(n)
    for kept, absorbed in pairs[::-1].tolist():
        groups[absorbed] = groups[kept]
    return without_gaps(groups)


def joined(labels: Ints, kept: int, absorbed: int) -> Ints:
    """With one cluster merged into another, and no gap left."""
    return without_gaps(np.where(labels == absorbed, kept, labels))


def ranks_by_size(labels: Ints, weights: Floats | None = None) -> Ints:
    """For each label, its number when the largest cluster is 0. Ties go to the earlier row."""
    sizes = np.bincount(labels, weights)
    first_row = np.full(len(sizes), len(labels))
    np.minimum.at(first_row, labels, np.arange(len(labels)))
    return np.argsort(np.lexsort((first_row, -np.round(sizes, 6))))


def by_size(labels: Ints, most: int) -> Ints:
    """Numbered by falling size, with the smallest clusters joined so as to leave `most`."""
    ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return np.minimum(ranks, most - 1).astype(np.int32)[labels]


def weighted_members(labels: Ints, weights: Floats, k: int | None = None) -> Any:
    """[cluster, row], sparse: multiplying by it gives each cluster's weighted sum of the rows."""
    shape = None if k is None else (k, len(labels))
    return sparse.csr_array((weights, (labels, np.arange(len(labels)))), shape)


@kernel
def _add_rows(points: Floats, labels: Ints, sums: Floats) -> None:
    for row in range(len(points)):
        for axis in range(points.shape[1]):
            sums[labels[row], axis] += points[row, axis]


def means_of(points: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """[cluster, axis] means, and the clusters' sizes."""
    sizes = np.bincount(labels).astype(float)
    sums = np.zeros((len(sizes), points.shape[1]))
    _add_rows(for_kernel(points), labels.astype(np.int64, copy=False), sums)
    return sums / sizes.clip(1)[:, None], sizes
