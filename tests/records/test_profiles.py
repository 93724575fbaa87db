from statistics import fmean

import numpy as np
import polars as pl
import pytest

from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.records import profiles
from clusterjury.records.profiles import Feature, profile_of
from clusterjury.report.naming import figure
from tests.naive.profiles import cohens_d, cohens_h


def table_of(frame, **roles):
    return load_table(open_source(frame), Roles.of(**roles)).table


def test_figures_match_repeated_rows(monkeypatch):
    monkeypatch.setattr(profiles, "_BLOCK_CELLS", 100)
    rng = np.random.default_rng(0)
    labels, repeats = rng.integers(-1, 3, 200), rng.integers(1, 4, 200)
    frame = pl.DataFrame(
        {
            "far": np.where(rng.random(200) < 0.1, np.nan, 1e9 + rng.normal(labels)),
            "stars": rng.integers(1, 6, 200),
            "kind": [None if x > 3 else "abcd"[x] for x in rng.integers(0, 5, 200)],
        }
    ).fill_nan(None)
    profile = profile_of(table_of(frame, frequencies=repeats), labels, 3)
    assert {feature.column for feature in profile.features} == set(frame.columns)
    for index, feature in enumerate(profile.features):
        rows = zip(frame[feature.column], labels, repeats, strict=True)
        cells = [(x, label) for x, label, n in rows for _ in range(n) if x is not None]
        if feature.level is not None:
            cells = [(str(x) == feature.level, label) for x, label in cells]
        for cluster in range(3):
            inside = [x for x, label in cells if label == cluster]
            outside = [x for x, label in cells if label not in (cluster, -1)]
            effect = (cohens_d if feature.level is None else cohens_h)(inside, outside)
            assert profile.values[cluster, index] == pytest.approx(fmean(inside), abs=1e-5)
            assert profile.elsewhere[cluster, index] == pytest.approx(fmean(outside), abs=1e-5)
            assert profile.effects[cluster, index] == pytest.approx(effect, abs=1e-5)


def test_a_lone_row_or_answer_is_not_given_away():
    frame = pl.DataFrame(
        {"pay": [9876.5, *np.linspace(1, 2, 29)], "job": ["boss", *"ab" * 14, "a"]}
    )
    profile = profile_of(table_of(frame), np.array([1] + [0] * 29), 2)
    assert np.isnan(profile.values[1]).all()
    assert np.isnan(profile.elsewhere[0]).all()
    assert "boss" not in {feature.level for feature in profile.features}


@pytest.mark.parametrize(
    ("feature", "value", "text"),
    [
        (Feature("pay", None, 5e4, 9e3, "$"), 51234.4, "$51,234"),
        (Feature("mass", None, 3, 0.8, "kg"), 3.14159, "3.14 kg"),
        (Feature("year", None, 2004, 12), 2007.2, "2007"),
        (Feature("latitude", None, 45.1, 0.004), 45.12341, "45.1234"),
        (Feature("joined", None, 19000, 300, is_date=True), 19723, "2024-01-01"),
        (Feature("plan", "free", 0.5), 0.999, ">99%"),
    ],
)
def test_figures_keep_the_users_units(feature, value, text):
    assert figure(feature, value) == text
