"""Real embeddings, images, short texts, cells and graphs. Each loader gives (data, classes)."""

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

TEXTS = ("banking77", "stackoverflow", "ng20")
ARRAYS = (*TEXTS, "mnist5k", "coil20", "olivetti", "digits")
CELLS = ("sc_bladder", "sc_rnamix")


def _coded(labels):
    return np.unique(labels, return_inverse=True)[1]


def words(data, name):
    frame = pl.read_csv(data / "vectors" / f"{name}.csv")
    return frame["text"].to_list(), _coded(frame["label"].to_numpy())


def array(data, name):
    if name in TEXTS:
        vectors = np.load(data / "vectors" / f"{name}.minilm.npy")
        return vectors.astype(np.float32), words(data, name)[1]
    arrays = np.load(data / "vectors" / f"{name}.npz")
    return arrays["X"].astype(np.float32), _coded(arrays["label"])


def neighbour_graph(data, name):
    points, classes = array(data, name)
    graph = kneighbors_graph(points, 15)
    return graph.maximum(graph.T), classes


def cells(data, name):
    parts = np.load(data / "vectors" / f"{name}.npz")
    matrix = sparse.csr_array((parts["data"], parts["indices"], parts["indptr"]), parts["shape"])
    return matrix, _coded(parts["label"])


def citations(data, name):
    parts = np.load(data / "vectors" / f"{name}.npz")
    edges, shape = parts["edges"], (len(parts["label"]),) * 2
    return sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape), parts["label"]
