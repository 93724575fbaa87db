import json

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from clusterjury.criteria.partitions import adjusted_rand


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
