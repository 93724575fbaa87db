import zipfile
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

import clusterjury as cj
from benchmarks.tickets import tickets
from benchmarks.vectors import drawn_cells
from clusterjury.api.kinds import prepare
from clusterjury.criteria.partitions import adjusted_rand, normalized_information
from clusterjury.data.roles import Roles
from clusterjury.models.bottleneck.topics import Corpus
from clusterjury.records.topics import describe_topics
from tests.corpora import as_texts, planted


@pytest.fixture(scope="module")
def corpus():
    counts, topics = planted()
    texts = as_texts(counts)
    texts = [*texts, "", None, "?!", texts[0]]
    return texts, topics, cj.cluster(texts)


def test_documents_give_their_topics_and_keep_their_places(corpus):
    _, topics, result = corpus
    assert (result.k, result.verdict) == (4, "separated")
    assert adjusted_rand(result.labels[:-4], topics) > 0.98
    assert result.labels[-4:].tolist() == [-1, -1, -1, result.labels[0]]
    assert result.code_length < result.at(1).code_length
    assert min(result.stability) > 0.9


def test_a_saved_model_predicts_alike_and_holds_no_document(corpus, tmp_path):
    texts, _, result = corpus
    result.save(tmp_path / "model.cj")
    model = cj.load(tmp_path / "model.cj")
    np.testing.assert_array_equal(model.predict(texts), result.labels)
    assert [model.predict([text])[0] for text in texts[:5]] == result.labels[:5].tolist()
    with zipfile.ZipFile(tmp_path / "model.cj") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    assert not any(text[:30].encode() in saved for text in texts[:-4])


def test_telling_words_and_typical_rows_belong_to_their_topic(corpus):
    _, topics, result = corpus
    for label, topic in enumerate(describe_topics(result.job.data, result.labels, result.k)):
        assert (result.labels[list(topic.typical_rows)] == label).all()
        assert {int(word[1:]) % 4 for word in topic.words[:8]} == {topics[topic.typical_rows[0]]}
        assert topic.shares[0] > topic.elsewhere[0]


def test_an_unspaced_script():
    counts, topics = planted(200, 3, 90, length=20, strength=0.8)
    words = [chr(0x4E00 + 2 * index) + chr(0x4E01 + 2 * index) for index in range(90)]
    result = cj.cluster(as_texts(counts, words, separator=""))
    assert adjusted_rand(result.labels, topics) > 0.95


@pytest.mark.parametrize("seed", range(2))
def test_one_distribution_of_words_has_no_topics(seed):
    counts, _ = planted(150 << seed, strength=0, seed=seed)
    result = cj.cluster(counts)
    assert (result.k, result.verdict) == (1, "none")
    forced = cj.cluster(as_texts(counts), k=3)
    assert (forced.k, forced.verdict) == (3, "none")


def test_words_that_come_in_bursts_are_no_topics():
    rng = np.random.default_rng(0)
    base = 1 / np.arange(1, 401)
    counts = rng.multinomial(120, rng.dirichlet(60 * base / base.sum(), 400))
    assert cj.cluster(sparse.csr_array(counts)).verdict == "none"


def test_boilerplate_forms_no_topic():
    assert cj.cluster(tickets(600, 1)[0]).verdict == "none"
    texts, topics = tickets(2000, 55)
    result = cj.cluster(texts, effort="low")
    assert max(normalized_information(result.at(k).labels, topics) for k in result.levels) > 0.97


def test_workers_change_nothing_and_a_frequency_is_a_repeat():
    counts, _ = planted(120, strength=0.3)
    texts, frequencies = as_texts(counts), 1 + (np.arange(120) < 30)
    weighted = cj.cluster(texts, k=4, frequencies=frequencies, n_jobs=1)
    repeated = cj.cluster(texts + texts[:30], k=4, n_jobs=2)
    np.testing.assert_array_equal(weighted.labels, repeated.labels[:120])
    assert weighted.code_length == pytest.approx(repeated.code_length)


def test_confidence_is_about_the_chance_of_being_right():
    counts, topics = planted(3000, 3, 60, length=8, strength=0.35)
    result = cj.cluster(counts, k=3)
    right = sum(np.bincount(topics[result.labels == label]).max() for label in range(3)) / 3000
    assert result.verdict == "overlapping"
    assert result.confidence.mean() == pytest.approx(right, abs=0.07)


def test_a_canned_answer_is_a_topic_of_its_own():
    counts, topics = planted()
    labels = cj.cluster(as_texts(counts) + ["Don't know"] * 2000).labels
    assert adjusted_rand(labels[:240], topics) > 0.9
    assert labels[-1] not in labels[:240]


def test_cells_get_the_same_clusters_dense_or_sparse():
    rng, types = np.random.default_rng(0), np.repeat(np.arange(3), [150, 100, 20])
    means = rng.lognormal(-1, 1.3, 300) * np.where(rng.random((3, 300)) < 0.1, 6, 1)[types]
    counts = rng.poisson(means * rng.lognormal(0, 0.4, (270, 1)))
    dense = cj.cluster(counts)
    assert adjusted_rand(dense.labels, types) > 0.95
    np.testing.assert_array_equal(dense.labels, cj.cluster(sparse.csr_array(counts)).labels)
    assert cj.cluster(counts, 3, method="kmeans", effort="low").job.kind == "table"


def test_pixels_are_no_counts_however_they_are_stored():
    rng = np.random.default_rng(0)
    pixels = rng.normal(200, 80, (60, 120)).clip(0, 255).round() * (rng.random((60, 120)) < 0.3)
    for data in (pixels, sparse.csr_array(pixels)):
        assert prepare(data, Roles(), may_count=True).kind == "table"


@pytest.mark.parametrize("change", [0, 3], ids=["one type", "a trajectory"])
def test_cells_of_one_population_have_no_clusters(change):
    assert cj.cluster(drawn_cells(np.random.default_rng(1), change, 300, 400)).verdict == "none"


def test_limits_on_k_and_size_hold():
    counts, _ = planted(k=6)
    assert cj.cluster(counts, k=(3, 9)).k == 6
    limited = cj.cluster(counts, max_k=4, min_size=0.25)
    assert max(limited.levels) <= 4
    assert np.bincount(limited.labels).min() >= 60
    assert np.bincount(cj.cluster(counts, k=4, min_size=50).labels).min() >= 50


@pytest.mark.parametrize(
    "data",
    [["a b", "c d"], ["one"] * 30, ["x y", "y z"] * 15, [f"w{i}" for i in range(30)]],
    ids=["two", "equal", "two kinds", "nothing shared"],
)
@pytest.mark.parametrize("k", [None, 2])
def test_degenerate_corpora_get_an_answer(data, k):
    result = cj.cluster(data, k)
    assert sorted(set(result.labels)) == list(range(result.k))
    assert result.k <= 2


@pytest.mark.parametrize("frequency", [1e3, 1e6, 1e12])
def test_one_row_of_huge_frequency_leaves_the_topics_to_be_found(frequency):
    counts, topics = planted()
    result = cj.cluster(counts, frequencies=np.append(frequency, np.ones(239)))
    assert (result.k == 1) == (result.verdict == "none")
    found = [normalized_information(result.at(k).labels, topics) for k in result.levels]
    assert max(found) > 0.8


def test_a_model_that_weighs_pairs_of_words_predicts_alike_after_a_reload(tmp_path):
    texts = as_texts(planted(150, n_words=60, strength=0.15)[0])
    result = cj.cluster(texts, k=4, effort="low")
    result.save(tmp_path / "model.cj")
    model, job = cj.load(tmp_path / "model.cj"), result.job
    np.testing.assert_array_equal(model.predict(texts), result.labels)
    assert [model.predict([text])[0] for text in texts[:5]] == result.labels[:5].tolist()

    corpus = Corpus.of(job.data).with_pairs(job.data, 10**6)
    holders = Counter(pair for text in texts for pair in set(pairwise(text.split())))
    expected = sorted(count for count in holders.values() if count >= 3)
    assert sorted(corpus.holders[len(corpus.emphasis.columns) :]) == expected
    reversed_texts = [" ".join(text.split()[::-1]) for text in texts]
    assert not np.allclose(model.predict_proba(texts), model.predict_proba(reversed_texts))
