"""What the benchmarks share: their arguments, the suites, timing and printing."""

import argparse
import csv
import time
from pathlib import Path


def arguments(description, parts):
    """Parse `[PART ...] --data FOLDER`. With no part named, all of them run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--data", type=Path, help="the folder of benchmark data")
    options = parser.parse_args()
    options.parts = options.parts or list(parts)
    return options


def suite(data, name):
    """The data sets of a suite, as `peers/results.tsv` beside the data folder lists them."""
    with (data.parent / "peers" / "results.tsv").open() as lines:
        rows = csv.DictReader(lines, delimiter="\t")
        return list(dict.fromkeys(row["dataset"] for row in rows if row["suite"] == name))


def timed(work, repeats=1, clock=time.perf_counter):
    """The shortest time of `work()` in seconds, and what it last returned."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        outcome = work()
        seconds.append(clock() - start)
    return min(seconds), outcome


def print_row(*cells):
    """One row of a Markdown table."""
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)
