"""Reading, typing and encoding, beside the time that polars takes to parse the same file."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import arguments, print_row, timed
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source


def load(data):
    return load_table(open_source(data), Roles.of()).table


def array():
    """A million rows of 30 measurements."""
    points = np.random.default_rng(0).normal(size=(1_000_000, 30))
    loading, table = timed(lambda: load(points), 3)
    merging, _ = timed(table.distinct, 3)
    tracemalloc.start()
    load(points).distinct()
    extra = tracemalloc.get_traced_memory()[1] / points.nbytes
    tracemalloc.stop()
    print_row("load", loading, "find equal rows", merging, "extra memory / table", extra)


def csv():
    """Ten measurements, five rounded ones, five scales and five columns of words."""
    print_row("rows", "ours", "polars")
    for n_rows in (1_000, 30_000, 300_000):
        random, words = np.random.default_rng(0), pl.Series(["north", "south", "east"])
        columns = {f"x{at}": random.normal(size=n_rows) for at in range(10)}
        for at in range(5):
            columns[f"r{at}"] = random.normal(size=n_rows).round(2)
            columns[f"q{at}"] = random.integers(1, 6, n_rows)
            columns[f"w{at}"] = words.gather(random.integers(3, size=n_rows))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            pl.DataFrame(columns).write_csv(path)
            ours, _ = timed(lambda path=path: load(path), 3)
            theirs, _ = timed(lambda path=path: pl.read_csv(path), 3)
        print_row(f"{n_rows:,}", ours, theirs)


if __name__ == "__main__":
    parts = {"array": array, "csv": csv}
    for part in arguments(__doc__, parts).parts:
        parts[part]()
