"""Unkind machines: no writable folder, a damaged cache, threads, forks, a full disk, a kill."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clusterjury as cj
from clusterjury.cli.app import run
from tests.invariants.samples import fitted, sample

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

TINY = """
from clusterjury.runtime.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21))
"""


def start(folder, **environment):
    """A process that compiles one small kernel, as the product compiles its own."""
    if not (folder / "tiny.py").exists():
        (folder / "tiny.py").write_text(TINY)
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, folder / "tiny.py"]
    return subprocess.Popen(command, env=inherited | environment, **pipes)


def compiled(process):
    answer, notices = process.communicate()
    assert answer == "42\n", notices
    return "compiling" in notices


def cut(content):
    return content[:40]


def overwritten(content):
    return content[:2000] + b"\x90" * 64 + content[2064:]


def test_eight_cold_starts_and_then_a_damaged_cache(tmp_path):
    crowd = [start(tmp_path) for _ in range(8)]
    assert any([compiled(process) for process in crowd])  # noqa: C419  (wait for them all)
    assert not compiled(start(tmp_path))
    for damage in (cut, overwritten):
        (entry,) = (tmp_path / "__pycache__").iterdir()
        entry.write_bytes(damage(entry.read_bytes()))
        assert compiled(start(tmp_path))
    assert not compiled(start(tmp_path))


def test_no_folder_is_writable(tmp_path):
    # A file in a folder's place stops even a user whom permissions do not.
    (blocked := tmp_path / "__pycache__").touch()
    compiled(start(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["__pycache__", "tiny.py"]


def labels_of(kind):
    data, options = sample(kind)
    return cj.cluster(data, n_jobs=2, **options).labels


def test_calls_from_several_threads():
    kinds = ["numeric", "mixed", "counts"] * 2
    with ThreadPoolExecutor(len(kinds)) as threads:
        for kind, labels in zip(kinds, threads.map(labels_of, kinds), strict=True):
            assert np.array_equal(labels, fitted(kind).labels)


@pytest.fixture
def full_disk():
    """Writes fail past 500 bytes, from the call of the yielded function."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)

    def write(action):
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
        try:
            return action()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return write


@posix
@pytest.mark.parametrize("name", ["m.cj", "r.html", "t.csv", "t.parquet", "t.jsonl", "t.xlsx"])
def test_a_full_disk_keeps_the_earlier_file(name, full_disk, tmp_path):
    result, path = fitted("mixed"), tmp_path / name
    write = {"m": result.save, "r": result.report, "t": result.export}[name[0]]
    write(path)
    earlier = path.read_bytes()
    with pytest.raises(cj.InputError, match="Cannot write"):
        full_disk(lambda: write(path))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [earlier]


@posix
def test_a_full_disk_ends_the_command_with_one_line(full_disk, tmp_path, capsys):
    sample("mixed")[0].write_csv(data := tmp_path / "data.csv")
    fitted("mixed")
    assert full_disk(lambda: run(["cluster", data, "--out", tmp_path / "out"])) == 2
    assert "Cannot write" in capsys.readouterr().err.splitlines()[-1]
    assert not list((tmp_path / "out").iterdir())


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_kill_during_a_save_keeps_the_earlier_model(tmp_path):
    fitted("mixed").save(path := tmp_path / "model.cj")
    earlier, other = path.read_bytes(), fitted("mixed").at(2)
    other.to_dict()

    def save_and_die():
        np.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
        other.save(path)

    child = multiprocessing.get_context("fork").Process(target=save_and_die, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == -signal.SIGKILL
    assert path.read_bytes() == earlier
