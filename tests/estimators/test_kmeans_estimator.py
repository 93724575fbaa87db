import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import parametrize_with_checks

from clusterjury import InputError, KMeans
from tests.naive import kmeans as naive


@parametrize_with_checks([KMeans(3), KMeans()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("k", "n_rows"), [(2, 100), (5, 500), (23, 2000), (7, 30_000)])
def test_k_is_chosen_where_it_is_plain(k, n_rows):
    points, _ = make_blobs(n_rows, 8, centers=k, random_state=0)
    assert KMeans().fit(points).n_clusters_ == k


def test_k_is_chosen_among_many_columns():
    rng, truth = np.random.default_rng(0), np.arange(200) % 7
    points = rng.normal(size=(7, 1000))[truth] / 2 + rng.normal(size=(200, 1000))
    assert KMeans().fit(points).n_clusters_ == 7


@pytest.mark.parametrize("shape", [(400, 1), (400, 2), (1000, 8), (100, 300)])
@pytest.mark.parametrize("law", ["standard_normal", "random"])
def test_one_population_is_one_cluster(law, shape):
    points = getattr(np.random.default_rng(0), law)(shape) * np.linspace(1, 3, shape[1])
    assert KMeans().fit(points).n_clusters_ == 1


def test_equal_rows_are_one_cluster():
    assert KMeans().fit(np.ones((20, 2))).n_clusters_ == 1


def test_transform_and_score_are_distances_to_the_centres():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(5000, 3)), rng.random(5000)
    model = KMeans(4, n_init=2).fit(points, sample_weight=weights)
    squares = naive.squared_distances(points, model.cluster_centers_)
    np.testing.assert_allclose(model.transform(points), np.sqrt(squares))
    assert model.score(points, sample_weight=weights) == pytest.approx(-model.inertia_)
    assert model.inertia_ == pytest.approx(weights @ squares.min(axis=1))


def test_given_centres_are_where_the_steps_start():
    corners = np.array([[0.0, 0], [0, 1], [9, 0], [9, 1]])
    start = [[4, 0], [4, 1]]
    assert KMeans(init=start, patience=0).fit(corners).inertia_ == 81
    assert KMeans(init=start).fit(corners).inertia_ == 1


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 0},
        {"n_clusters": 2.5},
        {"n_clusters": 9},
        {"init": "best"},
        {"init": [[0.0]]},
        {"tol": -1},
        {"max_iter": 0},
        {"random_state": -1},
    ],
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        KMeans(**options).fit(np.eye(4))
