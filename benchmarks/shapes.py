"""Quality, caution, power and speed of `cj.cluster` on numeric tables."""

import time
import tracemalloc
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import polars as pl

import clusterjury as cj
from benchmarks import drawn_shapes, structureless
from benchmarks.common import arguments, print_row, timed
from benchmarks.planted import number
from clusterjury.criteria.partitions import adjusted_rand

FRESH = 1000
"""The seed of the generated tables. No constant was chosen by looking at these."""


def read(data, name):
    """The points, and each reference labeling with -1 for noise."""
    frame = pl.read_csv(data / "numeric" / f"{name}.csv", infer_schema_length=None)
    labels, others = frame["label"].to_numpy(), data / "numeric" / "alt_labels" / f"{name}.csv"
    if name.split("_")[0] in ("fcps", "graves", "sipu", "wut", "other"):
        references = [
            labels - 1,
            *(pl.read_csv(others).to_numpy().T - 1 if others.exists() else ()),
        ]
    else:
        references = [np.unique(labels, return_inverse=True)[1]]
    return frame.drop("label").to_numpy().astype(float), references


def score(references, labels):
    return max(adjusted_rand(each[each >= 0], labels[each >= 0]) for each in references)


def drawn(_):
    scores = defaultdict(list)
    for name, points, labels in drawn_shapes.draws(each=9, seed=FRESH + 1):
        scores[name].append(score([labels - 1], cj.cluster(points).labels))
    for name, values in scores.items():
        print_row(name, float(np.mean(values)))


def bic_sweep(points):
    from sklearn.mixture import GaussianMixture

    def cost(k):
        covariance = "full" if points.shape[1] < 100 else "diag"
        model = GaussianMixture(k, covariance_type=covariance, random_state=0)
        return model.fit(points).bic(points)

    return _sweep(cost, 1, len(points), patience=5, reach=2)


def _sweep(cost, least, rows, patience, reach):
    """Every k to 12, then every fifth to 60, then those near the best."""
    costs, most = {}, max(12, min(60, rows // 10))
    with warnings.catch_warnings(action="ignore"):
        for k in [*range(least, 13), *range(15, most + 1, 5)]:
            costs[k] = cost(k)
            if sum(each > min(costs, key=costs.get) for each in costs) >= patience:
                break
        best = min(costs, key=costs.get)
        for k in set(range(max(least, best - reach), best + reach + 1)) - set(costs):
            costs[k] = cost(k)
    return min(costs, key=costs.get)


def planted(_):
    """How often the number of planted Gaussians is recovered."""
    hits = []
    for _, points, labels in drawn_shapes.draws([drawn_shapes.gaussians], 100, FRESH):
        hits.append(np.array([cj.cluster(points).k, bic_sweep(points)]) == labels.max())
    print_row("clusterjury", float(np.mean(hits, axis=0)[0]))
    print_row("GaussianMixture with BIC", float(np.mean(hits, axis=0)[1]))


def nothing(_, kinds=structureless.NUMERIC + structureless.CODED):
    """How often the verdict is "none" where there is one population."""
    verdicts = defaultdict(list)
    for name, frame in structureless.draws(kinds, seed=FRESH):
        verdicts[name].append(cj.cluster(frame).verdict == "none")
    verdicts["all"] = [each for kind in verdicts.values() for each in kind]
    for name, right in verdicts.items():
        print_row(name, f"{sum(right)} of {len(right)}")


def _two_gaussians(rng, columns, share=0.5, distance=4, spread=True):
    labels = rng.random(500) < share
    direction = rng.normal(size=columns) if spread else np.eye(columns)[0]
    shift = distance * direction / np.linalg.norm(direction)
    return rng.normal(size=(500, columns)) + np.outer(labels, shift), labels


def _two_classes(rng):
    """Ten yes-or-no columns, each answered yes by 75% of one class and 25% of the other."""
    labels = rng.random(500) < 0.5
    answers = rng.random((500, 10)) < np.where(labels, 0.75, 0.25)[:, None]
    return pl.DataFrame(np.where(answers, "yes", "no"), orient="row"), labels


def power(_, draws=40):
    """How often 500 rows give k = 2, with an ARI above a half."""
    cases = {
        **{
            f"4 deviations, {d} columns": partial(_two_gaussians, columns=d)
            for d in (1, 2, 20, 200)
        },
        **{
            f"4 deviations in one of {d} columns": partial(_two_gaussians, columns=d, spread=False)
            for d in (20, 200)
        },
        "3 deviations, 2 columns": partial(_two_gaussians, columns=2, distance=3),
        "5% of the rows, 4 deviations": partial(_two_gaussians, columns=2, share=0.05),
        "5% of the rows, 6 deviations": partial(_two_gaussians, columns=2, share=0.05, distance=6),
        "two classes in 10 categories": _two_classes,
    }
    for name, case in cases.items():
        found = 0
        for draw in range(draws):
            table, labels = case(np.random.default_rng([FRESH, draw]))
            result = cj.cluster(table)
            found += result.k == 2 and adjusted_rand(labels.astype(int), result.labels) > 0.5
        print_row(name, f"{found} of {draws}")


def birch(data):
    points, references = read(data, "sipu_birch1")
    seconds, result = timed(lambda: cj.cluster(points), repeats=2)
    print_row("sipu_birch1", result.k, score(references, result.labels), seconds)


def large(_):
    """Eight Gaussians in 1,000,000 x 20: k, ARI, seconds, and further memory in tables."""
    rng = np.random.default_rng(FRESH)
    labels = rng.integers(8, size=1_000_000)
    points = rng.normal(size=(len(labels), 20)) + 1.5 * rng.normal(size=(8, 20))[labels]
    tracemalloc.start()
    cj.cluster(points[:3000])
    tracemalloc.reset_peak()
    held = tracemalloc.get_traced_memory()[0]
    cj.cluster(points)
    memory = (tracemalloc.get_traced_memory()[1] - held) / points.nbytes
    tracemalloc.stop()
    seconds, result = timed(lambda: cj.cluster(points))
    print_row("1,000,000 x 20", result.k, adjusted_rand(labels, result.labels), seconds, memory)


def _faint(rng, rows):
    """3 to 8 Gaussians whose centres are typically 2.2 to 3.4 deviations apart."""
    columns, k = rng.choice([6, 10, 20, 40]), rng.integers(3, 9)
    labels, strength = rng.integers(k, size=rows), rng.uniform(2.2, 3.4) / np.sqrt(2 * columns)
    return np.column_stack([number(rng, labels, k, strength) for _ in range(columns)]), labels


def _unequal(rng, rows):
    """6 to 14 Gaussians of very unequal size, of which the smallest holds about 1 row in 300."""
    columns, k = rng.choice([4, 8, 16]), rng.integers(6, 15)
    shares = np.geomspace(1, 0.012, k)
    labels, strength = rng.choice(k, rows, p=shares / shares.sum()), 6.5 / np.sqrt(2 * columns)
    return np.column_stack([number(rng, labels, k, strength) for _ in range(columns)]), labels


def effort(_, draws=12, rows=20_000):
    """Means over hard tables, in processor seconds."""
    print_row("Tables", "effort", "seconds", "ARI", "clusters missed")
    for kind in (_faint, _unequal):
        tables = [kind(np.random.default_rng([FRESH, draw]), rows) for draw in range(draws)]
        for level in ("low", "normal", "high"):
            figures = []
            for points, truth in tables:
                work = partial(cj.cluster, points, effort=level, n_jobs=1)
                seconds, result = timed(work, clock=time.process_time)
                missed = max(truth.max() + 1 - result.k, 0)
                figures.append((seconds, adjusted_rand(truth, result.labels), missed))
            print_row(kind.__name__[1:], level, *np.mean(figures, axis=0).tolist())


PARTS = {
    "drawn": drawn,
    "planted": planted,
    "none-numeric": partial(nothing, kinds=structureless.NUMERIC),
    "none-coded": partial(nothing, kinds=structureless.CODED),
    "power": power,
    "birch": birch,
    "large": large,
    "effort": effort,
}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.data)
