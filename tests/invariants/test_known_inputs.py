"""Inputs that have broken other clustering tools, through each door that takes them."""

import json
from contextlib import nullcontext

import networkx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import clusterjury as cj
from clusterjury.criteria.partitions import adjusted_rand, normalized_information
from tests.invariants.doors import COUNTS, DOORS, TABLE, WHOLE, command, fit, pairs, written
from tests.invariants.samples import ROWS, TABLES, fitted, sample, table

pytestmark = pytest.mark.filterwarnings("ignore::clusterjury.DriftWarning")


def rows_of(kind, rows):
    data, options = sample(kind)
    if kind == "distances":
        return data[np.ix_(rows, rows)], options
    return ([data[row] for row in rows] if kind == "text" else data[rows]), options


@pytest.fixture
def through(tmp_path):
    return lambda door, data, k=None, **options: fit(door, data, k, tmp_path, **options)


@pytest.mark.parametrize(("kind", "door"), pairs())
def test_k_is_capped_at_the_distinct_rows(kind, door, through):
    data, options = rows_of(kind, (np.arange(17) % 9).tolist())
    with nullcontext() if door in WHOLE else pytest.warns(UserWarning, match="only"):
        found = through(door, data, 10, **options)
    assert sorted(set(found.labels)) == list(range(found.k)) and found.k <= 9
    assert np.array_equal(found.labels[:8], found.labels[9:])
    assert door not in WHOLE or "capped" in found.said


@pytest.mark.parametrize(("kind", "door"), pairs("numeric", "mixed"))
def test_a_column_without_spread(kind, door, through):
    frame = sample(kind)[0]
    found = through(door, frame.with_columns(flat=2.5), 3)
    assert np.array_equal(found.labels, through(door, frame, 3).labels)
    assert door not in WHOLE or "same value" in found.summary["set_aside"]["flat"]


@pytest.mark.parametrize("door", TABLE)
def test_none_nan_and_na_among_words_are_gaps(door, through):
    frame = sample("mixed")[0].to_pandas().astype({"q0": object})
    frame.loc[:2, "q0"] = None
    plain = through(door, frame, 3)
    if door == "command":
        frame.loc[1, "q0"], frame.loc[2, "q0"] = "NaN", "NA"
    else:
        frame.loc[1, "q0"], frame.loc[2, "q0"] = np.nan, pd.NA
    found = through(door, frame, 3)
    assert np.array_equal(found.labels, plain.labels) and found.summary == plain.summary


@pytest.mark.parametrize("door", TABLE)
def test_new_rows_that_lack_a_level_or_add_one(door, through):
    frame = sample("categorical")[0]
    found, lacking = through(door, frame, 3), (frame["q0"] != "p").to_numpy()
    assert np.array_equal(found.predict(frame.filter(lacking)), found.labels[lacking])
    new, blank = (frame.with_columns(q0=pl.lit(cell, pl.String)) for cell in ("other", None))
    assert np.array_equal(found.predict(new), found.predict(blank))


def test_new_levels_are_counted(tmp_path):
    new = sample("categorical")[0].with_columns(pl.col("q0").replace("p", "other"))
    sentence = f"never saw, read as missing ({(new['q0'] == 'other').sum()})"
    fitted("categorical").save(tmp_path / "model.cj")
    assert sentence in str(fitted("categorical").drift(new))
    assert sentence in command("predict", tmp_path, written(new, tmp_path))[1]


def test_parameters_follow_each_columns_own_levels(tmp_path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({f"q{n}": rng.choice(list("abcde"[:n]), 200) for n in (2, 3, 5)})
    by_hand, model = 1 + 2 * (1 + 2 + 4), cj.Mixture(2, random_state=0).fit(frame)
    assert model.bic(frame) - model.aic(frame) == pytest.approx(by_hand * (np.log(200) - 2))
    said = command("survey", written(frame, tmp_path), "-k", 2, "--bootstrap", 0, "--json")[0]
    for summary in (json.loads(said), cj.survey(frame, 2, bootstrap=0).to_dict()):
        assert [row["parameters"] for row in summary["fits"] if row["k"] == 2] == [by_hand]


@pytest.mark.parametrize("door", TABLE)
def test_a_unit_changes_nothing(door, through):
    frame = sample("mixed")[0]
    raw = frame.with_columns(pl.col("x") * 1e5, pl.col("y") / 12 + 40)
    assert np.array_equal(through(door, raw, 3).labels, through(door, frame, 3).labels)


@pytest.mark.parametrize("door", COUNTS)
def test_empty_rows_and_columns_of_counts_keep_their_places(door, through):
    assert through(door, sparse.csr_array([[1, 0], [0, 0]])).labels.tolist() == [0, -1]
    counts = sample("counts")[0]
    padded = sparse.block_diag([sparse.csr_array((1, 2)), counts], "csr")
    assert through(door, padded, 3).labels.tolist() == [-1, *through(door, counts, 3).labels]


def test_both_sides_of_a_matrix_with_one_count(tmp_path):
    matrix = sparse.csr_array([[1, 0], [0, 0]])
    both = cj.cocluster(matrix)
    assert both.labels.tolist() == both.column_labels.tolist() == [0, -1]
    assert cj.CoClustering().fit(matrix).column_labels_.tolist() == [0, -1]
    command("cocluster", written(matrix, tmp_path), "--out", tmp_path)
    for name in ("labels.csv", "column_labels.csv"):
        assert pl.read_csv(tmp_path / name)["cluster"].to_list() == [0, -1]


def test_long_random_and_constant_labelings(tmp_path):
    unrelated = np.random.default_rng(0).integers(2, size=(3, 200_000))
    first, constant = unrelated[0], 0 * unrelated + np.c_[[0, 5, 2]]
    assert 0 <= normalized_information(first * 0, (np.arange(len(first)) == 7) * 1) <= 1
    assert abs(adjusted_rand(np.tile(first, 5), np.repeat(unrelated[1], 5))) < 0.01
    for labelings, expected in ((unrelated, 0), (constant, 1)):
        file = written(pl.DataFrame(labelings.T, list("abc")), tmp_path)
        by_command = json.loads(command("consensus", file, "--json")[0])
        for summary in (cj.consensus(labelings).to_dict(), by_command):
            assert summary["agreement_before"] == pytest.approx(expected, abs=0.01)


def test_one_cluster_is_never_called_stable(tmp_path):
    frame = sample("mixed")[0].with_columns(given=0)
    assert np.isnan(cj.audit(frame, "given").stability).all()
    said = command("audit", written(frame, tmp_path), "--labels", "given", "--json")[0]
    assert json.loads(said)["labelings"]["given"]["stability"] == [None]


@pytest.mark.parametrize("door", COUNTS)
def test_wide_indices_and_over_two_billion_cells(door, through):
    counts = sample("counts")[0]
    parts = counts.data, counts.indices.astype(np.int64) * 300_000, counts.indptr.astype(np.int64)
    hashed = sparse.csr_array(parts, shape=(ROWS, 20_000_000))
    found = through(door, hashed, 3)
    assert np.array_equal(found.labels, through(door, counts, 3).labels)
    assert np.array_equal(found.predict(hashed), found.labels)


@pytest.mark.parametrize("door", WHOLE)
def test_empty_documents_keep_their_places(door, through):
    texts = sample("text")[0]
    found = through(door, ["", *texts[:60], "?!", *texts[60:], None])
    assert np.flatnonzero(found.labels < 0).tolist() == [0, 61, ROWS + 2]
    assert found.summary["unassigned"] == 3


@pytest.mark.parametrize(("kind", "door"), pairs())
def test_a_label_does_not_depend_on_its_batch(kind, door, through):
    data, options = sample(kind)
    found = through(door, data, 4, **options)
    assert np.array_equal(found.predict(data), found.labels)
    assert [found.predict(data[row : row + 1])[0] for row in range(6)] == found.labels[:6].tolist()


@pytest.mark.parametrize("door", DOORS["numeric"])
def test_twelve_blobs(door, through):
    centres = 15 * np.argwhere(np.ones((3, 4))).repeat(25, axis=0)
    points = centres + np.random.default_rng(0).normal(size=centres.shape)
    assert through(door, points).k == 12
    if door in WHOLE:
        found = through(door, points, range(4, 12))
        assert found.k == 11 and "12" in found.said


@pytest.mark.parametrize("door", TABLE)
def test_iris_with_its_species(door, through):
    iris = load_iris(as_frame=True)
    labels = through(door, iris.data.assign(species=iris.target_names[iris.target]), 3).labels
    assert pd.crosstab(labels, iris.target).max().sum() >= 147


@pytest.mark.parametrize(("kind", "door"), pairs())
def test_too_little_data(kind, door, through):
    for rows in ([0], [0, 1], list(range(10))):
        data, options = rows_of(kind, rows)
        found = through(door, data, **options)
        assert sorted(set(found.labels)) == list(range(found.k))
        if door in WHOLE:
            assert (found.k, found.summary["verdict"]) == (1, "too_little_data")
            assert found.summary["stability"] == [None]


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


@pytest.mark.parametrize(
    ("kind", "door"), [x for x in pairs("numeric", "counts") if "command" not in x]
)
def test_the_input_is_never_written_to(kind, door, through):
    data = sample(kind)[0]
    data = data.to_numpy(order="c").copy() if kind == "numeric" else data.astype(np.float32)
    arrays = [data] if kind == "numeric" else [data.data, data.indices, data.indptr]
    before = [array.copy() for array in arrays]
    through(door, data, 3).predict(data)
    assert all(map(np.array_equal, arrays, before)) and all(x.flags.writeable for x in arrays)


def test_no_kind_of_result_writes_over_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in ("categorical", "graph", "distances"):
        data, options = sample(kind)
        path = written(data, tmp_path)
        before, result = path.read_bytes(), cj.cluster(path.name, 3, **options)
        writers = [result.write_labels, result.export, result.save, result.report]
        if kind == "graph":
            grid = cj.cocluster(path.name, 3, **options)
            writers += [grid.save, grid.report]
        if kind == "categorical":
            writers += [cj.survey(path.name, 2, bootstrap=0).report]
            writers += [cj.audit(path.name, result.labels).report]
        for write in writers:
            with monkeypatch.context() as elsewhere, pytest.raises(ValueError, match="overwrite"):
                elsewhere.chdir(tmp_path.parent)
                write(path)
        assert path.read_bytes() == before


def test_a_subclass_of_a_networkx_graph_is_a_graph():
    class Own(networkx.Graph):
        pass

    result = cj.cluster(graph := Own(sample("graph")[0].rows()), n_jobs=1)
    assert result.k == 3 and cj.audit(graph, result.labels).k == 3
