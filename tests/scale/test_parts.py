import json
import os
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import clusterjury as cj
from benchmarks.scale import mixed_rows
from clusterjury.cli.app import run
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data import parts as parts_module
from clusterjury.data.parts import Parts, open_parts
from clusterjury.data.sources import open_source
from clusterjury.models import refining
from clusterjury.runtime.tasks import running

N_ROWS = 12_000
QUICK = {"id": "name", "k": 3, "max_k": 3, "effort": "low"}


@pytest.fixture(scope="module", autouse=True)
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts_module, "IN_MEMORY_CELLS", 1000)
        patch.setattr(parts_module, "SAMPLE_ROWS", 2000)
        yield


@pytest.fixture(scope="module")
def rows():
    """Sorted by cluster, so that no part resembles the whole. The first row is empty."""
    frame, truth = mixed_rows(N_ROWS, 0, [0.5, 0.3, 0.2], 4, 4)
    frame = frame[np.argsort(truth)].select(pl.when(pl.int_range(N_ROWS) > 0).then(pl.all()))
    return frame.with_columns(name=pl.format("r{}", pl.int_range(N_ROWS))), np.sort(truth)


@pytest.fixture(scope="module")
def folder(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for index, part in enumerate([*rows[0].iter_slices(2000), rows[0].clear()]):
        part.write_parquet(folder / f"part-{index}.parquet")
    return folder


@pytest.fixture(scope="module")
def result(folder):
    return cj.cluster(folder, id="name", n_jobs=2)


def test_every_row_is_labelled_in_order_and_counted(result, rows):
    frame, truth = rows
    assert result.k == 3
    assert result.labels[0] == -1
    assert np.mean(result.labels == truth) > 0.95
    assert (result.labels == result.predict(frame)).all()
    assert len(result.confidence) == len(result.outlyingness) == N_ROWS
    for view in (result, result.at(2), result.merge(0, 2), result.split(0)):
        summary = view.to_dict()
        assert summary["sizes"] == np.bincount(view.labels[1:]).tolist()
        assert (summary["n_rows"], summary["unassigned"]) == (N_ROWS, 1)


def test_refining_part_by_part_is_refining_the_whole(result, rows):
    model, table = result.record.view.level.predictor, result.record.reader.encode(rows[0])
    halves = [refining.statistics(model, table.take(half)) for half in np.s_[:5000, 5000:]]
    whole = refining.statistics(model, table)
    np.testing.assert_allclose(halves[0][0] + halves[1][0], whole[0], rtol=1e-4, atol=0.05)
    # A fit to the sample alone would be off by about 0.01.
    assert (
        np.abs(refining.updated(model, whole, table).model.shares - model.model.shares).max() < 5e-4
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_labels_are_written_beside_their_ids(result, rows, tmp_path, suffix):
    result.write_labels(path := tmp_path / f"labels.{suffix}")
    written = open_source(path).frame
    assert written.columns == ["name", "cluster", "confidence"]
    assert written["name"].equals(rows[0]["name"])
    assert (written["cluster"].cast(int).to_numpy() == result.labels).all()


def test_a_saved_model_predicts_parts_and_does_not_pass_off_the_sample(result, folder, tmp_path):
    result.save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    assert (loaded.predict(folder) == result.labels).all()
    assert loaded.to_dict()["n_rows"] == N_ROWS
    with pytest.raises(ValueError, match="in parts"):
        _ = loaded.labels


def test_a_saved_model_takes_its_parts_again_and_refits_to_them(result, folder, tmp_path):
    result.rename(["a", "b", "c"]).save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    assert (loaded.with_data(folder).labels == result.labels).all()
    again = loaded.refit(folder)
    assert np.mean(again.labels == result.labels) > 0.99
    assert tuple(again.names) == ("a", "b", "c")


def test_the_commands_stream(result, folder, tmp_path, capsys):
    assert run(["cluster", str(folder), "--id", "name", "--out", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n_rows"] == N_ROWS
    assert pl.read_csv(tmp_path / "labels.csv").equals(result.to_frame())
    assert run(["predict", str(tmp_path), str(folder)]) == 0
    assert capsys.readouterr().out == (tmp_path / "labels.csv").read_text()
    assert run(["predict", str(tmp_path), str(folder), "--export", str(tmp_path / "x.csv")]) == 0
    assert pl.read_csv(tmp_path / "x.csv").shape == (N_ROWS, 11)


def test_a_cluster_that_loses_a_worker_gives_the_local_answer(folder, client, tmp_path):
    result = cj.cluster(folder, **QUICK)
    parts, marker = open_parts(folder), tmp_path / "killed"
    read = parts.readers[5]

    def fatal_once():
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return read()

    parts.readers[5] = fatal_once
    remote = cj.cluster(parts, **QUICK, client=client)
    assert marker.exists()
    assert remote.to_dict() == result.to_dict()
    assert (remote.confidence == result.confidence).all()
    client.wait_for_workers(2)


def test_a_dask_frame_gives_one_answer_on_threads_and_on_a_cluster(rows, client):
    import dask.dataframe as dd

    frame = dd.from_pandas(rows[0].to_pandas(), npartitions=5)
    local = cj.cluster(frame, **QUICK)
    remote = cj.cluster(client.persist(frame), **QUICK, client=client)
    assert np.mean(local.labels == rows[1]) > 0.95
    assert (local.confidence == remote.confidence).all()


def test_a_small_dask_frame_is_clustered_whole(rows):
    import dask.dataframe as dd

    frame = rows[0][::20].drop("name").to_pandas()
    assert (
        cj.cluster(dd.from_pandas(frame, npartitions=3)).labels == cj.cluster(frame).labels
    ).all()


def test_weights_are_on_one_scale_in_all_parts(rows, tmp_path):
    weights = np.where(rows[1] == 2, 7e9, 1e9)
    for index, part in enumerate(rows[0].with_columns(w=weights).iter_slices(3000)):
        part.write_csv(tmp_path / f"{index}.csv")
    clusters = cj.cluster(tmp_path, k=3, id="name", weights="w").to_dict()["clusters"]
    expected = np.sort(np.bincount(rows[1], weights) / weights.sum())[::-1]
    np.testing.assert_allclose([each["share"] for each in clusters], expected, atol=0.01)


def test_count_matrices_work_in_parts(tmp_path):
    rng = np.random.default_rng(0)
    truth = np.sort(rng.integers(3, size=6000))
    counts = sparse.csr_array(rng.multinomial(40, rng.dirichlet(np.full(90, 0.3), 3)[truth]))
    for index in range(3):
        sparse.save_npz(tmp_path / f"{index}.npz", counts[2000 * index : 2000 * (index + 1)])
    result = cj.cluster(tmp_path, k=3)
    assert result.record.is_sampled
    assert adjusted_rand(result.labels, truth) > 0.99


@pytest.mark.parametrize("method", ["kmeans", "mixture"])
def test_centres_come_from_all_rows_and_not_from_the_sample(method, tmp_path):
    points = np.random.default_rng(0).normal(size=(N_ROWS, 2))
    points[::3] += 12
    for index, part in enumerate(pl.DataFrame(points).iter_slices(4000)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    record = cj.cluster(tmp_path, k=2, method=method, effort="low").record
    placed = record.view.level.predictor
    located = placed.space.coordinates(record.reader.encode(points))
    expected = [located[::3].mean(axis=0), np.delete(located, np.s_[::3], 0).mean(axis=0)]
    if method == "kmeans":
        centres = placed.model.centres
    else:
        measures = placed.model.encoding.measures
        centres = placed.model.means * [m.scale for m in measures] + [m.centre for m in measures]
    np.testing.assert_allclose(np.sort(centres, 0), np.sort(expected, 0), atol=1e-4)


def test_the_sample_is_uniform_and_in_order():
    starts = np.cumsum([0, 10, 9000, 50, 3000, 3000, 1, 4939])
    frames = [pl.DataFrame({"row": np.arange(a, b)}) for a, b in pairwise(starts)]
    parts = Parts(list("abcdefg"), [lambda f=f: open_source(f) for f in frames], path="parts")
    with running(2):
        sample, n_rows = parts.sample(0)
    drawn = sample.frame["row"].to_numpy()
    assert (n_rows, len(drawn)) == (20_000, 2000)
    assert (np.diff(drawn) > 0).all()
    assert np.abs(np.bincount(drawn // 5000) - 500).max() < 70


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_pieces_of_a_large_file_add_up_to_the_file(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("clusterjury.data.parts.PIECE_CELLS", 300)
    monkeypatch.setattr("clusterjury.data.parts.HEAD_BYTES", 600)
    notes = ['a "b"\nc,\nd', "=é", None, "Total"]
    cells = [(None,) * 3 if i % 7 == 3 else (notes[i % 4], i, i / 8) for i in range(2000)]
    frame, path = pl.DataFrame(cells, ["note", "n", "x"], orient="row"), tmp_path / f"big.{suffix}"
    if suffix == "csv":
        path.write_text("Sales in 2020\n\n" + frame.write_csv(), encoding="utf-8")
    else:
        frame.write_parquet(path)
    found = open_parts(path).map(lambda source: source.frame, "")
    assert len(found) > 5
    assert pl.concat(found).equals(open_source(path).frame)


def test_a_fault_in_one_part_names_it_and_leaves_no_file(result, rows, tmp_path, capsys):
    (data := tmp_path / "data").mkdir()
    rows[0].write_csv(data / "a.csv")
    rows[0].with_columns(x0=pl.lit("oops")).write_csv(data / "b.csv")
    result.save(model := tmp_path / "model.cj")
    assert run(["predict", str(model), str(data), "--out", str(tmp_path / "new.csv")]) == 2
    assert "b.csv" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "model.cj"]


def test_a_huge_wide_array_is_taken_in_parts(monkeypatch):
    for name, size in {"IN_MEMORY_CELLS": 10**5, "PIECE_CELLS": 10**5, "SAMPLE_ROWS": 400}.items():
        monkeypatch.setattr(f"clusterjury.data.parts.{name}", size)
    rng, truth = np.random.default_rng(0), np.arange(1500) % 3
    points = (rng.normal(size=(3, 100))[truth] + rng.normal(size=(1500, 100))).astype(np.float32)
    result = cj.cluster(points)
    assert result.job.data.n_rows == 400
    assert adjusted_rand(result.labels, truth) == 1
    np.testing.assert_array_equal(result.predict(points), result.labels)
    assert cj.cluster(points, weights=np.ones(1500), effort="low").job.data.n_rows == 1500
