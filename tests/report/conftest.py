from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from clusterjury.api import fitting


@pytest.fixture
def two_ways(tmp_path, monkeypatch, rng):
    """A file here with three groups, and with two others that are always the alternative."""
    corners = np.array([[0, 0, 0, 0], [7, 7, 3, 7], [12, 0, 9, 3]])
    points = np.column_stack([corners[np.arange(240) % 3], 9 * rng.integers(2, size=240)])
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(points + rng.normal(size=points.shape), list("abcde")).write_csv("my data.csv")

    def select(job, request, search=fitting.select):
        found = search(job, request)
        alone = replace(request, ks=(2,), column_weights=dict.fromkeys("abcd", 0))
        offer = found.offer._replace(alternatives=lambda: (search(job, alone).headline,))
        return replace(found, offer=offer)

    monkeypatch.setattr(fitting, "select", select)
    return "my data.csv"
