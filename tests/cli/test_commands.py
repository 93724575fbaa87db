import inspect
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from html import unescape
from pathlib import Path

import polars as pl
import pytest

import clusterjury as cj
from clusterjury.cli import fit, options
from clusterjury.cli.app import run

COMMAND = [sys.executable, "-m", "clusterjury"]


@pytest.fixture
def here(tmp_path, monkeypatch, shop, segments):
    """A working folder with shop.csv and model.cj."""
    monkeypatch.chdir(tmp_path)
    shop.write_csv("shop.csv")
    segments.save("model.cj")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_cluster_writes_what_the_function_finds(here, segments, shop, capsys):
    assert run(shlex.split("cluster shop.csv --id customer_id --describe region --out out")) == 0
    assert set(contents("out")) == {"labels.csv", "result.json", "report.html", "model.cj"}
    labels = pl.read_csv("out/labels.csv")
    assert labels.columns == ["customer_id", "cluster", "confidence"]
    assert labels["customer_id"].equals(shop["customer_id"])
    assert labels["cluster"].to_list() == segments.labels.tolist()
    assert capsys.readouterr().out == f"{segments}\n"


def test_the_reported_command_repeats_the_run(here, capsys):
    options = "-k 2:5 --seed 3 --ignore customer_id,region --types plan=free,plus,premium"
    assert run(shlex.split(f"cluster shop.csv {options} --missing age=18 --json -o first")) == 0
    printed = capsys.readouterr().out
    assert printed == Path("first/result.json").read_text()
    assert json.loads(printed, parse_constant=pytest.fail)["seed"] == 3
    command = re.findall("<pre>(.*)</pre>", Path("first/report.html").read_text())[-1]
    assert run(shlex.split(unescape(command))[1:]) == 0
    assert contents("out") == contents("first")


def test_every_keyword_is_an_option():
    keywords = set(inspect.signature(cj.cluster).parameters)
    assert keywords <= set(inspect.signature(fit.cluster).parameters)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cluster", "DATA"),
        ("clutser shop.csv", "clutser"),
        ("cluster shop.csv --sede 1", "--seed"),
        ("cluster shop.csv --effort huge", "huge"),
        ("cluster absent.csv", "absent.csv"),
        ("cluster shop.csv -k few", "2-6"),
        ("cluster shop.csv -k 0", "1 or more"),
        ("cluster shop.csv --ignore agee", "'age'"),
        ("cluster shop.csv --column-weights age", "COLUMN=NUMBER"),
        ("cluster shop.csv --out shop.csv", "Cannot write"),
        ("cluster shop.csv --export shop.csv", "overwrite the input"),
        ("cluster shop.csv --export all.doc", ".xlsx"),
        ("predict shop.csv shop.csv", "not a clusterjury model"),
        ("predict model.cj shop.csv --out shop.csv", "overwrite the input"),
        ("edit model.cj --merge 0,1 --out .", "overwrite the input"),
        ("edit model.cj --split 0", "data"),
        ("edit model.cj --rename young", "CLUSTER=NAME"),
    ],
)
def test_bad_input_gets_one_line(here, capsys, line, cause):
    before = contents(here)
    assert run(shlex.split(line)) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert contents(here) == before


def test_a_failed_run_leaves_the_earlier_outputs(here, monkeypatch):
    assert run(["edit", "model.cj", "--out", "out"]) == 0
    before = contents("out")

    def full_disk(self, path):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(cj.Result, "save", full_disk)
    assert run(["edit", "model.cj", "--merge", "0,1", "--out", "out"]) == 2
    assert contents("out") == before


def test_predict_carries_the_ids(here, segments, capsys):
    assert run(["predict", "model.cj", "shop.csv"]) == 0
    printed = capsys.readouterr().out
    assert pl.read_csv(printed.encode()).equals(segments.to_frame())
    assert run(["predict", "model.cj", "shop.csv", "--out", "new"]) == 0
    assert Path("new/labels.csv").read_text() == printed


def test_edit_numbers_clusters_as_they_were(here, segments):
    line = "edit model.cj shop.csv --rename 3=rich --merge 0,1 --merge 2,rich --out out"
    assert run(shlex.split(line)) == 0
    assert pl.read_csv("out/labels.csv")["cluster"].to_list() == (segments.labels // 2).tolist()
    assert run(shlex.split("refit out shop.csv --out again")) == 0
    assert "rich" in cj.load("again/model.cj").names


def test_report_adds_the_rows_when_given_the_data(here):
    assert run(["report", "model.cj"]) == 0
    assert run(["report", "model.cj", "shop.csv", "--out", "full.html"]) == 0
    assert "Map of the rows" not in Path("report.html").read_text()
    assert "Map of the rows" in Path("full.html").read_text()


def test_users_text_stays_text(here, shop, capsys):
    hostile = shop.rename({"age": "\x1b[2J[red]age"}).with_columns(
        customer_id="=1+" + pl.col("customer_id")
    )
    hostile.write_csv("hostile.csv")
    assert run(["cluster", "hostile.csv", "--id", "customer_id", "--out", "out"]) == 0
    printed = "".join(capsys.readouterr())
    assert "\x1b" not in printed
    assert "[red]age" in printed
    assert pl.read_csv("out/labels.csv")["customer_id"][0] == "'=1+C00001"


@pytest.mark.parametrize(
    ("given", "parsed"),
    [
        (["category"], "category"),
        (["98,99", "-1"], ["98", "99", "-1"]),
        (["a=1,2,b=3", "c=date"], {"a": ["1", "2"], "b": "3", "c": "date"}),
        (["Income, net=number"], {"Income, net": "number"}),
        (["pay=<=50,>50"], {"pay": ["<=50", ">50"]}),
    ],
)
def test_values_by_column(given, parsed):
    assert options.by_column(given, "--types") == parsed


def test_a_notebooks_backend_does_not_stop_the_report(here):
    environment = os.environ | {"MPLBACKEND": "one_that_is_not_installed"}
    subprocess.run([*COMMAND, "report", "model.cj"], env=environment, check=True)
    assert "<svg" in Path("report.html").read_text()


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "clusterjury", "cluster", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "--ignore" in done.stdout
    assert not re.search(r"\| +(numba|sklearn|numpy|polars|matplotlib)\b", done.stderr)


@pytest.mark.parametrize(
    ("words", "offer"),
    [("clus", "cluster"), ("cluster --ign", "--ignore"), ("cluster --effort h", "high")],
)
def test_shell_completion(words, offer):
    asked = {"COMP_WORDS": f"clusterjury {words}", "COMP_CWORD": str(len(words.split()))}
    environment = os.environ | asked | {"_CLUSTERJURY_COMPLETE": "complete_bash"}
    done = subprocess.run(COMMAND, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.split() == [offer]


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_the_run_and_writes_nothing(tmp_path):
    with subprocess.Popen(
        [*COMMAND, "cluster", "-", "--out", tmp_path / "out"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"1,2\n" * 500_000)  # More than a pipe holds, so it has begun to read.
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=60)
    assert (process.returncode, said) == (130, b"clusterjury: Interrupted.\n")
    assert not list(tmp_path.iterdir())
