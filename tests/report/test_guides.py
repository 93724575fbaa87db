"""The examples of every guide run as they are written."""

import re
import shlex
from pathlib import Path

import networkx
import numpy as np
import polars as pl
import pytest
from sklearn.cluster import KMeans

import clusterjury as cj
from clusterjury.cli.app import run
from tests.invariants.samples import fitted, ratings, sample, table

pytestmark = pytest.mark.filterwarnings("ignore::clusterjury.DriftWarning")

ROOT = Path(__file__).parents[2]
ELSEWHERE = ("--embed", "--scheduler")
"""These need a download or a cluster, and have tests of their own."""


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def save(frame, *names):
    for name in map(Path, names):
        name.parent.mkdir(exist_ok=True)
        frame.write_ndjson(name) if name.suffix == ".jsonl" else frame.write_csv(name)


def customers(shop, segments):
    save(shop, "customers.csv", "next-year.csv", "new.csv")
    segments.save("out/model.cj")
    return {"result": segments}


def points(*_):
    frame, classes = table("numeric")
    labels, rows = pl.DataFrame({"cluster": classes, "confidence": 1}), frame.to_numpy()
    save(frame.with_columns(segment=classes), "customers.csv")
    save(frame.with_row_index("name"), "rows.csv")
    save(frame.with_row_index("event_id"), "events/1.csv", "events/2.csv", "new_events.csv")
    save(labels, "out/labels.csv")
    save(labels.with_row_index("name"), "other/labels.csv")
    save(pl.DataFrame({"a": classes, "b": classes}).with_row_index("name"), "runs.csv")
    names = dict.fromkeys(("X", "new"), rows) | dict.fromkeys(("labels", "labels_a", "a"), classes)
    return names | {
        "data": frame,
        "b": classes % 2,
        "w": 1 + classes,
        "client": None,
        "KMeans": KMeans,
        "fitted_estimator": KMeans(3, random_state=0).fit(rows),
        "earlier_result": fitted("numeric"),
    }


def evidence(*_):
    names, classes = points(), table("numeric")[1]
    frame = names["data"].with_columns(segment=classes)
    churn = names["data"].with_columns(churned=classes == 0)
    return names | {"data": frame, "customers": churn, "new": churn}


def documents(*_):
    texts = sample("text")[0]
    save(pl.DataFrame({"subject": [text[:20] for text in texts], "body": texts}), "posts.jsonl")
    Path("folder_of_text_files").mkdir()
    for index, text in enumerate(texts[:40]):
        Path(f"folder_of_text_files/{index}.txt").write_text(text)
    return {"list_of_strings": texts}


def graphs(*_):
    save(edges := sample("graph")[0], "edges.csv")
    graph = networkx.Graph(edges.rows())
    return {
        "networkx_graph": graph,
        "graph": graph,
        "edges": edges,
        "new_edges": edges,
        "pairs": edges,
    }


def rated(*_):
    save(frame := ratings().rename({"stars": "rating"}), "ratings.csv")
    save(pairs := frame.drop("rating"), "pairs.csv")
    names = {"frame": frame, "pairs": pairs, "new_pairs": pairs, "ratings": frame["rating"]}
    return names | {"new_ratings": frame.with_columns(pl.col("user") + 100)}


def answers(*_):
    frame, classes = table("categorical", rows=200)
    age, income = np.random.default_rng(0).normal(40 + 3 * classes, 9, (2, 200))
    frame = frame.with_columns(age=age, income=income, sex=np.resize(["f", "m"], 200))
    save(frame.with_row_index("respondent"), "answers.csv")
    return {}


SETTINGS = {
    "consensus": points,
    "documents": documents,
    "evidence": evidence,
    "graphs": graphs,
    "kmeans": points,
    "ratings": rated,
    "scale": points,
    "surveys": answers,
}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "(?:sh|python)")], ids=lambda page: page.stem
)
def test_the_examples_run(page, shop, segments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = SETTINGS.get(page.stem, customers)(shop, segments) | {"cj": cj}
    for line in "".join(examples(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("clusterjury") and not any(word in line for word in ELSEWHERE):
            assert run(shlex.split(line, comments=True)[1:]) == 0, line
    exec("\n".join(examples(page, "python")), names)
    if page.stem in ("README", "tables"):
        assert names["result"].k == 4
