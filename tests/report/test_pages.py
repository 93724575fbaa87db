import json
import re
import shlex
from collections import Counter
from html import escape, unescape
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from clusterjury.cli.app import run
from clusterjury.report import clustering
from clusterjury.report.maps import neighbour_agreement
from clusterjury.report.sampling import sample_rows
from tests.report.samples import MARKUP, hostile, many_groups


class Page(HTMLParser):
    def __init__(self, result, folder, **options):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.path = folder / "report.html"
        result.report(self.path, **options)
        self.source = self.path.read_text(encoding="utf-8")
        # As it opens, without the other groupings and the scripts.
        self.feed(re.sub(r"<(template|script|style)\b.*?</\1>", "", self.source, flags=re.S))
        data = re.search('id="data">(.*?)</script>', self.source)
        self.data = data and json.loads(data[1], parse_constant=pytest.fail)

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
    assert (page.tags["article"], page.tags["svg"], page.tags["use"]) == (4, 2, 600)
    for part in (*segments.names, "Typical rows", "C00", "Doubtful rows", "north"):
        assert part in page.text
    assert all(link.startswith("#") for link in page.links)
    assert "default-src 'none'" in page.source
    assert escape(page.source) in segments._repr_html_()


def test_markup_stays_text(shop, tmp_path):
    page = Page(hostile(shop), tmp_path)
    assert page.source.count("<script") == page.source.count("</script") == 2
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
    result = cj.cluster(np.random.default_rng(0).normal(size=(400, 3)))
    page, cut = Page(result, tmp_path), result.segments
    assert f"<h1>{result.to_dict()['headline']}</h1>" in page.source and result.k == 1
    assert page.text.count(": came back in ") == page.text.count("Typical rows") == cut.k
    assert page.tags["article"] == cut.k and all(name in page.text for name in cut.names)
    assert page.data["groupings"][0]["labels"] == cut.labels.tolist()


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


def test_a_chart_takes_the_users_axes_and_coordinates(segments):
    from matplotlib.figure import Figure

    ax, points = Figure().add_subplot(), np.random.default_rng(0).normal(size=(600, 2))
    assert segments.chart(ax=ax, coordinates=points) is ax.figure
    for cluster, line in enumerate(ax.lines):
        assert np.array_equal(line.get_xydata(), points[segments.labels == cluster])
    with pytest.raises(ValueError, match="each of 600 rows"):
        segments.chart(coordinates=points[1:])


def test_the_votes_on_the_page_are_those_of_by_k(segments, tmp_path):
    table = re.search('class="tight votes">(.*?)</table>', Page(segments, tmp_path).source, re.S)[1]
    shown = {int(k): int(x) for k, x in re.findall(r"<td>(\d+)[^<]*</td><td>(\d+)%", table)}
    support = dict(segments.by_k()["k", "support"].drop_nulls().iter_rows())
    assert f"{segments.k}, chosen" in table and (both := shown.keys() & support.keys())
    assert all(shown[k] == round(100 * support[k]) for k in both)
    heights = [bar.get_height() for bar in segments.chart("evidence").axes[0].patches]
    assert support[segments.k] in [pytest.approx(height) for height in heights]


def test_the_map_shows_clusters_that_no_plane_can(tmp_path):
    result = cj.cluster(many_groups(16, 20, 16) + many_groups(320, 1, 16)[::-1] / 2, 16)
    (first, *_) = Page(result, tmp_path).data["groupings"]
    points = np.column_stack([first["map"]["x"], first["map"]["y"]])
    assert neighbour_agreement(points, result.labels) > 0.95
    assert "placed beside those most like it" in first["map"]["caption"]


def test_a_column_that_plays_no_part_does_not_split_the_map(tmp_path):
    table = pl.DataFrame(many_groups(3, 60, 4)).with_columns(sex=pl.Series(["f", "m"] * 90))
    layout = Page(cj.cluster(table, 3), tmp_path).data["groupings"][0]["map"]
    assert (
        neighbour_agreement(np.column_stack([layout["x"], layout["y"]]), np.arange(180) % 2) < 0.7
    )


def test_only_the_jurys_own_clusters_are_said_to_have_gaps(tmp_path):
    result = cj.cluster(many_groups(2, 150))
    assert "have gaps between them" in Page(result, tmp_path).text
    for cut in (result.at(3), result.split(0), cj.cluster(many_groups(2, 150), 3)):
        assert "have gaps between them" not in Page(cut, tmp_path).text


def test_outcomes_and_missing_values_are_counted(shop, tmp_path):
    table = shop.with_columns(churn=pl.Series(["yes"] + ["no"] * 2).gather(np.arange(600) % 3))
    table = table.with_columns(age=pl.when(pl.int_range(600) >= 150).then("age"))
    result = cj.cluster(table, 4, id="customer_id", describe="churn")
    page = Page(result, tmp_path)
    rates = [f"{np.mean(np.flatnonzero(result.labels == at) % 3 == 0):.0%}" for at in range(4)]
    assert re.findall('data-head="churn: yes">(.*?)<', page.source)[:4] == rates
    assert re.findall("churn: yes(.*?%)33%", page.text) == rates
    assert f"agenumber{table['age'].null_count() / 600:.0%}" in page.text


def test_rows_are_limited_and_named_only_by_id(shop, tmp_path):
    table = pl.concat([shop] * 6).with_columns(customer_id=pl.format("ID-{}", pl.int_range(3600)))
    for unnamed in (table, table.to_pandas().set_index("customer_id")):
        page = Page(cj.cluster(unnamed, 4, effort="low"), tmp_path)
        assert "ID-" not in page.source and 1800 < len(page.data["rows"]["positions"]) < 2400
    result = cj.cluster(table, 4, id="customer_id", effort="low")
    rows = Page(result, tmp_path).data["rows"]
    assert rows["ids"] == [f"ID-{at}" for at in rows["positions"]]
    (age,) = (column for column in rows["columns"] if column["name"] == "age")
    assert age["values"] == table["age"][rows["positions"]].to_list()
    page = Page(result, tmp_path, rows=False)
    assert "ID-" not in page.source and page.data["rows"] is None and not page.tags["use"]
    assert len(page.data["groupings"]) > 1 and result.names[0] in page.text


def test_no_rows_leaves_out_the_ids_of_every_kind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sides, links = blocks(np.random.default_rng(0))
    ends = {
        end: [f"ID-{x}" for x in own]
        for end, own in zip(("source", "target"), links.nonzero(), strict=True)
    }
    pl.DataFrame(ends).write_csv("edges.csv")
    pl.DataFrame(
        {"who": [f"ID-{x}" for x in range(60)], "x": links.sum(0) + 99.5 * sides, "side": sides}
    ).write_csv("t.csv")
    for line in ("cluster edges.csv", "cocluster edges.csv", "audit t.csv --labels side --id who"):
        for option in ([], ["--no-rows"]):
            assert run([*line.split(), *option, "--out", line[:3]]) == 0
            page = (tmp_path / line[:3] / "report.html").read_text("utf-8")
            assert ("ID-" in page) == (not option) and f"clusterjury {line.split(' --')[0]}" in page


def test_documents_are_cut_between_words_and_do_not_repeat(tmp_path):
    rng = np.random.default_rng(0)
    words = [[f"{stem}{a}{b}" for a in "abcdefghij" for b in "klmnopqrst"] for stem in ("go", "ba")]
    stories = [" ".join(rng.choice(words[i % 2], 60)) for i in range(60)]
    documents = stories + [f"{story} update" for story in stories]
    page = Page(cj.cluster(documents, k=2), tmp_path)
    quoted = re.findall(r"row (\d+): ([a-z ]+) …", page.text)[: page.text.count("Typical") * 2]
    assert len(quoted) >= 2 and len({text for _, text in quoted}) == len(quoted)
    for row, text in quoted:
        assert documents[int(row) - 1].startswith(f"{text} ")
        assert page.data["rows"]["texts"][str(int(row) - 1)] == documents[int(row) - 1]


EDITS = {
    "level": lambda result: result.at(2),
    "level not on offer": lambda result: result.at(13),
    "edits": lambda result: result.at(5).merge(1, 3).split(0, 3).merge(0, 2).rename({1: "it's $X"}),
    "alternative": lambda result: result.alternatives[0].rename({0: "other"}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_commands_printed_give_the_pages_clusters(edit, tmp_path, two_ways):
    shown = EDITS[edit](cj.cluster(two_ways))
    commands = re.search("<pre>(.*?)</pre>", Page(shown, tmp_path).source, re.S)[1]
    for line in unescape(commands).splitlines():
        assert run(shlex.split(line)[1:]) == 0
    assert pl.read_csv("out/labels.csv")["cluster"].to_list() == shown.labels.tolist()
    assert cj.load("out/model.cj").names == shown.names


def test_a_survey_says_how_it_chose_and_shades_its_profiles(tmp_path):
    rng = np.random.default_rng(0)
    agrees = rng.random((300, 5)) < np.where(np.arange(300) % 3, 0.1, 0.9)[:, None]
    answers = pl.DataFrame(np.where(agrees, "yes", "no"), list("abcde"))
    found = cj.survey(answers, bootstrap=0).rename({1: "keen"})
    page = Page(found, tmp_path)
    assert "2 best weighs fit against simplicity" in page.text and page.text.count("keen") == 2
    assert page.tags["svg"] == 2 and re.search(
        r'a: <b>yes.*?"below".*?"above"[^>]*>0\.[89]', page.source
    )
    assert "asked for" in Page(cj.survey(answers, 3, bootstrap=0), tmp_path).text


def test_the_sample_does_not_follow_data_that_was_drawn_with_a_common_seed():
    labels = np.random.default_rng(0).integers(6, size=100_000)
    assert np.bincount(labels[sample_rows(labels, 1200)]).min() > 150


def test_a_page_that_is_too_large_gives_up_other_levels(segments, tmp_path, monkeypatch):
    whole = Page(segments, tmp_path)
    monkeypatch.setattr(clustering, "MOST_BYTES", len(whole.source.encode()))
    kept = Page(segments, tmp_path).data["groupings"]
    assert 1 <= len(kept) < len(whole.data["groupings"]) and kept[0] == whole.data["groupings"][0]
