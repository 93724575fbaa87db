import json

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_blobs, make_moons

import clusterjury as cj
from clusterjury.cli.app import run
from clusterjury.criteria.partitions import adjusted_rand
from tests.corpora import as_texts, noisy, planted


def copies(labels, share, count, seed=0):
    rng = np.random.default_rng(seed)
    return [noisy(labels, share, rng) for _ in range(count)]


@pytest.mark.parametrize("method", [None, "hbgf", "mcla", "cspa"])
def test_a_vote_recovers_unequal_clusters_from_noisy_copies(method):
    truth = np.repeat(np.arange(5), [900, 500, 300, 200, 100])
    result = cj.consensus(copies(truth, 0.4, 11), method=method)
    assert adjusted_rand(result.labels, truth) > (0.85 if method == "hbgf" else 0.98)
    assert (result.agreement_after, result.alternatives) == (None, ())
    assert result.confidence.mean() == pytest.approx(0.72, abs=0.1)


def test_labelings_of_any_form_and_abstentions():
    expected = [0, 0, 0, 1, 1, -1]
    given = {"a": ["x", "x", "x", "y", "y", None], "b": [5.0, 5, np.nan, 2, 2, -1]}
    for form in (given, list(given.values()), pl.DataFrame(given, strict=False)):
        assert cj.consensus(form).labels.tolist() == expected
    for array in (np.array([expected] * 2), np.array([expected] * 2).T):
        assert cj.consensus(array).labels.tolist() == expected
    assert cj.consensus([[0, 0, 0], [1, 1, 1]]).k == 1


@pytest.mark.parametrize(
    ("labelings", "message"),
    [
        ([], "no labelings"),
        ([[0, 1], [0, 1, 1]], "3 labels"),
        ([0, 1, 1], "one label for each row"),
        ([[None, -1]], "has no labels"),
        ([range(30), [0] * 30], "differs in every row"),
    ],
)
def test_bad_labelings_are_named(labelings, message):
    with pytest.raises(cj.InputError, match=message):
        cj.consensus(labelings)


@pytest.mark.parametrize("with_data", [False, True])
def test_colour_and_shape_are_two_answers_and_not_an_average(with_data):
    rng = np.random.default_rng(0)
    colour, shape = rng.integers(3, size=(2, 600))
    data = 6.0 * np.column_stack([colour, shape]) + rng.normal(size=(600, 2))
    labelings = copies(colour, 0.2, 5) + copies(shape, 0.3, 4, 1) + copies(shape, 1, 1, 2)
    result = cj.consensus(labelings, data if with_data else None)
    first, second = result.alternatives
    assert min(adjusted_rand(first, colour), adjusted_rand(second, shape)) > 0.75
    assert result.camps == (tuple("01234"), tuple("5678"))


def test_coarse_and_fine_or_random_labelings_are_no_alternatives():
    fine = np.arange(1200) % 12
    assert not cj.consensus(copies(fine, 0.1, 4) + copies(fine % 2, 0.1, 4, 1)).alternatives
    random = cj.consensus(copies(fine % 3, 1, 8))
    assert not random.alternatives
    assert "chance" in random.notes[0]


def stretched(seed=170):
    points, truth = make_blobs(900, random_state=seed)
    return points @ [[0.6, -0.64], [-0.41, 0.85]], truth


def test_a_table_corrects_the_error_that_all_members_share():
    points, truth = stretched()
    members = [cj.KMeans(3, random_state=seed).fit(points) for seed in range(5)]
    assert adjusted_rand(cj.consensus(members).labels, truth) < 0.7
    assert adjusted_rand(cj.consensus(members, points).labels, truth) > 0.98


@pytest.mark.parametrize("kind", ["moons", "categories", "counts", "text"])
def test_data_helps_a_few_noisy_members(kind):
    data, truth = make_moons(500, noise=0.06, random_state=0) if kind == "moons" else planted()
    if kind == "categories":
        data = pl.DataFrame([np.array(list("abcd"))[c] for c in copies(truth, 0.35, 10, 5)])
    data = as_texts(data) if kind == "text" else data
    members = copies(truth, 0.5, 3)
    members[0][:40] = -1
    result = cj.consensus(members, data)
    assert adjusted_rand(cj.consensus(members).labels, truth) < 0.7
    assert adjusted_rand(result.labels, truth) > 0.95
    assert result.agreement_after > 0.9 > 0.4 > result.agreement_before


def test_weak_data_does_not_overrule_members_that_know_better():
    points, truth = make_blobs(1000, centers=[[0, 0], [2.5, 0]], random_state=0)
    assert adjusted_rand(cj.consensus(copies(truth, 0.2, 9), points).labels, truth) > 0.97


def test_the_command_reads_columns_and_earlier_results(tmp_path, capsys):
    points, truth = stretched()
    ids = pl.Series("name", [f"r{row}" for row in range(900)])
    first, second, third = copies(truth, 0.3, 3)
    pl.DataFrame({"name": ids, "a": first, "b": second}).write_csv(tmp_path / "runs.csv")
    earlier = pl.DataFrame({"name": ids, "cluster": third, "confidence": 1.0})
    earlier.write_csv(tmp_path / "earlier.csv")
    pl.DataFrame(points).with_columns(ids).write_csv(tmp_path / "rows.csv")
    files = [tmp_path / "runs.csv", tmp_path / "earlier.csv", "--id", "name"]
    assert run(["consensus", *files, "--data", tmp_path / "rows.csv", "-o", tmp_path / "out"]) == 0
    assert "3 clusters" in capsys.readouterr().out
    written = pl.read_csv(tmp_path / "out" / "labels.csv")
    assert written["name"].equals(ids)
    assert adjusted_rand(written["cluster"].to_numpy(), truth) > 0.98
    assert len(json.loads((tmp_path / "out" / "result.json").read_text())["labelings"]) == 3
    earlier.reverse().write_csv(tmp_path / "earlier.csv")
    assert run(["consensus", *files]) == 2
    assert "one order" in capsys.readouterr().err


@pytest.mark.parametrize("blank", ["N/A", "?", " ", "-1.0"])
def test_the_usual_blanks_are_no_label(blank):
    labeling = ["a"] * 15 + ["b"] * 15 + [blank] * 10
    assert cj.consensus([labeling] * 3).labels.tolist() == [0] * 15 + [1] * 15 + [-1] * 10
