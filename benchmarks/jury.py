"""The jury on real tables: quality, caution, agreement between seeds, and speed."""

import csv
import os
import subprocess
import sys
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import clusterjury as cj
from benchmarks.common import arguments, print_row, timed
from benchmarks.real_tables import real_tables, score
from benchmarks.structureless import unusual_draws
from clusterjury.criteria.partitions import adjusted_rand

CLEAR = 0.4
"""The ARI from which a peer that is told k has shown that there are clusters."""


def _best_told(data):
    """By table, the best ARI of any peer that was told k."""
    best, peers = defaultdict(float), data.parent / "peers"
    for name in ("tables.tsv", "results.tsv"):
        for row in csv.DictReader((peers / name).read_text().splitlines(), delimiter="\t"):
            if row["peer"].startswith("told:") or (row.get("k_given"), row.get("metric")) == (
                "1",
                "ARI",
            ):
                best[row["dataset"]] = max(
                    best[row["dataset"]], float(row.get("ari") or row["value"])
                )
    return best


def quality(data, halves=("studied", "held out")):
    """Suite means only, so that the held-out half shows nothing to tune to."""
    figures, told = defaultdict(list), _best_told(data)
    for table in (each for each in real_tables(data) if each.half in halves):
        frame, references = table.read()
        first, second = cj.cluster(frame), cj.cluster(frame, seed=1)
        given = first.at(len(np.unique(references[0][references[0] >= 0])))
        row = (
            (score(references, first.labels) + score(references, second.labels)) / 2,
            score(references, given.labels),
            adjusted_rand(first.labels + 1, second.labels + 1),
            np.mean([first.k == 1, second.k == 1]) if told[table.name] >= CLEAR else np.nan,
        )
        for suite in (table.suite, "all", *["all but shapes"] * ("shapes" not in table.suite)):
            for half in (table.half, "both"):
                figures[suite, half].append(row)
    print_row(
        "Suite",
        "Half",
        "Tables",
        "ARI",
        "k given",
        "Two seeds",
        '"none", where a peer finds clusters',
    )
    for (suite, half), rows in sorted(figures.items()):
        print_row(suite, half, len(rows), *np.nanmean(rows, axis=0).tolist())


def invented(_):
    """Single populations from generators that the judge was not fitted to."""
    said = defaultdict(list)
    for kind, table in unusual_draws(seed=1):
        said[kind].append(cj.cluster(table).verdict != "none")
    for kind, each in (said | {"all": np.concatenate([*said.values()])}).items():
        print_row(kind, f"{sum(each)} of {len(each)}")


def _labels(data):
    tables = (each for each in real_tables(data) if each.suite.endswith("measurements"))
    return {each.name: cj.cluster(each.read()[0]).labels + 1 for each in tables}


def processor(data):
    """How far the answers move when the kernels are compiled for a generic processor."""
    if path := os.environ.get("LABELS_TO"):
        return np.savez(path, **_labels(data))
    with TemporaryDirectory() as folder:
        settings = {
            "NUMBA_CPU_NAME": "generic",
            "NUMBA_CACHE_DIR": folder,
            "LABELS_TO": f"{folder}/x.npz",
        }
        command = [sys.executable, "-m", "benchmarks.jury", "processor", "--data", data]
        subprocess.run(command, env=os.environ | settings, check=True)
        theirs = dict(np.load(Path(folder, "x.npz")))
    pairs = [(labels, theirs[name]) for name, labels in _labels(data).items()]
    alike = [adjusted_rand(*pair) for pair in pairs]
    print_row("Tables", "Mean ARI", "Least ARI", "Another k")
    print_row(len(pairs), np.mean(alike), min(alike), sum(a.max() != b.max() for a, b in pairs))


def _sweeps(points):
    """As the peers' own figures were made: standardized, on at most 50 principal axes."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.metrics import silhouette_score
    from sklearn.mixture import GaussianMixture

    points = np.where(np.isnan(points), np.nanmedian(points, axis=0), points)
    points = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-12)
    points = PCA(50, random_state=0).fit_transform(points) if points.shape[1] > 50 else points
    for k in range(2, 13):
        labels = KMeans(k, n_init=3, random_state=0).fit_predict(points)
        silhouette_score(points, labels, sample_size=1500, random_state=0)
        GaussianMixture(k, random_state=0).fit(points).bic(points)


def speed(data):
    """The whole call with its evidence, against both sweeps at their better number of threads."""
    from threadpoolctl import threadpool_limits

    ratios = []
    for table in (each for each in real_tables(data) if each.suite == "measurements"):
        points = table.read()[0].to_numpy().astype(float)
        ours, theirs = (
            timed(partial(cj.cluster, points), 2)[0],
            timed(partial(_sweeps, points), 1)[0],
        )
        with threadpool_limits(1):
            theirs = min(theirs, timed(partial(_sweeps, points), 1)[0])
        ratios.append(theirs / ours)
        print_row(table.name, *points.shape, ours, theirs, ratios[-1])
    print_row(
        "median",
        float(np.median(ratios)),
        "least",
        min(ratios),
        "under 1",
        sum(r < 1 for r in ratios),
    )


PARTS = {part.__name__: part for part in (quality, invented, processor, speed)}
PARTS["studied"] = partial(quality, halves=("studied",))

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = arguments(__doc__, [*PARTS][:4])
    for part in options.parts:
        PARTS[part](options.data)
