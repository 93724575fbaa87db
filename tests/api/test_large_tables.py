"""The shortcuts that large tables take give the answers of the plain paths."""

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from clusterjury.data.cells import spellings
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.models.mixture import code_length, em
from clusterjury.runtime.rescaling import FUSED_CELLS, rescaled


@pytest.mark.parametrize("n_rows", [10, FUSED_CELLS])
def test_rescaling_clips_and_keeps_gaps(n_rows):
    values = np.random.default_rng(0).normal(size=(n_rows, 3))
    values[:3, 2] = np.nan, 1e308, -1e308
    found = rescaled(values, np.array([2, 0]), np.array([0.5, 1]), np.array([4, 0.5]), 3, float)
    np.testing.assert_array_equal(found[:3, 0], [np.nan, 3, -3])
    np.testing.assert_array_equal(found[:, 1], ((values[:, 0] - 1) / 2).clip(-3, 3))


def test_the_code_length_does_not_depend_on_the_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.sort(rng.integers(3, size=2000))
    x = rng.normal(3 * labels)
    words = np.array(["a", "b", "c", ""])[(labels + rng.integers(2, size=2000))]
    frame = pl.DataFrame({"x": x, "y": rng.normal(x), "w": words, "n": rng.poisson(5 + 4 * labels)})
    table = load_table(open_source(frame), Roles.of()).table.reweighted(rng.uniform(1, 2, 2000))
    expected = code_length.TableCoder(table).account(labels)
    monkeypatch.setattr(em, "BLOCK", 300)
    found = code_length.TableCoder(table).account(labels)
    assert found.bits == pytest.approx(expected.bits, rel=1e-6)
    assert found.savings == pytest.approx(expected.savings, abs=1e-4)


@pytest.mark.parametrize("last", ["a", "late"])
def test_a_level_that_first_appears_late_is_kept(last):
    cells = pl.Series(["b", "a"] * 15_000 + [last])
    distinct, places = spellings(cells)
    assert distinct.gather(places).equals(cells)


def test_a_far_thousandth_of_a_large_table_is_a_cluster():
    points = np.random.default_rng(0).normal(size=(60_000, 4))
    points[:60, 0] += 12
    result = cj.cluster(points)
    assert result.k == 2
    assert np.array_equal(np.flatnonzero(result.labels), np.arange(60))
