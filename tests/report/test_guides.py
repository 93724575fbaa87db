import re
import shlex
from pathlib import Path

import pytest

from clusterjury.cli.app import run

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(f"```{language}\n(.*?)```", text, re.S)


@pytest.mark.parametrize(
    ("page", "written"), [("report.md", "map.png"), ("after-the-fit.md", "labelled.xlsx")]
)
def test_the_examples_run(page, written, shop, segments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("customers", "next-year", "new"):
        shop.write_csv(f"{name}.csv")
    segments.save("out/model.cj")
    for line in "".join(examples(page, "sh")).splitlines():
        assert run(shlex.split(line, comments=True)[1:]) == 0, line
    exec("\n".join(examples(page, "python")), {"result": segments})
    assert Path(written).exists()


@pytest.mark.parametrize("page", ["../README.md", "tables.md"])
def test_the_first_examples_run(page, shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("customers", "new"):
        shop.write_csv(f"{name}.csv")
    names = {}
    exec("\n".join(examples(page, "python")), names)
    assert names["result"].k == 4
