"""Each part of a name is read back from its words, and checked on the rows."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clusterjury as cj
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.records.profiles import profile_of
from clusterjury.report import naming
from tests.records.examples import SAVED

GRADES = {
    "very low": (0, 0.9),
    "low": (0, 0.6),
    "mid": (0.2, 0.2),
    "high": (0.6, 0),
    "very high": (0.9, 0),
}


def names_for(frame, labels, **roles):
    table = load_table(open_source(frame), Roles.of(**roles)).table
    return naming.true_names(table, labels, profile_of(table, labels, labels.max() + 1))


def fits(part, frame, inside, weights):
    if graded := re.fullmatch(r"((?:very )?(?:low|high)|mid) (\w+)", part):
        values, (below, above) = frame[graded[2]].to_numpy(), GRADES[graded[1]]
        others = ~inside & ~np.isnan(values)
        gaps = values[inside, None] - values[others]
        lower, higher = (np.average(x, 1, weights[others]) + 1e-9 for x in (gaps > 0, gaps < 0))
        return (lower >= below) & (higher >= above) & ~np.isnan(values[inside])
    column, said = part.split(": ")
    cells = frame[column][inside]
    if cells.dtype.kind not in "if":
        return cells.isin(said.split(" or "))
    numbers = [float(x.replace(",", "")) for x in re.split(" or | to ", said)]
    return cells.between(*numbers) if " to " in said else cells.isin(numbers)


@given(st.integers(0, 10**6), st.integers(2, 9))
def test_each_part_holds_for_most_of_its_cluster(seed, k):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(k), rng.choice(k, 400, p=rng.dirichlet(np.full(k, 2)))]
    latent = (1.5 * rng.normal(size=(k, 5))[labels] + rng.normal(size=(len(labels), 5))).T
    frame = pd.DataFrame(
        {
            "skewed": np.exp(2 * latent[0]),
            "gappy": np.where(rng.random(len(labels)) < 0.2, np.nan, latent[1]),
            "zeros": latent[2].clip(0),
            "stars": (latent[3] + 3).round().clip(1, 5).astype(int),
            "plan": np.array(["free", "team", "plus", "No"])[np.digitize(latent[4], [-1, 0, 1])],
        }
    )
    weights = rng.integers(1, 4, len(labels))
    names = names_for(frame, labels, frequencies=weights)
    assert any(names)
    for cluster, name in enumerate(names):
        inside = labels == cluster
        for part in filter(None, name.split(", ")):
            assert np.average(fits(part, frame, inside, weights), weights=weights[inside]) >= 0.7


@pytest.mark.parametrize(
    "words", ["low,high", "low,mid,high", "very low,low,mid,high,very high"], ids=len
)
def test_clusters_along_one_column_are_graded(words):
    labels = np.arange(600) % len(words.split(","))
    frame = pd.DataFrame({"x": labels + np.random.default_rng(0).normal(0, 0.1, 600)})
    assert names_for(frame, labels) == tuple(f"{word} x" for word in words.split(","))


def test_a_large_group_between_two_others_is_mid():
    labels = np.repeat(range(5), [80, 39, 35, 23, 22])
    centres = np.array([[55, 50], [87, 82], [87, 17], [26, 20], [26, 80]])
    points = np.random.default_rng(0).normal(centres[labels], 6)
    names = names_for(pd.DataFrame(points, columns=["pay", "spend"]), labels)
    grades = ["mid mid", "high high", "high low", "low low", "low high"]
    for name, pair in zip(names, map(str.split, grades), strict=True):
        assert set(name.split(", ")) == {f"{pair[0]} pay", f"{pair[1]} spend"}


def test_more_clusters_than_words_get_ranges():
    labels = np.arange(900) % 9
    frame = pd.DataFrame({"x": 10 * labels + np.random.default_rng(0).normal(size=900)})
    names = names_for(frame, labels)
    assert len(set(names)) == 9 and any(" to " in name for name in names)
    for cluster, name in enumerate(names):
        assert np.mean(fits(name, frame, labels == cluster, np.ones(900))) >= 0.7


def test_a_part_that_only_the_sample_bears_out_is_dropped(monkeypatch):
    labels = np.arange(1000) % 2
    frame = pd.DataFrame({"plan": np.where((labels == 0) & (np.arange(1000) < 600), "a", "b")})
    monkeypatch.setattr(naming, "observations", lambda *_: (np.arange(100), np.ones(100)))
    assert names_for(frame, labels) == ("", "plan: b")


def test_names_survive_a_reload_and_an_old_model_says_only_its_figures(segments, tmp_path):
    segments.save(tmp_path / "model.cj")
    assert cj.load(tmp_path / "model.cj").names == segments.names
    old = cj.load(SAVED / "1" / "blobs.cj").names
    assert len(set(old)) == 3 and all(re.match(r"x\d: mean \d", name) for name in old)


def test_a_cocluster_is_named_after_its_cells(tmp_path):
    """The harsh users like the poor items more than others do, yet rate them lowest."""
    users, items = np.indices((40, 20)).reshape(2, -1)
    stars = np.array([[5, 1], [3, 2]])[users % 2, items % 2]
    result = cj.cocluster(pd.DataFrame({"user": users, "item": items, "rating": stars}), 2, 2)
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for row in result.means:
        high, low = (f"on item cluster\xa0{at} ({row[at]:g})" for at in np.argsort(-row))
        assert f"highest {high}; lowest {low}" in page
