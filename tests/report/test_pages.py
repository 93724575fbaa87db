import json
import os
import re
import shutil
import subprocess
from collections import Counter
from html import escape, unescape
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

import clusterjury as cj

MARKUP = "<script>alert(1)</script>$\\frac{$ \u4e2d\u6587"


class Page(HTMLParser):
    def __init__(self, result, folder):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.path = folder / "report.html"
        result.report(self.path)
        self.source = self.path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.text += text


def blocks(rng, n=60):
    sides = np.arange(n) % 2
    return sides, rng.random((n, n)) < np.where(sides[:, None] == sides, 0.5, 0.02)


def test_the_page_has_every_part_and_needs_no_network(segments, tmp_path):
    page = Page(segments, tmp_path)
    assert f"<h1>4 {segments.verdict} clusters</h1>" in page.source
    assert (page.tags["article"], page.tags["svg"], page.tags["script"]) == (4, 3, 0)
    for part in (*segments.names, "Typical rows", "C00", "Doubtful rows", "Set aside", "north"):
        assert part in page.text
    assert all(link.startswith("#") for link in page.links)
    assert "://" not in page.source
    assert escape(page.source) in segments._repr_html_()


def test_markup_stays_text(shop, tmp_path):
    hostile = shop.with_columns(pl.col("customer_id", "channel", "region") + MARKUP)
    hostile = hostile.rename({name: MARKUP + name for name in ("age", "basket", "on_discount")})
    page = Page(
        cj.cluster(hostile, id="customer_id", describe="region").rename({0: MARKUP}), tmp_path
    )
    assert page.tags["script"] == 0
    assert MARKUP in page.text


@pytest.mark.parametrize(
    "data",
    [
        np.ones((1, 1)),
        np.ones((50, 2)),
        np.arange(5.0)[:, None],
        np.r_[np.zeros(30), np.ones(30)][:, None],
        np.random.default_rng(0).normal(size=(100, 3)) * 1e90,
        pl.DataFrame({"answer": ["yes", "no", None] * 20}),
    ],
)
def test_odd_tables_get_a_report(data, tmp_path):
    result = cj.cluster(data)
    assert result.to_dict()["headline"] in Page(result, tmp_path).text
    json.dumps(result.to_dict(), allow_nan=False)


def test_segments_of_noise_are_not_called_clusters(tmp_path):
    page = Page(cj.cluster(np.random.default_rng(0).normal(size=(400, 3)), k=3), tmp_path)
    assert "No clusters: 3 segments of one population" in page.text
    assert "between clusters" not in page.text
    page = Page(cj.cluster(np.random.default_rng(0).normal(size=(400, 3))), tmp_path)
    assert "<h1>No clusters: one population</h1>" in page.source
    assert page.tags["article"] == 3


def test_documents_show_their_words(tmp_path):
    rng = np.random.default_rng(0)
    topics = ["goal match coach team cup", "bank shares profit market firm"]
    documents = [" ".join(rng.choice(topics[i % 2].split(), 12)) for i in range(80)]
    result = cj.cluster(documents, k=2)
    assert set(result.names[result.labels[0]].split(", ")) < set(topics[0].split())
    assert "Typical documents" in Page(result, tmp_path).text


def test_graphs_grids_and_audits(tmp_path, shop):
    sides, links = blocks(np.random.default_rng(0))
    assert "around nodes" in Page(cj.cluster(1.0 * (links | links.T), kind="graph"), tmp_path).text
    grid = cj.cocluster(np.where(sides[:, None] == sides, 5.0, 1.0), 2, 2, kind="ratings")
    assert {"5.0", "1.0"} <= set(Page(grid, tmp_path).text.split())
    audit = cj.audit(
        shop, {"by plan": "plan", "by region": "region"}, id="customer_id", effort="low"
    )
    assert re.search("by plan.*by region.*premium", Page(audit, tmp_path).text, re.S)


def test_charts_come_one_by_one(segments, tmp_path):
    marks = sum(len(line.get_xdata()) for line in segments.chart("map").axes[0].lines)
    assert marks == len(segments.labels)
    segments.chart("levels").savefig(tmp_path / "levels.png")
    assert (tmp_path / "levels.png").read_bytes().startswith(b"\x89PNG")


MEASURE = """<iframe style="width:{width}px;height:800px;border:0" srcdoc="{page}" onload="
  const page = this.contentDocument, sizes = (selector) =>
    [...page.querySelectorAll(selector)].map((each) => each.getBoundingClientRect().height);
  document.title = JSON.stringify({{width: page.documentElement.scrollWidth,
    charts: sizes('figure svg'), lettering: Math.min(...sizes('svg text'))}})"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_fits_the_screen(segments, tmp_path, width):
    page = Page(segments.rename({0: "long_" * 20}), tmp_path)
    frame = tmp_path / "frame.html"
    frame.write_text(MEASURE.format(width=width, page=escape(page.source)), encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line = [f"--{flag}" for flag in (*flags.split(), f"user-data-dir={tmp_path / 'profile'}")]
    shown = subprocess.run(["chromium", *line, frame.as_uri()], capture_output=True, timeout=120)
    measured = json.loads(unescape(re.search("<title>({.*?})</title>", shown.stdout.decode())[1]))
    assert measured["width"] <= width
    assert len(measured["charts"]) == 3
    assert min(measured["charts"]) > 180
    assert measured["lettering"] >= 9
