"""The bulk paths give what one column at a time would."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterjury.data import blocks
from clusterjury.data.cells import spellings
from clusterjury.data.columns import inference
from clusterjury.data.loading import encode, load_table
from clusterjury.data.roles import Roles
from clusterjury.data.schema import Column
from clusterjury.data.sources import open_source
from clusterjury.data.table import MISSING


def assorted(rng, n_rows):
    columns = [
        rng.normal(size=n_rows),
        rng.normal(size=n_rows).round(1),
        rng.poisson(4, n_rows) * 0.37 + 5,
        rng.integers(2, size=n_rows) * -1.0,
        rng.integers(1, 8, n_rows) / 3,
        rng.integers(500, size=n_rows),
        np.arange(n_rows),
        np.full(n_rows, 2.5),
        np.where(np.arange(n_rows) < 70, 1, rng.normal(size=n_rows)),
    ]
    matrix = np.column_stack(columns)
    return np.where(rng.random(matrix.shape) < rng.choice([0, 0.2]), np.nan, matrix)


@given(seed=st.integers(0, 2**16), order=st.sampled_from("CF"))
def test_tallies(seed, order):
    rng = np.random.default_rng(seed)
    matrix = np.asarray(assorted(rng, rng.integers(5, 700)), order=order)
    frequencies, positions = rng.integers(3, size=len(matrix)) * 1.0, rng.permutation(9)[:6]
    found = blocks.tallies(open_source(matrix), [f"x{at}" for at in positions], frequencies)
    for column, tally in zip(matrix.T[positions], found, strict=True):
        seen = ~np.isnan(column) & (frequencies > 0)
        values = np.unique(column[seen])
        assert (tally is None) == (not 0 < len(values) <= blocks.MOST_TALLIED)
        if tally:
            assert tally.values.tolist() == values.tolist() and tally.first == column[seen][0]
            assert tally.frequencies.tolist() == [frequencies[column == x].sum() for x in values]


@given(seed=st.integers(0, 2**16))
def test_nearest_levels(seed):
    rng = np.random.default_rng(seed)
    scales = [rng.normal(size=size) for size in rng.integers(1, 40, 3)]
    columns = [Column("", "ordered", tuple(map(str, x)), tuple(x)) for x in scales]
    matrix = assorted(rng, 300)[:, :3]
    codes = blocks.level_finder(columns)(matrix.T)
    for column, scale, found in zip(matrix.T, scales, codes, strict=True):
        nearest = np.abs(column[:, None] - scale).argmin(axis=1)
        assert found.tolist() == np.where(np.isnan(column), MISSING, nearest).tolist()


@pytest.mark.parametrize("n_rows", [12, 90, 900])
def test_every_layout_gets_the_types_of_the_slow_path(n_rows, monkeypatch, tmp_path):
    matrix = assorted(np.random.default_rng(n_rows), n_rows)
    frame = pl.DataFrame(matrix, [f"x{at}" for at in range(9)]).fill_nan(None)
    frame.write_csv(tmp_path / "gaps.csv", null_value="NA")
    layouts = [matrix, np.asfortranarray(matrix), matrix.repeat(2, 0)[::2], frame.to_pandas()]
    layouts += [frame, tmp_path / "gaps.csv"]
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(blocks, "_FEWEST_ROWS", 50)
    tables = [load_table(open_source(data), Roles()).table for data in layouts]
    monkeypatch.setattr(inference, "_measured", lambda *_: set())
    monkeypatch.setattr(inference, "tallies", lambda _, names, __: [None] * len(names))
    slow = load_table(open_source(matrix), Roles()).table
    for table in [*tables, *(encode(slow.schema, data) for data in layouts)]:
        assert list(map(vars, table.schema.columns)) == list(map(vars, slow.schema.columns))
        assert np.array_equal(table.codes, slow.codes)
        assert np.array_equal(table.numbers, slow.numbers, equal_nan=True)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["unused", "a", "", "b"])])
def test_a_long_factor_is_spelled_as_its_text_is(dtype):
    texts = pl.Series(["b", None, "a", "", "b"] * 500)
    distinct, places = spellings(texts.cast(dtype))
    assert distinct.to_list() == ["b", "", "a"]
    assert places.tolist() == [0, 1, 2, 1, 0] * 500
