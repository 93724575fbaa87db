import itertools

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from benchmarks import structureless
from clusterjury.criteria.partitions import adjusted_rand
from tests.tables import answers, mixed


def planted(k=3, rows=600, seed=0, **options):
    rng = np.random.default_rng(seed)
    classes = rng.integers(k, size=rows)
    return answers(rng, classes, **options), classes, rng


def test_mixed_table_with_gaps():
    frame, classes = mixed(gaps=0.1)
    result = cj.cluster(frame)
    assert (result.k, result.verdict) == (3, "separated")
    assert adjusted_rand(result.labels, classes) > 0.95
    assert np.array_equal(result.predict(frame), result.labels)
    assert sum(candidate.chosen for candidate in result.candidates) == 1


def test_a_factorial_design_has_no_clusters():
    design = pl.DataFrame(list(itertools.product("pqrs", repeat=4)), orient="row")
    result = cj.cluster(design)
    assert (result.k, result.verdict) == (1, "none")
    forced = cj.cluster(design, 4)
    assert (forced.verdict, len(set(forced.labels))) == ("none", 4)


@pytest.mark.parametrize("kind", structureless.CODED)
def test_one_population_is_none_and_still_offers_segments(kind):
    result = cj.cluster(kind(np.random.default_rng(0), 600, 10))
    assert (result.k, result.verdict) == (1, "none")
    assert len(set(result.at(3).labels)) == 3


def test_the_range_widens_by_itself():
    frame, classes, _ = planted(15, 1500, columns=16, levels=8)
    assert adjusted_rand(cj.cluster(frame).labels, classes) > 0.98
    limited = cj.cluster(frame, max_k=12)
    assert max(limited.levels) <= 12
    assert "the options allow" in limited.reason


@pytest.mark.parametrize("agreement", [1.0, 0.9])
def test_copies_of_a_column_make_no_clusters(agreement):
    frame, classes, rng = planted(2, 1500, noise=0.4)
    first = rng.choice(list("abc"), 1500)
    second = np.where(rng.random(1500) < agreement, first, rng.choice(list("abc"), 1500))
    result = cj.cluster(frame.with_columns(first=first, second=second))
    assert result.k == 2
    assert adjusted_rand(result.labels, classes) > 0.85


def test_irrelevant_and_skewed_columns_neither_drown_nor_add():
    frame, classes, rng = planted(columns=5, noise=0.3)
    noise = {f"n{j}": rng.choice(list("abc"), 600) for j in range(60)}
    noise |= {
        "income": rng.lognormal(0, 1.5, 600),
        "gain": rng.exponential(size=600) * (rng.random(600) < 0.3),
    }
    result = cj.cluster(frame.with_columns(**noise))
    assert result.k == 3
    assert adjusted_rand(result.labels, classes) > 0.8
    assert set(list(result.relevance)[:5]) == set(frame.columns)
    assert result.relevance["n0"] == 0


def test_groups_that_each_hold_a_scale_stay_whole():
    rng = np.random.default_rng(0)
    frame, classes, _ = planted(2, 1500, columns=6, noise=0.1)
    result = cj.cluster(frame.hstack(structureless.likert(rng, 1500, 5).rename(str.upper)))
    assert result.k == 2 < max(result.levels)
    assert adjusted_rand(result.labels, classes) > 0.95


def test_k_as_a_number_or_a_range():
    frame = planted(4)[0]
    assert [cj.cluster(frame, k).k for k in (2, 13, range(2, 9), (5, 6))] == [2, 13, 4, 5]


def test_k_is_capped_at_the_distinct_rows():
    rows = list(itertools.product("pqr", repeat=2))
    result = cj.cluster(pl.DataFrame((rows * 2)[:17], orient="row"), 10)
    assert (result.k, len(set(result.labels))) == (9, 9)
    assert any("capped" in note for note in result.notes)


@pytest.mark.parametrize("k", [None, 3])
def test_min_size(k):
    rng = np.random.default_rng(0)
    frame = answers(rng, np.repeat([0, 1, 2], [300, 200, 25]), noise=0.3)
    assert cj.cluster(frame).k == 3
    result = cj.cluster(frame, k, min_size=60)
    assert result.k == (k or 2)
    assert all(np.bincount(result.at(size).labels).min() >= 60 for size in result.levels)


def test_column_weights_choose_between_two_groupings():
    colour, colours, _ = planted(2, seed=1, columns=5)
    shape, shapes, _ = planted(2, seed=2, columns=5)
    frame = colour.hstack(shape.rename(str.upper))
    for names, classes in ((colour.columns, colours), (map(str.upper, shape.columns), shapes)):
        result = cj.cluster(frame, 2, column_weights=dict.fromkeys(names, 5))
        assert adjusted_rand(result.labels, classes) > 0.9
    with pytest.raises(ValueError, match="column_weights names"):
        cj.cluster(frame, column_weights={"nothing": 1})


def test_a_large_table_keeps_its_small_cluster():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 60_000, p=[0.6, 0.398, 0.002])
    result = cj.cluster(answers(rng, classes, 16, 0.5))
    assert result.k == 3
    assert adjusted_rand(result.labels, classes) > 0.97


def test_method_nml():
    frame, classes, _ = planted()
    result = cj.cluster(frame, method="nml")
    assert adjusted_rand(result.labels, classes) > 0.95
    assert {candidate.method for candidate in result.candidates} == {"nml"}


def test_units_weights_and_workers_change_nothing():
    frame = mixed(rows=200)[0]
    rng = np.random.default_rng(0)
    plain, weights, repeats = (
        cj.cluster(frame, n_jobs=1),
        rng.uniform(1, 3, 200),
        rng.integers(1, 4, 200),
    )
    assert np.array_equal(cj.cluster(frame, n_jobs=2).confidence, plain.confidence)
    rescaled = cj.cluster(frame.with_columns(pl.col("x") * 1000 + 273))
    assert np.array_equal(rescaled.labels, plain.labels)
    assert rescaled.code_length == pytest.approx(plain.code_length)
    light, heavy = (cj.cluster(frame, weights=weights * scale) for scale in (1, 1000))
    assert light.confidence == pytest.approx(heavy.confidence, abs=1e-5)
    counted, repeated = (
        cj.cluster(frame, frequencies=repeats),
        cj.cluster(frame[np.repeat(range(200), repeats)]),
    )
    assert np.array_equal(np.repeat(counted.confidence, repeats), repeated.confidence)


def test_two_clean_patterns_on_few_rows_stay_apart():
    rng = np.random.default_rng(0)
    classes = np.repeat(np.arange(3), 12)
    marks = np.repeat(np.eye(3), [12, 3, 3], axis=1)[classes]
    cells = np.hstack([marks, rng.random((36, 10)) < 0.5])
    assert adjusted_rand(cj.cluster(np.where(cells, "yes", "no")).labels, classes) == 1


@pytest.mark.parametrize("wild", [1e3, -1e99])
def test_one_wild_value_makes_no_cluster_and_hides_none(wild):
    frame, classes = mixed()
    result = cj.cluster(frame.with_columns(frame["x"].clone().scatter(7, wild)))
    assert result.k == 3
    assert adjusted_rand(result.labels, classes) > 0.97
    assert result.outlyingness.argmax() == 7


@pytest.mark.parametrize("k", [14, 24])
def test_many_classes_of_uneven_size_all_lead(k):
    rng = np.random.default_rng(0)
    classes = rng.choice(k, 2000, p=rng.dirichlet(np.full(k, 3.0)))
    patterns = rng.integers(4, size=(k, 20))[classes]
    cells = np.where(rng.random(patterns.shape) < 0.7, patterns, rng.integers(4, size=(2000, 20)))
    result = cj.cluster(np.array(list("wxyz"))[cells])
    assert k - 2 <= result.k <= k
    assert adjusted_rand(result.labels, classes) > 0.95


def test_answers_on_a_skewed_trait_are_one_population():
    rng = np.random.default_rng(0)
    answers = structureless.likert(rng, 4000, 8, rng.exponential(size=(4000, 1)) - 1)
    assert cj.cluster(answers).verdict == "none"


def test_groups_with_one_scale_running_through_them_all_are_not_cut_along_it():
    rng = np.random.default_rng(5)
    classes, trait = rng.integers(4, size=1500), rng.normal(size=(1500, 1))
    latent = 1.3 * rng.normal(size=(4, 14))[classes] + 0.7 * (trait + rng.normal(size=(1500, 14)))
    result = cj.cluster(np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]) + 1)
    assert result.k == 4 < result.levels[-1]
    assert adjusted_rand(result.labels, classes) > 0.95


@pytest.mark.parametrize("shape", ["overdispersed", "heavy-tailed"])
def test_the_shape_of_a_groups_numbers_neither_splits_nor_joins_groups(shape):
    rng = np.random.default_rng(4)
    classes = rng.integers(4, size=6000)
    centres = rng.normal(size=(4, 7))[classes]
    if shape == "overdispersed":
        numbers = rng.poisson(np.exp(1.5 + centres) * rng.gamma(3, 1 / 3, centres.shape))
    else:
        numbers = 2.5 * centres + rng.standard_t(3, centres.shape)
    result = cj.cluster(answers(rng, classes, 4, 0.6).hstack(pl.DataFrame(numbers)))
    assert result.k == 4
    assert adjusted_rand(result.labels, classes) > 0.8


@pytest.mark.parametrize("matters", [True, False])
def test_a_category_of_many_levels_is_left_out_only_if_it_bears_on_nothing(matters):
    rng = np.random.default_rng(0)
    shops = rng.integers(80, size=3000)
    centres = 4.0 * ((shops if matters else rng.permutation(shops)) % 3)
    columns = {"shop": np.char.add("shop ", shops.astype(str)), "x": rng.normal(centres)}
    summary = cj.cluster(pl.DataFrame(columns | {"y": rng.normal(-centres)})).to_dict()
    notes = [*summary["notes"], *summary["set_aside"].values()]
    assert any("related to no other column" in note for note in notes) != matters
