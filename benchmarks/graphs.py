"""Graph clustering with k unknown, beside Leiden's modularity."""

import random
from functools import partial

import networkx as nx
import numpy as np
import polars as pl
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import kneighbors_graph

import clusterjury as cj
from benchmarks.common import arguments, print_row, timed
from clusterjury.api.fitting import select
from clusterjury.api.kinds.graphs import prepare
from clusterjury.data.roles import Roles
from clusterjury.selection.assessment import assess
from clusterjury.selection.request import Request


def blocks(sizes, rates, degree, rng, *, skew=0.0, directed=False):
    """A block model with the given relative rates and mean degree. `skew` spreads the degrees."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    reach = rng.lognormal(0, skew, len(labels))
    chances = np.outer(reach, reach) * np.asarray(rates, float)[labels][:, labels]
    chances *= degree / chances.sum(axis=1).mean()
    edges = rng.random(chances.shape) < chances
    np.fill_diagonal(edges, False)
    return sparse.csr_array(edges if directed else np.triu(edges) | np.triu(edges).T) * 1.0, labels


def planted(sizes, degree, mixing, rng, **options):
    """Communities in which about `mixing` of the edges leave their cluster."""
    k = len(sizes)
    rates = np.where(np.eye(k), (1 - mixing) * (k - 1), mixing)
    return blocks(sizes, rates, degree, rng, **options)


def lfr(n, mixing, rng):
    graph = nx.LFR_benchmark_graph(
        n, 2.5, 1.5, mixing, average_degree=15, max_degree=50, min_community=20,
        max_community=100, seed=int(rng.integers(1000)),
    )  # fmt: skip
    labels = [min(graph.nodes[node]["community"]) for node in graph]
    return nx.to_scipy_sparse_array(graph, dtype=float), np.array(labels)


def with_weights(matrix, weights):
    """`weights(rows, columns)` on the edges of an undirected graph."""
    edges = sparse.triu(matrix, 1).tocoo()
    upper = sparse.csr_array((weights(edges.row, edges.col), edges.coords), matrix.shape)
    return upper + upper.T


def weighted(n, degree, rng):
    """Clusters that show only in the weights."""
    labels = np.arange(n) % 4
    matrix = blocks([n], [[1]], degree, rng)[0]
    return with_weights(matrix, lambda i, j: rng.gamma(4, 1 + 2 * (labels[i] == labels[j]))), labels


def geometric(n, n_dimensions, degree, rng):
    """Uniform points, linked within the distance that gives this mean degree."""
    distances = pdist(rng.random((n, n_dimensions)))
    return sparse.csr_array(squareform(distances < np.quantile(distances, degree / n)) * 1.0)


def nearest(n, n_dimensions, rng):
    """Gaussian points, each with an edge to its ten nearest."""
    return kneighbors_graph(rng.normal(size=(n, n_dimensions)), 10)


COMMUNITIES = {
    "4 x 32, mixing 0.3": lambda rng: planted([32] * 4, 16, 0.3, rng),
    "4 x 32, mixing 0.45": lambda rng: planted([32] * 4, 16, 0.45, rng),
    "2 x 500, degree 6": lambda rng: planted([500] * 2, 6, 0.2, rng),
    "4 x 250, mixing 0.5": lambda rng: planted([250] * 4, 16, 0.5, rng),
    "10 x 100, mixing 0.5": lambda rng: planted([100] * 10, 12, 0.5, rng),
    "60 x 15, mixing 0.3": lambda rng: planted([15] * 60, 10, 0.3, rng),
    "unequal sizes": lambda rng: planted([400, 200, 100, 50, 25], 25, 0.3, rng),
    "two large, four small": lambda rng: blocks(
        [500] * 2 + [20] * 4, 1 + np.diag([6] * 2 + [100] * 4), 14, rng
    ),
    "skewed degrees": lambda rng: planted([200] * 5, 12, 0.3, rng, skew=0.9),
    "directed": lambda rng: planted([100] * 6, 6, 0.4, rng, directed=True),
    "weights only": lambda rng: weighted(200, 40, rng),
    "LFR, mixing 0.2": lambda rng: lfr(1000, 0.2, rng),
    "LFR, mixing 0.4": lambda rng: lfr(1000, 0.4, rng),
}
PATTERNS = {
    "three parts": lambda rng: blocks([100] * 3, 1.1 - np.eye(3), 12, rng),
    "directed cycle": lambda rng: blocks(
        [80] * 4, np.roll(np.eye(4), 1, 0) + 0.1, 10, rng, directed=True
    ),
    "two levels": lambda rng: blocks(
        [60] * 6, np.kron(np.eye(2), np.ones((3, 3))) * 2 + np.eye(6) * 12 + 0.3, 20, rng
    ),
}
RANDOM = {
    "30 nodes, dense": lambda rng: blocks([30], [[1]], 12, rng)[0],
    "50 nodes, sparse": lambda rng: blocks([50], [[1]], 4, rng)[0],
    "60 nodes, nearly complete": lambda rng: blocks([60], [[1]], 54, rng)[0],
    "500 nodes, degree 2": lambda rng: blocks([500], [[1]], 2, rng)[0],
    "500 nodes, degree 10": lambda rng: blocks([500], [[1]], 10, rng)[0],
    "skewed degrees": lambda rng: blocks([500], [[1]], 8, rng, skew=1.0)[0],
    "directed": lambda rng: blocks([200], [[1]], 5, rng, directed=True)[0],
    "log-normal weights": lambda rng: with_weights(
        blocks([150], [[1]], 15, rng)[0], lambda i, _: rng.lognormal(0, 1.5, len(i))
    ),
    "weights of 1 to 3": lambda rng: with_weights(
        blocks([100], [[1]], 10, rng)[0], lambda i, _: rng.choice([1.0, 1, 1, 2, 2, 3], len(i))
    ),
    "complete, uniform weights": lambda rng: with_weights(
        np.ones((60, 60)), lambda i, _: rng.random(len(i))
    ),
    "preferential attachment": lambda rng: nx.to_scipy_sparse_array(
        nx.barabasi_albert_graph(500, 3, seed=int(rng.integers(1000)))
    ),
}
SHEETS = {
    "ring": lambda rng: nx.watts_strogatz_graph(200, 6, 0),
    "ring with shortcuts": lambda rng: nx.watts_strogatz_graph(500, 10, 0.05, rng),
    "dense ring": lambda rng: nx.watts_strogatz_graph(60, 20, 0),
    "cycle": lambda rng: nx.cycle_graph(60),
    "square lattice": lambda rng: nx.grid_2d_graph(12, 15),
    "honeycomb": lambda rng: nx.hexagonal_lattice_graph(8, 8),
    "cube": lambda rng: nx.grid_graph((6, 6, 6)),
    "geometric, 200 nodes, degree 20": partial(geometric, 200, 2, 20),
    "geometric, 300 nodes, degree 80": partial(geometric, 300, 2, 80),
    "geometric, 400 nodes, degree 12": partial(geometric, 400, 2, 12),
    "geometric, 1,000 nodes, degree 8": partial(geometric, 1000, 2, 8),
    "geometric in space, 500 nodes, degree 12": partial(geometric, 500, 3, 12),
    "nearest neighbours in a plane": partial(nearest, 500, 2),
    "nearest neighbours in 5 dimensions": partial(nearest, 1000, 5),
    "nearest neighbours in 20 dimensions": partial(nearest, 1000, 20),
}


def ours(matrix, seed=0):
    return cj.GraphClustering(random_state=seed, n_jobs=1).fit(matrix).labels_


def leiden(matrix, seed=0):
    """igraph's, which is several times as fast as leidenalg and agrees as well."""
    import igraph

    random.seed(seed)  # igraph draws from Python's generator.
    edges = sparse.triu(matrix + matrix.T, 1).tocoo()
    graph = igraph.Graph(matrix.shape[0], np.column_stack(edges.coords))
    return np.array(graph.community_leiden("modularity", weights=edges.data).membership)


def real(data, name):
    edges = pl.read_csv(data / "graphs" / f"{name}.edges.csv").to_numpy()
    nodes, labels = pl.read_csv(data / "graphs" / f"{name}.labels.csv").sort("node")
    ends = tuple(np.searchsorted(nodes.to_numpy(), edges.T))
    matrix = sparse.csr_array((np.ones(len(edges)), ends), (len(nodes),) * 2)
    return matrix if name == "polblogs" else matrix + matrix.T, labels.to_numpy()


def compare(cases, seeds=3):
    """Nodes without edges are not scored."""
    print_row("Graph", "True k", "Our k", "Our AMI", "Leiden's k", "Leiden's AMI")
    rows = []
    for name, make in cases.items():
        figures = []
        for seed in range(seeds):
            matrix, truth = make(np.random.default_rng(seed))
            answers = ours(matrix, seed), leiden(matrix, seed)
            linked = answers[0] >= 0
            figures.append([len(set(truth))])
            for labels in answers:
                figures[-1].append(len(set(labels[linked])))
                figures[-1].append(adjusted_mutual_info_score(truth[linked], labels[linked]))
        rows.append(np.mean(figures, axis=0))
        print_row(name, *(x if i in (2, 4) else f"{x:.3g}" for i, x in enumerate(rows[-1])))
    print_row("Mean", "", "", np.mean(rows, axis=0)[2], "", np.mean(rows, axis=0)[4])


def random_graphs(_):
    print_row("Random graph", "One cluster, of 10")
    for name, make in RANDOM.items():
        print_row(name, sum(ours(make(np.random.default_rng(s))).max() == 0 for s in range(10)))


def sheets(_):
    print_row("Sheet", "One cluster, of 10")
    for name, make in SHEETS.items():
        print_row(name, sum(ours(make(np.random.default_rng(s)), s).max() == 0 for s in range(10)))


def hundreds(n, rng, size=100, mixing=0.3):
    """Communities of one size, with about 16 edges at each node."""
    truth, sources = np.arange(n) // size, rng.integers(n, size=8 * n)
    inside = sources // size * size + rng.integers(size, size=8 * n)
    targets = np.where(rng.random(8 * n) < mixing, rng.integers(n, size=8 * n), inside)
    matrix = sparse.csr_array((np.ones(8 * n), (sources, targets)), (n, n))
    return (matrix + matrix.T).sign(), truth


def faint(rng):
    """Twenty communities that are only just there to be found."""
    return hundreds(3000, rng, size=150, mixing=0.68)


def speed(_):
    print_row("Graph", "Edges", "Our seconds", "Our AMI", "Leiden's seconds", "Leiden's AMI")
    rng = np.random.default_rng(0)
    cases = {"1,000 x 100, mixing 0.3": hundreds(100_000, rng)}
    for name in ("60 x 15, mixing 0.3", "LFR, mixing 0.4", "4 x 250, mixing 0.5"):
        cases[name] = COMMUNITIES[name](rng)
    for name, (matrix, truth) in cases.items():
        cells = []
        for method in (lambda x: cj.GraphClustering().fit_predict(x), leiden):
            seconds, labels = timed(partial(method, matrix), 2 if len(truth) > 10**4 else 15)
            cells += [f"{seconds:.3g}", adjusted_mutual_info_score(truth, labels)]
        print_row(name, matrix.nnz // 2, *cells)


def evidence(_):
    print_row("Nodes", "Search, s", "With evidence, s", "Ratio")
    for n in (300, 1_000, 10_000):
        job = prepare(hundreds(n, np.random.default_rng(0))[0], Roles())
        search, selection = timed(partial(select, job, Request()), 5)
        labels = next(x for x in selection.levels if x.k == selection.k).labels(job.rows)
        both = search + timed(partial(assess, job.rows, selection, Request(), labels), 5)[0]
        print_row(n, f"{search:.3g}", f"{both:.3g}", both / search)


def effort(_):
    print_row("Effort", "Seconds", "AMI")
    cases = [faint(np.random.default_rng(seed)) for seed in range(4)]
    for level in ("low", "normal", "high"):
        figures = []
        for matrix, truth in cases:
            seconds, labels = timed(partial(cj.GraphClustering(effort=level).fit_predict, matrix))
            figures.append((seconds, adjusted_mutual_info_score(truth, labels)))
        print_row(level, *np.mean(figures, axis=0))


def bound(_):
    """Each draw is a new graph; the true error follows from the chances of its edges."""
    print_row("Graph", "Failures in 1,000", "Median bound / true error", "The published bound's")
    for n, inside, between in ((120, 0.7, 0.05), (300, 0.12, 0.01)):
        labels, off = np.arange(n) % 3, ~np.eye(n, dtype=bool)
        chances = np.where(labels[:, None] == labels, inside, between)
        ratios, rng, pairs = [], np.random.default_rng(0), np.nonzero(off)
        for _ in range(1000):
            upper = np.triu(rng.random(chances.shape) < chances, 1)
            result = cj.GraphClustering(n_jobs=1).fit(sparse.csr_array(upper | upper.T)).result_
            errors = (result.model.predict(pairs) - chances[off]) ** 2
            true = np.sqrt(np.mean(errors + (chances * (1 - chances))[off]))
            ratios.append((result.bound / true, result.published_bound / true))
        failures = sum(ratio < 1 for ratio, _ in ratios)
        print_row(f"{n} nodes, {inside} and {between}", failures, *np.median(ratios, axis=0))


PARTS = {
    "real": lambda data: compare(
        {name: lambda _, n=name: real(data, n) for name in ("football", "karate", "polblogs")}
    ),
    "communities": lambda _: compare(COMMUNITIES),
    "patterns": lambda _: compare(PATTERNS),
    "random": random_graphs,
    "sheets": sheets,
    "speed": speed,
    "evidence": evidence,
    "effort": effort,
    "bound": bound,
}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.data)
