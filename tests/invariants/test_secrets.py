"""Secrets are planted in every kind of input, and sought in all that people pass around."""

import io
import json
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import clusterjury as cj
from clusterjury.data import parts
from tests.invariants.doors import command

N = 300
CLASSES = np.arange(N) % 3
SECRET = re.compile(r"(?i)secret|4479460")


def orders():
    rng = np.random.default_rng(0)
    who = 3 * rng.integers(25, size=N) + CLASSES  # Each customer keeps to one cluster.
    table = pd.DataFrame((8.0 * np.eye(3)[CLASSES] + rng.normal(size=(N, 3))).round(2))
    table = table.add_prefix("x").assign(
        plan=np.array(["basic", "plus", "team"])[CLASSES],
        customer_id=[f"SECRET-{i}" for i in who],
        patientName=[f"Secret {'ABCD'[i % 4]}" for i in who],
        sent_to=[f"secret{i % 5}@example.com" for i in who],
        called=[f"+4479460{i:05}" for i in who],
        door=[f"{i} Secret Street" for i in who],
        ref=[f"secret/{i + 7000}" for i in who],
        handle=["secret" + "".join("abcdefghij"[int(d)] for d in str(i)) for i in who],
        channel=rng.choice(["web", "shop"], N).astype(object),
        score=rng.choice(["1", "2", "3"], N).astype(object),
    )
    table.loc[5, "channel"], table.loc[[6, 7], "channel"] = "a secret", ["Secret B", "secret b."]
    table.loc[10:14, "channel"] = "ask secret@example.com"
    table.loc[20, "score"] = "secret reason"
    return table


def texts():
    rng = np.random.default_rng(0)
    words = np.array([f"{a}{b}word" for a in "xyz" for b in "abcdefghijklmno"]).reshape(3, -1)
    found = [" ".join(rng.choice(words[c], 12)) for c in CLASSES]
    for row in range(0, 60, 3):
        found[row] += " write to secretary.smith@secrethost.org"
    found[1] += " secretone" + " secrettwo" * 30
    found[4] += " secrettwo" * 30
    return found


def edges():
    links = np.random.default_rng(0).random((60, 60))
    ends = np.triu(links < np.where(CLASSES[:60, None] == CLASSES[:60], 0.6, 0.02), 1).nonzero()
    names = np.array([f"secret{i}@example.com" for i in range(60)])
    return pd.DataFrame({"source": names[ends[0]], "target": names[ends[1]]})


def ratings():
    users, items = np.indices((30, 12)).reshape(2, -1)
    pairs = {"user": [f"secret{i}" for i in users], "item": [f"secret {i}" for i in items]}
    return pd.DataFrame(pairs | {"rating": 1 + 4 * (users % 2 == items % 2)})


def distances():
    points, names = orders().iloc[:60, :3].to_numpy(), [f"secret{i}" for i in range(60)]
    return pd.DataFrame(np.linalg.norm(points[:, None] - points, axis=2), names, names)


def written(folder, text, name="table.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def untidy(folder):
    return written(folder, f"Secret ward\n\n{orders().to_csv(index=False)}\nBy Dr Secret\n")


def workbook(folder):
    table = orders()
    rows = [["Secret ward"], [], list(table), *table.to_numpy().tolist(), [], ["By Dr Secret"]]
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
    return folder / "t.xlsx"


def baskets(folder):
    lines = [",".join(dict.fromkeys(text.split()[: 2 + i % 7])) for i, text in enumerate(texts())]
    return written(folder, "\n".join([*lines, f"{lines[0]},secret remedy"]))


def unpacked(content):
    archive = zipfile.ZipFile(io.BytesIO(content))
    return b"".join(map(archive.read, archive.namelist())).decode("latin-1")


def assert_keeps_secrets(result, folder):
    shared = {"pickle": pickle.dumps(result).decode("latin-1").replace("\0", "")}
    result = getattr(result, "result_", result)
    if hasattr(result, "to_dict"):
        shared["json"] = json.dumps(result.to_dict())
    if hasattr(result, "save"):
        result.save(folder / "model.cj")
        shared["model"] = unpacked((folder / "model.cj").read_bytes())
        result = cj.load(folder / "model.cj")
    if hasattr(result, "save") or hasattr(result, "posterior"):
        result.report(folder / "report.html")
        page = (folder / "report.html").read_text(encoding="utf-8")
        shared["report"] = re.sub(r"base64,[^\"]+", "", page)
    assert {name: SECRET.findall(text) for name, text in shared.items()} == {n: [] for n in shared}


FITS = {
    "frame": lambda _: cj.cluster(orders()),
    "untidy file": lambda folder: cj.cluster(untidy(folder), 3),
    "workbook": lambda folder: cj.cluster(workbook(folder), 3),
    "no header": lambda folder: cj.cluster(
        written(folder, orders()[["sent_to", "door", "plan"]].to_csv(index=False, header=False)), 3
    ),
    "categoricals": lambda _: cj.cluster(orders().iloc[:, 3:].astype("category"), 3),
    "all categories": lambda _: cj.cluster(orders().iloc[:, 3:], 3, types="category"),
    "picked": lambda _: cj.cluster(orders(), 3, columns=["x0", "customer_id", "sent_to", "ref"]),
    "described": lambda _: cj.cluster(orders(), 3, describe=list(orders())[3:]),
    "target": lambda _: cj.cluster(orders(), target="channel"),
    "all alike": lambda _: cj.cluster({"to": ["secret@example.com"] * 30}),
    "tiny": lambda _: cj.cluster({"a": ["secret", "secrets"], "b": [1.5, 2.5]}),
    "documents": lambda _: cj.cluster(texts(), 3),
    "documents with columns": lambda _: cj.cluster(orders().assign(t=texts()), 3, text="t"),
    "documents with tags": lambda _: cj.cluster(
        orders().assign(t=texts()), 3, text="t", columns=["channel", "customer_id"]
    ),
    "baskets": lambda folder: cj.cluster(baskets(folder), 3),
    "graph": lambda _: cj.cluster(edges(), kind="graph"),
    "distances": lambda _: cj.cluster(distances(), kind="distances"),
    "ratings": lambda _: cj.cocluster(ratings(), 2, 2, effort="low"),
    "counts of pairs": lambda _: cj.cocluster(ratings(), 2, 2, kind="counts"),
    "coclustered graph": lambda _: cj.cocluster(edges()),
    "survey": lambda folder: cj.survey(untidy(folder), 2, bootstrap=0, id="ref"),
    "survey with sides": lambda _: cj.survey(
        orders(), 2, bootstrap=0, covariates="channel", outcomes=["score", "sent_to"]
    ),
    "audit": lambda folder: cj.audit(untidy(folder), "channel", effort="low"),
    "consensus": lambda folder: cj.consensus([CLASSES, CLASSES], untidy(folder), id="ref"),
    "AutoCluster": lambda _: cj.AutoCluster(3).fit(orders()),
    "Mixture": lambda _: cj.Mixture(3).fit(orders()),
    "NMLClustering": lambda _: cj.NMLClustering(3).fit(orders()),
    "GraphClustering": lambda _: cj.GraphClustering(3).fit(edges()),
    "RatingCoClustering": lambda _: cj.RatingCoClustering(2).fit(
        ratings()[["user", "item"]], ratings()["rating"]
    ),
}


@pytest.mark.parametrize("case", FITS)
def test_no_secret_is_shared(case, tmp_path):
    assert_keeps_secrets(FITS[case](tmp_path), tmp_path)


def test_no_secret_is_shared_from_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(parts, "SAMPLE_ROWS", 200)
    (folder := tmp_path / "parts").mkdir()
    for half in (0, 1):
        written(folder, "Secret ward\n\n" + orders()[half::2].to_csv(index=False), f"{half}.csv")
    result = cj.cluster(folder, 3)
    assert result.record.is_sampled
    assert_keeps_secrets(result, tmp_path)


def test_the_command_shares_no_secret(tmp_path):
    command("cluster", str(untidy(tmp_path)), "-k", "3", "--out", str(tmp_path / "out"))
    assert not SECRET.search((tmp_path / "out/result.json").read_text(encoding="utf-8"))
    assert not SECRET.search(unpacked((tmp_path / "out/model.cj").read_bytes()))


@pytest.mark.parametrize("data", [lambda _: orders(), lambda _: texts(), baskets])
def test_what_is_withheld_is_still_recognised(data, tmp_path):
    data = data(tmp_path)
    result = cj.cluster(data, 3)
    result.save(tmp_path / "model.cj")
    again = cj.load(tmp_path / "model.cj").record.reader.encode(data)
    fitted = result.job.data
    if hasattr(fitted, "codes"):
        assert any(column.withheld for column in fitted.schema.coded)
        assert np.array_equal(again.codes, fitted.codes)
    else:
        assert fitted.vocabulary.withheld
        assert (again.matrix != fitted.matrix).nnz == 0
