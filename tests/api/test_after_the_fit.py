import pickle
import zipfile

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from examples.make_customers import customers


def reloaded(result, folder):
    result.save(folder / "model.cj")
    return cj.load(folder / "model.cj")


def test_names_say_what_sets_a_cluster_apart(segments, shop):
    oldest = int(np.argmax([shop["age"].filter(segments.labels == i).mean() for i in range(4)]))
    assert segments.k == 4
    assert "high age" in segments.names[oldest]
    assert len(set(segments.names)) == 4


def test_a_reload_says_the_same_and_holds_no_ids(segments, tmp_path):
    assert reloaded(segments, tmp_path).to_dict() == segments.to_dict()
    assert b"C000" not in zipfile.ZipFile(tmp_path / "model.cj").read("model.json")


def test_a_merge_moves_no_other_row(tmp_path):
    rows = np.random.default_rng(0).normal(size=(600, 2))
    whole = cj.cluster(rows, k=5)
    for result in (whole, reloaded(whole, tmp_path)):
        merged = result.merge(1, 3)
        assert merged.labels.tolist() == np.array([0, 1, 2, 1, 3])[whole.labels].tolist()
        saved = reloaded(merged, tmp_path)
        assert saved.predict(rows).tolist() == merged.labels.tolist()
        assert saved.predict_proba(rows).argmax(axis=1).tolist() == merged.labels.tolist()
    assert whole.k == 5


def test_a_split_undoes_a_merge(segments, shop, tmp_path):
    merged = reloaded(segments.merge([2, 3]), tmp_path)
    with pytest.raises(ValueError, match="give the data again"):
        merged.split(2)
    split = merged.split(2, data=shop)
    assert np.mean(split.labels == segments.labels) > 0.99
    assert reloaded(split, tmp_path).predict(shop).tolist() == split.labels.tolist()
    assert "as a view of 4" in str(merged)


def test_an_edited_result_pickles(segments, shop):
    edited = segments.merge(0, 1).split(0)
    again = pickle.loads(pickle.dumps(edited))
    assert again.names == edited.names
    assert again.predict(shop).tolist() == edited.labels.tolist()


def test_stability_follows_an_edit(segments):
    assert segments.merge(2, 3).stability.min() > 0.9
    cut = segments.split(0, k=3)
    assert cut.stability[1:4].min() > 0.9 > cut.stability[[0, 4, 5]].min()
    assert "only segments" in cut.notes[-1]


def test_given_names_follow_everything(segments, shop, tmp_path):
    named = reloaded(segments.rename({0: "young", 2: "old"}), tmp_path)
    assert named.names == ("young", segments.names[1], "old", segments.names[3])
    assert named.merge("young", "old").names[0] == "young + old"
    assert named.split("old", data=shop).names[2::2] == ("old (1)", "old (2)")
    assert named.to_frame().filter(cluster=2)["name"].unique().to_list() == ["old"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda result: result.merge(0),
        lambda result: result.merge(0, 4),
        lambda result: result.merge(0, "nobody"),
        lambda result: result.split(0, k=1),
        lambda result: result.rename({0: "same", 1: "same"}),
        lambda result: result.rename(["too", "few"]),
        lambda result: result.rename("text"),
        lambda result: result.chart("pie"),
    ],
)
def test_a_bad_edit_is_refused(segments, edit):
    with pytest.raises(cj.InputError):
        edit(segments)


def test_a_refit_keeps_identities_when_the_sizes_change(segments):
    new = customers(seed=1)
    before = segments.predict(new)
    kept = np.random.default_rng(0).random(len(new)) < np.array([0.15, 0.3, 0.6, 1])[before]
    refit = segments.rename({0: "young"}).refit(new.filter(kept))
    assert np.bincount(refit.labels).argmax() != 0
    assert np.mean(refit.labels == before[kept]) > 0.98
    assert refit.predict(new.filter(kept)).tolist() == refit.labels.tolist()
    assert refit.names[0] == "young"


def test_a_refit_says_which_cluster_is_gone(segments):
    new = customers(seed=1)
    refit = segments.rename({3: "big spenders"}).refit(new.filter(segments.predict(new) != 1), k=3)
    assert refit.names[1] == "big spenders"
    assert "The old cluster 1 has no counterpart." in refit.notes


def test_drift_is_told_from_fresh_rows(segments):
    fresh = customers(seed=2)
    assert segments.drift(fresh).resembles
    assert segments.drift(fresh).sentences == ()
    in_months = fresh.with_columns(pl.col("age") * 12)
    assert segments.drift(in_months).unusual > 0.8
    with pytest.warns(cj.DriftWarning, match="do not resemble"):
        segments.predict(in_months)


def test_the_oddest_row_is_the_most_outlying():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    rows[7], rows[9] = (5, -5, 5), np.nan
    outlyingness = cj.cluster(rows).outlyingness
    assert np.nanargmax(outlyingness) == 7
    assert np.flatnonzero(np.isnan(outlyingness)).tolist() == [9]


def test_only_the_fitted_rows_can_be_given_again(segments, shop, tmp_path):
    saved = reloaded(segments, tmp_path)
    saved.export(tmp_path / "all.parquet", shop)
    exported = pl.read_parquet(tmp_path / "all.parquet")
    assert exported.drop("cluster", "confidence").equals(shop)
    assert exported["cluster"].to_list() == segments.labels.tolist()
    for other in (shop.head(599), shop.reverse()):
        with pytest.raises(ValueError, match="not the data"):
            saved.with_data(other)
