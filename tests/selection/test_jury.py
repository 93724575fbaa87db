"""What a result says of the jury, and the harmless changes that must keep its answer."""

from importlib.resources import files

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from benchmarks import drawn_shapes
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.report.wording import close_call
from tests.tables import mixed
from training.cases import example_of
from training.tables import FAMILIES, draw_table


def groups(seed, rows=300):
    """Two to four plain groups in three or four columns."""
    rng = np.random.default_rng(seed)
    truth, width = np.arange(rows) % rng.integers(2, 5), rng.integers(3, 5)
    corners = np.array([[0, 0, 0, 0], [7, 7, 3, 7], [12, 0, 9, 3], [3, 12, 12, 10]])[:, :width]
    return pl.DataFrame(corners[truth] + rng.normal(size=(rows, width))), truth, rng


def rounded(frame, values):
    return frame.select(((c - c.min()) / (c.max() - c.min()) * (values - 1)).round() for c in frame)


CHANGES = {
    "a category that agrees": lambda f, truth, rng: f.with_columns(
        plan=np.array(list("pqrs"))[truth]
    ),
    "a flag": lambda f, truth, rng: f.with_columns(flag=rng.integers(2, size=len(f))),
    "12 values": lambda f, truth, rng: rounded(f, 12),
    "13 values": lambda f, truth, rng: rounded(f, 13),
    "noise": lambda f, truth, rng: f.with_columns(**{n: rng.normal(size=len(f)) for n in "abc"}),
    "postcodes": lambda f, truth, rng: f.with_columns(
        area=rng.choice([1000, 4100, 9000], len(f)) + rng.integers(30, size=len(f))
    ),
    "zeros": lambda f, truth, rng: f.with_columns(
        spend=rng.lognormal(size=len(f)) * (rng.random(len(f)) < 0.4)
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("seed", range(4))
def test_a_harmless_change_keeps_the_groups(change, seed):
    frame, truth, rng = groups(seed)
    assert adjusted_rand(truth, cj.cluster(CHANGES[change](frame, truth, rng)).labels) > 0.97


@pytest.mark.parametrize("index", range(6))
def test_spellings_row_order_and_a_weight_of_one_change_nothing(index):
    frame, rng = draw_table(index, seed=1).frame[:300, :12], np.random.default_rng(index)
    flag, order = rng.integers(2, size=len(frame)), rng.permutation(len(frame))
    first = cj.cluster(frame.with_columns(flag=flag))
    spelled = frame.with_columns(flag=np.array(["no", "yes"])[flag])
    other = cj.cluster(spelled[order], column_weights={"flag": 1})
    assert np.array_equal(first.labels[order], other.labels)
    assert first.chance_of_clusters == pytest.approx(other.chance_of_clusters, abs=0.01)
    assert first.stability == pytest.approx(other.stability, abs=0.02, nan_ok=True)


def test_row_order_changes_nothing_where_the_jury_sees_a_sample(rng):
    points, order = rng.normal(size=(7000, 5)).round(1), rng.permutation(7000)
    assert np.array_equal(cj.cluster(points, 4).labels[order], cj.cluster(points[order], 4).labels)


def test_candidates_show_every_family_and_their_support_sums_to_one():
    result = cj.cluster(drawn_shapes.moons(np.random.default_rng(0), 500)[0])
    voters = [each for each in result.candidates if each.scores]
    assert {"kmeans", "full mixture", "spectral", "density"} <= {each.method for each in voters}
    assert sum(each.scores["support"] for each in voters) == pytest.approx(1, abs=1e-3)
    share = sum(each.scores["support"] for each in voters if each.k == result.k == 2)
    assert f"k = 2 has {'over 99%' if share > 0.99 else f'{share:.0%}'}" in result.reason
    assert result.chance_of_clusters > 0.9
    assert result.segments is result
    assert max(result.levels) >= 2 * result.k + 2


def test_none_offers_segments_that_survive_a_reload(rng, tmp_path):
    points = rng.normal(size=(400, 4))
    result = cj.cluster(points)
    assert (result.k, result.alternatives) == (1, ())
    assert result.chance_of_clusters < 0.5
    assert 3 <= result.segments.k <= 7
    assert np.array_equal(result.segments.labels, cj.cluster(points, result.segments.k).labels)
    result.save(tmp_path / "model.cj")
    loaded = cj.load(tmp_path / "model.cj")
    assert (loaded.levels, loaded.chance_of_clusters) == (result.levels, result.chance_of_clusters)
    assert np.array_equal(loaded.segments.predict(points), result.segments.labels)


def test_a_grouping_that_one_column_shows_is_an_alternative(tmp_path):
    frame, truth, rng = groups(1, 600)
    other = rng.integers(2, size=600)
    frame = frame.with_columns(lone=9 * other + rng.normal(size=600))
    result = cj.cluster(frame)
    assert adjusted_rand(truth, result.labels) > 0.97
    result.save(tmp_path / "model.cj")
    for each in (result, cj.load(tmp_path / "model.cj")):
        assert max(adjusted_rand(other, x.predict(frame)) for x in each.alternatives) > 0.97


def test_a_level_is_what_asking_for_its_k_gives():
    frame = mixed()[0]
    result = cj.cluster(frame)
    for k in (2, result.levels[-1], 17):
        assert np.array_equal(result.at(k).labels, cj.cluster(frame, k).labels)


def test_a_close_call_is_named():
    assert [bool(close_call(each)) for each in (None, 0.05, 0.4, 0.6, 0.95)] == [0, 0, 1, 1, 0]


def test_every_family_of_generated_tables_can_be_scored_and_the_judge_is_small():
    drawn = {each.family: each for each in map(draw_table, range(120)) if each.frame.height < 900}
    assert len(drawn) >= len(FAMILIES) - 1
    for each in drawn.values():
        example = example_of(*each)
        assert np.isfinite([*example.case.scores.values(), example.quality]).all()
    assert len(files("clusterjury.selection").joinpath("judge.npz").read_bytes()) < 1e6
