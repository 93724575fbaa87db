"""300 made-up cells of three types."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph


def cells():
    """As scanpy leaves them: logs in X, with the counts, principal axes and neighbours beside."""
    from anndata import AnnData

    rng, names = np.random.default_rng(0), np.array(["T", "B", "M"])
    types, marked = np.repeat([0, 1, 2], [140, 100, 60]), np.arange(200) // 10
    depth = rng.lognormal(0, 0.3, 300)
    rates = rng.gamma(2, 0.25, 200) * np.where(types[:, None] == marked, 12, 1) * depth[:, None]
    counts = rng.poisson(rates).astype(np.float32)
    logs = np.log1p(200 * counts / counts.sum(axis=1, keepdims=True))
    axes = PCA(15, random_state=0).fit_transform(logs)
    near = kneighbors_graph(axes, 15, mode="distance")
    obs = {"type": names[types], "batch": rng.choice(["first", "second"], 300)}
    return AnnData(
        sparse.csr_matrix(logs),
        pd.DataFrame(obs, [f"cell{at}" for at in range(300)], dtype="category").assign(depth=depth),
        pd.DataFrame(index=[f"{'TBMG'[min(x, 3)]}{at}" for at, x in enumerate(marked)]),
        layers={"counts": sparse.csr_matrix(counts)},
        obsm={"X_pca": axes},
        obsp={"distances": near, "connectivities": (near + near.T).sign()},
    )
