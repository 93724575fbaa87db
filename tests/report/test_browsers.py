"""The pages in real browsers. A frame gives a page its width, as a notebook does."""

import base64
import io
import os
import shlex
import shutil
from html import escape

import numpy as np
import polars as pl
import pytest
from pypdf import PdfReader
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.print_page_options import PrintOptions
from selenium.webdriver.support.select import Select

import clusterjury as cj
from clusterjury.cli.app import run
from tests.report.samples import MARKUP, hostile, many_groups

BROWSERS = {"Chrome": ("chromium", "chromedriver"), "Firefox": ("firefox-esr", "geckodriver")}
QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
MARKS = "#map g[aria-label=dot] > *"


class Browser:
    def __init__(self, driver, folder):
        self.driver, self.folder, self.js = driver, folder, driver.execute_script

    def open(self, source):
        (self.folder / "page.html").write_text(source, encoding="utf-8")
        self.driver.get((self.folder / "page.html").as_uri())
        self.js("window.errors = []; addEventListener('error', (e) => errors.push(e.message))")

    def frame(self, source, width, sandbox="allow-scripts"):
        style = f"width:{width}px;height:800px;border:0"
        start = f'<meta charset=utf-8><iframe style="{style}" sandbox="{sandbox}"'
        self.open(f'{start} srcdoc="{escape(source)}"></iframe>')
        self.driver.switch_to.frame(0)

    def find(self, selector):
        found = self.driver.find_element("css selector", selector)
        self.js("arguments[0].scrollIntoView({block: 'center'})", found)  # Clear of the top bar.
        return found

    def each(self, selector, value="textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((x) => x.{value})"
        return self.js(script, selector)

    def choose(self, name, text):
        Select(self.find(f"#{name}")).select_by_visible_text(text)
        assert self.js("return errors") == []

    def keys(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def printed(self):
        """The text of its A4 pages, without spaces."""
        options = PrintOptions()
        options.page_width, options.page_height, options.shrink_to_fit = 21, 29.7, False
        pages = PdfReader(io.BytesIO(base64.b64decode(self.driver.print_page(options)))).pages
        text = "".join(page.extract_text() for page in pages)
        return "".join(text.replace("\ufb01", "fi").replace("\ufb02", "fl").split())


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request, tmp_path_factory):
    name = request.param
    program, driver = map(shutil.which, BROWSERS[name])
    if not (program and driver):
        pytest.skip(f"the browser tests need {' and '.join(BROWSERS[name])} on the PATH")
    options = getattr(webdriver, f"{name}Options")()
    options.binary_location = program
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = f"{QUIET} disable-component-update{' no-sandbox' * is_root}" * (name == "Chrome")
    for flag in ("headless", *flags.split()):
        options.add_argument(f"--{flag}")
    with getattr(webdriver, name)(options, getattr(webdriver, f"{name}Service")(driver)) as opened:
        opened.set_window_size(1280, 900)
        yield Browser(opened, tmp_path_factory.mktemp(name))


@pytest.fixture(scope="module")
def pages(shop, segments):
    answers = np.random.default_rng(0).integers(4, size=(400, 6)) // [1, 1, 1, 2, 2, 2]
    sides = np.arange(40) % 2
    stars = np.where(sides[:, None] == sides, 5.0, 1.0)
    results = {
        "shop": segments,
        "hostile": hostile(shop).rename({1: "long_" * 20}),
        "2": cj.cluster(many_groups(2, 40) * 1e6),
        "200": cj.cluster(many_groups(200), 200, effort="low"),
        "survey": cj.survey(answers, 7, bootstrap=0, effort="low", types="category"),
        "grid": cj.cocluster(stars, 2, 2, kind="ratings"),
    }
    return {name: result._page() for name, result in results.items()}


OVERFLOWS = """
for (const fold of document.querySelectorAll("details")) fold.open = true;
const page = document.documentElement;
const cells = [...document.querySelectorAll("td, th, .card, .fluid")];
return [page.scrollWidth > page.clientWidth ? "the page" : [], cells.filter((cell) =>
  cell.scrollWidth > cell.clientWidth + 1).slice(0, 5).map((cell) => cell.textContent)].flat();
"""


@pytest.mark.parametrize("name", ["hostile", "2", "200", "survey", "grid"])
def test_nothing_is_cut_off_on_a_phone_on_a4_or_on_a_wide_screen(browser, pages, name):
    assert len(pages[name].encode()) < 3e6
    for width in (320, 688, 1920):
        browser.frame(pages[name], width)
        assert browser.js(OVERFLOWS) == [], width
        assert min(browser.each("[role=img]", "clientHeight")) > 100


def test_everything_follows_the_level(browser, pages, segments):
    browser.open(pages["shop"])
    measured = 0
    for k in segments.levels[1:]:
        level = segments.at(k)
        browser.choose("grouping", f"{k} clusters" + " (this result)" * (k == 4))
        assert browser.each("h1") == [level.to_dict()["headline"]]
        assert (
            browser.each(".overview [data-name]")
            == browser.each(".card [data-name]")
            == list(level.names)
        )
        sizes = np.bincount(level.labels).tolist()
        assert [int(text.split()[0]) for text in browser.each(".card > .note")] == sizes
        marked = [int(title.split(":")[0]) for title in browser.each(MARKS)]
        assert marked == level.labels.tolist()
        assert ("-k" in browser.find("#repeat pre").text) == (k != 4)
        said = browser.find(".after").text
        measured += "not measured" not in said
        assert "not measured" in said or level.evidence.sentences[0] in said
    assert measured >= 3


def test_columns_can_be_plotted_and_compared(browser, pages, segments, shop):
    browser.open(pages["shop"])
    browser.choose("colour", "plan")
    fills = browser.each(MARKS, "getAttribute('fill')")
    assert (
        len(set(zip(fills, shop["plan"], strict=True)))
        == len(set(fills))
        == shop["plan"].n_unique()
    )
    browser.choose("across", "age")
    browser.choose("up", "orders_per_year")
    known = shop["age", "orders_per_year"].drop_nulls()
    across = browser.each(MARKS, "getBoundingClientRect().x")
    assert np.corrcoef(across, known["age"])[0, 1] > 0.999
    browser.choose("column", "age")
    said = browser.each("#spread title")
    for cluster, text in enumerate(said):
        assert (
            abs(float(text.split()[-1]) - shop["age"].filter(segments.labels == cluster).median())
            <= 1
        )
    browser.choose("column", "plan")
    share = (shop["plan"].fill_null("").filter(segments.labels == 0) == "free").mean()
    assert f"0: {segments.names[0]}. free: {share:.0%}" in browser.each("#spread title")


def test_every_kind_of_column_can_be_drawn(browser, rng):
    days = pl.Series(rng.integers(18000, 19000, 90)).cast(pl.Date)
    table = pl.DataFrame(many_groups(3, 30, 2)).with_columns(
        day=days,
        spent=pl.Series(np.where(rng.random(90) < 0.2, np.nan, rng.lognormal(0, 3, 90))),
        grade=pl.Series(rng.integers(1, 5, 90)),
        town=pl.Series([f"town {x}" for x in "abcdefghijkl"]).gather(np.arange(90) % 12),
    )
    browser.open(cj.cluster(table, 3, describe=table.columns[2:])._page())
    for column in table.columns[2:]:
        for control in ("colour", "across", "up", "column"):
            browser.choose(control, column)
        assert len(browser.each(MARKS)) == table[column].to_pandas().count()
        assert "NaN" not in "".join(browser.each("#map, #spread", "innerHTML"))


def test_it_works_by_keyboard_in_a_notebook(browser, segments, shop):
    browser.open(f"<meta charset=utf-8>{segments._repr_html_()}")
    browser.driver.switch_to.frame(0)
    browser.find("#grouping").send_keys(Keys.ARROW_UP)
    assert len(browser.each(".card")) == 3
    browser.keys(*[Keys.TAB] * 5, Keys.ENTER)
    row = shop.row(by_predicate=pl.col("customer_id") == browser.find("#row-name").text, named=True)
    cells = dict(zip(browser.each("#row th"), browser.each("#row td"), strict=True))
    assert set(cells) == set(row) - {"customer_id"} and cells["region"] == row["region"]
    assert int(cells["orders_per_year"]) == row["orders_per_year"]
    browser.keys(Keys.ESCAPE)
    assert not browser.find("#row").is_displayed()


def test_a_mark_opens_its_row_and_text_stays_text(browser, pages):
    browser.open(pages["hostile"])
    browser.choose("colour", "region")
    browser.choose("column", "channel")
    ActionChains(browser.driver).click(browser.find(MARKS)).perform()
    assert browser.find("#row-name").text.startswith("C0") and MARKUP in browser.find("#row").text
    assert browser.each("[data-name]")[0] == MARKUP
    assert not browser.each("img") and browser.driver.title != "1"


@pytest.mark.parametrize("grouping", ["2 clusters", "Another way: 2 clusters"])
def test_names_given_on_the_page_come_with_their_command(browser, grouping, tmp_path, two_ways):
    assert run(["cluster", two_ways, "--out", "out"]) == 0
    browser.open((tmp_path / "out" / "report.html").read_text("utf-8"))
    browser.choose("grouping", grouping)
    browser.find("#rename summary").send_keys(Keys.ENTER)
    name = 'it\'s "$HOME" <b>'
    browser.keys(Keys.TAB, Keys.TAB, name)
    assert browser.each(".card [data-name]")[1] == name
    assert run(shlex.split(browser.find("#rename-command").text)[1:]) == 0
    assert list(cj.load("renamed/model.cj").names) == browser.each(".card [data-name]")
    marked = [int(title.split(":")[0]) for title in browser.each(MARKS)]
    assert pl.read_csv("renamed/labels.csv")["cluster"].to_list() == marked


def test_the_page_is_whole_without_scripts(browser, pages):
    browser.frame(pages["shop"], 320, sandbox="allow-same-origin")
    browser.driver.switch_to.default_content()
    inner = "frames[0].document"
    assert browser.js(f"return {inner}.querySelectorAll('#map use').length") == 600
    text = browser.js(f"return {inner}.body.innerText")
    assert "Scores and remarks" in text and "Colour by" not in text


def test_print_opens_the_folds_and_keeps_every_column(browser, pages, segments):
    browser.open(pages["shop"])
    assert "Scores and remarks" not in browser.find("main").text
    text = browser.printed()
    assert "Scoresandremarks" in text and "Colourby" not in text
    assert all("".join(name.split()) in text for name in segments.names)
    browser.open(pages["survey"])
    cells, text = browser.each(".heat td:last-child small"), browser.printed()
    assert cells and all("".join(cell.split()) in text for cell in cells)
