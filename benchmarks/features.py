"""Every public feature: a generated input, each way to call it, and its peer."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import clusterjury as cj
from benchmarks import graphs, peers, planted, ratings
from benchmarks.peers import K
from benchmarks.text import peer_counts
from benchmarks.tickets import tickets
from clusterjury.api.fitting import select
from clusterjury.api.kinds import prepare
from clusterjury.data.roles import Roles
from clusterjury.runtime.tasks import running
from clusterjury.selection.request import Request

SEED = 2718


class Input(NamedTuple):
    data: Any
    truth: Any = None
    extra: Any = None


class Feature(NamedTuple):
    """Each way to call it takes an `Input`, and returns any labels or predictor of ratings."""

    make: Callable[[int], Input]
    sizes: tuple[int, int, int]
    function: Callable | None = None
    estimator: Callable | None = None
    command: str = ""
    """Its words, in which DATA, LABELS, MODEL and OUT stand for paths."""
    peers: tuple[Callable, ...] = ()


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
    pairs, values, *held_out = ratings.split(n_ratings, SEED)
    frame = pl.DataFrame({"user": pairs[:, 0], "item": pairs[:, 1], "rating": values})
    return Input(frame, held_out, (pairs, values))


def network(n_nodes):
    size = max(100, n_nodes // 100)
    return Input(*graphs.hundreds(n_nodes, np.random.default_rng(SEED), size))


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


def search_alone(x):
    """What `cluster` does before it gathers evidence, and its labels for all the rows."""
    with running():
        job = prepare(x.data, Roles.of())
        found = select(job, Request())
        return next(level for level in found.levels if level.k == found.k).labels(job.data)


def cluster(**options):
    return lambda x: cj.cluster(x.data, **options).labels


def fit(name, *arguments, **options):
    return lambda x: getattr(cj, name)(*arguments, **options).fit(x.data).labels_


def told_k(name, make, sizes, *rivals):
    return Feature(make, sizes, estimator=fit(name, K), peers=rivals)


MIXED, CATEGORIES = table(planted.number, planted.category), table(planted.category)
MILLION, TENTH = (1_000, 100_000, 1_000_000), (1_000, 10_000, 100_000)
DOCUMENTS, WIDE = (300, 2_000, 20_000), (200, 1_000, 10_000)
CLUSTER = (cluster(), fit("AutoCluster"), "cluster DATA --out OUT")
NUMBERS, FAINT, MANY_NUMBERS = array(), array(20, 0.5), array(1000, 0.5)
FEATURES = {
    "numbers": Feature(NUMBERS, MILLION, *CLUSTER, (peers.bic_sweep, peers.gaussian_mixture)),
    "wide": Feature(MANY_NUMBERS, WIDE, *CLUSTER, (peers.bic_sweep, peers.gaussian_mixture)),
    "rings": Feature(rings, TENTH, *CLUSTER, (peers.bic_sweep, peers.fast_hdbscan)),
    "rings-search": Feature(rings, TENTH, search_alone, peers=(peers.fast_hdbscan,)),
    "mixed": Feature(MIXED, TENTH, *CLUSTER, (peers.k_prototypes,)),
    "categories": Feature(CATEGORIES, TENTH, *CLUSTER, (peers.k_modes,)),
    "documents": Feature(
        documents,
        DOCUMENTS,
        cluster(text="text"),
        lambda x: cj.AutoCluster().fit(x.data["text"].to_list()).labels_,
        "cluster DATA --text text --out OUT",
        (peers.tfidf_sweep,),
    ),
    "graph": Feature(
        network,
        (300, 10_000, 100_000),
        cluster(kind="graph"),
        fit("GraphClustering"),
        "cluster DATA --kind graph --out OUT",
        (peers.leiden,),
    ),
    "cocluster": Feature(
        counts,
        DOCUMENTS,
        lambda x: cj.cocluster(x.data, kind="counts").labels,
        command="cocluster DATA --kind counts --out OUT",
        peers=(peers.khiops,),
    ),
    "ratings": Feature(
        rated,
        (5_000, 30_000, 300_000),
        lambda x: cj.cocluster(x.data, rows="user", columns="item", value="rating").predict,
        lambda x: cj.RatingCoClustering().fit(*x.extra).predict,
        "cocluster DATA --rows user --columns item --value rating --out OUT",
        (peers.surprise_svd,),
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
        lambda x: cj.survey(x.data, K, bootstrap=0).labels,
        command=f"survey DATA -k {K} --bootstrap 0 --out OUT",
        peers=(peers.step_mix_sweep,),
    ),
    "predict": Feature(
        fitted, TENTH, lambda x: x.extra.predict(x.data), command="predict MODEL DATA"
    ),
    "report": Feature(fitted, TENTH, report, command="report MODEL DATA --out OUT.html"),
    "KMeans": told_k("KMeans", NUMBERS, MILLION, peers.intelex),
    "KMeans-wide": told_k("KMeans", MANY_NUMBERS, WIDE, peers.intelex),
    "Mixture": told_k("Mixture", NUMBERS, MILLION, peers.gaussian_mixture),
    "Mixture-faint": told_k("Mixture", FAINT, TENTH, peers.gaussian_mixture),
    "Mixture-wide": told_k(
        "Mixture", MANY_NUMBERS, WIDE, peers.gaussian_mixture, peers.gaussian_mixture_twice
    ),
    "Mixture-categories": told_k("Mixture", CATEGORIES, TENTH, peers.step_mix),
    "NMLClustering": told_k("NMLClustering", CATEGORIES, TENTH, peers.k_modes),
    "InformationBottleneck": told_k("InformationBottleneck", counts, DOCUMENTS, peers.sib),
    "CoClustering": told_k("CoClustering", counts, DOCUMENTS, peers.spectral_coclustering),
    "Deliberation": told_k("Deliberation", counts, DOCUMENTS, peers.sib),
}
