import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import logsumexp
from scipy.stats import poisson
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import clusterjury as cj
from clusterjury.criteria.partitions import adjusted_rand
from tests.tables import answers, mixed

EIGHT_ROWS = np.repeat([["n"] * 3, ["y"] * 3], 4, axis=0)


@parametrize_with_checks([cj.Mixture(), cj.NMLClustering(), cj.AutoCluster()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def blobs(seed=0, rows=600):
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=rows)
    return 6 * np.eye(3)[classes, :2] + rng.normal(size=(rows, 2)) @ [[1, 0.4], [0, 1]], classes


@pytest.mark.parametrize("kind", [cj.Mixture, cj.NMLClustering, cj.AutoCluster])
def test_chooses_k_in_a_pipeline_and_on_a_frame(kind):
    points, classes = blobs()
    assert adjusted_rand(make_pipeline(StandardScaler(), kind()).fit_predict(points), classes) > 0.9
    frame, classes = mixed(gaps=0.05)
    model = kind().fit(frame.to_pandas())
    assert adjusted_rand(model.labels_, classes) > 0.95
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    assert np.array_equal(model.predict(frame), model.labels_)


@pytest.mark.parametrize(("ours", "theirs"), [("full",) * 2, ("tied",) * 2, ("diagonal", "diag")])
def test_gaussians_match_scikit_learn(ours, theirs):
    points = blobs()[0] * [1000, 0.01] + [1e6, -3]
    model = cj.Mixture(3, covariance=ours).fit(points)
    peer = GaussianMixture(
        3, covariance_type=theirs, tol=1e-9, reg_covar=0, means_init=model.means_
    )
    peer.set_params(init_params="random", max_iter=500, random_state=0).fit(points)
    assert model.score(points) == approx(peer.score(points), abs=1e-4)
    assert model.bic(points) == approx(peer.bic(points), abs=0.2)


def test_chosen_k_reports_its_bic():
    points = blobs()[0] * 50
    model = cj.Mixture().fit(points)
    assert model.criteria_[3] == approx(model.bic(points), abs=0.05)


def test_parameters_are_counted_by_each_columns_levels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"c{n}": rng.choice(list("pqrst")[:n], 200) for n in (2, 3, 5)})
    assert cj.Mixture(2).fit(frame).n_parameters_ == 1 + 2 * (1 + 2 + 4)


def test_counts_are_poisson():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.array([[1.0, 30], [8, 5]])[rng.integers(2, size=2000)])
    model = cj.Mixture(types="count").fit(counts)
    rates = np.array(list(model.rates_.values())).T
    assert np.sort(rates[:, 1]) == approx([5, 30], rel=0.05)
    new = np.array([[0, 90], [3, 3]])
    joint = poisson.logpmf(new[:, None], rates).sum(axis=2) + np.log(model.weights_)
    assert model.score_samples(new) == approx(logsumexp(joint, axis=1), abs=1e-3)


def test_ordered_answers_take_one_slope():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=500)
    cells = np.digitize(2 * classes[:, None] + rng.normal(size=(500, 5)), [0, 1, 2])
    model = cj.Mixture(2, types="ordered").fit(cells)
    assert model.n_parameters_ == 1 + 5 * (3 + 1)
    odds = np.diff(np.log(model.probabilities_["x0"]), axis=0)[0]
    assert np.diff(odds, 2) == approx(0, abs=1e-6)
    assert adjusted_rand(model.labels_, classes) > 0.85


def test_beta_prior_adds_pseudo_counts():
    tosses = pd.DataFrame({"coin": list("HTTHT")})
    assert cj.Mixture(1).fit(tosses).probabilities_["coin"][0] == approx([0.4, 0.6])
    fair = cj.Mixture(1, prior=cj.Prior(levels={"coin": [100, 100]})).fit(tosses)
    assert fair.probabilities_["coin"][0] == approx([102 / 205, 103 / 205])


def test_normal_wishart_prior_in_the_users_units():
    x = np.random.default_rng(0).normal(50, 3, 20)
    prior = cj.Prior(mean_rows=5, variance_rows=10, means={"x": 40}, variances={"x": 4})
    model = cj.Mixture(1, prior=prior).fit(pd.DataFrame({"x": x}))
    mean = (x.sum() + 5 * 40) / 25
    scatter = ((x - mean) ** 2).sum() + 5 * (mean - 40) ** 2 + 10 * 4
    assert [model.means_.item(), model.covariances_.item()] == approx([mean, scatter / 30], 1e-5)


def test_prior_on_k():
    assert cj.Mixture(k_prior={1: 1, 2: 1}).fit(blobs()[0]).n_clusters_ == 2
    assert cj.Mixture(k_prior=lambda k: math.exp(-700 * (k > 1))).fit(blobs()[0]).n_clusters_ == 1


@pytest.mark.parametrize("kind", [cj.Mixture, cj.NMLClustering])
def test_ties_and_rounding_cannot_win(kind):
    values = np.random.default_rng(0).normal(size=(1000, 1))
    assert kind(types="number").fit(np.round(2 * values)).n_clusters_ == 1
    values[:30] = 0.25
    assert kind().fit(values).n_clusters_ == 1


@pytest.mark.parametrize(
    ("criterion", "nats"),
    [
        ("nml", 13.133814),
        ("icl", 12.823223),
        ("uniform", 16.102347),
        ("jeffreys", 13.915658),
        ("ess", 13.171483),
        ("fnml", 14.004882),
    ],
)
def test_the_eight_row_code_lengths(criterion, nats):
    model = cj.NMLClustering(criterion=criterion).fit(EIGHT_ROWS)
    assert model.n_clusters_ == 2
    assert model.code_length_ * math.log(2) == approx(nats, abs=1e-5)


def test_the_eight_rows_as_one_cluster_and_through_cluster():
    one = cj.NMLClustering(1).fit(EIGHT_ROWS).code_length_
    assert one * math.log(2) == approx(20.972771, abs=1e-5)
    assert cj.cluster(EIGHT_ROWS, 2).code_length * math.log(2) == approx(13.133814, abs=1e-5)


@pytest.mark.parametrize("search", ["sg", "km", "em", "kmsg", "emsg"])
def test_every_search_finds_plain_classes(search):
    rng = np.random.default_rng(0)
    classes = rng.integers(4, size=300)
    assert (
        adjusted_rand(cj.NMLClustering(search=search).fit_predict(answers(rng, classes)), classes)
        > 0.95
    )


def test_histogram_coding_finds_blobs():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=400)
    points = 8 * classes[:, None] + rng.normal(size=(400, 4))
    assert adjusted_rand(cj.NMLClustering(numbers="histogram").fit_predict(points), classes) == 1


@pytest.mark.parametrize("wild", [1e4, 1e30, -1e99])
def test_one_wild_value_takes_a_component_and_leaves_the_groups(wild):
    points = np.random.default_rng(0).normal(size=(300, 3)) + np.repeat([[6], [0]], 150, axis=0)
    points[5, 1] = wild
    assert np.bincount(cj.Mixture(outliers="keep").fit(points).labels_).tolist() == [150, 149, 1]
    assert (model := cj.Mixture().fit(points)).n_clusters_ == 2 and "Outliers" in model.notes_[0]


@pytest.mark.parametrize(("covariance", "used"), [("auto", "diagonal"), ("full", "full")])
def test_more_columns_than_rows(covariance, used):
    points = np.random.default_rng(0).normal(size=(80, 120)) + np.repeat([[1], [0]], [50, 30], 0)
    model = cj.Mixture(2, covariance=covariance, n_init=2).fit(points)
    assert (model.covariance_, model.labels_.tolist()) == (used, [0] * 50 + [1] * 30)


def test_a_full_covariance_of_too_many_numbers_is_refused():
    with pytest.raises(ValueError, match="at most 2,000 numbers"):
        cj.Mixture(2, covariance="full").fit(np.random.default_rng(0).normal(size=(30, 2001)))


def test_faint_groups_in_many_columns_are_found():
    rng = np.random.default_rng(0)
    classes = rng.integers(9, size=300)
    points = rng.normal(size=(9, 400))[classes] / 2 + rng.normal(size=(300, 400))
    assert adjusted_rand(cj.Mixture(9).fit(points).labels_, classes) == 1


@pytest.mark.parametrize("wild", [9000, 1e9])
@pytest.mark.parametrize(
    "model",
    [cj.NMLClustering(outliers="keep"), cj.NMLClustering(4), cj.Mixture(4, covariance="tied")],
)
def test_one_wild_row_leaves_the_clusters(model, wild):
    points = np.eye(3)[np.arange(150) % 3] * 10 + np.random.default_rng(0).normal(size=(150, 3))
    points[0] = wild
    assert np.bincount(model.fit(points).labels_).tolist() == [50, 50, 49, 1]


def test_max_iter_bounds_the_steps_of_a_start():
    points = np.random.default_rng(0).normal(size=(300, 2))
    model = cj.Mixture(2, max_iter=12).fit(points)
    assert model.n_iter_ == 12


def test_a_grid_search_finds_k_by_the_score_of_autocluster():
    from sklearn.model_selection import GridSearchCV

    points = np.random.default_rng(0).normal(7 * np.eye(3)[np.arange(300) % 3])
    search = GridSearchCV(cj.AutoCluster(effort="low"), {"n_clusters": [1, 2, 3, 5]}, cv=2)
    assert search.fit(points).best_params_ == {"n_clusters": 3}
    assert search.cv_results_["mean_test_score"][0] == 0


def test_many_latent_classes_are_all_found(rng):
    truth = np.arange(3500) % 70
    edges = rng.dirichlet(np.full(4, 0.2), (70, 30)).cumsum(axis=2)[..., :-1]
    codes = (rng.random((3500, 30, 1)) > edges[truth]).sum(axis=2)
    model = cj.Mixture(types="category").fit(codes)
    assert model.n_clusters_ == 70
    assert adjusted_rand(truth, model.labels_) > 0.99


def test_a_table_encoded_block_by_block_is_fitted_as_a_whole_one_is(monkeypatch, rng):
    groups = np.arange(20_000) % 2
    frame = pd.DataFrame({"x": rng.normal(3 * groups), "c": rng.random(20_000) < 0.2 + groups / 2})
    whole = cj.Mixture(2).fit(frame)
    assert np.sort(whole.means_.ravel()) == approx([0, 3], abs=0.05)
    monkeypatch.setattr("clusterjury.models.mixture.design.STREAMED_ROWS", 5000)
    assert cj.Mixture(2).fit(frame).means_ == approx(whole.means_)
