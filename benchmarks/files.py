"""Reading, typing and encoding, beside the time that polars takes to parse the same file."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import arguments, print_row, timed
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.runtime.tasks import running


def load(data):
    with running():
        return load_table(open_source(data), Roles.of()).table


def arrays():
    """Measurements, and ten of them beside scales, counts and yes-or-no answers."""
    random, n = np.random.default_rng(0), 1_000_000
    shapes = (1_000, 20), (200, 1_000), (10_000, 1_000), (n, 30)
    inputs = {
        f"{rows:,} x {columns:,}": random.normal(size=(rows, columns)) for rows, columns in shapes
    }
    others = (
        random.integers(1, 6, (n, 10)),
        random.poisson(3, (n, 5)),
        random.integers(2, size=(n, 5)),
    )
    inputs["1,000,000 x 30, mixed"] = np.hstack([random.normal(size=(n, 10)), *others])
    print_row("array", "type and encode, ms", "find equal rows, ms")
    for name, points in inputs.items():
        loading, table = timed(lambda points=points: load(points), 3)
        print_row(name, 1e3 * loading, 1e3 * timed(table.distinct, 3)[0])


def csv():
    """Ten measurements, five rounded ones, five scales and five columns of words."""
    print_row("rows", "ours, ms", "polars, ms", "ratio")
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
        print_row(f"{n_rows:,}", 1e3 * ours, 1e3 * theirs, ours / theirs)


if __name__ == "__main__":
    parts = {"arrays": arrays, "csv": csv}
    for part in arguments(__doc__, parts).parts:
        parts[part]()
