"""What is written holds the rows as they were, and harms nothing that was there."""

import os
import re
import signal
import stat
import subprocess
import sys
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import clusterjury as cj
from clusterjury.cli.app import run
from clusterjury.data.export import write_frame

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and signals")

GROUPS = np.arange(60) % 2
IDS = [f"{1 + row // 20}.{row % 20 + 1}" for row in range(60)]


def points(n=60):
    return 8.0 * (np.arange(n) % 2)[:, None] + np.random.default_rng(0).normal(size=(n, 2))


@pytest.fixture
def fit(tmp_path, monkeypatch):
    """A result for data.csv, in the current folder."""
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(points(), ["a", "b"]).with_columns(key=pl.Series(IDS)).write_csv("data.csv")
    return cj.cluster("data.csv", id="key")


def first_column(path):
    """The cells of a workbook below its header: text, or floats."""
    with zipfile.ZipFile(path) as book:
        sheet, strings = (book.read(f"xl/{x}.xml") for x in ("worksheets/sheet1", "sharedStrings"))
    texts = re.findall(r"<t[^>]*>(.*?)</t>", strings.decode())
    cells = re.findall(r'<c r="A\d+"([^>]*)><v>(.*?)</v>', sheet.decode())[1:]
    return [texts[int(value)] if 't="s"' in kind else float(value) for kind, value in cells]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0", "1  ", " 0", None], [0, 1, 0]),
        (["0", "1", "NA", "?"], [0, 1, "NA", "?"]),
        (["12.50", "38", "38.0", "1e-05"], [12.5, 38, 38, 1e-5]),
        (["5,1", "1.010", "1.234,5"], [5.1, 1010, 1234.5]),
        (["1.1", "1.10"], None),
        (["007", "7"], None),
        (["1E5", "2E10"], None),
        (["1234567890123456", "1"], None),
        (["1", "two"], None),
        ([date(1850, 1, 2)], ["1850-01-02"]),
    ],
)
def test_a_workbook_has_numbers_unless_that_would_lose_something(cells, expected, tmp_path):
    write_frame(pl.DataFrame({"v": cells}), tmp_path / "t.xlsx", ["v"])
    assert first_column(tmp_path / "t.xlsx") == (expected or cells)


def test_ids_reach_every_workbook_as_they_were_written(fit):
    fit.write_labels("labels.xlsx"), fit.export("all.xlsx"), fit.save("model.cj")
    Path("new.csv").write_text("key,a,b\n1.10,0.50,1\n2.20,8.25,7\n")
    assert run(["predict", "model.cj", "new.csv", "--out", "p.xlsx", "--export", "e.xlsx"]) == 0
    assert first_column("labels.xlsx") == pl.read_excel("all.xlsx")["key"].to_list() == IDS
    assert first_column("p.xlsx") == first_column("e.xlsx") == ["1.10", "2.20"]
    assert pl.read_excel("e.xlsx")["a"].to_list() == [0.5, 8.25]


HOLDERS = {
    "array": lambda x: x,
    "pandas": lambda x: pd.DataFrame({"a": x[:, 0], "b": x[:, 1]}, copy=False),
    "polars": lambda x: pl.DataFrame({"a": x[:, 0], "b": x[:, 1]}),
    "dict": lambda x: {"a": x[:, 0], "b": x[:, 1]},
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("holder", HOLDERS)
def test_changing_the_input_after_the_fit_changes_no_output(holder, order, tmp_path):
    values = np.array(points(), order=order)
    result = cj.cluster(HOLDERS[holder](values))
    values[:] = values[::-1].copy()
    result.export(tmp_path / "all.parquet")
    assert np.array_equal(pl.read_parquet(tmp_path / "all.parquet")[:, :2], points())
    assert result.profiles == cj.cluster(HOLDERS[holder](points())).profiles


def test_matrices_are_copied_too():
    rates = 3.0 * (GROUPS[:, None] == np.arange(12) % 2) + 0.1
    counts = sparse.csr_array(np.random.default_rng(0).poisson(rates).astype(np.float32))
    distances = cdist(points(), points())
    for matrix, cells, kind in ((counts, counts.data, None), (distances, distances, "distances")):
        result, twin = cj.cluster(matrix, kind=kind), cj.cluster(matrix.copy(), kind=kind)
        cells[:] = 1
        assert result.at(7).to_dict() == twin.at(7).to_dict()


def test_a_reloaded_model_notices_two_swapped_rows(tmp_path):
    values = points(5000)
    cj.cluster(values, effort="low").save(tmp_path / "model.cj")
    values[[1, 2]] = values[[2, 1]]
    with pytest.raises(cj.InputError, match="order"):
        cj.load(tmp_path / "model.cj").export(tmp_path / "all.csv", values)


@pytest.mark.parametrize(
    "line",
    [
        "predict o data.csv --out o",
        "predict o/model.cj data.csv --out o/labels.csv",
        "predict o data.csv --export o/../o/labels.csv",
        "predict other.cj data.csv --out o",
        "cluster data.csv --export o/labels.csv",
        "audit data.csv --labels o/labels.csv --out o",
    ],
)
def test_no_command_replaces_part_of_a_fit(fit, line, capsys):
    fit.save("other.cj"), fit.save("o/model.cj"), fit.write_labels("o/labels.csv")
    Path("o/result.json").write_text("{}")
    before = {path: path.read_bytes() for path in Path("o").iterdir()}
    assert run(line.split()) == 2
    assert "another run" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in Path("o").iterdir()}


def test_a_command_replaces_its_own_files(fit):
    lines = ["cluster data.csv -o o", "predict o data.csv -o p", "predict o data.csv -o o/new.csv"]
    assert [run(line.split()) for line in lines * 2] == [0] * 6


def test_no_output_becomes_a_part_of_its_input(fit):
    Path("parts").mkdir()
    for index, part in enumerate(pl.read_csv("data.csv").iter_slices(30)):
        part.write_csv(f"parts/{index}.csv")
    result = cj.cluster("parts")
    with pytest.raises(cj.InputError, match="inside the input"):
        result.export("parts/all.csv")
    assert run(["cluster", "parts", "--out", "parts/out"]) == 2
    assert len(list(Path("parts").iterdir())) == 2
    for _ in range(2):
        result.save("parts/model.cj")
        assert run(["predict", "parts/model.cj", "parts", "--out", "parts/_out"]) == 0
    assert len(cj.cluster("parts").labels) == 60


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(fit, mode):
    line = ["cluster", "data.csv", "--out", "o", "--export", "o/all.xlsx"]
    run(line)
    for path in Path("o").iterdir():
        path.chmod(mode), os.utime(path, (0, 0))
    assert run(line) == 0
    fit.save("o/model.cj")
    found = [path.stat() for path in Path("o").iterdir()]
    assert [stat.S_IMODE(each.st_mode) for each in found] == [mode] * 5
    assert all(each.st_mtime > 0 for each in found)


@posix
def test_a_pipe_is_not_replaced_by_a_file(fit):
    os.mkfifo("pipe.csv")
    with pytest.raises(cj.InputError, match="pipe"):
        fit.write_labels("pipe.csv")


def ended_by(number, code):
    """The status and the standard error of a process in which `stop()` sends the signal."""
    start = f"import signal, sys\ndef stop(*_, **__): signal.raise_signal({number.value})\n"
    done = subprocess.run(
        [sys.executable, "-c", start + code],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    return done.returncode, done.stderr


MAIN = "\nfrom clusterjury.cli.app import main; main()"


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_during_a_save_leaves_no_scratch(fit, name):
    fit.save("model.cj")
    number, code = signal.Signals[name], "import numpy; numpy.lib.format.write_array = stop\n"
    library = "import clusterjury as cj; cj.load('model.cj').save('o/model.cj')"
    assert ended_by(number, code + library) == (-number, "")
    command = "sys.argv[1:] = ['edit', 'model.cj', '--out', 'o']" + MAIN
    assert ended_by(number, code + command) == (128 + number, "clusterjury: Interrupted.\n")
    assert not list(Path("o").iterdir())


@posix
@pytest.mark.parametrize(
    "landing",
    [
        "stop()",
        "type('Finalized', (), {'__del__': stop})()",
        "exec('try: stop()\\nexcept KeyboardInterrupt: raise ImportError')",
    ],
)
def test_ctrl_c_during_the_first_imports_gives_one_line(landing):
    hook = f"sys.addaudithook(lambda e, about: e == 'import' and about[0] == 'typer' and {landing})"
    assert ended_by(signal.SIGINT, hook + MAIN) == (130, "clusterjury: Interrupted.\n")


def test_notes_name_the_columns_that_were_set_aside():
    frame = pl.DataFrame(points(), ["a", "b"]).with_columns(same=1)
    for result in (
        cj.cluster(frame),
        cj.audit(frame, GROUPS),
        cj.consensus([GROUPS, GROUPS], frame),
        cj.survey(frame, 2, bootstrap=0),
    ):
        assert sum("'same' is left out" in note for note in result.notes) == 1


@pytest.mark.parametrize("name", ["key", "class", "cluster"])
def test_our_own_labels_can_be_audited_and_combined(name, tmp_path):
    frame = pl.DataFrame(points(), ["a", "b"]).with_columns(pl.Series(name, IDS))
    crossed = np.arange(60) // 30
    for result in (
        cj.survey(frame, 2, id=name, bootstrap=0),
        cj.cluster(frame, id=name).rename(["x", "y"]),
        cj.consensus([GROUPS] * 3 + [crossed] * 2, frame, id=name),
    ):
        result.to_frame().write_csv(path := tmp_path / "labels.csv")
        for labels in (path, result.to_frame()):
            found = cj.audit(frame, labels, id=name)
            assert (len(found.ranking), found.k, found.verdict) == (1, 2, "separated")
            assert np.array_equal(cj.consensus([labels, GROUPS]).confidence, np.ones(60))


def test_the_limit_on_audited_clusters_is_exact_and_leaves_noise_out():
    from clusterjury.data.labelings import labelings_to_judge

    with pytest.raises(cj.InputError, match="1,001 values"):
        cj.audit(points(1001), np.arange(1001))
    assert len(labelings_to_judge([*range(1000), -1, None], None, 1002)["labels"].names) == 1000


def test_a_labeling_does_not_agree_with_itself():
    first, second = np.random.default_rng(0).integers(2, size=(2, 5000))
    result = cj.consensus([first, second])
    assert abs(result.agreement_before) < 0.01 and "little beyond chance" in result.notes[0]
    assert all(abs(each["agreement_before"]) < 0.01 for each in result.to_dict()["alternatives"])
    alone = cj.consensus([GROUPS], points())
    assert alone.to_dict()["agreement_before"] is alone.agreement_after is None
    assert "Agreement" not in str(alone)
