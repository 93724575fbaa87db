"""Mixtures and NML clustering: reference fits, criteria, searches, speed and memory."""

import subprocess
import sys
import time
import warnings
from typing import get_args

import numpy as np
import polars as pl

import clusterjury as cj
from benchmarks import stepmix_peer
from benchmarks.common import arguments, print_row, suite, timed
from benchmarks.planted import MIXES, planted
from benchmarks.tables import classes_of
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.models.nml import Name, Search

POLCA = [
    ("carcinoma", 3, -293.705),
    ("values", 2, -504.468),
    ("gss82", 3, -2754.545),
    ("election", 3, -21311.536),
]


def polca(options):
    print_row("data", "k", "poLCA", "worst of 10 seeds", "seconds")
    for name, k, published in POLCA:
        frame = pl.read_csv(options.data / "categorical" / f"polca_{name}.csv")[:, :12]
        fits = [
            timed(lambda s=s, k=k, f=frame: cj.Mixture(k, random_state=s).fit(f)) for s in range(10)
        ]
        worst = min(model.score(frame) * len(frame) for _, model in fits)
        print_row(name, k, published, worst, min(seconds for seconds, _ in fits))


def _categorical(options):
    for name in suite(options.data, "categorical"):
        path = options.data / "categorical" / f"{name}.csv"
        yield pl.read_csv(path, infer_schema=False).drop("label"), classes_of(path)


def criteria(options):
    print_row("criterion", "mean ARI on the categorical suite", "right k in 50 planted")
    tables = list(_categorical(options))
    draws = [planted(index * len(MIXES), seed=2) for index in range(50)]
    for name in get_args(Name):
        model = cj.NMLClustering(criterion=name, types="category", max_k=30)
        scores = [adjusted_rand(model.fit_predict(frame) + 1, y) for frame, y in tables]
        right = sum(model.fit(f).n_clusters_ == len(set(labels)) for _, f, labels in draws)
        print_row(name, float(np.mean(scores)), right)


def searches(options):
    print_row("search", "mean % above the shortest code", "tables at the shortest", "CPU seconds")
    tables, lengths, seconds = list(_categorical(options)), {}, {}
    cj.NMLClustering().fit(tables[0][0])
    for name in get_args(Search):
        model, start = (
            cj.NMLClustering(search=name, types="category", max_k=30),
            time.process_time(),
        )
        lengths[name] = np.array([model.fit(frame).code_length_ for frame, _ in tables])
        seconds[name] = time.process_time() - start
    best = np.min(list(lengths.values()), axis=0)
    for name, own in lengths.items():
        print_row(
            name, float(100 * np.mean(own / best - 1)), np.sum(own < best + 0.01), seconds[name]
        )


def _compare(work, ours, peer):
    """Each side returns a function that gives its mean log-likelihood, outside the timing."""
    ours()
    (own_seconds, own), (peer_seconds, theirs) = timed(ours, 3), timed(peer)
    print_row(
        work,
        own_seconds,
        peer_seconds,
        f"{peer_seconds / own_seconds:.1f}x",
        f"{own():.5f}",
        f"{theirs():.5f}",
    )


def _scored(model, data):
    return lambda: model.score(data)


def latent_classes(options):
    from stepmix.stepmix import StepMix

    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(4), (8, 30)).cumsum(axis=2)[rng.integers(8, size=100_000)]
    codes = (rng.random((100_000, 30, 1)) > chances[..., :-1]).sum(axis=2)
    peer = StepMix(8, measurement="categorical", abs_tol=1e-5, random_state=0, progress_bar=0)
    _compare(
        "latent classes",
        lambda: _scored(cj.Mixture(8, types="category").fit(codes), codes),
        lambda: _scored(peer.fit(codes), codes),
    )


def gaussians(options):
    from sklearn.mixture import GaussianMixture

    for name, spread in (("apart", 3.0), ("overlapping", 1.0)):
        rng = np.random.default_rng(0)
        labels, shapes = rng.integers(10, size=100_000), rng.normal(size=(10, 10, 10)) / 3
        noise = np.einsum(
            "ni,nij->nj", rng.normal(size=(100_000, 10)), (shapes + np.eye(10))[labels]
        )
        points = spread * rng.normal(size=(10, 10))[labels] + noise
        _compare(
            f"full Gaussians, {name}",
            lambda x=points: _scored(cj.Mixture(10).fit(x), x),
            lambda x=points: _scored(GaussianMixture(10, random_state=0).fit(x), x),
        )


def _choose_k(path, rows, without=(), max_k=12):
    """Both sides fit the same model at every k up to `max_k`."""
    frame = pl.read_csv(path).drop("label", *without).head(rows)
    ours = cj.Mixture(covariance="diagonal", max_k=max_k)
    ours.fit(frame)
    own_seconds = timed(lambda: ours.fit(frame), 2)[0]
    cj.cluster(frame, max_k=max_k)
    whole_seconds = timed(lambda: cj.cluster(frame, max_k=max_k), 2)[0]
    peer_seconds, (k, likelihoods) = timed(lambda: stepmix_peer.sweep(frame, max_k))
    units = sum(np.log(frame[name].std()) for name in ours.numeric_columns_)
    print_row(
        "table", "Mixture s", "cluster s", "StepMix s", "k", "likelihood", "StepMix's k", "its"
    )
    own = ours.n_clusters_, float(ours.score(frame) + units)
    print_row(path.stem, own_seconds, whole_seconds, peer_seconds, *own, k, float(likelihoods[k]))


def mushroom(options):
    _choose_k(options.data / "categorical" / "mushroom.csv", 8124)


def adult(options):
    _choose_k(options.data / "mixed" / "adult.csv", 5000)


def adult_untied(options):
    """Without the heavily tied numbers, on which StepMix collapses its variances."""
    tied = ("capital-gain", "capital-loss", "hours-per-week", "education-num")
    _choose_k(options.data / "mixed" / "adult.csv", 5000, tied)


MEMORY = """
import resource, numpy as np, clusterjury as cj
rng = np.random.default_rng(0)
table, labels = np.empty((1_000_000, 30)), rng.integers(5, size=1_000_000)
for j in range(30):
    column = 1.5 * rng.normal(size=5)[labels] + rng.normal(size=len(labels))
    table[:, j] = np.digitize(column, [-1, 0, 1]) if j < {coded} else column
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / table.nbytes
cj.cluster(table[:1000])
loaded = peak()
k = cj.cluster(table).k
print(f"| {coded} coded | k = {{k}} | {{1 + peak() - loaded:.2f}}x | {{peak():.2f}}x |")
"""


def memory(options):
    """In tables: the table plus what the fit adds; then the whole process, libraries and all."""
    for coded in (0, 15, 30):
        subprocess.run([sys.executable, "-c", MEMORY.format(coded=coded)], check=True)


PARTS = (
    polca,
    criteria,
    searches,
    latent_classes,
    gaussians,
    mushroom,
    adult,
    adult_untied,
    memory,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in PARTS}
    options = arguments(__doc__, parts)
    for name in options.parts:
        parts[name](options)
