import pickle
import shutil
import sqlite3
import subprocess
from datetime import date, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
import xlsxwriter

import clusterjury as cj
from clusterjury.api.kinds import prepare
from clusterjury.api.rules import Rules
from clusterjury.cli.app import run
from clusterjury.data.roles import Roles
from clusterjury.data.schema import Schema
from clusterjury.models.rules import Branch

NAMES = ("it's", 'the "best"', "'); DROP TABLE t; --")
NAME = "a \"b' {c}; --"
RNG = np.random.default_rng(0)
LABELS = np.arange(300) % 3
NUMBERS = (900 * LABELS + RNG.uniform(0, 1100, 300)).round(2)
DAYS = [date(2019, 12, 1) + timedelta(int(x)) for x in NUMBERS / 9]
GAPS = RNG.random(300) < 0.1


def gappy(cells, blank=None):
    return [blank if gap else cell for cell, gap in zip(cells, GAPS, strict=True)]


def among(*levels):
    return [levels[int(x * len(levels) / 2900)] for x in NUMBERS]


COLUMNS = {
    "numbers": (gappy(NUMBERS), {}),
    "nan": (gappy(NUMBERS, np.nan), {}),
    "far": (1e12 + NUMBERS, {}),
    "tiny": (-1e-12 * NUMBERS, {}),
    "codes": (gappy(NUMBERS, 999.0), {"missing": 999}),
    "only gaps tell": (np.where(LABELS == 0, np.nan, NUMBERS % 1), {}),
    "blanks": (gappy(map(str, NUMBERS), "n/a"), {}),
    "money": (gappy((f"${x:,.2f}" for x in NUMBERS), "NA"), {}),
    "percent": (gappy(f"{x / 30:.0f}%" for x in NUMBERS), {}),
    "commas": (gappy(f"{x:.2f}".replace(".", ",") for x in NUMBERS), {}),
    "dates": (gappy(DAYS), {}),
    "iso": (gappy(f"{x} 10:30:00" for x in DAYS), {}),
    "dmy": (gappy((f"{x:%d/%m/%Y}" for x in DAYS), "NA"), {}),
    "stars": (gappy(among(1, 2, 3, 4, 5)), {}),
    "zones": (gappy(among(30, 10, 20)), {"types": "category"}),
    "scale": (gappy(among("disagree", "neutral", "Agree ", "agree", "strongly agree")), {}),
    "words": (gappy(among("O'Hara", 'a "b"', "ÉTÉ", "été", "x' OR '1'='1", "=1+1*")), {}),
    "genotypes": (gappy(among("AA", "Aa", "aa")), {}),
    "sets": (
        gappy(among("a b; c", "C;d", "d; a b;e", "e", "c;e", "e;d")),
        {"types": {NAME: "set"}},
    ),
    "ticks": (among(None, "Seen", "Seen"), {}),
    "far dates": (gappy(DAYS, date(9999, 12, 31)), {}),
    "booleans": (gappy(among(True, False)), {}),
}


def case(name):
    cells, roles = COLUMNS[name]
    frame = pl.DataFrame({NAME: cells, "idle": np.arange(300) // 3 % 2})
    rules = Rules.of(prepare(frame, Roles.of(**roles)), LABELS, NAMES, 6, 0)
    assert rules.accuracy > 0.5 and NAME in rules.columns
    return frame, rules


def queried(frame, expression):
    lite, query = sqlite3.connect(":memory:"), f"SELECT {expression} FROM t"
    lite.execute(f"CREATE TABLE t ({','.join(f'`{name}`' for name in frame.columns)})")
    rows = frame.with_columns(pl.col(pl.Date).cast(pl.String)).rows()
    lite.executemany(f"INSERT INTO t VALUES ({','.join('?' * frame.width)})", rows)
    with duckdb.connect() as duck:
        duck.register("t", frame.to_arrow())
        found = [[cell for (cell,) in base.execute(query).fetchall()] for base in (lite, duck)]
    lite.close()
    return found


@pytest.mark.parametrize("name", COLUMNS)
def test_sqlite_and_duckdb_agree_with_predict(name):
    frame, rules = case(name)
    expected = rules.predict(frame).tolist()
    assert np.mean(expected == LABELS) >= rules.accuracy - 0.03
    assert queried(frame, rules.to_sql()) == [expected] * 2
    assert queried(frame, rules.to_sql(names=True)) == [[NAMES[x] for x in expected]] * 2


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("stars", [0.5, 2.4, 2.6, 9, None]),
        ("zones", [11, 20, 99]),
        ("words", ["o'hara ", "never seen", None]),
        ("money", [12.5, 2800.0]),
        ("dmy", [date(2019, 1, 1), date(2020, 4, 9), date(2030, 1, 1)]),
    ],
)
def test_they_agree_on_values_that_the_fit_never_saw(name, cells):
    frame, rules = pl.DataFrame({NAME: cells}, strict=False).with_columns(idle=0), case(name)[1]
    assert queried(frame, rules.to_sql()) == [rules.predict(frame).tolist()] * 2


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_spreadsheet_agrees_with_predict(tmp_path):
    expected = {}
    with xlsxwriter.Workbook(tmp_path / "in.xlsx", {"strings_to_formulas": False}) as book:
        for name in COLUMNS:
            (frame, rules), sheet = case(name), book.add_worksheet(name)
            expected[name], formula = rules.predict(frame), rules.to_excel(names=True)
            sheet.write_row(0, 0, [*frame.columns, "found"])
            for row, cells in enumerate(frame.iter_rows(), 1):
                sheet.write_row(row, 0, [None if x != x else x for x in cells])
                own = formula.replace("$A2", f"$A{row + 1}").replace("$B2", f"$B{row + 1}")
                sheet.write_formula(row, 2, own.replace("NUMBERV", "_xlfn.NUMBERV"), None, "")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    words = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "out", "in.xlsx"]
    subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
    for name, labels in expected.items():
        found = pl.read_excel(tmp_path / "out/in.xlsx", sheet_name=name, columns=["found"])
        assert found["found"].to_list() == [NAMES[x] for x in labels], name


def test_cells_that_no_formula_reads_are_refused_unless_they_will_be_clean():
    frame = pl.DataFrame({"joined": [f"{x.day} {x:%B %Y}" for x in DAYS]})
    rules = Rules.of(prepare(frame, Roles()), LABELS, NAMES, 6, 0)
    with pytest.raises(cj.InputError, match="'joined'"):
        rules.to_sql()
    found = queried(pl.DataFrame({"joined": DAYS}), rules.to_sql(clean=True))
    assert found == [rules.predict(frame).tolist()] * 2


def test_accuracy_is_that_on_new_rows_even_where_columns_are_picked_from_noise():
    rng = np.random.default_rng(0)

    def draw(n):
        points = rng.normal(size=(n, 80))
        return points, (points[:, 0] + rng.normal(size=n) > 0).astype(int)

    gaps = []
    for _ in range(8):
        (points, labels), (new, truth) = draw(200), draw(3000)
        rules = Rules.of(prepare(points, Roles()), labels, ("a", "b"), 3, 0)
        assert len(rules.columns) <= 3 and "x0" in rules.columns
        gaps.append(rules.accuracy - np.mean(rules.predict(new) == truth))
    assert abs(np.mean(gaps)) < 0.035


def test_a_small_cluster_gets_a_rule_and_a_frequency_is_a_repeat():
    frame = pl.DataFrame({"plan": ["a", "b", "c"], "n": [500_000, 400_000, 40]})
    job = prepare(frame, Roles.of(frequencies="n", types="category"))
    rules = Rules.of(job, np.arange(3), NAMES, 1, 0)
    assert rules.accuracy_by_cluster.tolist() == [1, 1, 1]


def test_the_text_says_what_predict_does(segments, shop):
    rules = segments.rules(3)
    assert len(rules.columns) <= 3 and rules.accuracy_by_cluster.min() > 0.9
    frame = pl.DataFrame({"x": [*range(100), *[None] * 10]})
    labels = np.r_[np.digitize(range(100), [20, 70]), [1] * 10]
    rules = Rules.of(prepare(frame, Roles.of(types="number")), labels, NAMES, 6, 0)
    said = [each["rules"] for each in rules.to_dict()["clusters"]]
    assert said == [["x <= 19"], ["19 < x <= 69*"], ["x > 69"]]
    assert b"C00001" not in pickle.dumps(segments.rules())


def test_the_command_and_its_refusals(segments, shop, tmp_path, capsys):
    shop.write_csv(data := tmp_path / "shop.csv")
    segments.save(model := tmp_path / "model.cj")
    assert run(["rules", model, data, "--format", "sql"]) == 0
    with duckdb.connect() as duck:
        found = duck.execute(f"SELECT {capsys.readouterr().out} FROM read_csv(?)", [str(data)])
        assert [x for (x,) in found.fetchall()] == segments.rules().predict(shop).tolist()
    assert run(["rules", model, data, "--max-columns", 0]) == 2
    with pytest.raises(cj.InputError, match="no rows"):
        cj.load(model).rules()
    with pytest.raises(cj.InputError, match="header lacks"):
        segments.rules().to_excel(["region"])


def test_adjoining_ranges_read_as_one_rule():
    (x,) = (schema := Schema.of_numbers(1)).columns
    tree = Branch(x, "<=", 5, Branch(x, "<=", 2, 0, 1), Branch(x, "<=", 8, 1, 0))
    rules = Rules(tree, ("ends", "middle"), 1.0, np.ones(2), schema, None)
    said = [each["rules"] for each in rules.to_dict()["clusters"]]
    assert said == [["x0 <= 2", "x0 > 8*"], ["2 < x0 <= 8"]]
