"""Quality on tables with categories: the suites, planted mixtures and power."""

import time
import warnings
from collections import Counter
from functools import partial

import numpy as np
import polars as pl

import clusterjury as cj
from benchmarks import stepmix_peer
from benchmarks.common import arguments, print_row, timed
from benchmarks.planted import MIXES, planted
from clusterjury.criteria.partitions import adjusted_rand


def classes_of(path):
    labels = pl.read_csv(path, infer_schema=False)["label"].to_numpy().astype(str)
    return np.unique(labels, return_inverse=True)[1]


def _misses(choose_k):
    misses = Counter()
    for index in range(200):
        mix, frame, labels = planted(index, seed=1)
        misses[mix] += choose_k(frame) != len(np.unique(labels))
    return *misses.items(), ("all", misses.total())


def planted_ours(options):
    print_row("wrong k in 200", *_misses(lambda frame: cj.cluster(frame).k))


def planted_stepmix(options):
    print_row("wrong k in 200", *_misses(lambda frame: stepmix_peer.sweep(frame, 8, patience=2)[0]))


def power(options):
    """Two classes in 500 rows; each yes/no column follows the class with the given chance."""
    for columns, noise, chance, share in [
        (6, 0, 0.85, 0.5),
        (10, 0, 0.75, 0.5),
        (10, 190, 0.8, 0.5),
        (10, 0, 0.9, 0.05),
    ]:
        found = 0
        for draw in range(20):
            rng = np.random.default_rng(draw)
            classes = rng.random((500, 1)) < share
            cells = classes ^ (rng.random((500, columns)) > chance)
            cells = np.hstack([cells, rng.random((500, noise)) < 0.5])
            found += cj.cluster(pl.DataFrame(np.where(cells, "yes", "no"))).k == 2
        print_row(columns, noise, chance, share, f"{found} of 20")


def _many_classes(rng, rows, k, strength, kinds):
    labels = rng.choice(k, rows, p=rng.dirichlet(np.full(k, 3.0)))
    columns = {f"x{j}": kinds[j % len(kinds)](rng, labels, k, strength) for j in range(20)}
    return pl.DataFrame(columns), labels


def effort(options, draws=4):
    """Means over large tables of many faint classes, in processor seconds."""
    cj.cluster(planted(3)[1])
    print_row("Tables", "effort", "seconds", "ARI", "k")
    for mix, k, strength in (("categories", 12, 0.5), ("numbers and categories", 30, 0.8)):
        rngs = map(np.random.default_rng, range(100, 100 + draws))
        tables = [_many_classes(rng, 30_000, k, strength, MIXES[mix]) for rng in rngs]
        for level in ("low", "normal", "high"):
            figures = []
            for frame, labels in tables:
                work = partial(cj.cluster, frame, effort=level, n_jobs=1)
                seconds, result = timed(work, clock=time.process_time)
                figures.append((seconds, adjusted_rand(result.labels, labels), result.k))
            print_row(f"{k} classes in {mix}", level, *np.mean(figures, axis=0).tolist())


PARTS = {part.__name__: part for part in (planted_ours, planted_stepmix, power, effort)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options)
