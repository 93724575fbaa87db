from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

import clusterjury as cj
from benchmarks import graphs
from clusterjury.criteria.labels import joined
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.models.blocks.communities import descend
from clusterjury.models.blocks.moves import merged
from clusterjury.models.blocks.network import Network
from clusterjury.models.blocks.predictor import Odds
from clusterjury.models.blocks.sheets import regions
from clusterjury.selection.engines import MOST_POINTS
from clusterjury.selection.graphs import _overlaps
from tests.naive import grid as naive


def planted(seed=0):
    return graphs.planted([30] * 4, 14, 0.15, np.random.default_rng(seed))


def test_no_merge_or_move_improves_on_a_settled_descent():
    matrix = nx.to_scipy_sparse_array(nx.karate_club_graph(), dtype=float)
    labels, rng = np.arange(34), np.random.default_rng(0)
    for _ in range(4):
        labels = descend(Network.of(matrix, False, 1), labels, 1.3, 0.0, rng)
    rivals = [np.where(labels == a, b, labels) for a in set(labels) for b in set(labels)]
    rivals += [
        np.where(np.arange(34) == node, b, labels) for node in range(34) for b in set(labels)
    ]
    best = max(naive.modularity(matrix.toarray(), rival, 1.3) for rival in rivals)
    assert naive.modularity(matrix.toarray(), labels, 1.3) == pytest.approx(best)


@pytest.mark.parametrize(
    "name", ["4 x 32, mixing 0.3", "weights only", "three parts", "directed cycle", "two levels"]
)
def test_planted_blocks_are_found(name):
    matrix, truth = (graphs.COMMUNITIES | graphs.PATTERNS)[name](np.random.default_rng(5))
    result = cj.cluster(matrix, kind="graph")
    assert result.k == truth.max() + 1
    assert adjusted_rand(result.labels, truth) > 0.8


def test_clusters_too_faint_for_hard_labels_are_found_and_called_overlapping():
    matrix, truth = graphs.planted([400] * 2, 6, 0.21, np.random.default_rng(0))
    result = cj.cluster(matrix, kind="graph")
    linked = result.labels >= 0
    right = np.mean(result.labels[linked] == truth[linked])
    assert (result.k, result.verdict) == (2, "overlapping")
    assert result.confidence[linked].mean() == pytest.approx(max(right, 1 - right), abs=0.06)


@pytest.mark.parametrize("name", list(graphs.RANDOM))
def test_a_random_graph_is_one_cluster(name):
    result = cj.cluster(graphs.RANDOM[name](np.random.default_rng(100)), kind="graph")
    assert (result.k, result.verdict) == (1, "none")


def test_the_unit_of_weights_and_the_workers_change_nothing():
    matrix = graphs.weighted(80, 30, np.random.default_rng(0))[0]
    first = cj.cluster(matrix, kind="graph", n_jobs=1)
    np.testing.assert_array_equal(
        first.labels, cj.cluster(matrix * 1e-9, kind="graph", n_jobs=3).labels
    )


@pytest.mark.parametrize(
    "graph", [nx.complete_graph(25), nx.star_graph(24), nx.path_graph(25), nx.path_graph(3)]
)
def test_any_k_is_filled_on_degenerate_graphs(graph):
    for k in (1, 2, 3, len(graph)):
        assert len(set(cj.GraphClustering(k).fit(graph).labels_)) == k


def test_limits_on_k_and_size_hold():
    matrix = planted()[0]
    assert cj.cluster(matrix, kind="graph", max_k=3).k in (2, 3)
    assert cj.cluster(matrix, range(3, 7), kind="graph").k == 4
    assert np.bincount(cj.cluster(matrix, kind="graph", min_size=40).labels).min() >= 40


def test_a_saved_model_places_new_nodes_and_holds_no_names(tmp_path):
    matrix, truth = planted()
    edges = [(f"secret{a}", f"secret{b}") for a, b in np.argwhere(np.triu(matrix.toarray()))]
    graph = nx.empty_graph([f"secret{node}" for node in range(121)])
    graph.add_edges_from(edges)
    result = cj.cluster(graph)
    assert result.labels[-1] == -1
    assert adjusted_rand(result.labels[:-1], truth) == 1
    result.save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    np.testing.assert_array_equal(loaded.predict(graph), result.labels)
    newcomer = nx.Graph([("new", f"secret{node}") for node in range(60, 66)])
    assert loaded.predict(newcomer)[0] == result.labels[60]


@pytest.mark.parametrize("directed", [False, True])
def test_the_bound_rests_on_the_error_of_predict(directed):
    matrix = graphs.planted([60] * 2, 40, 0.05, np.random.default_rng(0), directed=directed)[0] * 3
    model = cj.GraphClustering().fit(matrix)
    off = ~np.eye(120, dtype=bool)
    error = np.sqrt(np.mean((model.predict(np.argwhere(off)) - matrix.toarray()[off]) ** 2))
    assert model.guarantee_.observed == pytest.approx(error, rel=1e-3)
    assert error < model.bound_ < 1.5


@pytest.mark.parametrize(
    ("data", "message"),
    [(-planted()[0], "negative"), (sparse.eye(30), "no edge"), (np.ones((8, 6)), "square")],
)
def test_bad_graphs_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        cj.cluster(data, kind="graph")


def test_heavy_tailed_weights_reveal_clusters_among_random_edges():
    rng, truth = np.random.default_rng(0), np.arange(120) % 3
    edges = graphs.blocks([120], [[1]], 30, rng)[0]
    matrix = graphs.with_weights(edges, lambda i, j: rng.lognormal(1.5 * (truth[i] == truth[j])))
    assert adjusted_rand(cj.GraphClustering().fit_predict(matrix), truth) > 0.9


@pytest.mark.parametrize(
    "name", [name for name in graphs.SHEETS if "1,000" not in name and "dimensions" not in name]
)
def test_a_continuous_sheet_is_one_cluster_that_can_still_be_cut(name):
    sheet = graphs.SHEETS[name](np.random.default_rng(0))
    for k in (None, 3):
        result = cj.cluster(sheet, k, kind="graph")
        assert (result.k, result.verdict) == (k or 1, "none")


@pytest.mark.parametrize("k", [1, 6])
def test_a_graph_of_neighbours_in_many_dimensions_has_the_clusters_of_its_points(k):
    rng, truth = np.random.default_rng(0), np.arange(600) % k
    points = rng.normal(size=(k, 25))[truth] + rng.normal(size=(600, 25))
    result = cj.cluster(kneighbors_graph(points, 12), kind="graph")
    assert result.k == k
    assert k == 1 or adjusted_rand(result.labels, truth) > 0.95


def test_shared_neighbours_agree_with_sets():
    links = planted()[0]
    near = [set(row.nonzero()[0]) for row in links.toarray()]
    pairs = zip(*links.nonzero(), strict=True)
    expected = [(len(near[a] & near[b]) + 1) / (len(near[a] | near[b]) + 1) for a, b in pairs]
    np.testing.assert_allclose(_overlaps(links.indptr, links.indices), expected)


def test_nodes_outside_the_jurys_sample_are_placed(monkeypatch):
    monkeypatch.setitem(MOST_POINTS, "normal", 150)
    matrix, truth = graphs.planted([150] * 4, 16, 0.15, np.random.default_rng(0))
    assert adjusted_rand(cj.cluster(matrix, kind="graph").labels, truth) > 0.95


def test_a_sheet_in_vast_patches_has_no_valleys():
    network = Network.of(nx.to_scipy_sparse_array(nx.grid_2d_graph(100, 100)) * 1.0, False, 1)
    quarters = network.fit(np.arange(10_000) // 5000 * 2 + np.arange(10_000) % 100 // 50, "")
    assert regions(network, quarters, np.random.default_rng(0)).k == 1


def test_sheets_that_barely_touch_are_separate_clusters():
    graph = nx.disjoint_union(nx.grid_2d_graph(15, 15), nx.grid_2d_graph(15, 15))
    graph.add_edges_from([(0, 225), (1, 226)])
    result = cj.cluster(graph)
    assert adjusted_rand(result.labels, np.arange(450) // 225) > 0.98


def test_blocks_along_a_line_are_no_sheet():
    assert cj.cluster(nx.ring_of_cliques(30, 5)).k == 30
    bells = np.delete(cj.cluster(nx.barbell_graph(15, 3)).labels, [15, 16, 17])
    assert adjusted_rand(bells, np.arange(30) // 15) == 1


def test_many_tiny_blocks_with_a_few_edges_between_are_no_sheet():
    graph, rng = nx.caveman_graph(400, 5), np.random.default_rng(0)
    graph.add_edges_from(rng.integers(2000, size=(700, 2)).tolist())
    assert adjusted_rand(cj.GraphClustering().fit_predict(graph), np.arange(2000) // 5) > 0.95


def test_small_blocks_beside_large_ones_are_kept():
    matrix, truth = graphs.COMMUNITIES["two large, four small"](np.random.default_rng(0))
    assert adjusted_rand(cj.GraphClustering().fit_predict(matrix)[-80:], truth[-80:]) > 0.9


def test_the_two_sides_of_each_community_are_told_apart():
    rates = np.kron(np.eye(3) + 0.02, 1 - np.eye(2))
    matrix, truth = graphs.blocks([50] * 6, rates, 20, np.random.default_rng(0))
    assert adjusted_rand(cj.GraphClustering().fit_predict(matrix), truth) > 0.98


def test_the_bound_is_close_on_a_sparse_graph():
    labels, rng = np.arange(600) % 6, np.random.default_rng(0)
    chances = np.where(labels[:, None] == labels, 0.12, 0.008)
    upper, off = np.triu(rng.random(chances.shape) < chances, 1), ~np.eye(600, dtype=bool)
    model = cj.GraphClustering().fit(upper | upper.T)
    errors = (model.predict(np.argwhere(off)) - chances[off]) ** 2 + (chances * (1 - chances))[off]
    assert (
        1
        < model.bound_ / np.sqrt(errors.mean())
        < 1.15
        < model.result_.published_bound / np.sqrt(errors.mean())
    )


@pytest.mark.parametrize("given_edges", [False, True])
def test_the_odds_of_clusters_agree_with_sums_over_pairs(given_edges):
    rng = np.random.default_rng(0)
    matrix = rng.uniform(1, 3, (40, 40)) * (rng.random((40, 40)) < 0.3) * ~np.eye(40, dtype=bool)
    labels, rates, degrees = np.arange(40) % 18, rng.uniform(1, 9, (18, 18)), rng.random((2, 40))
    sides = [sparse.csr_array(side) for side in (matrix, matrix.T)]
    odds = Odds(sides, np.arange(40), labels, rates, degrees, given_edges).of(slice(0, 40))
    expected = naive.block_odds(matrix, labels, rates, degrees, given_edges)
    np.testing.assert_allclose(odds[:, :18], expected, rtol=1e-4)


def test_each_merge_is_the_one_that_adds_most_modularity():
    matrix = graphs.weighted(40, 12, np.random.default_rng(0))[0]
    network = Network.of(matrix, False, 1)
    start = network.fit(np.arange(40) % 9, "")
    for finer, coarser in pairwise([start, *merged(network, start, range(8, 1, -1))]):
        options = [joined(finer.labels, *pair) for pair in combinations(range(finer.k), 2)]
        best = max(map(network.modularity, options))
        assert network.modularity(coarser.labels) == pytest.approx(best)


def test_many_large_communities_that_modularity_mixes_up_are_found():
    matrix, truth = graphs.hundreds(100_000, np.random.default_rng(2718), size=1000)
    assert adjusted_rand(cj.GraphClustering().fit_predict(matrix), truth) > 0.99


def test_the_estimators_result_never_overwrites_its_edge_list(tmp_path):
    path, edges = tmp_path / "edges.csv", "source,target\na,b\nb,c\na,c\nc,d\nd,e\n"
    path.write_text(edges)
    with pytest.raises(ValueError, match="overwrite the input"):
        cj.GraphClustering().fit(path).result_.save(path)
    assert path.read_text() == edges
