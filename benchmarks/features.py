"""Every public feature: a generated input, each way to call it, and its peer."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

import clusterjury as cj
from benchmarks import graphs, planted, ratings
from benchmarks.text import peer_counts
from benchmarks.tickets import tickets

K = 7
SEED = 2718
PEER_SECONDS = 8


class Input(NamedTuple):
    data: Any
    truth: Any = None
    extra: Any = None


class Feature(NamedTuple):
    """Each way to call it takes an `Input`, and returns labels if it makes any."""

    make: Callable[[int], Input]
    sizes: tuple[int, int, int]
    function: Callable | None = None
    estimator: Callable | None = None
    command: str = ""
    """Its words, in which DATA, LABELS, MODEL and OUT stand for paths."""
    peer: Callable | None = None


def table(*kinds, n_columns=20, strength=1.5):
    def make(n_rows):
        rng = np.random.default_rng(SEED)
        truth = rng.choice(K, n_rows, p=rng.dirichlet(np.full(K, 10.0)))
        # A generator for each column gives every size the same population.
        columns = {
            f"x{j}": kinds[j % len(kinds)](np.random.default_rng([SEED, j]), truth, K, strength)
            for j in range(n_columns)
        }
        return Input(pl.DataFrame(columns), truth)

    return make


def array(n_columns=20, strength=1.5):
    """Standardized, which the peers need."""

    def make(n_rows):
        frame, truth, _ = table(planted.number, n_columns=n_columns, strength=strength)(n_rows)
        points = frame.to_numpy(order="c")
        return Input((points - points.mean(axis=0)) / points.std(axis=0), truth)

    return make


def rings(n_rows):
    rng = np.random.default_rng(SEED)
    truth, angles = rng.integers(3, size=n_rows), rng.uniform(0, 2 * np.pi, n_rows)
    radii = rng.normal(1 + truth, 0.06)
    return Input(np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]), truth)


def documents(n_rows):
    texts, truth = tickets(n_rows, K, SEED)
    return Input(pl.DataFrame({"text": texts}), truth)


def counts(n_rows):
    texts, truth = tickets(n_rows, K, SEED)
    matrix, kept = peer_counts([text.split("\n\n")[1] for text in texts])
    return Input(matrix, truth[kept])


def rated(n_ratings):
    pairs, values = ratings.generated(n_ratings, np.random.default_rng(SEED))
    frame = pl.DataFrame({"user": pairs[:, 0], "item": pairs[:, 1], "rating": values})
    return Input(frame, extra=(pairs, values))


def network(n_nodes):
    return Input(*graphs.hundreds(n_nodes, np.random.default_rng(SEED)))


def labelled(n_rows):
    """With five labelings, each of which has a fifth of its labels drawn at random."""
    frame, truth, _ = MIXED(n_rows)
    rng = np.random.default_rng(SEED)
    noisy = np.where(rng.random((5, n_rows)) < 0.2, rng.integers(K, size=(5, n_rows)), truth)
    return Input(frame, truth, dict(zip(("cluster", *"abcd"), noisy, strict=True)))


def fitted(n_rows):
    frame, truth, _ = MIXED(n_rows)
    return Input(frame, truth, cj.cluster(frame))


def report(x):
    with tempfile.TemporaryDirectory() as folder:
        x.extra.report(Path(folder) / "report.html")


def codes(frame):
    return frame.with_columns(pl.col(pl.String).rank("dense").cast(pl.Int64) - 1).to_numpy()


def gaussian_mixture(x):
    from sklearn.mixture import GaussianMixture

    covariance = "full" if x.data.shape[1] < 100 else "diag"
    return GaussianMixture(K, covariance_type=covariance, random_state=0).fit_predict(x.data)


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
    from benchmarks import stepmix_peer

    data = codes(x.data)
    return stepmix_peer.fit(data, "categorical", K, n_init=1).predict(data)


def fast_hdbscan(x):
    from fast_hdbscan import HDBSCAN

    return HDBSCAN(min_cluster_size=max(5, len(x.data) // 100), min_samples=10).fit_predict(x.data)


def sib(x):
    from sib import SIB

    return SIB(K, n_jobs=1, random_state=0).fit(x.data).labels_.astype(int)


def leiden(x):
    return graphs.leiden(x.data)


def surprise_svd(x):
    ratings.surprise_fit("SVD", *x.extra)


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


def cluster(**options):
    return lambda x: cj.cluster(x.data, **options).labels


def fit(name, *arguments, **options):
    return lambda x: getattr(cj, name)(*arguments, **options).fit(x.data).labels_


MIXED, CATEGORIES = table(planted.number, planted.category), table(planted.category)
MILLION, TENTH = (1_000, 100_000, 1_000_000), (1_000, 10_000, 100_000)
DOCUMENTS, WIDE = (300, 2_000, 20_000), (200, 1_000, 10_000)
CLUSTER = (cluster(), fit("AutoCluster"), "cluster DATA --out OUT")
FEATURES = {
    "numbers": Feature(array(), MILLION, *CLUSTER, gaussian_mixture),
    "wide": Feature(array(1000, 0.5), WIDE, *CLUSTER, gaussian_mixture),
    "mixed": Feature(MIXED, TENTH, *CLUSTER, k_prototypes),
    "categories": Feature(CATEGORIES, TENTH, *CLUSTER, k_modes),
    "rings": Feature(rings, TENTH, *CLUSTER, fast_hdbscan),
    "documents": Feature(
        documents,
        DOCUMENTS,
        cluster(text="text"),
        lambda x: cj.AutoCluster().fit(x.data["text"].to_list()).labels_,
        "cluster DATA --text text --out OUT",
    ),
    "graph": Feature(
        network,
        (300, 1_000, 10_000),
        cluster(kind="graph"),
        fit("GraphClustering"),
        "cluster DATA --kind graph --out OUT",
        leiden,
    ),
    "cocluster": Feature(
        counts,
        DOCUMENTS,
        lambda x: cj.cocluster(x.data, kind="counts").labels,
        fit("CoClustering", K),
        "cocluster DATA --kind counts --out OUT",
        khiops,
    ),
    "ratings": Feature(
        rated,
        (5_000, 30_000, 300_000),
        lambda x: cj.cocluster(x.data, rows="user", columns="item", value="rating"),
        lambda x: cj.RatingCoClustering().fit(*x.extra),
        "cocluster DATA --rows user --columns item --value rating --out OUT",
        surprise_svd,
    ),
    "audit": Feature(
        labelled,
        TENTH,
        lambda x: cj.audit(x.data, x.extra["cluster"]),
        command="audit DATA --labels LABELS --out OUT",
    ),
    "consensus": Feature(
        labelled,
        TENTH,
        lambda x: cj.consensus(x.extra, x.data).labels,
        command="consensus LABELS --data DATA --out OUT",
    ),
    "survey": Feature(
        CATEGORIES,
        TENTH,
        lambda x: cj.survey(x.data, K, bootstrap=0),
        command=f"survey DATA -k {K} --bootstrap 0 --out OUT",
        peer=step_mix,
    ),
    "predict": Feature(
        fitted, TENTH, lambda x: x.extra.predict(x.data), command="predict MODEL DATA"
    ),
    "report": Feature(fitted, TENTH, report, command="report MODEL DATA --out OUT.html"),
    "KMeans": Feature(array(), MILLION, estimator=fit("KMeans", K), peer=intelex),
    "KMeans-wide": Feature(array(1000, 0.5), WIDE, estimator=fit("KMeans", K), peer=intelex),
    "Mixture": Feature(array(), MILLION, estimator=fit("Mixture", K), peer=gaussian_mixture),
    "Mixture-wide": Feature(
        array(1000, 0.5),
        WIDE,
        estimator=fit("Mixture", K, covariance="diagonal"),
        peer=gaussian_mixture,
    ),
    "Mixture-categories": Feature(CATEGORIES, TENTH, estimator=fit("Mixture", K), peer=step_mix),
    "NMLClustering": Feature(CATEGORIES, TENTH, estimator=fit("NMLClustering", K), peer=k_modes),
    "InformationBottleneck": Feature(
        counts, DOCUMENTS, estimator=fit("InformationBottleneck", K), peer=sib
    ),
    "Deliberation": Feature(counts, DOCUMENTS, estimator=fit("Deliberation", K), peer=sib),
}
