import json

import networkx as nx
import numpy as np
import polars as pl

import clusterjury as cj
from clusterjury.cli.app import run


def test_ratings_from_a_file_to_predictions(tmp_path, capsys):
    rng = np.random.default_rng(0)
    users, items = rng.permutation(np.argwhere(np.ones((40, 30))))[:900].T
    stars = 1 + 3 * (users % 2 == items % 2) + rng.integers(2, size=900)
    frame = pl.DataFrame({"who": users, "what": items, "stars": stars})
    frame.write_csv(tmp_path / "ratings.csv")
    names = ["--rows", "who", "--columns", "what", "--value", "stars"]
    assert (
        run(["cocluster", str(tmp_path / "ratings.csv"), *names, "--out", str(tmp_path / "out")])
        == 0
    )
    assert "With 95% confidence" in capsys.readouterr().out
    same = cj.cocluster(frame, rows="who", columns="what", value="stars")
    labels = pl.read_csv(tmp_path / "out" / "labels.csv")
    assert labels.select("who", "cluster").rows() == list(enumerate(same.labels))
    assert len(pl.read_csv(tmp_path / "out" / "column_labels.csv")) == 30
    assert json.loads((tmp_path / "out" / "result.json").read_text())["bound"] == same.bound

    (tmp_path / "pairs.csv").write_text("what,who\n2,0\n2,1\n2,stranger\n")
    assert run(["predict", str(tmp_path / "out"), str(tmp_path / "pairs.csv")]) == 0
    printed = pl.read_csv(capsys.readouterr().out.encode())
    assert printed["prediction"].to_list() == same.predict([(0, 2), (1, 2), (99, 2)]).tolist()
    assert printed["known"].to_list() == [True, True, False]


def test_an_edge_list_needs_no_options(tmp_path, capsys):
    edges = nx.to_pandas_edgelist(nx.ring_of_cliques(4, 8))
    edges.to_csv(tmp_path / "edges.csv", index=False)
    assert run(["cocluster", str(tmp_path / "edges.csv"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["kind"], summary["axes"][0]["sizes"]) == ("graph", [8] * 4)
    assert (
        run(["cluster", str(tmp_path / "edges.csv"), "--kind", "graph", "-o", str(tmp_path)]) == 0
    )
    assert pl.read_csv(tmp_path / "labels.csv")["node"].to_list() == list(range(32))
