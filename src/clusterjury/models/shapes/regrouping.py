"""Bring a partition to another number of groups, by merging or splitting whole groups."""

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.ward import join_centres
from clusterjury.runtime.arrays import Floats, Ints


def _sizes_and_means(points: Floats, labels: Ints, count: int) -> tuple[Floats, Floats]:
    sizes = np.bincount(labels, minlength=count) + 1e-9
    sums = [np.bincount(labels, column, count) for column in points.T]
    return sizes, np.column_stack(sums) / sizes[:, None]


def merged_groups(points: Floats, labels: Ints, count: int, k: int) -> Ints:
    """For each of `count` labels, its group among the k that Ward's criterion leaves."""
    sizes, means = _sizes_and_means(points, labels, count)
    return without_gaps(join_centres(np.array(means.T, order="C"), sizes, k)[0])


def regrouped(points: Floats, labels: Ints, k: int, seed: int) -> Ints:
    """Labels with k groups. New ones come from k-means within the most scattered groups."""
    count = int(labels.max()) + 1
    if count >= k:
        return merged_groups(points, labels, count, k)[labels]
    sizes, means = _sizes_and_means(points, labels, count)
    scatter = np.bincount(labels, np.sum((points - means[labels]) ** 2, axis=1), count)
    parts, labels = np.ones(count, np.int64), labels.copy()
    for _ in range(k - count):
        parts[np.argmax(np.where(parts + 1 <= sizes, scatter / parts, -1))] += 1
    for group in np.flatnonzero(parts > 1):
        members = np.flatnonzero(labels == group)
        inner = fit_kmeans(points[members], int(parts[group]), seed=seed).labels
        labels[members] = np.where(inner, labels.max() + inner, group)
    return labels
