import numpy as np
import polars as pl
import pytest
from sklearn.cluster import KMeans

from benchmarks import bound_checks
from clusterjury import diagnostics as dx

RNG = np.random.default_rng(0)
GROUP = RNG.random(1500) < 0.5


def noisy(truth, flips=0.1):
    return truth ^ (RNG.random(len(truth)) < flips)


def chain(start, length):
    links = [start]
    while len(links) < length:
        links.append(noisy(links[-1]))
    return links


def test_held_out_bits_equal_the_known_gain():
    points = RNG.normal(size=1500) + 20 * GROUP
    expected = np.log2(101) / 2 - 1
    assert dx.held_out_bits(points, GROUP).gain == pytest.approx(expected, abs=0.08)
    assert dx.held_out_bits(points, clusterer=2).gain == pytest.approx(expected, abs=0.08)
    points[0] = 1e4
    assert dx.held_out_bits(points, GROUP).bits < 40


def test_clusters_tell_of_hidden_columns_only_if_they_share_a_cause():
    frame = pl.DataFrame({f"q{i}": noisy(GROUP) for i in range(8)} | {"coin": noisy(GROUP, 0.5)})
    found = dx.hidden_columns(frame, 2)
    assert found.by_column["q0"] == pytest.approx(0.5, abs=0.07)
    assert abs(found.by_column["coin"]) < 0.01
    apart = dx.hidden_columns(RNG.normal(size=(300, 6)), KMeans(5))
    assert abs(apart.hidden) < 0.02 < 0.1 < apart.observed


def test_a_tree_competes_with_clusters_and_sits_inside_them():
    links = chain(GROUP, 8)
    chained = dx.structures(pl.DataFrame(links, list("abcdefgh")), np.sum(links, axis=0) > 4)
    assert chained.best == "tree" and chained.tree == pytest.approx(1 + 7 * 0.469, abs=0.15)
    assert {"".join(sorted(link)) for link in chained.links} == {
        "ab",
        "bc",
        "cd",
        "de",
        "ef",
        "fg",
        "gh",
    }
    classes = [noisy(GROUP, 0.2) for _ in range(8)]
    assert dx.structures(pl.DataFrame(classes), GROUP).best == "clusters"
    both = pl.DataFrame(classes + chain(noisy(GROUP, 0.5), 4))
    assert dx.structures(both, GROUP).best == "trees_in_clusters"


def test_a_column_with_many_values_gains_nothing():
    frame = pl.DataFrame(
        {"code": RNG.integers(500, size=1500), "clue": noisy(GROUP, 0.25), "y": GROUP}
    )
    clue, code = dx.rank_columns(frame, "y", types={"code": "category"})
    assert clue.name == "clue" and 0.25 < clue.bound < 0.35 and code.bound > 0.5


def test_queries_expose_what_a_model_gets_wrong():
    frame = pl.DataFrame(
        {"x": RNG.normal(size=1500) + 8 * GROUP, "kind": np.where(GROUP, "a", "b")}
    )
    queries = {"high a": lambda c: (c["x"] > 4) & (c["kind"] == "a"), "low": lambda c: c["x"] < 0}
    assert max(answer.error for answer in dx.certify_queries(frame, 2, queries).values()) < 0.1
    lone = dx.certify_queries(frame, 1, queries)["high a"]
    assert lone.model < 0.3 < lone.low < 0.5 < lone.high
    with pytest.raises(ValueError, match="from 0 to 1"):
        dx.certify_queries(frame, 2, {"x": lambda c: c["x"]})


def test_bounds_refuse_sampling_weights_but_take_frequencies():
    points, repeats = RNG.normal(size=1500) + 8 * GROUP, 1 + np.arange(1500) % 2
    assert dx.certify_mixture(points, 2, frequencies=repeats).gain.bound > 0.6
    with pytest.raises(ValueError, match="sampling weights"):
        dx.certify_mixture(points, 2, weights=repeats)


def test_copies_do_not_tighten_a_bound():
    points = RNG.normal(size=(200, 3))
    assert dx.certify_mixture(np.repeat(points, 10, axis=0), 2).n == 100


@pytest.mark.parametrize("check", bound_checks.CHECKS)
def test_bounds_hold_and_beat_the_trivial_one(check):
    """A few draws of each simulation that the benchmark repeats a thousand times."""
    outcomes = [check(np.random.default_rng(draw)) for draw in range(12)]
    assert sum(outcome.slack < 0 for outcome in outcomes) <= 2
    assert all(outcome.beats_trivial for outcome in outcomes)
