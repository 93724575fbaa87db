"""The classic methods, from libraries. Each labels the points that it is given, from 0."""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.shapes.neighbours import Neighbours
from clusterjury.runtime.arrays import Floats, Ints

LINKAGES = ("ward", "average", "complete", "single")


def linkage_tree(condensed: Floats, method: str) -> Floats:
    from scipy.cluster.hierarchy import linkage

    return linkage(condensed if np.isfinite(condensed).all() else np.nan_to_num(condensed), method)


def cut_tree(tree: Floats, k: int) -> Ints:
    """Exactly k groups, even where merges tie."""
    n = len(tree) + 1
    merges = tree[: max(n - k, 0), :2].astype(np.int64)
    parents = np.repeat(n + np.arange(len(merges)), 2)
    forest = sparse.coo_array((np.ones(merges.size), (merges.ravel(), parents)), (2 * n, 2 * n))
    return without_gaps(csgraph.connected_components(forest, directed=False)[1][:n])


def spanning_tree(neighbours: Neighbours, k: int) -> Ints:
    """Cut the spanning tree's longest edges, but none that would shed a mere handful of points.

    Lengths are mutual reachability distances, as in HDBSCAN. Unconnected parts stay apart.
    """
    n = len(neighbours.indices)
    core = neighbours.distances[:, :3].max(axis=1)
    lengths = np.maximum(neighbours.distances, np.maximum(core[:, None], core[neighbours.indices]))
    graph = neighbours.graph(lengths + 1e-3 * neighbours.distances + 1e-300)
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    tree = csgraph.minimum_spanning_tree(graph).tocoo()
    order = np.argsort(tree.data, kind="stable")
    tails, heads = tree.row[order], tree.col[order]
    roots, sizes, smaller = list(range(n)), [1] * n, []
    for a, b in zip(tails.tolist(), heads.tolist(), strict=True):
        while roots[a] != a:
            a = roots[a]
        while roots[b] != b:
            b = roots[b]
        a, b = (a, b) if sizes[a] >= sizes[b] else (b, a)
        smaller.append(sizes[b])
        roots[b], sizes[a] = a, sizes[a] + sizes[b]
    wanted = max(k - (n - len(smaller)), 0)
    # The handful shrinks until enough edges qualify.
    handful = min(n / (5 * k), sorted(smaller)[-wanted] if 0 < wanted <= len(smaller) else 1)
    kept = np.ones(len(smaller), bool)
    kept[np.flatnonzero(np.array(smaller) >= handful)[::-1][:wanted]] = False
    forest = sparse.coo_array((np.ones(kept.sum()), (tails[kept], heads[kept])), (n, n))
    return csgraph.connected_components(forest, directed=False)[1].astype(np.int64)


def spectral(neighbours: Neighbours, k: int, seed: int) -> Ints:
    """Ng, Jordan and Weiss's method, with Zelnik-Manor and Perona's local scales."""
    from scipy.sparse.linalg import eigsh

    n = len(neighbours.indices)
    scales = neighbours.distances[:, :7].mean(axis=1) + 1e-9 * neighbours.distances.max() + 1e-100
    exponents = neighbours.distances**2 / scales[:, None] / scales[neighbours.indices]
    directed = neighbours.graph(np.exp(-np.minimum(exponents, 30)))
    laplacian = csgraph.laplacian(sparse.csr_array(directed + directed.T), normed=True)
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
