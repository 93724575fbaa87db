from dataclasses import asdict

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from clusterjury.data.loading import encode, load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.data.table import Table

seeds = st.integers(0, 10_000)


def made_up(seed):
    random = np.random.default_rng(seed)
    n = random.integers(3, 150)
    columns = {
        "word": random.choice(["a", "b", "B", "c", ""], n),
        "code": [f"k{i}" for i in random.integers(0, n, n)],
        "scale": random.integers(1, random.integers(3, 16), n),
        "count": random.geometric(0.2, n),
        "size": np.where(random.random(n) < 0.1, np.nan, random.normal(size=n).round(2)),
    }
    return pl.DataFrame(columns), random


def load(data, **options):
    return load_table(open_source(data), Roles.of(**options)).table


def assert_same(first, second):
    assert asdict(first.schema) == asdict(second.schema)
    np.testing.assert_array_equal(first.codes, second.codes)
    np.testing.assert_array_equal(first.numbers, second.numbers)
    np.testing.assert_array_equal(first.weights, second.weights)


@given(seeds)
def test_a_frequency_equals_repeated_rows(seed):
    frame, random = made_up(seed)
    repeats = np.r_[1, 2, random.integers(0, 4, len(frame) - 2)]
    counted = load(frame, frequencies=repeats).take(np.flatnonzero(repeats))
    repeated = load(frame[np.repeat(np.arange(len(frame)), repeats)])
    assert_same(counted.distinct()[0], repeated.distinct()[0])


@given(seeds, st.sampled_from([1e-6, 0.3, 7.0, 1e9]))
def test_sampling_weights_sum_to_the_effective_size_at_any_scale(seed, scale):
    frame, random = made_up(seed)
    weights = random.gamma(2, size=len(frame))
    table = load(frame, weights=weights)
    assert_same(table, load(frame, weights=weights * scale))
    assert np.isclose(table.weights.sum(), weights.sum() ** 2 / (weights**2).sum())


@given(seeds)
def test_new_rows_are_encoded_as_at_the_fit_in_any_batch(seed):
    frame, _ = made_up(seed)
    table = load(frame)
    assert_same(table, encode(table.schema, frame.to_pandas()))
    assert_same(table, encode(table.schema, frame.cast(pl.String)))
    for row in range(3):
        assert_same(table.take(slice(row, row + 1)), encode(table.schema, frame[row]))


@given(seeds)
def test_distinct_rows_agree_with_a_dictionary(seed):
    odd_nan = np.array([0xFFF8000000000123], np.uint64).view(float)[0]
    numbers = np.random.default_rng(seed).choice([0.0, -0.0, np.nan, odd_nan, 1, -1], (200, 3))
    before, places = numbers.tobytes(), {}
    keys = [tuple(None if np.isnan(x) else x for x in row) for row in numbers]
    expected = [places.setdefault(key, len(places)) for key in keys]
    table = Table.of_numbers(numbers)
    merged, place = table.distinct()
    assert place.tolist() == expected
    assert merged.weights.tolist() == np.bincount(expected).tolist()
    assert table.usable.tolist() == [key != (None,) * 3 for key in keys]
    assert numbers.tobytes() == before
