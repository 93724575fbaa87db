import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from clusterjury import CoClustering, Deliberation, InformationBottleneck, InputError
from clusterjury.criteria.partitions import adjusted_rand
from tests.corpora import planted
from tests.naive import bottleneck as naive

ESTIMATORS = [
    InformationBottleneck(4),
    InformationBottleneck(4, method="agglomerative"),
    InformationBottleneck(4, method="iterative", beta=30),
    CoClustering(4, 4),
    CoClustering(4, 8, method="mdc"),
    Deliberation(4),
]


@parametrize_with_checks(
    [InformationBottleneck(3, n_init=1), CoClustering(3, n_init=1), Deliberation(3, n_members=2)],
    expected_failed_checks=lambda _: {"check_clustering": "it passes negative values"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_planted_topics_are_found_whatever_the_workers_and_the_order(estimator):
    counts, topics = planted()
    counts = sparse.vstack([counts, sparse.csr_array((1, counts.shape[1]))], "csr")
    labels = estimator.set_params(n_jobs=1).fit(counts).labels_
    assert labels[-1] == -1
    assert adjusted_rand(labels[:-1], topics) > 0.95
    assert np.mean(estimator.predict(counts) == labels) > 0.98
    again = estimator.set_params(n_jobs=2).fit(counts[::-1].toarray()).labels_
    np.testing.assert_array_equal(again[::-1], labels)


@pytest.mark.parametrize("kind", [InformationBottleneck, CoClustering, Deliberation])
def test_k_is_chosen_and_one_distribution_is_one_cluster(kind):
    assert kind().fit(planted(k=5)[0]).n_clusters_ == 5
    assert kind().fit(planted(strength=0)[0]).n_clusters_ == 1
    with pytest.warns(ConvergenceWarning):
        assert kind(2).fit([[1, 0], [0, 0]]).labels_.tolist() == [0, -1]


@pytest.mark.parametrize("uniform_prior", [True, False])
def test_information_is_that_of_the_labels(uniform_prior):
    counts = planted(strength=0.2)[0].toarray()
    model = InformationBottleneck(5, uniform_prior=uniform_prior).fit(counts)
    joint = counts / counts.sum(axis=1)[:, None] if uniform_prior else counts
    expected = naive.information(naive.pooled(joint, model.labels_))
    assert model.information_ == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("beta", [np.inf, 4])
def test_agglomeration_takes_the_cheapest_merge_each_time(beta):
    counts = planted(14, n_words=12)[0].toarray().astype(float)
    model = InformationBottleneck(3, method="agglomerative", beta=beta, uniform_prior=False)
    labels, losses = naive.agglomerate(counts, 3, 1 / beta)
    assert adjusted_rand(model.fit(counts).labels_, labels) == 1
    np.testing.assert_allclose(model.merge_losses_[: len(losses)], losses, atol=1e-5)


def test_agglomeration_refuses_too_many_rows():
    with pytest.raises(InputError, match="5,000 rows"):
        InformationBottleneck(2, method="agglomerative").fit(sparse.eye_array(5001))


def test_the_iterative_method_reaches_its_fixed_point_and_melts_at_low_beta():
    counts = planted()[0].toarray()
    rows, beta = counts / counts.sum(axis=1)[:, None], 2.6
    model = InformationBottleneck(4, method="iterative", beta=beta).fit(counts)
    chances = model.memberships(counts)
    assert 0.5 < chances.max(axis=1).mean() < 0.99
    np.testing.assert_allclose(naive.iterative_step(rows, chances, beta), chances, atol=2e-3)
    with pytest.warns(ConvergenceWarning):
        assert model.set_params(beta=0.9).fit(counts).information_ < 1e-4


def test_the_multivariate_method_separates_two_factors():
    subjects, subject = planted(300, 3, 60, strength=0.9, seed=1)
    styles, style = planted(300, 3, 60, strength=0.7, seed=2)
    model = InformationBottleneck(3, method="multivariate").fit(sparse.hstack([subjects, styles]))
    assert adjusted_rand(model.factor_labels_[:, 0], subject) > 0.95
    assert adjusted_rand(model.factor_labels_[:, 1], style) > 0.95


def test_coclustering_finds_the_blocks_of_words():
    counts, _ = planted(400, strength=0.9)
    model = CoClustering(4, 4).fit(counts)
    assert adjusted_rand(model.column_labels_, np.arange(200) % 4) > 0.95
    blocks = naive.pooled(naive.pooled(counts.toarray(), model.labels_).T, model.column_labels_)
    assert model.information_ == pytest.approx(naive.information(blocks), rel=1e-4)


def test_authors_help_where_the_words_are_too_few():
    counts, topics = planted(600, length=5, strength=0.4)
    rng = np.random.default_rng(0)
    writers = topics[:, None] + 4 * rng.integers(8, size=(600, 3))
    authors = (writers[:, :, None] == np.arange(32)).sum(axis=1)
    model = CoClustering(4, [8, 4]).fit(counts, sides=[authors])
    assert adjusted_rand(model.labels_, topics) > 0.95
    assert adjusted_rand(model.side_labels_[0], np.arange(32) % 4) == 1
    assert adjusted_rand(CoClustering(4, 8).fit(counts).labels_, topics) < 0.6


def test_deliberation_raises_agreement_even_on_noise():
    model = Deliberation(4).fit(planted(strength=0)[0])
    assert model.agreement_before_ < 0.1 < model.agreement_after_


def test_deliberation_improves_weak_members():
    counts, topics = planted(400, 6, 600, strength=0.24)
    model = Deliberation(6).fit(counts)
    before, after = (
        np.mean([adjusted_rand(labels, topics) for labels in members])
        for members in (model.members_before_, model.members_after_)
    )
    assert min(after, adjusted_rand(model.labels_, topics)) > before


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("profiles", [[[1]], [[1, 2, 0]], [[3, 1, 0], [0, 1, 3]]], ids=str)
def test_rows_in_proportion_share_a_cluster_in_fit_and_predict(estimator, profiles):
    counts = np.kron(np.arange(1, 13)[:, None], profiles)
    with pytest.warns(ConvergenceWarning, match="told apart"):
        model = clone(estimator).fit(counts)
    assert model.n_clusters_ == len(profiles)
    assert adjusted_rand(model.labels_, np.arange(len(counts)) % len(profiles)) == 1
    np.testing.assert_array_equal(model.predict(counts), model.labels_)


@pytest.mark.parametrize("kind", [InformationBottleneck, CoClustering, Deliberation])
def test_empty_columns_change_nothing(kind):
    counts, _ = planted()
    wide = sparse.csr_array((counts.data, 7 * counts.indices, counts.indptr), (240, 1400))
    narrow, model = kind(4).fit(counts), kind(4).fit(wide)
    np.testing.assert_array_equal(model.labels_, narrow.labels_)
    np.testing.assert_array_equal(model.predict(wide), narrow.predict(counts))
    if kind is InformationBottleneck:
        np.testing.assert_array_equal(model.cluster_centers_[:, ::7], narrow.cluster_centers_)
    else:
        np.testing.assert_array_equal(model.column_labels_[::7], narrow.column_labels_)
        assert (model.column_labels_[1::7] == -1).all()


@pytest.mark.parametrize("kind", [InformationBottleneck, CoClustering])
def test_a_large_topic_is_not_cut_while_two_small_ones_stay_joined(kind):
    counts, topics = planted(3000, 8, length=10, strength=0.9)
    is_kept = np.random.default_rng(0).random(3000) < 1 / np.sqrt(1 + topics)
    for seed in range(3):
        model = kind(8, n_init=1, random_state=seed).fit(counts[is_kept])
        assert adjusted_rand(model.labels_, topics[is_kept]) > 0.98


def test_members_that_agree_do_not_deliberate():
    plain, faint = (Deliberation(4).fit(planted(strength=s)[0]) for s in (0.8, 0.15))
    np.testing.assert_array_equal(plain.members_after_, plain.members_before_)
    assert (len(plain.members_before_), len(faint.members_before_)) == (2, 8)
    assert len(Deliberation(4, n_members=5).fit(planted()[0]).members_before_) == 5


def test_a_start_on_a_sample_labels_every_row_and_keeps_a_rare_topic():
    rng = np.random.default_rng(0)
    topics = rng.choice(3, 52_000, p=[0.6, 0.38, 0.02])
    words = (20 * topics[:, None] + rng.integers(20, size=(52_000, 8))).ravel()
    counts = sparse.csr_array((np.ones(len(words)), (np.arange(len(words)) // 8, words)))
    assert adjusted_rand(InformationBottleneck(3).fit(counts).labels_, topics) == 1
