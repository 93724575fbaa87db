import json
import os
import subprocess
import sys

from clusterjury.runtime.precompile import job_of
from clusterjury.selection.tables import FIRST_KERNELS

KERNELS = """
from clusterjury.runtime.jit import kernel

@kernel
def first(values):
    return values[0]

@kernel
def twice(value):
    return 2 * value
"""
PROGRAM = """
from pathlib import Path
import kernels
from clusterjury.runtime import precompile, tasks

precompile.work = lambda *_: None  # All is left to the other process.
with tasks.running(2):
    precompile.precompile(Path("list"))
import numpy as np
print(kernels.first(np.ones(1)), kernels.twice(3))
"""


def test_another_process_fills_the_cache_and_a_stale_line_does_no_harm(tmp_path):
    lines = [["kernels:first", "float64 1 C"], ["kernels:gone"], ["kernels:twice", "int64"]]
    (tmp_path / "list").write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "kernels.py").write_text(KERNELS)
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("1.0 6\n", "")
    assert [each.suffix for each in (tmp_path / "cache").glob("*/*")] == [".nbc", ".nbc"]


def test_the_listed_kernels_take_the_listed_types():
    """If not, run `python -m benchmarks.first_kernels`."""
    for kernel, signature in map(job_of, FIRST_KERNELS.read_text().splitlines()):
        kernel.compile(signature)
        assert signature in kernel.signatures
