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

import pytest

from clusterjury.cli.app import run
from examples import make_data

pytestmark = pytest.mark.filterwarnings("ignore::clusterjury.DriftWarning")

ROOT = Path(__file__).parents[2]
ELSEWHERE = ("--scheduler", "all-MiniLM")
"""These need a cluster or a download, and have tests of their own."""
EXAMPLE = re.compile(
    r"```(python|sh)\n((?:(?!```).)*)```(?:\n\n```text\n((?:(?!```).)*)```)?", re.S
)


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
        names = {}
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
