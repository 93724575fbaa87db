"""Validity, power and cost of the evidence."""

import time
from collections import Counter, defaultdict

import numpy as np
import polars as pl

import clusterjury as cj
from benchmarks import bound_checks, drawn_shapes, planted, planted_labels, structureless
from benchmarks.common import arguments, print_row, suite, timed
from clusterjury import diagnostics as dx
from clusterjury.api import fitting
from clusterjury.api.kinds import prepare
from clusterjury.api.labelling import views_of
from clusterjury.criteria.partitions import adjusted_rand, cluster_jaccard, mismatch
from clusterjury.data.roles import Roles
from clusterjury.models.kmeans.refit import KMeansRefit
from clusterjury.runtime.tasks import running
from clusterjury.selection.assessment import assess
from clusterjury.selection.request import Request
from clusterjury.selection.surrogates import points_of


def bounds(_):
    print_row("bound", "failures in 1,000", "beats the trivial bound", "median slack")
    for check in bound_checks.CHECKS:
        slack, useful = np.array([check(np.random.default_rng(i)) for i in range(1000)]).T
        print_row(check.__name__, int(np.sum(slack < 0)), useful.mean(), np.median(slack))


def _points(frame):
    return points_of(prepare(frame, Roles.of()).data)


def _labelled():
    yield from planted_labels.draws((*planted_labels.MIXTURES, planted_labels.not_gaussian), 40, 1)
    for index in range(20):
        yield "weak columns of all types", *planted.planted(100 + index)[1:]
    for _, points, labels in drawn_shapes.draws(drawn_shapes.SHAPES[:5], each=6, seed=1):
        yield "shapes", pl.DataFrame(points), labels - 1


def ranking(_):
    """How often the planted labels rank above each spoilt version, and above them all."""
    wins, verdicts = defaultdict(list), defaultdict(Counter)
    for turn, (kind, frame, labels) in enumerate(_labelled()):
        spoilt = planted_labels.spoilt(np.random.default_rng(turn), _points(frame), labels)
        found = cj.audit(frame, {**spoilt, "planted": labels}, effort="low", n_jobs=1)
        place = found.ranking.index
        wins[kind].append([place("planted") < place(name) for name in spoilt])
        verdicts[kind][found["planted"].verdict] += 1
    print_row("kind", "cases", *spoilt, "all four", "verdicts on the planted labels")
    wins["all"] = [each for won in wins.values() for each in won]
    verdicts["all"] = sum(verdicts.values(), Counter())
    for kind, won in wins.items():
        print_row(kind, len(won), *np.mean(won, 0), np.all(won, 1).mean(), dict(verdicts[kind]))


def noise(_):
    """The verdict on k-means labels of tables that hold one population."""
    verdicts = defaultdict(list)
    for turn, (kind, frame) in enumerate(structureless.draws(each=8, seed=1)):
        frame = frame.head(5000)
        labels = KMeansRefit(_points(frame), 2 + turn % 5)(np.ones(len(frame)), 0)
        verdicts[kind].append(cj.audit(frame, labels, effort="low", n_jobs=1).verdict == "none")
    for kind, said in verdicts.items():
        print_row(kind, f"{sum(said)} of {len(said)}")


def calibration(_):
    """Mean confidence less the share of rows placed correctly, at the planted k."""
    gaps = defaultdict(list)
    cases = [
        *planted_labels.draws(planted_labels.MIXTURES, 20, 1),
        *map(planted.planted, range(40)),
    ]
    for turn, (kind, frame, labels) in enumerate(cases):
        result = cj.cluster(frame, int(labels.max()) + 1, n_jobs=1)
        gap = result.confidence.mean() - 1 + mismatch(labels, result.labels)
        gaps[kind if turn < 60 else "weak columns of all types"].append(gap)
    print_row("kind", "cases", "mean gap", "mean absolute gap", "within 0.05")
    for kind, each in gaps.items():
        print_row(
            kind, len(each), np.mean(each), np.abs(each).mean(), np.mean(np.abs(each) <= 0.05)
        )


def _fifteen_blobs(rng):
    """5,000 rows in ovals whose centres lie at least 6 of their largest deviations apart."""
    centres = [rng.uniform(0, 30, 2)]
    while len(centres) < 15:
        if np.linalg.norm(centres - (centre := rng.uniform(0, 30, 2)), axis=1).min() > 6:
            centres.append(centre)
    labels, spreads = np.arange(5000) % 15, rng.uniform(0.6, 1, (15, 2))
    points = np.array(centres)[labels] + spreads[labels] * rng.normal(size=(5000, 2))
    return pl.DataFrame(points).with_columns(label=labels)


def blobs(data):
    """The mean Jaccard of 15 blobs, beside a plain bootstrap of k-means with one random start."""
    from sklearn.cluster import KMeans

    frames = {f"drawn {i}": _fifteen_blobs(np.random.default_rng(i)) for i in range(2)}
    frames |= {name: pl.read_csv(_path(data, "numeric", name)) for name in ("sipu_r15", "sipu_s2")}
    weak = KMeans(15, init="random", n_init=1)
    print_row("data", "cluster", "audit", "audit with the weak k-means", "bootstrap", "plain")
    for name, frame in frames.items():
        points, plain = frame.drop("label").to_numpy(), []
        for turn in range(20):
            drawn = np.random.default_rng(turn).integers(len(points), size=len(points))
            labels = weak.set_params(random_state=turn).fit(points[drawn]).predict(points)
            plain.append(np.nanmean(cluster_jaccard(frame["label"].to_numpy(), labels)))
        found = (
            cj.cluster(points).stability,
            cj.audit(frame, "label").stability,
            cj.audit(frame, "label", weak).stability,
            dx.bootstrap(points, 15).jaccard,
            plain,
        )
        print_row(name, *map(np.mean, found))


def bootstrap(_):
    """100 refits on 100,000 x 16 at k = 10. The peer's loop only fits, with weights."""
    from sklearn.cluster import KMeans

    rng = np.random.default_rng(0)
    for name, spread in (("separate", 4.0), ("overlapping", 1.0)):
        points = rng.normal(0, spread, (10, 16))[rng.integers(10, size=100_000)]
        points += rng.normal(size=points.shape)

        def loop(points=points):
            for turn in range(100):
                weights = np.bincount(rng.integers(100_000, size=100_000), minlength=100_000)
                KMeans(10, random_state=turn).fit(points, sample_weight=weights)

        dx.bootstrap(points, 10, rounds=2)
        ours, found = timed(lambda points=points: dx.bootstrap(points, 10), 2)
        theirs, _ = timed(loop)
        print_row(name, ours, theirs, theirs / ours, found.mean)


def _path(data, folder, name):
    return next((data / folder).glob(f"{name}.csv*"))


def _cost(job, truth):
    """CPU seconds of the search and of the evidence, and the ARI before and after the veto."""
    request = Request()
    with running(1):
        start = time.thread_time()
        selection = fitting.select(job, request)
        views = {view.level.k: view for view in views_of(job, selection.levels, renumber=False)}
        searched = time.thread_time()
        labels = views[selection.k].labels[job.first_copies].astype(np.intp)
        final, _ = assess(job.rows, selection, request, labels)
        done = time.thread_time()
    scores = [adjusted_rand(truth, views[k].labels.astype(int) + 1) for k in (selection.k, final.k)]
    return searched - start, done - searched, *scores, final.k != selection.k


def cost(data):
    print_row(
        "suite", "sets", "search s", "evidence s", "median", "worst", "ARI", "after", "vetoes"
    )
    folders = {"categorical": "categorical", "mixed": "mixed"}
    cj.cluster(next(planted_labels.draws([planted_labels.mixed], 1))[1])
    cj.cluster(next(planted_labels.draws([planted_labels.gaussian], 1))[1])
    for name in ("categorical", "mixed", "measurements", "shapes"):
        rows = []
        for each in suite(data, name):
            job = prepare(_path(data, folders.get(name, "numeric"), each), Roles.of(ignore="label"))
            truth = np.unique(job.source.column("label").fill_null(""), return_inverse=True)[1]
            rows.append(np.min([_cost(job, truth) for _ in range(2)], axis=0))
        search, evidence, before, after, vetoes = np.array(rows).T
        ratios = 1 + evidence / search
        totals = search.sum(), evidence.sum(), np.median(ratios), ratios.max()
        print_row(name, len(rows), *totals, before.mean(), after.mean(), int(vetoes.sum()))


PARTS = {p.__name__: p for p in (bounds, ranking, noise, calibration, blobs, bootstrap, cost)}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.data)
