"""The classic methods, from libraries. Each labels the points that it is given, from 0."""

import warnings

import numpy as np

from clusterjury.models.forests import forest_of
from clusterjury.runtime.arrays import Floats, Ints

LINKAGES = ("ward", "average", "complete", "single")


def linkage(condensed: Floats, method: str, k: int) -> Ints:
    """Exactly k groups, even where merges tie."""
    from scipy.cluster import hierarchy

    tree = hierarchy.linkage(condensed, method)
    n = len(tree) + 1
    merges = tree[: max(n - k, 0), :2]
    parents = np.repeat(n + np.arange(len(merges)), 2)
    return forest_of(n + len(merges), merges.ravel(), parents).labels[:n]


def hdbscan(points: Floats, metric: str) -> Ints:
    """With -1 for noise. A cluster holds at least a hundredth of the points."""
    from sklearn.cluster import HDBSCAN

    if len(points) < 10:
        return np.zeros(len(points), np.int64)
    with warnings.catch_warnings(action="ignore"):
        model = HDBSCAN(max(5, len(points) // 100), metric=metric, copy=True)
        labels = model.fit_predict(points).clip(-1)
    return labels if labels.max() >= 0 else np.zeros_like(labels)
