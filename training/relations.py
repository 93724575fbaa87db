"""Labelled documents, counts and graphs. Each family gives (data, labels), with -1 for noise."""

from itertools import product

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from clusterjury.models.shapes.neighbours import nearest
from training import populations
from training.populations import draw_labels, log_uniform, unimodal, whole

ONE_POPULATION = 0.25
FAMILIES = {
    # The kind of data, the share of the cases, and the most groups.
    "documents": ("text", 0.28, 120),
    "term_counts": ("counts", 0.12, 40),
    "cells": ("counts", 0.15, 25),
    "neighbour_graph": ("graph", 0.25, 120),
    "block_graph": ("graph", 0.2, 150),
}
NESTED = {
    # The kind of data, the share of the cases, and the fewest and the most groups.
    "news": ("counts", 0.33, 3, 25),
    "articles": ("text", 0.17, 3, 25),
    "citations": ("graph", 0.2, 3, 20),
    "cells": ("counts", 0.18, 5, 25),
    "neighbour_graph": ("graph", 0.12, 8, 60),
}
_WORDS = np.array(["".join(each) for each in product("bdfgklmnprst", "aeiou", repeat=3)])


def _zipf(rng, size, shape, power=1.0, offset=2.0):
    shares = np.cumsum((np.arange(size) + offset) ** -power)
    return np.searchsorted(shares, rng.random(shape) * shares[-1])


def _themes(rng, themes, size, breadth):
    """A word for each use of a theme. Themes draw their words from one stock, and so share some."""
    lists = 30 + _zipf(rng, size - 30, (themes.max() + 1, breadth), rng.uniform(0.2, 0.8), 20)
    return lists[themes, _zipf(rng, breadth, len(themes), rng.uniform(0.7, 1.2), rng.uniform(1, 5))]


def _repeated(rng, rows, lengths, words, least, most, length):
    """Writers repeat themselves, the more so at length."""
    earlier = (np.cumsum(lengths) - lengths)[rows] + rng.integers(lengths[rows])
    is_repeat = rng.random(len(rows)) < rng.uniform(least, most) * length / (length + 40)
    return np.where(is_repeat, words[earlier], words)


def _word_uses(rng, n, k, length):
    """(row, word) of each use, and the labels.

    A word is a common one, or tells of the row's topic, of a family of topics, of a thread within
    the topic, of a second topic, or of a manner that has nothing to do with any.
    """
    labels, size = draw_labels(rng, n, k), int(length**0.5 * whole(rng, 300, 3000))
    lengths = 1 + rng.poisson(length * rng.lognormal(0, rng.uniform(0.1, 0.8), n))
    rows, breadth = np.repeat(np.arange(n), lengths), int(length * log_uniform(rng, 1, 15)) + 3
    threads = whole(rng, 2, max(n // k // 4, 3))
    families = [rng.integers(max(round(k**power), 1), size=k) for power in (0.45, 0.75)]
    # A second topic is mostly a related one.
    order = np.argsort(families[0] + rng.random(k))
    second = order[(np.argsort(order)[labels] + rng.choice([-2, -1, 1, 2], n)) % k]
    sources = [
        (labels, 1),
        *((each[labels], rng.choice([0, 1, 1]) * rng.uniform(0.1, 0.9)) for each in families),
        (labels * threads + _zipf(rng, threads, n, 0.7), rng.choice([0, 1, 1, 1]) * rng.random()),
        (second, rng.uniform(0, 0.4)),
        (rng.integers(whole(rng, 4, 60), size=n), rng.uniform(0, 0.5)),
    ]
    words = _zipf(rng, size, len(rows), rng.uniform(0.8, 1.15))
    telling = min(log_uniform(rng, 0.45, 1.8) / length**0.45, 0.5)
    if k == 1:  # At most a gradual drift, from one theme to another.
        ends = rng.random(len(rows)) < rng.beta(*rng.uniform(1, 4, 2), n)[rows]
        is_told = rng.random(len(rows)) < telling * rng.choice([0, 0, 1])
        words = np.where(is_told, _themes(rng, ends * 1, size, breadth), words)
    clarity, steadiness = rng.lognormal(0, rng.uniform(0, 0.4), k)[labels], log_uniform(rng, 2, 20)
    draws = rng.random(len(rows))
    shares = np.array([x * clarity * rng.gamma(steadiness, 1 / steadiness, n) for _, x in sources])
    shares *= telling / np.maximum(telling * shares.sum(axis=0) / 0.85, 1)
    chosen = (draws > shares.cumsum(axis=0)[:, rows]).sum(axis=0)
    for index, (themes, _) in enumerate(sources if k > 1 else ()):
        if (own := chosen == index).any():
            words[own] = _themes(rng, themes[rows[own]], size, breadth)
    return rows, _repeated(rng, rows, lengths, words, 0, 0.5, length), labels


def documents(rng, n, k):
    length = log_uniform(rng, 5, 20) if rng.random() < 0.45 else log_uniform(rng, 20, 200)
    rows, words, labels = _word_uses(rng, n, k, min(length, 300_000 / n))
    parts = np.split(_WORDS[words], np.flatnonzero(np.diff(rows)) + 1)
    texts = [" ".join(each.tolist()) for each in parts]
    if k > 1 and rng.random() < 0.1:  # A canned answer.
        copies = whole(rng, n // 20 + 5, 3 * n)
        return texts + ["no comment"] * copies, np.r_[labels, np.full(copies, k)]
    return texts, labels


def term_counts(rng, n, k):
    """Without the commonest words, as matrices are handed round."""
    rows, words, labels = _word_uses(rng, n, k, min(log_uniform(rng, 15, 400), 300_000 / n))
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, words)))[:, whole(rng, 1, 30) :]
    return (matrix.sign() if rng.random() < 0.1 else matrix), labels


def _subdivided(rng, groups, count, power):
    """Each group in up to `count` parts of very uneven size."""
    return np.unique(groups * count + _zipf(rng, count, len(groups), power, 1), False, True)[1]


def news(rng, n, k):
    """Long articles. A broad subject holds running themes, and those hold single stories, which
    tell more of an article's words than the subject does."""
    labels, length = draw_labels(rng, n, k), min(log_uniform(rng, 30, 300), 220_000 / n)
    themes = _subdivided(rng, labels, whole(rng, 3, 25), rng.uniform(0.6, 1.3))
    stories = _subdivided(rng, themes, whole(rng, 2, 3 + n // themes.max(initial=1)), 0.8)
    lengths = 3 + rng.poisson(length * rng.lognormal(0, rng.uniform(0.3, 0.9), n))
    rows, size = np.repeat(np.arange(n), lengths), whole(rng, 3000, 25_000)
    sources = [
        (rng.integers(max(round(k**0.5), 1), size=k)[labels], rng.uniform(0, 0.1), 300),
        (labels, log_uniform(rng, 0.035, 0.16), whole(rng, 80, 800)),
        (themes, rng.uniform(0.06, 0.22), whole(rng, 25, 200)),
        (stories, rng.uniform(0.03, 0.22), whole(rng, 10, 60)),
        (rng.permutation(themes), rng.uniform(0, 0.08), 60),
    ]
    shares = np.array(
        [x * rng.gamma(4, 0.25, n) * rng.lognormal(0, 0.4, n)[own] for own, x, _ in sources]
    )
    chosen = (rng.random(len(rows)) > shares.cumsum(axis=0)[:, rows]).sum(axis=0)
    words = _zipf(rng, size, len(rows), rng.uniform(0.8, 1.1), whole(rng, 2, 50))
    for index, (own, _, breadth) in enumerate(sources):
        if (is_own := chosen == index).any():
            words[is_own] = _themes(rng, own[rows[is_own]], size, breadth)
    words = _repeated(rng, rows, lengths, words, 0.2, 0.7, length)
    return sparse.csr_array((np.ones(len(rows)), (rows, words))), labels


def articles(rng, n, k):
    counts, labels = news(rng, n, k)
    words, ends = counts.indices.repeat(counts.data.astype(int)), counts.sum(axis=1).cumsum()
    parts = np.split(_WORDS[words], ends[:-1].astype(int))
    return [" ".join(rng.permutation(each).tolist()) for each in parts], labels


def _programmes(rng, count, genes):
    """[programme, gene]: the log of how far each changes a few genes."""
    is_changed = rng.random((count, genes)) < log_uniform(rng, 0.03, 0.25)
    return is_changed * rng.normal(0.4, 1, (count, genes)) * rng.lognormal(0, 0.3, (count, 1))


def cells(rng, n, k):
    """Types, with states that vary smoothly within them, or a smooth path. Depths are uneven."""
    genes, labels = min(whole(rng, 150, 2500), 700_000 // n), draw_labels(rng, n, k)
    logs, strength = np.zeros((n, genes), np.float32), log_uniform(rng, 0.4, 1.8)
    if k > 2 and rng.random() < 0.15:  # Set blends of a few sources.
        blends = rng.dirichlet(np.full(count := rng.integers(3, 6), 0.7), k)
        logs += np.log(blends @ np.exp(1.5 * strength * _programmes(rng, count, genes)))[labels]
    elif k > 1:
        for count in {k, max(round(k**0.6), 2)}:
            homes = np.arange(k) if count == k else rng.integers(count, size=k)
            logs += strength * _programmes(rng, count, genes)[homes[labels]]
    elif rng.random() < 0.55:
        times, knots = rng.beta(*rng.uniform(1, 2, 2), n), np.linspace(0, 1, rng.integers(2, 7))
        weights = np.exp(-(((times[:, None] - knots) * len(knots)) ** 2) / 2)
        weights /= weights.sum(axis=1, keepdims=True)
        if len(knots) > 3 and rng.random() < 0.3:  # It forks.
            is_left = rng.random((n, 1)) < 0.5
            weights = np.c_[weights[:, :-1], weights[:, -1:] * is_left, weights[:, -1:] * ~is_left]
        logs += 1.5 * strength * weights @ _programmes(rng, weights.shape[1], genes)
    for own in [labels >= 0, *(labels == each for each in range(k) if k > 1)]:
        count = rng.integers(1, 4)
        states = unimodal(rng, own.sum(), count).clip(-4, 4) * rng.uniform(0, 0.35) * strength
        logs[own] += states @ _programmes(rng, count, genes)
    means = np.exp(logs.clip(-6, 6) + rng.normal(0, rng.uniform(1, 2), genes))
    depths = rng.lognormal(0, rng.uniform(0.1, 0.8), n) * rng.lognormal(0, 0.3, k)[labels]
    means *= (depths * genes * log_uniform(rng, 0.15, 5) / means.sum(axis=1))[:, None]
    shape = log_uniform(rng, 1.5, 30)
    return sparse.csr_array(rng.poisson(means * rng.gamma(shape, 1 / shape, means.shape))), labels


def _sheet(rng, n):
    form, side = rng.integers(4), int(n**0.5)
    if form == 0:
        degree = min(2 * whole(rng, 1, 10), n // 3)
        graph = nx.watts_strogatz_graph(n, degree, rng.choice([0, 0.02, 0.06]), rng)
    elif form == 1:
        graph = nx.grid_graph([(side, side + 2), (round(n ** (1 / 3)),) * 3][rng.integers(2)])
    elif form == 2:
        graph = nx.hexagonal_lattice_graph(side * 2 // 3, side * 2 // 3)
    else:
        lengths = pdist(rng.random((n, rng.integers(2, 4))))
        reach = np.quantile(lengths, min(log_uniform(rng, 8, 60) / n, 0.3))
        return sparse.csr_array(squareform(lengths < reach) * 1.0)
    return nx.to_scipy_sparse_array(graph, dtype=float)


def neighbour_graph(rng, n, k):
    """Of points of any kind: directed, both ways, or weighted by nearness."""
    if k == 1 and rng.random() < 0.25:
        return (links := _sheet(rng, min(n, 1500))), np.zeros(links.shape[0], int)
    names = ["embeddings", "measurements", "blobs", "sheets", "figures"]
    shares = [0.5, 0.22, 0.14, 0.08, 0.06] if k > 1 else [0.2, 0.2, 0.35, 0.2, 0.05]
    name = rng.choice(names, p=shares)
    points, labels = getattr(populations, name)(rng, n, min(k, 16) if name in names[3:] else k)
    points = points if points.shape[1] > 1 else np.c_[points, rng.normal(size=n) * points.std() / 4]
    distances, indices = nearest(points.astype(float), min(whole(rng, 6, 30), n // 5))
    excess = distances - distances[:, :1]
    weights = np.exp(-excess / (excess.mean(axis=1, keepdims=True) + 1e-12) * (rng.random() < 0.25))
    starts = np.arange(len(points) + 1) * indices.shape[1]
    links = sparse.csr_array((weights.ravel(), indices.ravel(), starts), (len(points),) * 2)
    return (links if rng.random() < 0.2 else links.maximum(links.T)), labels


def _members(rng, groups, wanted, reach):
    """A node of each wanted group, by its reach."""
    order = np.argsort(groups, kind="stable")
    ends, totals = np.cumsum(reach[order]), np.bincount(groups, reach)
    spots = np.cumsum(totals)[wanted] - rng.random(len(wanted)) * totals[wanted]
    return order[np.searchsorted(ends, spots).clip(max=len(order) - 1)]


def block_graph(rng, n, k):
    """Communities, in families or with circles inside; other patterns; or edges at random."""
    if k == 1 and rng.random() < 0.15:
        graph = nx.barabasi_albert_graph(n, rng.integers(2, 6), rng)
        return nx.to_scipy_sparse_array(graph, dtype=float), np.zeros(n, int)
    form, labels = rng.choice(4, p=[0.5, 0.27, 0.13, 0.1]), draw_labels(rng, n, k)
    labels = labels % 6 if form > 1 else labels
    k, reach = labels.max() + 1, rng.lognormal(0, rng.choice([0, 0.3, 0.6, 1]), n)
    degree = min(log_uniform(rng, 3 if form < 2 else 10, 40), n / k * 1.5 + 3)
    tails = rng.choice(n, int(n * degree / 2), p=reach / reach.sum())
    own, mixing = labels[tails], rng.uniform(0.1, 0.85) * (1 - 0.6 / k) * min(degree / 12, 1) ** 0.5
    heads = _members(rng, labels, (own + (form == 2)) % k, reach)
    if form == 1 and k > 1:
        circles = labels * n
        circles += rng.integers((1 + np.bincount(labels) // whole(rng, 8, 60))[labels])
        is_close = rng.random(len(tails)) < rng.uniform(0.2, 0.75)
        heads = np.where(is_close, _members(rng, circles, circles[tails], reach), heads)
    families = rng.integers(max(round(k**0.5), 1), size=k)[labels] * (rng.random() < 0.35)
    near = _members(rng, families, families[tails], reach)
    far = np.where(rng.random(len(tails)) < 0.7, near, rng.permutation(tails))
    heads = np.where(rng.random(len(tails)) < (1 if form == 3 else mixing), far, heads)
    links = sparse.coo_array(sparse.csr_array((np.ones(len(tails)), (tails, heads)), (n, n)))
    links.data[:] = 1
    if form == 3 or rng.random() < 0.15:  # In the last form only the weights tell.
        is_inside = labels[links.row] == labels[links.col]
        lead = rng.uniform(1.5, 3.5) * (form == 3 or rng.random() < 0.5)
        links.data = rng.lognormal(0, spread := rng.uniform(0.3, 1.3), links.nnz)
        links.data *= np.exp(spread * lead * is_inside)
    return (links if rng.random() < 0.2 else links.maximum(links.T)).tocsr(), labels


def citations(rng, n, k):
    """Sparse, with hubs. Fields hold schools, and schools hold small circles that cite within."""
    labels, reach = draw_labels(rng, n, k), rng.lognormal(0, rng.uniform(0.6, 1.3), n)
    schools = _subdivided(rng, labels, whole(rng, 3, 25), rng.uniform(0.6, 1.3))
    circles = _subdivided(rng, schools, 2 + n // schools.max(initial=1) // whole(rng, 3, 12), 0.7)
    tails = np.repeat(np.arange(n), 1 + rng.poisson(log_uniform(rng, 0.7, 8), n))
    levels = rng.choice(4, len(tails), p=rng.dirichlet([3, 2.5, 5, 9]))
    heads = [_members(rng, x, x[tails], reach) for x in (0 * labels, labels, schools, circles)]
    links = sparse.csr_array((np.ones(len(tails)), (tails, np.choose(levels, heads))), (n, n))
    return (links if rng.random() < 0.4 else links + links.T).sign(), labels


def draw_nested(index, seed=0):
    """As `draw_relation`, where there is structure at every scale."""
    rng = np.random.default_rng([seed, index, 2])
    family = str(rng.choice(list(NESTED), p=[each[1] for each in NESTED.values()]))
    kind, _, fewest, most = NESTED[family]
    k = whole(rng, fewest, most)
    n = min(max(whole(rng, 200, 2500), k * whole(rng, 12, 100)), 3000)
    return family, *globals()[family](rng, n, k), kind


def chained_blocks(rng, k):
    """Cliques or dense blocks, each tied to the next by an edge or two, or along a short path."""
    sizes = np.full(k, whole(rng, 4, 30)) + rng.integers(rng.choice([1, 6]), size=k)
    starts, labels = np.cumsum(sizes) - sizes, np.repeat(np.arange(k), sizes)
    density = 1 if sizes[0] < 8 else rng.choice([1, rng.uniform(0.5, 1)])
    graph = nx.disjoint_union_all(nx.gnp_random_graph(size, density, rng) for size in sizes)
    steps, ties = rng.choice([0, 0, 0, 1, 3]) * (sizes[0] > 9), rng.integers(1, 3)
    for block in list(range(k - rng.integers(2))) * ties:
        first, last = (starts[x] + rng.integers(sizes[x]) for x in (block, (block + 1) % k))
        nx.add_path(graph, [first, *range(len(graph), len(graph) + steps), last])
    links = nx.to_scipy_sparse_array(graph, dtype=float)
    return links, np.pad(labels, (0, len(graph) - len(labels)), constant_values=-1)


def draw_scarce(index, seed=0):
    """As `draw_relation`: kinds that the other draws seldom give."""
    rng = np.random.default_rng([seed, index, 3])
    if rng.random() < 0.2:
        return "chained_blocks", *chained_blocks(rng, whole(rng, 2, 60)), "graph"
    k = whole(rng, 4, 25)
    return "cells", *cells(rng, min(k * whole(rng, 35, 150), 2000), k), "counts"


def draw_one_population(index, seed=0):
    """Small ones, in which chance makes the clearest lumps. They teach only the verdict."""
    rng = np.random.default_rng([seed, index, 4])
    family = str(rng.choice(["sheet", "neighbour_graph", "cells"], p=[0.35, 0.4, 0.25]))
    n = whole(rng, 150, 1100)
    if family == "sheet":
        return (
            "close neighbour_graph",
            (links := _sheet(rng, n)),
            np.zeros(links.shape[0], int),
            "graph",
        )
    return f"close {family}", *globals()[family](rng, n, 1), FAMILIES[family][0]


def draw_relation(index, seed=0):
    """(family, data, labels, kind of data)"""
    rng = np.random.default_rng([seed, index, 1])
    family = str(rng.choice(list(FAMILIES), p=[each[1] for each in FAMILIES.values()]))
    kind, _, most = FAMILIES[family]
    n = whole(rng, 30, 200) if rng.random() < 0.15 else whole(rng, 200, 2500)
    k = 1 if rng.random() < ONE_POPULATION else whole(rng, 2, most)
    k = min(k, n // 12) if n < 200 else k
    n = min(max(n, k * whole(rng, 10, 150)), 4000) if n >= 200 else n
    return family, *globals()[family](rng, n, k), kind
