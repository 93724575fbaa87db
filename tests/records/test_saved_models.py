"""Models saved by earlier releases keep opening and predicting. Never rewrite those files.

For a new format version, `python -m tests.records.test_saved_models` adds its folder.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from clusterjury.records.archive import VERSION

SAVED = Path(__file__).with_name("saved")


def examples():
    """By name: the function, its data and its options. RandomState's streams are frozen."""
    rng = np.random.RandomState(0)
    classes = np.arange(120) % 2
    answers = {f"q{j}": np.where(classes ^ (rng.rand(120) < 0.1), "yes", "no") for j in range(5)}
    table = pl.DataFrame(answers).with_columns(size=5 * classes + rng.randn(120))
    angles, radii = rng.rand(400) * 2 * np.pi, 1 + 3 * (np.arange(400) % 2) + rng.randn(400) / 10
    rings = np.c_[radii * np.cos(angles), radii * np.sin(angles)]
    words = np.array([["oak", "elm", "fir", "ash", "yew"], ["cod", "eel", "ray", "pike", "carp"]])
    documents = [" ".join(rng.choice(words[own], 12)) for own in classes]
    source, target = np.triu_indices(60, 1)
    linked = rng.rand(len(source)) < np.where(source % 2 == target % 2, 0.5, 0.02)
    edges = pl.DataFrame({"source": source[linked], "target": target[linked]})
    users, items = np.divmod(rng.permutation(1200)[:900], 30)
    stars = 1 + 3 * (users % 2 == items % 2) + rng.randint(2, size=900)
    ratings = pl.DataFrame({"user": users, "item": items, "stars": stars})
    return {
        "table": (cj.cluster, table, {}),
        "target": (cj.cluster, table, {"target": "q0"}),
        "rings": (cj.cluster, rings, {}),
        "kmeans": (cj.cluster, rings, {"k": 3, "method": "kmeans"}),
        "documents": (cj.cluster, documents, {}),
        "graph": (cj.cluster, edges, {"kind": "graph"}),
        "ratings": (cj.cocluster, ratings, {"rows": "user", "columns": "item", "value": "stars"}),
    }


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("name", examples())
def test_a_saved_model_opens_and_predicts(version, name):
    model, data = cj.load(SAVED / str(version) / f"{name}.cj"), examples()[name][1]
    assert len(set(model.labels)) > 1
    assert model.to_dict() and str(model)
    if name == "ratings":
        assert np.abs(model.predict(data[:, :2]) - data["stars"].to_numpy()).mean() < 0.6
    else:
        for k in model.levels:
            assert np.array_equal(model.at(k).predict(data), model.at(k).labels)


if __name__ == "__main__":
    for name, (fit, data, options) in examples().items():
        if not (path := SAVED / str(VERSION) / f"{name}.cj").exists():
            fit(data, **options).save(path)
