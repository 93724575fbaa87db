"""How often new rows are said not to resemble the fitted ones, when they do and when they don't."""

import numpy as np
import polars as pl

import clusterjury as cj
from benchmarks.common import print_row
from benchmarks.planted import MIXES

TABLES, NEW_ROWS = 32, 1000


def drawn(index, n_rows):
    """Rows to fit, and more from the same population."""
    rng = np.random.default_rng([n_rows, index])
    kinds, k = list(MIXES.values())[index % len(MIXES)], rng.integers(1, 7)
    labels, strength = rng.integers(k, size=n_rows + NEW_ROWS), rng.uniform(0.7, 1.8)
    columns = (kinds[j % len(kinds)](rng, labels, k, strength) for j in range(rng.integers(4, 41)))
    frame = pl.DataFrame({f"x{j}": column for j, column in enumerate(columns)})
    return frame[:n_rows], frame[n_rows:]


def changes(new):
    yield "none", new
    if numbers := [name for name, kind in new.schema.items() if kind == pl.Float64]:
        first = pl.col(numbers[0])
        yield "a unit times 10", new.with_columns(first * 10)
        yield "a shift of 5 deviations", new.with_columns(first + 5 * first.std())
        yield "a shift of 1 deviation", new.with_columns(first + first.std())


if __name__ == "__main__":
    print_row("Change to one column", "Fitted rows", "Alarms", "Tables")
    for n_rows in (50, 200, 2000):
        alarms = {}
        for index in range(TABLES):
            old, new = drawn(index, n_rows)
            result = cj.cluster(old)
            for name, rows in changes(new):
                alarms.setdefault(name, []).append(not result.drift(rows).resembles)
        for name, raised in alarms.items():
            print_row(name, n_rows, sum(raised), len(raised))
