"""Mangled files are read or refused, and oversized ones are refused cheaply."""

import gzip
import re
import subprocess
import sys
import zipfile
from contextlib import suppress

import numpy as np
import pytest

from clusterjury import InputError
from clusterjury.api.kinds import prepare
from clusterjury.cli import options
from clusterjury.data.roles import Roles

TURNS = 25
FILES = {
    "plain.csv": 'Title\n\nid,when,price,size\n1,2020-01-05,"$1,200.50",18-24\n'
    "2,2021-03-09,(3),25-34\n3,2019-11-30,$7,18-24\nTotal,,$9,\n",
    "european.csv": "a;b;c\n1,5;13.02.2020;Agree\n2.000,2;14.3.2021;Disagree\n3;01.01.2022;Agree\n",
    "baskets.csv": "milk,tea\nbread\nmilk,eggs,jam,tea\ntea,jam,bread\neggs\nmilk,bread\n",
    "dense.arff": "@relation r\n@attribute a numeric\n@attribute b {x,y}\n@data\n1,x\n2,y\n?,x\n",
    "sparse.arff": "@relation r\n@attribute a numeric\n@attribute b numeric\n@data\n{0 1}\n{1 2}\n",
    "cluto.mat": "3 4 5\n1 2 3 1\n2 1\n1 1 4 7\n",
    "market.mtx": "%%MatrixMarket matrix coordinate integer general\n3 3 3\n1 1 2\n2 3 1\n3 2 5\n",
    "light.svm": "1 1:2 3:1\n0 2:5\n1 1:1 4:2\n",
    "lines.jsonl": '{"a": 1, "b": {"c": "x"}}\n{"a": 2.5, "b": {"c": "y"}}\n{"a": 4, "b": null}\n',
    "whole.json": '[{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]',
}
SCRAPS = [
    *b"""\n \r\n " , ; : { } [ - . 0 9999999999999 1e999 nan \0 \xff \xc3\xa9""".split(b" "),
    b" ",
]


def mangled(content, rng):
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 1, 5, 500])
        content = content[:start] + SCRAPS[rng.integers(len(SCRAPS))] + content[end:]
    return content


@pytest.mark.parametrize("name", FILES)
def test_a_mangled_file_is_read_or_refused(name, tmp_path):
    path, rng = tmp_path / name, np.random.default_rng(0)
    path.write_text(FILES[name])
    assert prepare(path, Roles()).data.n_rows >= 2
    for _ in range(TURNS):
        path.write_bytes(mangled(FILES[name].encode(), rng))
        with suppress(InputError):
            assert prepare(path, Roles()).data.n_rows > 0


def test_a_matrix_market_file_whose_last_line_never_ends(tmp_path):
    (tmp_path / "a.mtx").write_text(FILES["market.mtx"].strip() + " ")
    assert prepare(tmp_path / "a.mtx", Roles()).data.matrix.sum() == 8


def test_a_mangled_option_is_read_or_refused():
    rng = np.random.default_rng(0)
    for _ in range(300):
        k, pairs = (mangled(text, rng).decode("latin-1") for text in (b"2-6", b"a=2,b=0.5"))
        with suppress(InputError):
            assert options.ks(k) is not None
        with suppress(InputError):
            assert isinstance(options.weights_by_column([pairs]), dict)


CAPPED = """
import resource, sys
from clusterjury.cli.app import run
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
print(*[run(line.split()) for line in sys.argv[1:]])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_oversized_files_are_refused_in_little_time_and_memory(tmp_path):
    oversized = {
        "wide.csv": b"a," * 2_000_000 + b"a\n" + b"1," * 2_000_000 + b"1\n",
        "cell.csv": b"a,b\n1,2\n3," + b"x" * (17 << 20) + b"\n",
        "bomb.csv.gz": gzip.compress(b"1,2\n" * (1 << 20)) * 1000,
        "side.mtx": FILES["market.mtx"].replace("3 3 3", "90000000000 3 3").encode(),
        "cells.mtx": FILES["market.mtx"].replace("3 3 3", "3 3 90000000000").encode(),
        "side.mat": b"3 90000000000 3\n1 1\n2 1\n3 1\n",
        "levels.csv": b"a,b\n" + b"".join(b"v%d,x\n" % row for row in range(500_000)),
    }
    for name, content in oversized.items():
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "model.cj", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", b" " * (40 << 20))
    lines = [f"cluster {name} --types a=category" for name in oversized] + ["report model.cj"]
    command = [sys.executable, "-c", CAPPED, *lines]
    ended = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    *statuses, kilobytes = ended.stdout.split()
    assert statuses == ["2"] * len(lines), ended.stderr
    for message in ended.stderr.splitlines():
        assert re.search("limit|over 16 MB|unpacks to|fewer entries", message)
    assert int(kilobytes) < 1 << 20
