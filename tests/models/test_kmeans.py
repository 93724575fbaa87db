import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterjury.data.table import Table
from clusterjury.models.hierarchies import join_centres
from clusterjury.models.kmeans import Centres, fit_kmeans
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running
from tests.naive import kmeans as naive

seeds = st.integers(0, 10**6)


def blobs(centres, sizes, seed=0):
    labels = np.repeat(np.arange(len(centres)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), np.shape(centres)[1]))
    return np.asarray(centres)[labels] + noise, labels


def grid(side, spacing):
    return spacing * np.indices((side, side)).reshape(2, -1).T


@given(seeds, st.integers(1, 200), st.integers(1, 20), st.integers(1, 11))
def test_a_fit_is_a_fixed_point_of_lloyds_step(seed, n_rows, n_columns, k):
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(size=(n_rows, n_columns)), rng.uniform(0.1, 9, n_rows)
    before = points.copy()
    fit = fit_kmeans(points, k, weights, seed, tolerance=0)
    assert len(fit.centres) == min(k, n_rows)
    assert (fit.labels == naive.squared_distances(points, fit.centres).argmin(axis=1)).all()
    np.testing.assert_allclose(fit.centres, naive.means(points, fit.labels, weights), atol=1e-10)
    np.testing.assert_allclose(fit.masses, np.bincount(fit.labels, weights))
    assert fit.inertia == pytest.approx(naive.inertia(points, fit.labels, weights), 1e-5, 1e-9)
    assert (points == before).all()


def test_tiny_inputs_reach_the_optimum_of_an_exhaustive_search():
    samples = np.random.default_rng(0).normal(size=(10, 7, 2))
    reached = [fit_kmeans(x, 3).inertia < naive.least_inertia(x, 3) * 1.0001 for x in samples]
    assert sum(reached) >= 8


@given(seeds)
def test_merging_follows_wards_criterion(seed):
    rng = np.random.default_rng(seed)
    centres, masses = rng.normal(size=(12, 3)), rng.uniform(1, 9, 12)
    expected = naive.ward_merged(centres, masses, 4)
    means = centres.T.copy()
    join_centres(means, masses, 4)
    np.testing.assert_allclose(np.sort(means.T[masses > 0], 0), np.sort(expected, 0))


@pytest.mark.parametrize(
    ("centres", "sizes"),
    [
        (grid(8, 6), 40),
        (grid(8, 6), 600),
        (np.random.default_rng(1).normal(size=(30, 100)), 40),
        ([[0, 0], [9, 0], [0, 9], [60, 0], [60, 12], [72, 0]], [2000] * 3 + [30] * 3),
        ([[0, 0], [9, 0], [2000, 0]], [100_000, 100_000, 3]),
    ],
    ids=["grid", "sampled grid", "wide", "unbalanced", "three rows in 200,000"],
)
def test_one_fit_finds_the_planted_clusters(centres, sizes):
    points, truth = blobs(centres, sizes)
    planted = naive.inertia(points, truth)
    for seed in range(5):
        assert fit_kmeans(points, len(centres), seed=seed).inertia < planted * 1.0001


@given(seeds)
def test_a_weight_is_a_number_of_repeats_in_any_order(seed):
    rng = np.random.default_rng(seed)
    points, counts = rng.normal(size=(80, 3)), rng.integers(0, 4, 80)
    weighted = fit_kmeans(points, 6, counts.astype(float))
    repeated = fit_kmeans(rng.permutation(points.repeat(counts, axis=0)), 6)
    np.testing.assert_allclose(weighted.centres, repeated.centres, atol=1e-10)
    assert (weighted.labels == repeated.predict(points)).all()


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e12), (1e-150, 0), (1e150, 0), (1e-6, 1e3)])
def test_units_change_nothing(factor, offset):
    points, _ = blobs(grid(3, 9), np.arange(20, 29))
    plain = fit_kmeans(points, 9)
    moved = fit_kmeans(points[:, ::-1] * factor + offset, 9, np.full(len(points), 1e-60))
    assert (moved.labels == plain.labels).all()
    assert moved.masses == pytest.approx(plain.masses * 1e-60, rel=1e-9, abs=0)


@pytest.mark.parametrize("wild", [999_999_999, 1e25])
@pytest.mark.parametrize("row", [0, 1])
def test_a_wild_value_does_not_blur_the_rest(wild, row):
    points, truth = blobs(grid(2, 12), 50)
    points[row, 0], truth[row] = wild, 4
    assert naive.inertia(points, fit_kmeans(points, 5).labels) == pytest.approx(
        naive.inertia(points, truth)
    )


@pytest.mark.parametrize("repeats", [1, 7, 9000])
@pytest.mark.parametrize("distinct", [1, 3])
def test_k_is_capped_at_the_distinct_rows(repeats, distinct):
    points = np.random.default_rng(0).normal(size=(distinct, 2)).repeat(repeats, axis=0)
    fit = fit_kmeans(points, 5)
    assert len(fit.centres) == len(set(fit.labels)) == distinct
    assert fit.inertia == pytest.approx(0)


def test_a_start_that_wins_no_rows_is_replaced():
    points, _ = blobs(grid(2, 12), 20)
    fit = fit_kmeans(points, 3, start=np.array([[0.0, 0], [0, 0], [900, 900]]), patience=0)
    assert np.bincount(fit.labels, minlength=3).min() > 0


def test_workers_change_nothing():
    points = np.random.default_rng(0).normal(size=(60_000, 30))
    fits = []
    for n_jobs in (1, 3):
        with running(n_jobs):
            fits.append(fit_kmeans(points, 40, max_steps=8))
    assert (fits[0].centres == fits[1].centres).all()
    assert (fits[0].labels == fits[1].predict(points)).all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite_are_refused(value):
    with pytest.raises(InputError, match="NaN or infinity"):
        fit_kmeans(np.array([[0.0], [1], [value]]), 2)


def test_stored_centres_label_rows_as_the_fit_did_and_skip_gaps():
    points, _ = blobs(grid(2, 12), [40, 30, 20, 10])
    factors = np.array([1.0, 2.0])
    fit = fit_kmeans(points * factors, 4)
    model = Centres.of(fit, factors)
    assert (model.proba(Table.of_numbers(points)).argmax(axis=1) == fit.labels).all()
    assert model.proba(np.array([[np.nan, 12.0]]))[0, [1, 3]].sum() == pytest.approx(1)
    assert model.strangeness(np.array([[50.0, 50]])) > model.strangeness(points).max()


@pytest.mark.parametrize("size", [30, 3000])
@pytest.mark.parametrize("gap", [1e6, 1e9, 1e12])
def test_clusters_stay_sharp_in_groups_that_lie_very_far_apart(gap, size):
    points, truth = blobs([[0], [12], [gap], [gap + 12]], size)
    fit = fit_kmeans(points, 4)
    assert fit.inertia == pytest.approx(naive.inertia(points, truth), 1e-4)
    assert (fit.predict(points) == fit.labels).all()


def test_rows_far_outside_get_their_nearest_centre():
    fit = fit_kmeans(np.array([[-1.0], [-1], [1]]), 2)
    assert fit.predict(np.array([[1e9], [-1e9], [1e60], [-1e60]])).tolist() == [1, 0, 1, 0]
