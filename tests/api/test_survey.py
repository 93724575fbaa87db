import json

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from clusterjury.api.cluster import cluster
from clusterjury.api.survey import survey, survey_of
from clusterjury.cli.app import run
from clusterjury.runtime.errors import InputError
from tests.naive import survey as naive

ITEMS = [f"q{index}" for index in range(6)]
STEPS = {"covariates": "x", "outcomes": "y", "bootstrap": 0, "effort": "low"}


def made_up(n_rows, strength=0.8, n_classes=3):
    return naive.planted(np.random.default_rng(0), n_rows, strength, n_classes)


def figures(result, field="value"):
    names = ("profiles", "covariates", "outcomes")
    return np.concatenate([result.tables[name][field].to_numpy() for name in names])


def test_likelihood_and_errors_agree_with_numerical_derivatives():
    cells = made_up(500, n_classes=2).drop("x").to_numpy(writable=True)
    cells[np.random.default_rng(1).random(cells.shape) < 0.1] = np.nan
    result = survey(cells, 2, bootstrap=0)
    rows = result.tables["profiles"].filter(pl.col("level") != "0")
    rows = pl.concat([rows.filter(level=level) for level in ("1", "mean", "variance")])
    share = result.record.shares[0]
    point = np.r_[share.value, rows["value"]]

    def likelihood(parameters):
        return naive.log_likelihood(parameters, cells[:, :6], cells[:, 6])

    row = result.record.fits[1]
    assert row.log_likelihood == pytest.approx(likelihood(point), abs=1e-3)
    assert row.parameters == len(point)
    assert row.bic == pytest.approx(np.log(500) * len(point) - 2 * row.log_likelihood)
    assert row.adjusted_bic == pytest.approx(row.bic - np.log(500 * 24 / 502) * len(point))
    expected = naive.standard_errors(likelihood, point)
    np.testing.assert_allclose(np.r_[share.error, rows["error"]], expected, rtol=0.02)


def test_the_third_step_removes_the_bias_of_assigned_classes():
    frame = made_up(30_000)
    result = survey(frame, 3, **STEPS)
    means = result.tables["outcomes"]["value"].to_numpy()
    true = np.abs(means[:, None] - naive.MEANS).argmin(axis=1)
    np.testing.assert_allclose(means, naive.MEANS[true], atol=0.05)
    plain = np.bincount(result.labels, frame["y"]) / np.bincount(result.labels)
    assert np.abs(plain - naive.MEANS[true]).max() > 0.15
    effects = naive.SLOPES[true[1:]] - naive.SLOPES[true[0]]
    np.testing.assert_allclose(result.tables["covariates"]["value"], effects.ravel(), atol=0.08)


def test_third_step_errors_agree_with_the_bootstrap(monkeypatch):
    monkeypatch.setattr("clusterjury.models.survey.classes.RESAMPLES", 2)
    frame, random = made_up(1500, 0.85), np.random.default_rng(1)
    frame = frame.with_columns(y=pl.col("y") * 3)

    def estimates(rows, field):
        tables = survey(rows, 3, max_k=3, **STEPS).tables
        low, _, high = np.argsort(tables["outcomes"]["value"].to_numpy())
        return tables["outcomes"][field].to_numpy()[[low, high]]

    again = [estimates(frame[random.integers(1500, size=1500)], "value") for _ in range(60)]
    np.testing.assert_allclose(estimates(frame, "error"), np.std(again, axis=0), rtol=0.25)


def test_intervals_hold_on_small_surveys_whose_classes_overlap():
    """Large-sample intervals alone hold about 7 in 10 here."""
    held = []
    for draw in range(15):
        frame = naive.planted(np.random.default_rng(draw), 300, 0.75)
        tables = survey(frame, 3, max_k=3, n_jobs=1, **STEPS).tables
        chances = tables["profiles"].filter(level="1")["value"].to_numpy().reshape(6, 3).T
        true = naive.closest(naive.chances_of(0.75), chances)
        slopes = tables["covariates"].filter(column="x")
        truth = (naive.SLOPES[true, 1] - naive.SLOPES[true[0], 1])[1:]
        held += list((slopes["low"].to_numpy() <= truth) & (truth <= slopes["high"].to_numpy()))
    assert np.mean(held) >= 0.9


def test_bic_and_the_bootstrap_test_find_the_classes():
    result = survey(made_up(600, 0.9).select(ITEMS), bootstrap=19, effort="low", n_jobs=1)
    assert result.k == 3
    assert [row.p_value for row in result.record.fits[:3]] == [None, 0.05, 0.05]
    assert result.record.fits[3].p_value > 0.05
    again = survey(made_up(600, 0.9).select(ITEMS), bootstrap=19, effort="low", n_jobs=2)
    assert json.dumps(result.to_dict(), allow_nan=False) == json.dumps(again.to_dict())
    assert "unmerged" in str(result)


def test_frequencies_are_repeats_and_weights_have_no_scale():
    frame, repeats = made_up(400, 0.9), np.arange(400) % 3
    counted = survey(frame, 3, frequencies=repeats, **STEPS)
    repeated = survey(frame[np.repeat(np.arange(400), repeats)], 3, **STEPS)
    np.testing.assert_allclose(figures(counted, "high"), figures(repeated, "high"), atol=1e-6)
    weighted, scaled = (survey(frame, 3, weights=repeats * unit, **STEPS) for unit in (1, 0.01))
    assert weighted.record == scaled.record
    assert (figures(weighted, "error")[-7:] > figures(counted, "error")[-7:]).all()


def test_a_model_that_the_data_do_not_identify_has_no_intervals():
    result = survey(made_up(500).select("q0", "q1", "q5"), 3, bootstrap=0)
    assert result.tables["profiles"]["low"].is_null().all()
    assert any("do not identify" in note for note in result.notes)


def test_awkward_covariates_are_named():
    frame = made_up(600, 0.95).with_columns(
        twice=2 * pl.col("x"),
        gappy=pl.when(pl.int_range(600) > 9).then(pl.int_range(600) % 7 * 1.5),
        sure=pl.when(pl.sum_horizontal(ITEMS) == 6).then(pl.lit("a")).otherwise(pl.lit("b")),
    )
    result = survey(frame, 3, **STEPS | {"covariates": ["x", "twice", "gappy", "sure"]})
    notes = " ".join(result.notes)
    assert "10 rows" in notes
    assert "determine 'twice'" in notes
    assert result.tables["covariates"].filter(column="sure")["low"].is_null().all()


def test_the_command_writes_each_table(tmp_path, capsys):
    made_up(300, 0.9).with_row_index("class").write_csv(tmp_path / "in.csv")
    options = ["-k", 3, "--id", "class", "--covariates", "x", "--outcomes", "y", "--bootstrap", 0]
    assert run(["survey", tmp_path / "in.csv", *options, "--out", tmp_path]) == 0
    assert "three-step, BCH" in capsys.readouterr().out
    assert pl.read_csv(tmp_path / "fits.csv")["parameters"].to_list() == [6, 13, 20, 27]
    assert pl.read_csv(tmp_path / "labels.csv").shape == (300, 5)


def test_classes_are_numbered_as_the_clusters_are():
    result = cluster(made_up(600, 0.95), 3, covariates="x", describe="y")
    classes = survey_of(result.job, result.record.request, (result.labels + 1) % 3, compare=False)
    assert np.mean(classes.labels == (result.labels + 1) % 3) > 0.9
    assert len(result.survey(compare=False).record.outcomes) == 3


def test_equal_variances_save_parameters():
    frame = made_up(300).drop("x")
    free, equal = (survey(frame, 3, bootstrap=0, variances=v) for v in ("free", "equal"))
    assert free.record.fits[2].parameters - equal.record.fits[2].parameters == 2
    assert equal.tables["profiles"].filter(level="variance")["error"].round(9).n_unique() == 1
    with pytest.raises(InputError, match="variances"):
        survey(frame, variances="tied")


@pytest.mark.parametrize(
    "rows", [[[1, 2]], [[1, "a"], [2, "b"], [None, None]], [[0.5], [1.5], [7]]]
)
def test_tiny_tables_get_an_answer(rows):
    assert len(survey(rows, bootstrap=3).labels) == len(rows)


def test_a_survey_predicts_renames_saves_and_exports(tmp_path):
    frame = made_up(400, 0.9).with_row_index("who")
    fitted = survey(frame, 3, id="who", **STEPS).rename({0: "=keen"})
    fitted.save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    assert loaded.to_dict() == fitted.to_dict() and "=keen" in str(loaded)
    assert np.array_equal(loaded.predict(frame.select(ITEMS)), fitted.labels)
    np.testing.assert_allclose(loaded.predict_proba(frame), fitted.posterior)
    assert loaded.posterior is None and loaded.to_frame().columns == ["class", "confidence", "name"]
    loaded.export(tmp_path / "out.parquet", frame)
    exported = pl.read_parquet(tmp_path / "out.parquet")
    assert exported.select(fitted.to_frame().columns).equals(fitted.to_frame())
    fitted.export(tmp_path / "out.xlsx")
    sheets = pl.read_excel(tmp_path / "out.xlsx", sheet_id=0)
    assert {"Rows", "Profiles", "Choice of k", "Rules", "Model residuals"} < set(sheets)
    assert np.mean(fitted.rules().predict(frame) == fitted.labels) > 0.95


def test_the_commands_deploy_a_survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    naive.planted_ordinal(np.random.default_rng(0), 300).with_row_index("who").write_csv("in.csv")
    statuses = {
        "survey in.csv -k 2 --id who --ordinal --bootstrap 0 -o a": 0,
        "edit a in.csv --rename 1=keen -o b --export b.csv": 0,
        "predict b in.csv -o c": 0,
        "rules b in.csv": 0,
        "compare a c": 0,
        "edit a in.csv --merge 0,1": 2,
        "by-k a": 2,
    }
    assert {line: run(line.split()) for line in statuses} == statuses
    labels = pl.read_csv("c/labels.csv")
    assert labels.equals(pl.read_csv("b/labels.csv")) and "keen" in labels["name"]


def test_the_ordinal_model_agrees_with_numerical_derivatives():
    frame = naive.planted_ordinal(np.random.default_rng(0), 800)
    result, answers = survey(frame, 2, bootstrap=0, ordinal=True), frame.to_numpy() - 1
    logs = np.log(result.tables["profiles"]["value"].to_numpy()).reshape(5, 2, 4)
    logs -= logs[..., :1]
    share = result.record.shares[0]
    point = np.r_[share.value, logs[:, 1, 1] - logs[:, 0, 1], logs[:, 0, 1:].ravel()]

    def likelihood(x):
        chances = naive.tilted(np.c_[np.zeros(5), x[6:].reshape(5, 3)], np.c_[np.zeros(5), x[1:6]])
        return np.log(chances[np.arange(5), :, answers].prod(axis=1) @ [x[0], 1 - x[0]]).sum()

    row = result.record.fits[1]
    assert row.parameters == len(point) and row.log_likelihood == pytest.approx(likelihood(point))
    assert max(likelihood(point + x) for x in np.r_[np.eye(21), -np.eye(21)] / 50) < likelihood(
        point
    )
    assert share.error == pytest.approx(naive.standard_errors(likelihood, point)[0], rel=0.02)
    assert row.bic < survey(frame, 2, bootstrap=0).record.fits[1].bic
    with pytest.raises(InputError, match="ordered"):
        survey(made_up(100).select(ITEMS), 2, ordinal=True)


def test_bivariate_residuals_show_an_item_that_echoes_another():
    random = np.random.default_rng(0)
    answers = naive.planted_ordinal(random, 1000).to_numpy().astype(float)
    assert not any("go together" in x for x in survey(answers, 2, bootstrap=0).notes)
    answers[:, 1] = np.where(random.random(1000) < 0.3, answers[:, 0], answers[:, 1])
    answers[random.random(answers.shape) < 0.1] = np.nan
    result, codes = survey(answers, 2, bootstrap=0), np.nan_to_num(answers).astype(int).T - 1
    assert result.tables["residuals"].row(0)[:2] == ("x0", "x1")
    assert any("'x0' with 'x1'" in note for note in result.notes)
    for first, second, value, freedom in result.tables["residuals"].iter_rows():
        expected = naive.bivariate_residual(
            *codes[[int(first[1]), int(second[1])]], result.posterior
        )
        assert (value, freedom) == (pytest.approx(expected, 1e-3), 9)


def test_an_effective_size_is_called_so():
    frame, weights = made_up(300).select(ITEMS), 1 + 4 * (np.arange(300) % 2)
    weighted, counted = (
        survey(frame, 2, bootstrap=0, **{x: weights}) for x in ("weights", "frequencies")
    )
    said = "n = 208 (the effective size of 300 weighted rows)"
    assert said in str(weighted) and said in weighted._repr_html_()
    assert "n = 900\n" in str(counted)
