"""Inputs that have broken other clustering tools, through each door that takes them."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import clusterjury as cj
from clusterjury.cli.app import run
from tests.invariants.samples import KINDS, ROWS, TABLES, fitted, sample, table

pytestmark = pytest.mark.filterwarnings("ignore::clusterjury.DriftWarning")


def rows_of(kind, rows):
    data, options = sample(kind)
    if kind == "distances":
        return data[np.ix_(rows, rows)], options
    return ([data[row] for row in rows] if kind == "text" else data[rows]), options


@pytest.fixture(params=["function", "command", "AutoCluster", "Mixture", "NMLClustering"])
def labels_of(request, tmp_path):
    def through_door(frame, k):
        if request.param == "function":
            return cj.cluster(frame, k, n_jobs=1).labels
        if request.param != "command":
            return getattr(cj, request.param)(k, n_jobs=1).fit(frame).labels_
        pl.DataFrame(frame).write_csv(tmp_path / "in.csv")
        assert run(["cluster", tmp_path / "in.csv", "-k", k, "--export", tmp_path / "o.csv"]) == 0
        return pl.read_csv(tmp_path / "o.csv")["cluster"].to_numpy()

    return through_door


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "graph"])
def test_k_is_capped_at_the_distinct_rows(kind):
    data, options = rows_of(kind, [0, 1, 2, 3, 4] * 3)
    result = cj.cluster(data, k=6, n_jobs=1, **options)
    assert sorted(set(result.labels)) == list(range(result.k)) and result.k <= 5
    assert any("capped" in note for note in result.notes)


def test_no_label_goes_unused(labels_of):
    labels = labels_of(sample("mixed")[0][np.arange(17) % 9], 10)
    assert sorted(set(labels)) == list(range(9))


def test_a_constant_column_a_unit_and_a_lone_gap(labels_of):
    frame = sample("mixed")[0].to_pandas().astype({"q0": object})
    frame.loc[:2, "q0"] = None
    plain = labels_of(frame, 3)
    frame.loc[1, "q0"], frame.loc[2, "q0"] = np.nan, pd.NA
    assert np.array_equal(labels_of(frame.assign(flat=2.5, x=frame["x"] * 1e5), 3), plain)


def test_iris_with_its_species(labels_of):
    iris = load_iris(as_frame=True)
    labels = labels_of(iris.data.assign(species=iris.target_names[iris.target]), 3)
    assert pd.crosstab(labels, iris.target).max().sum() >= 147


def test_twelve_blobs_searched_to_eleven():
    centres = 15 * np.argwhere(np.ones((3, 4))).repeat(25, axis=0)
    points = centres + np.random.default_rng(0).normal(size=centres.shape)
    assert cj.cluster(points, n_jobs=1).k == 12
    result = cj.cluster(points, k=range(4, 12), n_jobs=1)
    assert result.k == 11 and "12" in " ".join([result.reason, *result.notes])


@pytest.mark.parametrize("rows", [[0], [0, 1], list(range(10))])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "graph"])
def test_too_little_data(kind, rows):
    data, options = rows_of(kind, rows)
    result = cj.cluster(data, n_jobs=1, **options)
    assert (result.k, result.verdict) == (1, "too_little_data")
    assert np.isnan(result.stability).all()


def test_a_matrix_with_one_count():
    matrix = sparse.csr_array([[1, 0], [0, 0]])
    both = cj.cocluster(matrix)
    assert cj.cluster(matrix).labels.tolist() == [0, -1]
    assert both.labels.tolist() == both.column_labels.tolist() == [0, -1]
    assert cj.InformationBottleneck().fit(matrix).labels_.tolist() == [0, -1]


def test_empty_columns_and_wide_indices_change_nothing(tmp_path):
    counts = sample("counts")[0]
    parts = counts.data, counts.indices.astype(np.int64) * 300_000, counts.indptr.astype(np.int64)
    hashed = sparse.csr_array(parts, shape=(ROWS, 20_000_000))  # Over 2 ** 31 cells.
    result = cj.cluster(hashed, n_jobs=1)
    assert result.code_length == fitted("counts").code_length
    assert np.array_equal(result.predict(hashed), fitted("counts").labels)
    assert all(int(word[1:]) % 300_000 == 0 for word in result.topics[0].words)


def test_empty_documents_keep_their_places():
    texts = sample("text")[0]
    result = cj.cluster(["", *texts[:60], "?!", *texts[60:], None], n_jobs=1)
    assert np.flatnonzero(result.labels < 0).tolist() == [0, 61, ROWS + 2]
    assert [result.predict([text])[0] for text in texts[:20]] == result.labels[1:21].tolist()


def test_long_random_and_constant_labelings():
    first, second = np.random.default_rng(0).integers(2, size=(2, 200_000))
    assert cj.consensus([first, first * 0 + 5, second]).agreement_before <= 1
    assert cj.consensus([first * 0, second * 0]).agreement_before == 1
    assert np.isnan(cj.audit(sample("mixed")[0], np.zeros(ROWS)).stability).all()


def test_an_audit_of_mostly_noise_is_plain_json():
    labels = np.where(np.arange(ROWS) < 3, np.arange(ROWS), -1)
    assert json.dumps(cj.audit(sample("counts")[0], labels).to_dict(), allow_nan=False)


@pytest.mark.parametrize("kind", ["numeric", "mixed"])
@pytest.mark.parametrize(
    "x",
    [pl.col("x") * 1e90, pl.col("x") * 1e-200, pl.col("x") + 1e12],
    ids=["huge", "tiny", "offset"],
)
def test_magnitudes(kind, x):
    result = cj.cluster(sample(kind)[0].with_columns(x), scale="columns", n_jobs=1)
    assert np.mean(result.labels == fitted(kind).labels) > 0.97


@pytest.mark.parametrize("kind", TABLES)
def test_as_many_clusters_as_rows(kind):
    frame = table(kind)[0].unique(maintain_order=True)[:20]
    assert sorted(cj.cluster(frame, k=20, n_jobs=1).labels) == list(range(20))


@pytest.mark.parametrize("option", ["weights", "frequencies"])
def test_an_array_of_weights_outlasts_a_reload(option, tmp_path):
    frame, weights = sample("mixed")[0], np.random.default_rng(0).integers(9, size=ROWS)
    result = cj.cluster(frame, n_jobs=1, **{option: weights})
    result.save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    assert loaded.with_data(frame).merge(0, 1).code_length == result.merge(0, 1).code_length
    assert loaded.refit(frame[:90]).k == result.k
    with pytest.raises(ValueError, match="not the data"):
        loaded.with_data(frame[:90])


@pytest.mark.parametrize("option", [{"metric": "cosine"}, {"column_weights": {"to": 2}}])
@pytest.mark.parametrize("kind", ["text", "graph", "distances"])
def test_an_option_that_cannot_apply_is_refused(kind, option):
    data, options = sample(kind)
    with pytest.raises(ValueError, match="leave them out"):
        cj.cluster(data, **options, **option)
