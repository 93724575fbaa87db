import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score, silhouette_score

import clusterjury as cj
from clusterjury.cli.app import run
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.evidence.columns import differences


def test_profiles_match_repeated_rows():
    rng = np.random.default_rng(0)
    side, repeats = np.arange(200) % 2, rng.integers(1, 4, 200)
    frame = pd.DataFrame({"x": rng.normal(9 * side), "y": rng.normal(9 * side)}).assign(
        spend=np.where(rng.random(200) < 0.1, np.nan, rng.lognormal(side)),
        plan=["lone", *rng.choice(["free", "plus"], 199)],
    )
    repeats[0] = 1
    result = cj.cluster(frame, 2, describe=["spend", "plan"], frequencies=repeats)
    table = result.profile_table()
    whole = frame.assign(cluster=result.labels).loc[frame.index.repeat(repeats)]
    for cluster, own in whole.groupby("cluster"):
        row = table.filter(column="spend", cluster=cluster).row(0, named=True)
        ours, all_rows = own["spend"], whole["spend"]
        expected = {"value": ours.mean(), "total": all_rows.mean(), "median": ours.median()}
        expected |= {"index": 100 * ours.mean() / all_rows.mean(), "base": ours.count()}
        expected |= {"share_of_sum": ours.sum() / all_rows.sum(), "total_median": all_rows.median()}
        assert {name: row[name] for name in expected} == pytest.approx(expected)
        share = table.filter(level="plus", cluster=cluster)["value"].item()
        assert share == pytest.approx(np.mean(own["plan"] == "plus"))
    assert "lone" not in table["level"] and table.filter(column="x")["index"].is_null().all()
    assert (table["p_value"].is_null() == (table["role"] == "clustered")).all()


def p_values(frame, labels, **roles):
    return differences([load_table(open_source(frame), Roles.of(**roles)).table], labels, 0)


def test_the_tests_agree_with_scipy_and_are_corrected():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    stars = np.minimum(rng.integers(1, 6, 600) + (rng.random(600) < 0.3 * labels), 5)
    frame = pd.DataFrame({"stars": stars, "plan": rng.choice(["a", "b", "c"], 600)})
    ranked = stats.kruskal(*(stars[labels == at] for at in range(3))).pvalue
    crossed = stats.chi2_contingency(pd.crosstab(labels, frame["plan"])).pvalue
    assert p_values(frame, labels) == pytest.approx({"stars": 2 * ranked, "plan": crossed})


def test_the_tests_hold_where_sampling_makes_a_false_link_and_where_cells_are_sparse():
    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        labels, answers = rng.integers(2, size=(2, 600))
        weights = np.where(labels == answers, 1, 3)
        kept = rng.random(600) < 1 / weights
        found += p_values({"q": answers[kept]}, labels[kept], weights=weights[kept]).values()
        rare = rng.permutation(600) < 6
        found += p_values({"q": rare}, (np.arange(600) < 8).astype(int)).values()
    assert np.mean(np.array(found) < 0.05) < 0.08


def test_by_k_agrees_with_the_levels(tmp_path):
    points = np.random.default_rng(0).normal(9 * np.eye(3)[np.arange(300) % 3]) * [1, 10, 100]
    result, standard = cj.cluster(points), stats.zscore(points)
    table = result.by_k()
    assert tuple(table["k"]) == result.levels and table.filter("chosen")["k"].item() == 3
    for row in table.filter(pl.col("k") > 1).iter_rows(named=True):
        level = result.at(row["k"])
        within = sum(
            standard[level.labels == x].var(axis=0).sum() * np.mean(level.labels == x)
            for x in range(level.k)
        )
        assert row["variance_explained"] == pytest.approx(1 - within / 3)
        assert row["silhouette"] == pytest.approx(silhouette_score(standard, level.labels))
        assert row["smallest_share"] == np.bincount(level.labels).min() / 300
        assert row["code_length"] == level.code_length and 0 < row["stability"] <= 1
    result.save(tmp_path / "model.cj")
    assert cj.load(tmp_path / "model.cj").by_k()["code_length"].equals(table["code_length"])


def test_the_workbook_has_its_sheets_and_runs_no_text(segments, tmp_path):
    segments.rename({0: "=1+1"}).export(path := tmp_path / "out.xlsx")
    sheets = pl.read_excel(path, sheet_id=0)
    assert list(sheets) == ["Rows", "Profiles", "Choice of k", "Rules"]
    assert sheets["Rows"]["cluster"].to_list() == segments.labels.tolist()
    median = sheets["Profiles"].filter(column="basket", figure="median ($)")["0 =1+1"].item()
    expected = segments.profile_table().filter(column="basket", cluster=0)["median"].item()
    assert median == pytest.approx(expected, 1e-3)
    assert segments.rules().to_excel() in sheets["Rules"].to_series()
    with zipfile.ZipFile(path) as book:
        assert not any(b"<f>" in book.read(name) for name in book.namelist())
    assert open_source(path).n_rows == 600


def test_the_commands_write_the_tables(segments, shop, tmp_path, capsys):
    shop.write_csv(data := tmp_path / "shop.csv")
    segments.save(model := tmp_path / "model.cj")
    assert run(["profile", model, data, "-o", tmp_path / "profiles.parquet"]) == 0
    assert pl.read_parquet(tmp_path / "profiles.parquet").equals(segments.profile_table())
    assert run(["by-k", model, data, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == segments.by_k().to_dicts()
    assert run(["profile", model, data]) == 0 and "% of the sum" in capsys.readouterr().out
    assert run(["profile", model, data, "-o", data]) == 2


def test_compare_matches_clusters_and_lists_who_moved():
    a, b = [0, 0, 0, 1, 1, 2, 2, -1], ["y", "y", "x", "x", "x", "x", None, "y"]
    found = cj.compare(a, b)
    assert found.ari == pytest.approx(adjusted_rand_score(a[:6], b[:6]))
    assert found.table.rows() == [(0, 1, 2), (1, 2, 0), (2, 1, 0)]
    assert found.matches.rows() == [(0, "y", 2, 2 / 3), (1, "x", 2, 0.5), (2, None, 0, 0)]
    assert found.moved.rows() == [(2, 0, "x"), (5, 2, "x")] and "2 rows" in found.notes[0]
    assert cj.compare(pd.Series([0, 0, 1]), pd.Series([0, 0, 1])[::-1]).ari == 1
    with pytest.raises(cj.InputError, match="ids"):
        cj.compare(a, b[1:])


def test_two_waves_are_paired_by_id(segments, tmp_path):
    wave = segments.to_frame().with_columns(cluster=3 - pl.col("cluster"))
    wave[7, "cluster"] = (wave[7, "cluster"] + 1) % 4
    wave[5:].reverse().write_csv(tmp_path / "wave.csv")
    found = cj.compare(segments, tmp_path / "wave.csv")
    assert found.moved["customer_id"].to_list() == ["C00008"] and found.n_rows == 595
    assert found.matches["b"].to_list() == [3, 2, 1, 0] and "C00008" not in str(found.to_dict())
    segments.write_labels(tmp_path / "labels.csv")
    assert run(["compare", tmp_path, tmp_path / "wave.csv", "-o", tmp_path / "out"]) == 0
    assert pl.read_csv(tmp_path / "out/moved.csv").equals(found.moved)
    with pytest.raises(cj.InputError, match="repeat"):
        cj.compare(segments, pl.concat([wave, wave]))


@pytest.fixture(scope="module")
def crowd():
    """One population, whose file has a column called segment already."""
    points = np.random.default_rng(0).normal(size=(400, 3))
    frame = pl.DataFrame(points).with_columns(key=np.arange(400), segment=pl.lit("old"))
    return frame, cj.cluster(frame, id="key")


def test_one_population_is_handed_over_as_its_segments(crowd, tmp_path):
    (frame, result), segments = crowd, crowd[1].segments
    assert (result.verdict, result.k) == ("none", 1) and segments.k > 1
    assert result.to_frame().columns == ["key", "cluster", "confidence", "segment"]
    assert result.to_frame()["segment"].to_list() == segments.labels.tolist()
    assert result.profile_table().equals(segments.profile_table())
    assert result.rules().to_sql() == segments.rules().to_sql()
    assert result.by_k().filter("chosen")["k"].item() == segments.k
    shown, text = result.to_dict()["segments"], str(result)
    assert shown["sizes"] == np.bincount(segments.labels).tolist()
    assert [segments.labels[x["example"]] for x in shown["clusters"]] == list(range(segments.k))
    assert all(name in text for name in segments.names) and "Cluster 0" not in text
    result.export(tmp_path / "rows.csv")
    result.export(tmp_path / "rows.xlsx")
    assert "Rules" in pl.read_excel(tmp_path / "rows.xlsx", sheet_id=0)
    for other in (segments.labels, tmp_path / "rows.csv"):
        assert cj.compare(result.to_frame()[:, 1:], other).table.shape == (
            segments.k,
            segments.k + 1,
        )
    result.save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    assert str(loaded) == text and (loaded.segments.predict(frame) == segments.labels).all()
    with pytest.raises(cj.InputError, match="segments"):
        result.rename({1: "keen"})


def test_the_commands_predict_and_name_segments(crowd, tmp_path):
    (frame, result), data = crowd, tmp_path / "rows.csv"
    frame.write_csv(data)
    result.save(tmp_path / "model.cj")
    assert run(["predict", tmp_path, data, "-o", tmp_path / "new.csv"]) == 0
    assert pl.read_csv(tmp_path / "new.csv").equals(result.to_frame())
    assert run(["edit", tmp_path, "--rename", "1=keen", "-o", tmp_path / "named"]) == 0
    named = pl.read_csv(tmp_path / "named/labels.csv")
    assert ((named["name"] == "keen").fill_null(False) == (result.segments.labels == 1)).all()


@pytest.mark.parametrize("spread", [0, 9])
def test_a_range_says_why_its_choice_won_in_the_figures_of_by_k(spread):
    points = np.random.default_rng(0).normal(spread * np.eye(4)[np.arange(300) % 4])
    result = cj.cluster(points, range(2, 10))
    table = result.by_k().filter(pl.col("k").is_between(2, 9))
    assert table["k"].to_list() == list(range(2, 10))
    (k, ours), (rival, theirs) = table.sort("agreement", descending=True)["k", "agreement"][
        :2
    ].rows()
    assert k == result.k and f"{k} are chosen" in result.reason and f"{ours:.2f}" in result.reason
    assert f"the best of the others is {rival}, with {theirs:.2f}" in result.reason


def test_a_refit_keeps_the_segments(crowd):
    frame, result = crowd[0], crowd[1].segments.rename({0: "first"}).at(1)
    wave = result.refit(frame[20:])
    assert wave.k == 1 and wave.segments.names[0] == "first"
    partners = cj.compare(result, wave).matches
    assert partners["a"].equals(partners["b"])
