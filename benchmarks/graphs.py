"""Graph clustering with k unknown, beside Leiden's modularity."""

import random

import networkx as nx
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.metrics import adjusted_mutual_info_score

import clusterjury as cj
from benchmarks.common import arguments, print_row, timed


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


def hundreds(n, rng):
    """Communities of 100 nodes, with mixing 0.3."""
    truth, sources = np.arange(n) // 100, rng.integers(n, size=8 * n)
    inside = sources // 100 * 100 + rng.integers(100, size=8 * n)
    targets = np.where(rng.random(8 * n) < 0.3, rng.integers(n, size=8 * n), inside)
    matrix = sparse.csr_array((np.ones(8 * n), (sources, targets)), (n, n))
    return (matrix + matrix.T).sign(), truth


def speed(_):
    print_row("Nodes", "Edges", "Our seconds", "Our AMI", "Leiden's seconds", "Leiden's AMI")
    for method in (ours, leiden):
        method(planted([150] * 2, 6, 0.2, np.random.default_rng(0))[0])
    for n in (1_000, 10_000, 100_000):
        (matrix, truth), cells = hundreds(n, np.random.default_rng(0)), []
        for method in (ours, leiden):
            seconds, labels = timed(lambda: method(matrix))  # noqa: B023
            cells += [seconds, adjusted_mutual_info_score(truth, labels)]
        print_row(n, matrix.nnz // 2, *cells)


def bound(_):
    """Each draw is a new graph; the true error follows from the chances of its edges."""
    labels, off = np.arange(120) % 3, ~np.eye(120, dtype=bool)
    chances = np.where(labels[:, None] == labels, 0.7, 0.05)
    ratios, rng = [], np.random.default_rng(0)
    for _ in range(1000):
        upper = np.triu(rng.random(chances.shape) < chances, 1)
        model = cj.GraphClustering(effort="low", n_jobs=1).fit(upper | upper.T)
        errors = (model.predict(np.argwhere(off)) - chances[off]) ** 2
        ratios.append(model.bound_ / np.sqrt(np.mean(errors + (chances * (1 - chances))[off])))
    print_row("Failures in 1,000", "Median of bound / true error", "Last bound", "Trivial bound")
    print_row(int(np.sum(np.array(ratios) < 1)), float(np.median(ratios)), model.bound_, 0.5)


PARTS = {
    "real": lambda data: compare(
        {name: lambda _, n=name: real(data, n) for name in ("football", "karate", "polblogs")}
    ),
    "communities": lambda _: compare(COMMUNITIES),
    "patterns": lambda _: compare(PATTERNS),
    "random": random_graphs,
    "speed": speed,
    "bound": bound,
}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.data)
