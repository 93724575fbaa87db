"""Starts for any pattern of blocks, also where clusters link to others more than to themselves."""

import numpy as np
from scipy import sparse

from clusterjury.models.blocks.network import Blocks, Network, compacted
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.seeds import derive

DENSE_NODES = 200


def embed(network: Network, n_vectors: int, rng: np.random.Generator) -> Floats:
    """[node, vector, side]: singular vectors of the weights over the roots of the degrees.

    The mean degree is added to each, lest the vectors sit on dangling nodes (Qin and Rohe, 2013).
    """
    links = network.links
    left, right = (sparse.diags_array((d + d.mean()) ** -0.5) for d in (links.sum(1), links.sum(0)))
    matrix = left @ (links - network.due if network.given_edges else links) @ right
    if network.n_nodes <= max(DENSE_NODES, 3 * n_vectors):
        rows, values, columns = np.linalg.svd(matrix.toarray())
    else:
        from scipy.sparse.linalg import svds

        start = rng.standard_normal(network.n_nodes)
        rows, values, columns = svds(matrix, n_vectors, tol=0.1, v0=start)
    order = np.argsort(-values, kind="stable")[:n_vectors]
    sides = [rows[:, order], columns[order].T] if network.directed else [rows[:, order]]
    return np.stack(sides, axis=2) * values[order, None]


def split(network: Network, embedding: Floats, k: int, seed: int) -> Blocks:
    """At most k clusters of the nodes' directions in the first k vectors."""
    points = embedding[:, :k].reshape(len(embedding), -1)
    points = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-12 * np.abs(points).max())
    labels = fit_kmeans(points, k, seed=derive(seed, "split", k), patience=1).labels
    return network.fit(compacted(labels), "spectral")
