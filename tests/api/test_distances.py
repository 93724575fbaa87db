import numpy as np
import polars as pl
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, squareform

import clusterjury as cj
from benchmarks import drawn_shapes
from clusterjury.criteria.partitions import adjusted_rand

POINTS, TRUTH = drawn_shapes.moons(np.random.default_rng(3), 400)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_distances_give_clusters_that_predict_after_a_reload(metric, tmp_path):
    result = cj.cluster(cdist(POINTS, POINTS, metric), kind="distances")
    assert adjusted_rand(TRUTH, result.labels) > 0.98
    result.save(tmp_path / "model.cj")
    new = cdist(POINTS[::10] + 1e-3, POINTS, metric)
    assert np.array_equal(cj.load(tmp_path / "model.cj").predict(new), result.labels[::10])


def test_linkage_uses_the_distances_as_given():
    points = np.random.default_rng(0).normal(size=(150, 4))
    matrix = cdist(points, points, "chebyshev")
    expected = fcluster(linkage(squareform(matrix), "complete"), 4, "maxclust")
    result = cj.cluster(matrix, 4, kind="distances", method="complete")
    assert adjusted_rand(expected, result.labels) > 0.95


def test_a_file_may_name_its_items(tmp_path):
    names = [f"item {index}" for index in range(60)]
    points = np.random.default_rng(0).normal(size=(60, 2)) + 12 * (np.arange(60) % 2)[:, None]
    frame = pl.DataFrame(cdist(points, points), schema=names, orient="row")
    frame.insert_column(0, pl.Series("name", names)).write_csv(tmp_path / "d.csv")
    result = cj.cluster(tmp_path / "d.csv", kind="distances")
    assert result.k == 2
    assert result.to_frame()["name"].to_list() == names


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((30, 4)), "one column for each"),
        (np.eye(30), "to itself"),
        (np.triu(np.ones((30, 30)), 1), "not symmetric"),
        (np.eye(30) - 1, "negative"),
        (np.where(np.eye(30), 0, np.nan), "missing"),
    ],
)
def test_what_is_no_distance_matrix_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        cj.cluster(matrix, kind="distances")
