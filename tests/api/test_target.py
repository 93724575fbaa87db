import json
import re

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.selection.targets import held_out_halves


def cubes(rows=600, seed=0):
    """Colour is measured, shape is named, and neither says anything about the other."""
    rng = np.random.default_rng(seed)
    colour, shape = rng.integers(3, size=(2, rows))
    slip = rng.random(rows) < 0.1
    frame = pl.DataFrame(np.eye(3)[colour] + rng.normal(0, 0.1, (rows, 3)), ["r", "g", "b"])
    return (
        colour,
        shape,
        frame.with_columns(
            shape=np.array(["flat", "tall", "square"])[shape],
            batch=np.char.add("b", rng.integers(40, size=rows).astype(str)),
            warmth=10.0 * colour + rng.normal(size=rows),
            box=np.array(["A", "B", "C"])[np.where(slip, rng.integers(3, size=rows), shape)],
            coin=rng.choice(["heads", "tails"], rows),
        ),
    )


FEATURES = ["r", "g", "b", "shape", "batch"]


def test_the_same_cubes_cluster_by_colour_or_by_shape(tmp_path):
    colour, shape, frame = cubes()
    warm = cj.cluster(frame, columns=FEATURES, target="warmth")
    boxed = cj.cluster(frame, columns=FEATURES, target="box")
    assert adjusted_rand(warm.labels, colour) == adjusted_rand(boxed.labels, shape) == 1
    assert 0.8 < warm.bound < 3 < warm.guarantee.baseline
    assert 0.1 * 2 / 3 < boxed.bound < 0.2
    assert boxed.column_bounds[0].name == "shape" and boxed.column_bounds[1].bound > 2 / 3
    assert boxed.stability.min() > 0.95

    boxed.save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    assert np.array_equal(loaded.predict(frame.select(FEATURES)), boxed.labels)
    assert json.dumps(loaded.to_dict(), allow_nan=False) == json.dumps(boxed.to_dict())


def test_a_target_that_nothing_predicts_gets_one_cluster():
    result = cj.cluster(cubes()[2], columns=FEATURES, target="coin")
    assert (result.k, result.verdict) == (1, "none") and result.bound > 0.5


def test_k_and_gaps_in_the_target_are_honoured():
    frame = cubes()[2].with_columns(pl.when(pl.col("coin") == "heads").then("warmth"))
    result = cj.cluster(frame, 2, columns=FEATURES, target="warmth")
    assert result.k == 2 and result.labels.min() == 0
    assert result.at(3).bound < result.bound


def test_sampling_weights_get_no_bound():
    result = cj.cluster(cubes()[2], columns=FEATURES, target="box", weights=1 + np.arange(600) % 3)
    assert result.k == 3 and result.bound is None and result.column_bounds == ()
    assert any("sampling weights" in note for note in result.notes)


def test_a_frequency_of_two_is_a_repeated_row():
    frame, options = cubes(200)[2], {"columns": FEATURES, "target": "box"}
    counted = cj.cluster(frame, frequencies=np.full(200, 2), **options)
    assert counted.bound == cj.cluster(pl.concat([frame, frame]), **options).bound


def test_two_targets_are_refused():
    with pytest.raises(ValueError, match="give one column"):
        cj.cluster(cubes(50)[2], target=["box", "coin"])


def claims(rng, rows):
    group = rng.integers(2, size=rows)
    paid = (rng.random(rows) < 0.02 + 0.04 * group) * rng.lognormal(7, 1.5, rows)
    return pl.DataFrame({"age": rng.normal(30 + 20 * group, 3), "claim": paid})


def test_a_skewed_target_gets_a_bound_on_most_of_its_error_and_the_cap_is_named(tmp_path):
    rng = np.random.default_rng(0)
    frame, errors = claims(rng, 20_000), claims(rng, 500_000)["claim"].to_numpy()
    result = cj.cluster(frame, target="claim")  # Each cluster's best guess is 0.
    cap = float(re.search(r"capped at (\S+)\)", str(result.guarantee))[1])
    assert 0.8 * errors.mean() < np.minimum(errors, cap).mean() < result.bound < 3 * errors.mean()
    assert result.candidates[0].scores["target error"] == pytest.approx(errors.mean(), rel=0.3)
    (column,) = result.column_bounds
    assert "capped at" in column.measure == result.to_dict()["column_bounds"][0]["measure"]
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert column.measure in page and f"capped at {cap:g}" in page
    assert result.guarantee.measure in str(result)


def test_a_bound_names_its_unit_and_the_rows_that_it_leaves_out():
    day = (18_000 + 10 * pl.col("warmth")).cast(pl.Int32).cast(pl.Date)
    frame = cubes()[2].with_columns(day=pl.when(pl.col("coin") == "heads").then(day))
    guarantee = cj.cluster(frame, columns=FEATURES, target="day").guarantee
    assert "in days" in guarantee.measure and "rows that have a target" in guarantee.assumptions


def campaign(rng, rows):
    keen = rng.random(rows) < 0.2
    answer = np.where(rng.random(rows) < np.where(keen, 0.4, 0.04), "bought", "passed")
    return pl.DataFrame({"spend": rng.normal(8.0 * keen), "answer": answer})


def test_a_rare_outcome_gets_a_balanced_bound_and_held_out_gains(tmp_path):
    rng = np.random.default_rng(0)
    frame, fresh = campaign(rng, 4000), campaign(rng, 100_000)
    result = cj.cluster(frame, target="answer")
    keen, bought = result.predict(fresh) == 1, (fresh["answer"] == "bought").to_numpy()
    error = (np.mean(~keen[bought]) + np.mean(keen[~bought])) / 2
    assert error < result.bound < 0.35 and result.guarantee.baseline == 0.5
    assert "balanced" in result.guarantee.measure and "not prove" not in str(result)

    rows, _, test, _ = held_out_halves(result.job.data, result.job.target, 0)
    held = frame.with_columns(cluster=result.labels)[rows[test > 0]]
    top, hits = held.filter(cluster=1), held.filter(answer="bought")
    rate = (top["answer"] == "bought").mean()
    lift, reach = rate / (len(hits) / 2000), len(hits.filter(cluster=1)) / len(hits)
    expected = ("bought", 1, result.names[1], len(top), rate, lift, len(top) / 2000, reach)
    assert result.gains().row(0) == pytest.approx(expected)
    result.save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    assert f"{rate:.0%}  {lift:.2f}" in str(loaded) and f"{lift:.2f}" in loaded._repr_html_()
    with pytest.raises(ValueError, match="edited"):
        result.split(0).gains()


def test_gains_give_a_mean_for_a_number_and_a_rate_for_each_of_several_answers():
    frame = cubes()[2]
    warm = cj.cluster(frame, columns=FEATURES, target="warmth").gains()
    assert warm["value"].to_list() == pytest.approx([20, 10, 0], abs=0.3)
    assert warm["lift"].is_null().all()  # Some values are negative.
    boxed = cj.cluster(frame, columns=FEATURES, target="box").gains()
    assert boxed.group_by("cluster").agg(pl.sum("value"))["value"].to_list() == pytest.approx(
        [1] * 3
    )
