"""Validity, power and cost of the evidence."""

import warnings
from collections import Counter, defaultdict

import numpy as np
import polars as pl

import clusterjury as cj
from benchmarks import bound_checks, drawn_shapes, planted, planted_labels, structureless
from benchmarks.common import arguments, print_row, timed
from benchmarks.real_tables import real_tables, score
from clusterjury import diagnostics as dx
from clusterjury.api import fitting
from clusterjury.api.job import views_of
from clusterjury.api.kinds import prepare
from clusterjury.criteria.partitions import best_matching, cluster_jaccard
from clusterjury.data.roles import Roles
from clusterjury.evidence.stability import compare
from clusterjury.models.kmeans.fit import KMeansRefit
from clusterjury.runtime.tasks import running
from clusterjury.selection.judging import points_of
from clusterjury.selection.request import Request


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


def calibration_error(confidence, is_right, bins=10):
    """The gap between confidence and accuracy within bins of confidence, averaged over the rows."""
    place = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(place, confidence - is_right)).sum() / len(place))


def _awkward(rng):
    """Two to six groups that overlap, with dependent columns, skew and a bend."""
    k, width, rows = rng.integers(2, 7), rng.integers(3, 13), round(300 * 10 ** rng.random())
    labels = rng.integers(k, size=rows)
    centres = rng.normal(size=(k, width)) * rng.uniform(2.2, 4.5) / np.sqrt(width)
    shared = rng.standard_t(5, (rows, 2)) @ rng.normal(0, 0.5, (2, width))
    points = centres[labels] + shared + rng.normal(0, 0.8, (rows, width))
    points[:, 1] += 0.3 * (points[:, 0] - centres[labels, 0]) ** 2
    points[:, ::2] = np.exp(0.4 * points[:, ::2])
    return "dependent, skewed and bent", pl.DataFrame(points), labels


def calibration(_):
    """At the planted k, on tables of kinds that the judge was not fitted to."""
    found = defaultdict(list)
    cases = [
        *(_awkward(np.random.default_rng([1, index])) for index in range(60)),
        *planted_labels.draws((*planted_labels.MIXTURES, planted_labels.not_gaussian), 20, 1),
        *(("weak columns of all types", *planted.planted(index)[1:]) for index in range(40)),
    ]
    for kind, frame, labels in cases:
        result = cj.cluster(frame, int(labels.max()) + 1)
        is_right = best_matching(result.labels, labels)[result.labels] == labels
        found[kind].append(np.array([result.confidence, is_right]))
    print_row("Kind", "Tables", "Accuracy", "Confidence", "Error, pooled", "Error, mean of tables")
    for kind, tables in found.items():
        pooled, own = np.hstack(tables), [calibration_error(*each) for each in tables]
        print_row(
            kind, len(own), *pooled.mean(axis=1)[::-1], calibration_error(*pooled), np.mean(own)
        )


def real_reruns(data, k, runs=10, **options):
    """Each run's labels for all rows, after the same call on a random half of them."""
    n = data.shape[0] if hasattr(data, "shape") else len(data)
    halves = (np.sort(np.random.default_rng(run).permutation(n)[: n // 2]) for run in range(runs))
    parts = ([data[i] for i in half] if isinstance(data, list) else data[half] for half in halves)
    return [cj.cluster(part, k, **options).predict(data) for part in parts]


def against_reruns(result, reruns):
    """Each cluster's stability less that of the reruns, and how often its surest rows stay."""
    known, labels = result.labels >= 0, result.labels
    seen = [compare(labels[known], each[known] + 1, np.ones(known.sum())) for each in reruns]
    stays = np.mean([each.stays for each in seen], axis=0)[result.confidence[known] > 0.99]
    return result.stability - np.mean([each.jaccard for each in seen], axis=0), stays


def print_reruns(name, found):
    gaps, stays = (np.concatenate(each) for each in zip(*found, strict=True))
    by_result = np.mean([np.abs(each).mean() for each, _ in found])
    figures = gaps.mean(), np.abs(gaps).mean(), by_result, np.mean(np.abs(gaps) > 0.25)
    print_row(name, len(found), len(gaps), *figures, len(stays), stays.mean())


def reruns(data):
    print_row(
        "k", "Results", "Clusters", "Bias", "Gap", "Gap by result", "Over 0.25", "Sure rows", "Stay"
    )
    found = defaultdict(list)
    for table in real_tables(data):
        if table.half == "studied" or table.suite.startswith("older"):
            continue
        frame, (truth, *_) = table.read()
        result, given = cj.cluster(frame), len(np.unique(truth[truth >= 0]))
        seen = {
            k: against_reruns(result.at(k), real_reruns(frame, k)) for k in {result.k, given} - {1}
        }
        found["found"] += [seen[result.k]] if result.k > 1 else []
        found["given"].append(seen[given])
    for how, each in found.items():
        print_reruns(how, each)


def _peer_labelings(points, k):
    from sklearn import cluster
    from sklearn.mixture import GaussianMixture

    models = {
        f"k-means, {each}": cluster.KMeans(each, n_init=3, random_state=0) for each in {2, k, 2 * k}
    }
    models |= {
        "Ward": cluster.AgglomerativeClustering(k),
        "average": cluster.AgglomerativeClustering(k, linkage="average"),
        "single": cluster.AgglomerativeClustering(k, linkage="single"),
        "full mixture": GaussianMixture(k, random_state=0),
        "diagonal mixture": GaussianMixture(k + 2, covariance_type="diag", random_state=0),
        "spectral": cluster.SpectralClustering(k, affinity="nearest_neighbors", random_state=0),
        "HDBSCAN": cluster.HDBSCAN(max(5, len(points) // 100), copy=True),
    }
    return {name: model.fit_predict(points) for name, model in models.items()}


def peers(data):
    """The ARI that a first choice among ten peers' labelings loses against the best of them."""
    from sklearn.decomposition import PCA
    from sklearn.metrics import silhouette_score

    losses = defaultdict(list)
    for table in (each for each in real_tables(data) if not each.suite.startswith("older")):
        frame, (truth, *_) = table.read()
        rows = np.random.default_rng(0).permutation(len(frame))[:3000]
        frame, truth, points = frame[rows], truth[rows], _points(frame[rows])
        points = PCA(50, random_state=0).fit_transform(points) if points.shape[1] > 50 else points
        labelings = _peer_labelings(points, len(np.unique(truth[truth >= 0])))
        quality = {name: score([truth], each) for name, each in labelings.items()}
        widths = {name: silhouette_score(points, x) for name, x in labelings.items() if x.max() > 0}
        choices = cj.audit(frame, labelings).ranking[0], max(widths, key=widths.get)
        for name in (table.suite, "all"):
            losses[name].append([max(quality.values()) - quality[each] for each in choices])
    print_row("Suite", "Tables", "audit", "Silhouette")
    for name, rows in losses.items():
        print_row(name, len(rows), *np.mean(rows, axis=0).tolist())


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


def _cost(frame):
    """Seconds for the search alone, with its labels, and for the whole call."""

    def search():
        with running():
            job = prepare(frame, Roles.of())
            views_of(job, fitting.select(job, Request()).levels)

    return timed(search, 2)[0], timed(lambda: cj.cluster(frame), 2)[0]


def cost(data):
    ratios = defaultdict(list)
    for table in (each for each in real_tables(data) if each.half == "held out"):
        search, whole = _cost(table.read()[0])
        for name in (table.suite, "all"):
            ratios[name].append(whole / search)
    print_row("Suite", "Tables", "Median", "Worst")
    for name, each in ratios.items():
        print_row(name, len(each), np.median(each), max(each))


PARTS = {
    p.__name__: p
    for p in (bounds, ranking, noise, calibration, reruns, peers, blobs, bootstrap, cost)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.data)
