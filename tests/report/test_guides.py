"""The examples of every guide run as they are written, and print much what the guide shows.

`python -m tests.report.test_guides [PAGE...]` writes today's outputs into the guides.
"""

import contextlib
import difflib
import io
import re
import shlex
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import networkx
import polars as pl
import pytest
from sklearn.cluster import KMeans

import clusterjury as cj
from clusterjury.cli.app import run
from examples import make_data
from tests.invariants.samples import fitted, sample, table

pytestmark = pytest.mark.filterwarnings("ignore::clusterjury.DriftWarning")

ROOT = Path(__file__).parents[2]
ELSEWHERE = ("--scheduler", "all-MiniLM")
"""These need a cluster or a download, and have tests of their own."""
EXAMPLE = re.compile(
    r"```(python|sh)\n((?:(?!```).)*)```(?:\n\n```text\n((?:(?!```).)*)```)?", re.S
)


def save(frame, *names):
    for name in map(Path, names):
        name.parent.mkdir(exist_ok=True)
        frame.write_ndjson(name) if name.suffix == ".jsonl" else frame.write_csv(name)


def customers():
    result = cj.cluster("customers.csv", id="customer_id")
    result.save("out/model.cj")
    return {"result": result}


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


SETTINGS = {
    "documents": documents,
    "evidence": evidence,
    "graphs": graphs,
    "report": customers,
}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDES = [
    page
    for page in PAGES
    if "benchmarks" not in page.parts and EXAMPLE.search(page.read_text("utf-8"))
]


def printed(page, folder):
    """Each example of a page, in order, with what it prints."""
    make_data.write(folder)
    with contextlib.chdir(folder):
        names = SETTINGS.get(page.stem, dict)() | {"cj": cj} if page.stem in SETTINGS else {}
        for example in EXAMPLE.finditer(page.read_text("utf-8")):
            with contextlib.redirect_stdout(io.StringIO()) as output:
                if example[1] == "python":
                    exec(example[2], names)
                for line in example[2].replace("\\\n", "").splitlines():
                    if line.startswith("clusterjury ") and not any(x in line for x in ELSEWHERE):
                        assert run(shlex.split(line, comments=True)[1:]) == 0, line
            yield example, output.getvalue()


def words(text):
    """Without long figures and the jury's reason, which vary with the processor and the weights."""
    return re.sub(r"The jury puts.*|\d[\d.,]+", "#", text).split()


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path):
    if page.stem == "cells":
        pytest.importorskip("anndata")
    for example, output in list(printed(page, tmp_path)):
        if example[3] is not None:
            alike = difflib.SequenceMatcher(None, words(example[3]), words(output), False).ratio()
            assert alike > 0.7, f"It prints this; run `make guides`:\n{output}"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for file, place in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if place else [""]
        assert place in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles], file


if __name__ == "__main__":
    for page in (page for page in GUIDES if page.stem in sys.argv or not sys.argv[1:]):
        if page.stem == "cells" and not find_spec("anndata"):
            continue
        with tempfile.TemporaryDirectory() as folder:
            text, found = page.read_text("utf-8"), list(printed(page, Path(folder)))
        for example, output in reversed(found):
            if example[3] is not None:
                text = text[: example.start(3)] + output + text[example.end(3) :]
        page.write_text(text, "utf-8")
