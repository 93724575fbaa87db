from dataclasses import replace

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import pdist, squareform

from benchmarks import drawn_shapes
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.table import Table
from clusterjury.models import hierarchies
from clusterjury.models.hierarchies import components_of
from clusterjury.models.shapes.neighbours import STRETCH, along_curves, nearest
from clusterjury.models.shapes.prototypes import fit_prototypes, squared_distances
from clusterjury.models.shapes.regions import (
    NeighbourGraph,
    cut_into_pieces,
    find_regions,
    walk_from,
)
from clusterjury.models.shapes.space import Landmarks, Space, principal_axes
from clusterjury.selection.methods import regrouped
from clusterjury.selection.sample import draw_sample
from tests.naive import shapes as naive


@pytest.mark.parametrize("columns", [2, 9])
def test_neighbours_match_sorting_all_distances(rng, columns):
    points = rng.normal(size=(150, columns))
    distances = naive.distances(points, points)
    found = nearest(points, 6)
    assert np.array_equal(found.indices, distances.argsort(axis=1)[:, 1:7])
    assert found.distances == pytest.approx(np.sort(distances, axis=1)[:, 1:7])


def test_a_point_is_not_its_own_neighbour_among_equals():
    found = nearest(np.repeat(np.eye(2), 5, axis=0), 6)
    assert not (found.indices == np.arange(10)[:, None]).any()


def test_pieces_of_compact_blobs_are_the_connected_parts(rng):
    neighbours = nearest(rng.normal(size=(120, 8)) + 20 * np.eye(8)[np.arange(120) % 3], 14)
    parts = naive.connected_parts(neighbours)
    assert adjusted_rand(cut_into_pieces(NeighbourGraph.of(neighbours), neighbours), parts) == 1
    assert adjusted_rand(neighbours.components(), parts) == 1


def test_components_are_numbered_by_their_first_point():
    assert components_of(6, [4, 1, 2, 1, 5], [5, 2, 4, 5, 0]).tolist() == [0, 0, 0, 1, 0, 0]


def undirected(neighbours):
    directed = csr_array((neighbours.distances.ravel(), neighbours.edges), (200, 200))
    return directed.maximum(directed.T), directed.minimum(directed.T)


def test_the_graph_holds_each_edge_both_ways(rng):
    neighbours = nearest(rng.random((200, 2)), 5)
    graph, (either, both) = NeighbourGraph.of(neighbours), undirected(neighbours)
    for values, expected in ((graph.lengths, either), (graph.lengths * graph.mutual, both)):
        assert np.allclose(
            csr_array((values, graph.ends, graph.starts)).toarray(), expected.toarray()
        )


def test_a_walk_matches_scipy_on_the_group_cut_out(rng):
    neighbours = nearest(rng.random((200, 2)), 5)
    graph, inside = undirected(neighbours)[0], np.arange(200) < 150
    expected = np.min(
        dijkstra(graph[:150, :150], indices=[3, 7]) + np.array([[0.1], [0.3]]), axis=0
    )
    rows = NeighbourGraph.of(neighbours)
    depths, nodes = walk_from(rows, inside, np.array([3, 7, 3]), np.array([0.2, 0.3, 0.1]))
    assert depths == pytest.approx(np.sort(expected[expected < np.inf]))
    assert depths == pytest.approx(expected[nodes])


def test_a_ring_is_cut_into_pieces_that_no_valley_keeps_apart(rng):
    angles = rng.uniform(0, 2 * np.pi, 1000)
    points = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.02, (1000, 2))
    regions = find_regions(nearest(points, 14), 2)
    assert regions.n_pieces > 5
    assert regions.k == 1
    assert regions.labels(3).max() == 2


def test_prototype_distances_skip_gaps(rng):
    points, centres, owners = rng.normal(size=(30, 4)), rng.normal(size=(40, 4)), np.arange(40) % 2
    points[::3, 1] = np.nan
    each = naive.distances(points, centres) ** 2
    expected = np.c_[each[:, ::2].min(axis=1), each[:, 1::2].min(axis=1)]
    assert squared_distances(points, centres, owners) == pytest.approx(expected, rel=1e-4)


def test_prototypes_reproduce_labels_and_hold_no_row(rng):
    points, labels = drawn_shapes.spirals(rng, 900)
    points, labels = np.vstack([points, [9, 9]]), np.append(labels, 0)
    space = Space(("x0", "x1"), np.arange(2), np.zeros(2), np.ones(2))
    model = fit_prototypes(space, points, labels, 0)
    assert np.mean(model.proba(Table.of_numbers(points)).argmax(axis=1) == labels) > 0.995
    assert naive.distances(points, model.centres).min() > 1e-5
    with pytest.raises(ValueError, match="no prototype"):
        replace(model, owners=model.owners + 1)


def test_a_sample_follows_the_weights(rng):
    table = Table.of_numbers(rng.normal(size=(4000, 2)))
    sample = draw_sample(table.reweighted(np.repeat([3.0, 1, 0, 0], 1000)), 1000, rng)
    assert np.bincount(sample.rows // 1000, minlength=4) == pytest.approx([750, 250, 0, 0], abs=40)


def test_gaps_are_filled_from_similar_rows(rng):
    side = np.arange(400) % 2 * 10.0
    values = rng.normal(size=(400, 3)) + side[:, None]
    values[:100, 0] = np.nan
    sample = draw_sample(Table.of_numbers(values), 400, rng)
    filled = sample.values[np.argsort(sample.rows)[:100], list(sample.features).index(0)]
    assert np.std(filled - side[:100]) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("rows", [60, 280, 400])
def test_principal_axes_keep_the_factors_above_the_noise(rng, rows):
    points = rng.normal(size=(rows, 6)) @ rng.normal(size=(6, 300)) + rng.normal(size=(rows, 300))
    axes = principal_axes(points)
    assert axes.T @ axes == pytest.approx(np.eye(6), abs=1e-5)


@pytest.mark.parametrize("method", hierarchies.LINKAGES)
def test_a_cut_tree_matches_scipy(rng, method):
    distances = pdist(rng.normal(size=(80, 3)))
    expected = fcluster(linkage(distances, method), 5, "maxclust")
    assert adjusted_rand(hierarchies.linkage(distances, method, 5), expected) == 1


@pytest.mark.parametrize("k", [1, 2, 7])
def test_regrouping_nests(rng, k):
    labels = np.arange(90) % 3
    new = regrouped(rng.normal(size=(90, 2)) + 9 * labels[:, None] ** 2, labels, k, 0)
    assert len(np.unique(new)) == k
    assert len(np.unique(new * 3 + labels)) == max(k, 3)


def test_landmarks_recover_euclidean_distances(rng):
    distances = pdist(rng.normal(size=(900, 4)))
    matrix = squareform(distances)
    assert np.allclose(pdist(Landmarks.of(matrix).place(matrix)), distances)


def test_steps_across_thin_lines_are_stretched_and_a_plane_is_left_alone(rng):
    points = np.c_[np.tile(np.arange(50.0), 2), np.repeat([0, 5.5], 50)] @ [[0.6, 0.8], [-0.8, 0.6]]
    found = along_curves(points, nearest(points, 14))
    steps = (points[found.indices] - points[:, None]) @ [[0.6, -0.8], [0.8, 0.6]]
    assert found.distances == pytest.approx(np.linalg.norm(steps * [1, STRETCH], axis=2), rel=1e-3)
    assert np.all(np.diff(found.distances) >= 0)
    plane = rng.random((300, 2))
    assert along_curves(plane, plain := nearest(plane, 14)) is plain
