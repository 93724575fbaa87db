import numpy as np
import pytest
from sklearn.cluster import DBSCAN, KMeans

from clusterjury import diagnostics as dx
from clusterjury.models.kmeans.fit import KMeansRefit

RNG = np.random.default_rng(0)
TRUTH = np.arange(450) % 3
BLOBS = 10 * np.eye(3)[TRUTH] + RNG.normal(size=(450, 3))
NOISE = RNG.normal(size=(450, 8))


@pytest.mark.parametrize("distance", dx.DISTANCES)
def test_instability_under_every_distance(distance):
    assert dx.instability(BLOBS, 3, distance=distance, rounds=5).mean < 1e-9
    assert dx.instability(NOISE, 3, distance=distance, rounds=5).mean > 0.3


def test_protocols_tell_blobs_from_noise():
    for protocol in (dx.ben_hur, dx.prediction_strength):
        assert protocol(BLOBS, 3, rounds=5).mean == pytest.approx(1)
        assert protocol(NOISE, 3, rounds=5).mean < 0.7
    assert dx.lange(BLOBS, 3, rounds=5).mean == 0
    assert 0.6 < dx.lange(NOISE, 3, rounds=5).mean < 1


def test_one_cluster_has_no_score():
    assert np.isnan(dx.instability(BLOBS, 1, rounds=2).mean)
    assert np.isnan(dx.prediction_strength(BLOBS, DBSCAN(1e-6), rounds=2).mean)
    assert np.isnan(dx.bootstrap(BLOBS, 1, rounds=2).jaccard).all()


def test_a_weak_optimizer_does_not_pass_for_weak_data():
    truth = np.arange(900) % 15
    points = 9.0 * np.column_stack(np.divmod(truth, 5)) + RNG.normal(size=(900, 2))
    weak = KMeans(15, init="random", n_init=1)
    assert dx.bootstrap(points, weak, truth, rounds=5).jaccard.min() > 0.95


def test_the_warm_start_does_not_steady_a_circle():
    angles = RNG.uniform(0, 2 * np.pi, 600)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    found = dx.bootstrap(circle, KMeans(2, n_init=1), circle[:, 0] > 0, rounds=20)
    assert found.mean < 0.8 and found.wins < 0.6 and found.rivals


def test_rows_at_a_border_are_the_unstable_ones():
    line = np.sort(RNG.uniform(-1, 1, 400))
    rows = dx.bootstrap(line, 2, rounds=30).rows
    assert rows[:100].min() == 1 and rows[170:230].min() < 0.8


def test_perturbation_wears_clusters_down():
    assert dx.perturbation(BLOBS, 3, noise=0.1, rounds=3).mean == 1
    assert dx.perturbation(BLOBS, KMeans(3), noise=2, rounds=3).mean < 0.6


def test_null_reference_uses_the_same_clusterer():
    assert dx.null_stability(BLOBS, 3, rounds=2).p_value == pytest.approx(0.05)
    assert dx.null_stability(NOISE, 3, rounds=2).p_value > 0.05


def test_workers_and_repeated_rows_change_nothing():
    counted = dx.bootstrap(NOISE, 3, rounds=4, frequencies=np.full(450, 2), n_jobs=1)
    repeated = dx.bootstrap(np.vstack([NOISE, NOISE]), 3, rounds=4, n_jobs=2)
    assert np.array_equal(counted.jaccard, repeated.jaccard)
    assert np.array_equal(np.tile(counted.rows, 2), repeated.rows)


@pytest.mark.parametrize("options", [{"size": 226}, {"distance": "far"}, {"rounds": 0}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"give|choose"):
        dx.instability(BLOBS, 3, **options)


def test_refits_of_many_rows_follow_their_weights():
    groups = np.arange(30_000) % 3
    refit = KMeansRefit((10.0 * groups + RNG.normal(size=30_000))[:, None], 2)
    for left_out, together in ((0, (0, 1)), (2, (1, 2))):
        labels = refit(1.0 * (groups != left_out), 0)
        assert len(set(labels[np.isin(groups, together)])) == 1 < len(set(labels))
