"""The peers of `benchmarks.features`, each at its defaults. Those that take k are told it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from scipy import sparse

from benchmarks import graphs, ratings, shapes, stepmix_peer, text

K = 7
PEER_SECONDS = 8


def codes(frame):
    return frame.with_columns(pl.col(pl.String).rank("dense").cast(pl.Int64) - 1).to_numpy()


def bic_sweep(x):
    return shapes.bic_sweep(x.data)


def gaussian_mixture(x, n_init=1):
    from sklearn.mixture import GaussianMixture

    covariance = "full" if x.data.shape[1] < 100 else "diag"
    model = GaussianMixture(K, covariance_type=covariance, n_init=n_init, random_state=0)
    return model.fit_predict(x.data)


def gaussian_mixture_twice(x):
    """On few rows one start misses the clusters."""
    return gaussian_mixture(x, 2)


def intelex(x):
    from sklearnex.cluster import KMeans

    return KMeans(K, random_state=0).fit(x.data).labels_


def k_modes(x):
    from kmodes.kmodes import KModes

    return KModes(K, n_init=1, random_state=0).fit(codes(x.data)).labels_


def k_prototypes(x):
    from kmodes.kprototypes import KPrototypes

    coded = [index for index, kind in enumerate(x.data.dtypes) if kind == pl.String]
    numbers = pl.col(pl.Float64)
    points = codes(x.data.with_columns(numbers / numbers.std()))
    return KPrototypes(K, n_init=1, random_state=0).fit(points, categorical=coded).labels_


def step_mix(x):
    data = codes(x.data)
    return stepmix_peer.fit(data, "categorical", K, n_init=1).predict(data)


def step_mix_sweep(x):
    """The fits that `survey` reports, from one start each."""
    data = codes(x.data)
    return [stepmix_peer.fit(data, "categorical", k, n_init=1).bic(data) for k in range(1, K + 2)]


def fast_hdbscan(x):
    from fast_hdbscan import HDBSCAN

    return HDBSCAN(min_cluster_size=max(5, len(x.data) // 100), min_samples=10).fit_predict(x.data)


def sib(x):
    from sib import SIB

    return SIB(K, n_jobs=1, random_state=0).fit(x.data).labels_.astype(int)


def leiden(x):
    return graphs.leiden(x.data)


def tfidf_sweep(x):
    return text.tfidf_sweep(x.data["text"].to_list())


def spectral_coclustering(x):
    return text.spectral_coclustering(x.data, K)


def surprise_svd(x):
    return ratings.surprise_fit("SVD", *x.extra)[1]


KHIOPS = """
from khiops import core
with open("cells.kdic", "w") as file:
    file.write("Dictionary Cells { Categorical row; Categorical column; Numerical count; };")
core.train_coclustering(
    "cells.kdic", "Cells", "cells.tsv", ["row", "column"], "out.khcj", frequency_variable="count"
)
"""


def khiops(x):
    """It is a program of its own, so it is timed from files to files, and not scored."""
    cells = sparse.coo_array(x.data)
    frame = pl.DataFrame({"row": cells.row, "column": cells.col, "count": cells.data})
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(Path(folder) / "cells.tsv", separator="\t")
        # `timeout` ends the program's children too, just before the benchmark's own cap.
        line = ["timeout", str(PEER_SECONDS - 0.1), sys.executable, "-c", KHIOPS]
        done = subprocess.run(line, cwd=folder, capture_output=True)
    if done.returncode == 124:
        raise TimeoutError
    done.check_returncode()
