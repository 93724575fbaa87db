"""What must not change a result, over generated tables."""

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import clusterjury as cj
from tests.invariants.samples import TABLES

EXAMPLES = 6

pytestmark = [
    pytest.mark.parametrize("kind", TABLES),
    pytest.mark.filterwarnings("ignore::clusterjury.DriftWarning"),
]


def generated(test):
    return settings(max_examples=EXAMPLES)(given(seed=st.integers(0, 2**16))(test))


def draw(kind, seed):
    """(frame, generator): up to four groups, from faint to plain, sometimes with gaps."""
    rng = np.random.default_rng([seed, TABLES.index(kind)])
    rows, k, strength = rng.integers(40, 160), rng.integers(1, 5), rng.uniform(0.5, 1)
    classes, columns = rng.integers(k, size=rows), {}
    for index in range(0 if kind == "categorical" else rng.integers(2, 5)):
        columns[f"x{index}"] = rng.normal(0, 5 * strength, k)[classes] + rng.normal(size=rows)
    for index in range(0 if kind == "numeric" else rng.integers(3, 7)):
        answers = np.array(list("pqrs"))[: rng.integers(2, 5)]
        own, stray = rng.choice(answers, k)[classes], rng.choice(answers, rows)
        columns[f"q{index}"] = np.where(rng.random(rows) < 0.9 * strength, own, stray)
    gaps = rng.choice([0, 0.05])
    kept = (pl.when(pl.Series(rng.random(rows) >= gaps)).then(name) for name in columns)
    return pl.DataFrame(columns).select(kept), rng


def cluster(frame, **options):
    return cj.cluster(frame, **{"n_jobs": 1, **options})


def assert_same(first, second, rows=slice(None)):
    assert (first.k, first.verdict) == (second.k, second.verdict)
    assert np.array_equal(first.labels[rows], second.labels)


@generated
def test_the_number_of_workers(kind, seed):
    frame, _ = draw(kind, seed)
    one, three = cluster(frame), cluster(frame, n_jobs=3)
    assert one.to_dict() == three.to_dict()
    assert np.array_equal(one.confidence, three.confidence)


@generated
@example(seed=6)
@example(seed=13)
def test_the_order_of_columns(kind, seed):
    frame, rng = draw(kind, seed)
    assert_same(cluster(frame), cluster(frame.select(rng.permutation(frame.columns).tolist())))


@generated
def test_units_and_the_names_of_categories(kind, seed):
    frame, rng = draw(kind, seed)
    changed = frame.select(
        column.replace(list("pqrs"), rng.permutation(["north", "east", "south", "west"]).tolist())
        if column.dtype == pl.String
        else (column + rng.normal(0, 100)) * 10 ** rng.uniform(-6, 6)
        for column in frame
    )
    assert_same(cluster(frame, scale="columns"), cluster(changed, scale="columns"))


@generated
def test_the_scale_of_sampling_weights(kind, seed):
    frame, rng = draw(kind, seed)
    weights, factor = rng.uniform(0.3, 3, len(frame)), 10 ** rng.uniform(-12, 12)
    assert_same(cluster(frame, weights=weights), cluster(frame, weights=weights * factor))


@generated
def test_a_frequency_equals_repeated_rows(kind, seed):
    frame, rng = draw(kind, seed)
    frequencies = rng.integers(4, size=len(frame))
    rows = np.repeat(np.arange(len(frame)), frequencies)
    counted, repeated = cluster(frame, frequencies=frequencies), cluster(frame[rows])
    assert_same(counted, repeated, rows)
    assert counted.code_length == pytest.approx(repeated.code_length)


@generated
def test_idle_columns_and_empty_rows(kind, seed):
    frame, _ = draw(kind, seed)
    padded = frame.with_columns(constant=7, blank=pl.lit(None, pl.Float64)).vstack(
        frame.clear(1).with_columns(constant=7, blank=pl.lit(None, pl.Float64))
    )
    result = cluster(padded)
    assert_same(result, cluster(frame), slice(-1))
    assert result.labels[-1] == -1


@generated
def test_a_label_depends_on_its_row_alone(kind, seed, tmp_path_factory):
    frame, rng = draw(kind, seed)
    frame = pl.concat([frame, frame[:9]]).to_pandas()
    untouched, path = frame.copy(deep=True), tmp_path_factory.mktemp("saved") / "model.cj"
    result = cluster(frame, k=3)
    result.save(path)
    loaded, some = cj.load(path), rng.choice(len(frame), 4)
    assert np.array_equal(result.labels[:9], result.labels[-9:])
    assert np.array_equal(loaded.predict(frame), result.labels)
    assert [loaded.predict(frame.iloc[[row]])[0] for row in some] == result.labels[some].tolist()
    assert frame.equals(untouched)
