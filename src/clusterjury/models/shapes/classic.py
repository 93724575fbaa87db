"""The classic methods, from libraries. Each labels the points that it is given, from 0."""

import warnings

import numpy as np

from clusterjury.models.forests import forest_of
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.shapes.neighbours import Neighbours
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


def spanning_tree(neighbours: Neighbours, k: int) -> Ints:
    """Cut the spanning tree's longest edges, but none that would shed a mere handful of points.

    Lengths are mutual reachability distances, as in HDBSCAN. Unconnected parts stay apart.
    """
    n, count = neighbours.indices.shape
    core = neighbours.distances[:, :3].max(axis=1)
    lengths = np.maximum(neighbours.distances, np.maximum(core[:, None], core[neighbours.indices]))
    order = np.argsort(lengths + 1e-3 * neighbours.distances, axis=None)
    tails, heads = order // count, neighbours.indices.ravel()[order]
    smaller = forest_of(n, tails, heads).smaller
    kept = smaller > 0
    wanted = max(k - (n - kept.sum()), 0)
    # The handful shrinks until enough edges qualify.
    handful = max(min(n / (5 * k), np.sort(smaller)[-wanted] if wanted <= kept.sum() else 1), 1)
    kept[np.flatnonzero(smaller >= handful)[::-1][:wanted]] = False
    return forest_of(n, tails[kept], heads[kept]).labels


def spectral(neighbours: Neighbours, k: int, seed: int) -> Ints:
    """Ng, Jordan and Weiss's method, with Zelnik-Manor and Perona's local scales."""
    from scipy.sparse import csgraph, csr_array
    from scipy.sparse.linalg import eigsh

    n = len(neighbours.indices)
    scales = neighbours.distances[:, :7].mean(axis=1) + 1e-9 * neighbours.distances.max() + 1e-100
    exponents = neighbours.distances**2 / scales[:, None] / scales[neighbours.indices]
    directed = csr_array((np.exp(-np.minimum(exponents, 30)).ravel(), neighbours.edges), (n, n))
    laplacian = csgraph.laplacian(directed + directed.T, normed=True)
    if n <= max(300, 4 * k):
        vectors = np.linalg.eigh(laplacian.toarray())[1][:, :k]
    else:
        start = np.random.default_rng(seed).normal(size=n)
        vectors = eigsh(laplacian.tocsc(), k, sigma=-1e-6, v0=start)[1]
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    return fit_kmeans(vectors, k, seed=seed).labels


def hdbscan(points: Floats, metric: str) -> Ints:
    """With -1 for noise. A cluster holds at least a hundredth of the points."""
    from sklearn.cluster import HDBSCAN

    if len(points) < 10:
        return np.zeros(len(points), np.int64)
    with warnings.catch_warnings(action="ignore"):
        model = HDBSCAN(max(5, len(points) // 100), metric=metric, copy=True)
        labels = model.fit_predict(points).clip(-1)
    return labels if labels.max() >= 0 else np.zeros_like(labels)
