"""Embeddings, their neighbour graphs, short texts and cells, with k unknown."""

import resource
import time
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import kneighbors_graph

import clusterjury as cj
from benchmarks import graphs, text
from benchmarks import vector_sets as sets
from benchmarks.common import arguments, print_row, timed
from clusterjury.api.fitting import select
from clusterjury.api.kinds import prepare
from clusterjury.criteria.partitions import adjusted_rand, contingency
from clusterjury.data.roles import Roles
from clusterjury.selection.request import Request


def headline(data, kind, seed, k=None):
    """The labels of `cluster`, without its evidence."""
    job = prepare(data, Roles.of(), kind)
    level = select(job, Request.of(k, seed=seed)).headline
    return np.where(job.data.usable, level.labels(job.data), level.k)


def quality(load, names, kind, data):
    print_row("data", "classes", "k", "ARI", "the two seeds' ARI")
    rows = []
    for name in names:
        given, classes = load(data, name)
        found = [headline(given, kind, seed) for seed in range(2)]
        rows.append([np.mean([adjusted_rand(x, classes) for x in found]), adjusted_rand(*found)])
        print_row(name, classes.max() + 1, " ".join(str(x.max() + 1) for x in found), *rows[-1])
    print_row("mean", "", "", *np.mean(rows, axis=0), "")


def blocks(data):
    """The graphs of `benchmarks.graphs`, before the jury and before the block model alone."""
    print_row("graphs", "the jury's AMI", "the block model's")
    real = {x: lambda _, x=x: graphs.real(data, x) for x in ("football", "karate", "polblogs")}
    suites = {"real": real, "communities": graphs.COMMUNITIES, "patterns": graphs.PATTERNS}
    for title, suite in suites.items():
        rows = []
        for seed, make in product(range(2), suite.values()):
            links, truth = make(np.random.default_rng(seed))
            both = headline(links, "graph", seed), graphs.ours(links, seed)
            known = both[1] >= 0
            rows.append([adjusted_mutual_info_score(truth[known], x[known]) for x in both])
        print_row(title, *np.mean(rows, axis=0))
    for title, suite in {"random": graphs.RANDOM, "sheets": graphs.SHEETS}.items():
        drawn = [make(np.random.default_rng(s)) for s, make in product(range(2), suite.values())]
        ones = sum(select(prepare(x, Roles.of(), "graph"), Request()).k == 1 for x in drawn)
        print_row(title, f"one cluster in {ones} of {len(drawn)}")


def gaussian_graph(rng, n=1000):
    graph = kneighbors_graph(rng.normal(size=(n, rng.choice([2, 5, 10, 25, 50]))), 15)
    return graph.maximum(graph.T)


def drawn_cells(rng, change, n=600, genes=800):
    """Negative binomial counts of uneven depth. A tenth of the genes change along a path."""
    slopes = change * rng.normal(size=genes) * (rng.random(genes) < 0.1)
    means = np.exp(rng.normal(-1, 1.3, genes) + np.outer(rng.random(n), slopes))
    means *= rng.lognormal(0, 0.5, (n, 1))
    return sparse.csr_array(rng.poisson(means * rng.gamma(3, 1 / 3, means.shape)))


NULLS = {
    "the neighbour graph of a Gaussian": (gaussian_graph, "graph"),
    "one cell type": (partial(drawn_cells, change=0), "counts"),
    "a smooth trajectory": (partial(drawn_cells, change=3), "counts"),
}


def nulls(_):
    print_row("data", "one cluster, of 10")
    for name, (draw, kind) in NULLS.items():
        found = [headline(draw(np.random.default_rng(seed)), kind, seed) for seed in range(10)]
        print_row(name, sum(not labels.any() for labels in found))


def _on_a_half(data, kind, labels, k, seed):
    """Each cluster's best Jaccard index with a real run, on the rows of that run."""
    half = np.sort(np.random.default_rng(seed).permutation(len(labels))[::2])
    if kind == "text":
        some = [data[row] for row in half]
    else:
        some = data[half][:, half] if kind == "graph" else data[half]
    found, own = headline(some, kind, seed + 1, k), labels[half]
    cells = contingency(np.r_[own[own >= 0], k], np.r_[found[own >= 0], k + 1])[:k]
    return (cells / (np.add.outer(cells.sum(1), cells.sum(0)) - cells).clip(1)).max(axis=1)


def stability(data, runs=4):
    print_row("data", "k", "stated", "on halves", "difference", "off by 0.25", "call / search")
    cases = [(sets.words, name, "text") for name in sets.TEXTS[1:]]
    cases += [(sets.neighbour_graph, name, "graph") for name in ("digits", "ng20")]
    cases += [(sets.citations, "g_wiki", "graph"), (sets.cells, "sc_rnamix", "counts")]
    for load, name, kind in cases:
        given, cpu = load(data, name)[0], time.process_time
        search = timed(partial(headline, given, kind, 0), clock=cpu)[0]
        whole, result = timed(partial(cj.cluster, given, kind=kind), clock=cpu)
        real = [_on_a_half(given, kind, result.labels, result.k, seed) for seed in range(runs)]
        gaps = np.abs(result.stability - np.mean(real, axis=0))
        figures = result.stability.mean(), np.mean(real), gaps.mean(), np.mean(gaps > 0.25)
        print_row(f"{name}, {kind}", result.k, *figures, whole / search)


def confidence(data):
    frame, classes = text.documents(data, "20ng")
    result = cj.cluster(frame, 20, text=frame.columns)
    known = result.labels >= 0
    labels, classes, sure = result.labels[known], classes[known], result.confidence[known]
    is_right = contingency(labels, classes).argmax(axis=1)[labels] == classes
    print_row("accuracy", text.scores(labels, classes)[0])
    print_row("fifth of the posts", "mean confidence", "in their cluster's commonest group")
    for place, rows in enumerate(np.array_split(np.argsort(sure, kind="stable"), 5), 1):
        print_row(place, sure[rows].mean(), is_right[rows].mean())


def many_embeddings(data, n):
    """Blends of two StackOverflow titles of one class, with a little noise."""
    (vectors, classes), rng = sets.array(data, "stackoverflow"), np.random.default_rng(0)
    order, sizes = np.argsort(classes, kind="stable"), np.bincount(classes)
    first, points = rng.integers(len(classes), size=n), np.empty((n, 384), np.float32)
    own = classes[first]
    second = order[(np.cumsum(sizes) - sizes)[own] + rng.integers(sizes[own])]
    for rows in np.array_split(np.arange(n), 1 + n // 5000):
        noise = 0.02 * rng.standard_normal((len(rows), 384), np.float32)
        points[rows] = 0.6 * vectors[first[rows]] + 0.4 * vectors[second[rows]] + noise
    return points, own


def umap_hdbscan(points):
    from sklearn.cluster import HDBSCAN
    from umap import UMAP

    low = UMAP(n_components=5, min_dist=0, metric="cosine").fit_transform(points)
    return HDBSCAN(max(10, len(points) // 500), 10, copy=True).fit_predict(low)


def evoc(points):
    from evoc import EVoC

    return EVoC().fit_predict(points)


def scanpy_leiden(counts):
    import scanpy as sc

    cells = sc.AnnData(sparse.csr_matrix(counts, dtype=np.float32))
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    sc.pp.highly_variable_genes(cells, n_top_genes=2000, subset=True)
    sc.pp.scale(cells, max_value=10)
    sc.pp.pca(cells)
    sc.pp.neighbors(cells)
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2)
    return cells.obs["leiden"].cat.codes.to_numpy()


def race(name, given, classes, peers, warm):
    for method in (lambda x: cj.cluster(x).labels, *peers):
        method(warm)
        start = time.process_time()
        seconds, labels = timed(partial(method, given))
        figures = seconds, time.process_time() - start, adjusted_rand(labels + 1, classes)
        print_row(name, method.__name__.replace("<lambda>", "cluster"), *figures)


def speed(data, n=5000):
    print_row("data", "method", "seconds", "CPU seconds", "ARI")
    points, classes = many_embeddings(data, n)
    race(f"{n:,} x 384", points, classes, (umap_hdbscan, evoc), points[:5000])


def cell_speed(data):
    for name in sets.CELLS:
        counts, classes = sets.cells(data, name)
        race(name, counts, classes, [scanpy_leiden], counts[::3])


def memory(data):
    points, classes = many_embeddings(data, 1_000_000)
    seconds, labels = timed(lambda: cj.cluster(points).labels)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print_row("seconds", "peak memory of the process / the array's", "ARI")
    print_row(seconds, peak / points.nbytes, adjusted_rand(labels, classes))


PARTS = {
    "arrays": partial(quality, sets.array, sets.ARRAYS, "table"),
    "graphs": partial(quality, sets.neighbour_graph, sets.ARRAYS, "graph"),
    "words": partial(quality, sets.words, sets.TEXTS, "text"),
    "cells": partial(quality, sets.cells, sets.CELLS, "counts"),
    "citations": partial(quality, sets.citations, ("g_cora", "g_wiki"), "graph"),
    "blocks": blocks,
    "nulls": nulls,
    "stability": stability,
    "confidence": confidence,
    "speed": speed,
    "speed-large": partial(speed, n=100_000),
    "cell-speed": cell_speed,
    "memory": memory,
}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.data)
