"""Time what the report adds to a large run."""

import compileall
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import clusterjury
from benchmarks.common import arguments, print_row

# In a process of its own, so that the report pays for its imports and for the profiles.
STAGES = """
import json, sys, time
clocks = lambda: (time.perf_counter(), time.process_time())
start = clocks()
import clusterjury as cj
result = cj.cluster(sys.argv[1])
result.write_labels(sys.argv[2] + "/labels.csv")
middle = clocks()
result.report(sys.argv[2] + "/report.html")
print(json.dumps([[b - a, c - b] for a, b, c in zip(start, middle, clocks())] + [result.k]))
"""


def run(line):
    return subprocess.run(line, check=True, capture_output=True).stdout


def planted(n_rows, n_numbers, n_categories, k=6):
    rng = np.random.default_rng(0)
    groups = rng.integers(k, size=n_rows)
    columns = {
        f"number_{i}": rng.normal(rng.normal(0, 1.5, k)[groups]).round(4) for i in range(n_numbers)
    }
    for i in range(n_categories):
        usual, other = rng.integers(5, size=k)[groups], rng.integers(5, size=n_rows)
        answers = np.where(rng.random(n_rows) < 0.6, usual, other)
        columns[f"category_{i}"] = pl.Series(list("abcde")).gather(answers)
    return pl.DataFrame(columns)


def large(data, folder):
    print_row("Table", "k", "Read, fit, labels (s)", "Report (s)", "Adds", "In CPU", "MB")
    for name, shape in {
        "1,000,000 x 20 mixed": (10, 10),
        "1,000,000 x 20 numbers": (20, 0),
        "the same in 20 clusters": (20, 0, 20),
    }.items():
        planted(1_000_000, *shape).write_csv(folder / "large.csv")
        line = [sys.executable, "-c", STAGES, folder / "large.csv", folder]
        (work, report), (cpu, more), k = min(json.loads(run(line)) for _ in range(2))
        size = (folder / "report.html").stat().st_size / 1e6
        print_row(name, k, work, report, f"{report / work:.0%}", f"{more / cpu:.0%}", size)


if __name__ == "__main__":
    parts = {"large": large}
    options = arguments(__doc__, parts)
    compileall.compile_dir(Path(clusterjury.__file__).parent, quiet=1)  # As installing does.
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            parts[part](options.data, Path(scratch))
