"""Data in parts: time, memory, and what a second worker brings.

`--data` names an empty scratch folder with room for 4 GB. The parts are deleted afterwards.
"""

import os
import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import clusterjury as cj
from benchmarks.common import arguments, print_row, timed
from clusterjury.api.all_rows import Weigher, part_statistics
from clusterjury.data.parts import open_parts
from clusterjury.runtime.tasks import running

PART_ROWS, CAP = 500_000, 4 * 10**9
SHARES = [0.35, 0.25, 0.2, 0.12, 0.079, 0.001]


def mixed_rows(n_rows, seed, shares=SHARES, n_numbers=10, n_categories=10):
    """Rows of planted clusters, and the cluster of each."""
    design, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    truth = rng.choice(len(shares), n_rows, p=shares)
    columns = {}
    for index in range(n_numbers):
        means = design.normal(0, 2, 8).astype(np.float32)
        columns[f"x{index}"] = means[truth] + rng.standard_normal(n_rows, np.float32)
    for index in range(n_categories):
        usual = design.integers(5, size=8)[truth]
        codes = np.where(rng.random(n_rows, np.float32) < 0.6, usual, rng.integers(5, size=n_rows))
        columns[f"c{index}"] = pl.Series(["red", "green", "blue", "grey", "pink"]).gather(codes)
    return pl.DataFrame(columns), truth


@contextmanager
def written_parts(scratch, n_parts):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        (parts := Path(folder, "parts")).mkdir()
        truth = []
        for index in range(n_parts):
            frame, labels = mixed_rows(PART_ROWS, index)
            frame.write_parquet(parts / f"{index:03}.parquet", compression="snappy")
            truth.append(labels.astype(np.int8))
        yield parts, np.concatenate(truth)


def large(options):
    """The whole command on 50,000,000 rows, with its address space capped."""
    with written_parts(options.data, 50_000_000 // PART_ROWS) as (parts, truth):
        out = parts.with_name("out")
        command = [sys.executable, "-m", "clusterjury", "cluster", parts, "--out", out]
        cap = partial(resource.setrlimit, resource.RLIMIT_AS, (CAP, CAP))
        seconds, _ = timed(lambda: subprocess.run(command, check=True, preexec_fn=cap))
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        labels = pl.read_csv(out / "labels.csv", columns=["cluster"])["cluster"].to_numpy()
    rare = truth == len(SHARES) - 1
    found = labels == np.bincount(labels[rare]).argmax()
    print_row("s", "CPU s", "peak GB", "k", "right", "Jaccard of the 0.1% cluster")
    overlap = np.sum(rare & found) / np.sum(rare | found)
    cost = seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    print_row(*cost, labels.max() + 1, np.mean(labels == truth), overlap)


def workers(options):
    """`cj.cluster` on 20,000,000 rows with one and with two single-threaded worker processes."""
    import cloudpickle

    from clusterjury.runtime.remote import local_client

    os.environ["POLARS_MAX_THREADS"] = "1"  # For the workers; this process has its pool already.
    print_row("workers", "whole s", "s a round", "kB sent a part", "kB back a part")
    with written_parts(options.data, 20_000_000 // PART_ROWS) as (folder, _):
        for n_workers in (1, 2):
            with local_client(n_workers) as client, running(1, client=client):
                parts = open_parts(folder)
                cj.cluster(replace(parts, titles=parts.titles[:2], readers=parts.readers[:2]))
                seconds, result = timed(lambda parts=parts: cj.cluster(parts))
                weigher = Weigher.of(result.record, result.job)
                task = partial(part_statistics, weigher, result.record.view.level.predictor)
                round_seconds, sums = timed(partial(parts.map, task, ""))
            sizes = (len(cloudpickle.dumps(each)) / 1e3 for each in (task, sums[0]))
            print_row(n_workers, seconds, round_seconds, *sizes)


if __name__ == "__main__":
    benchmarks = {"large": large, "workers": workers}
    chosen = arguments(__doc__, benchmarks)
    for name in chosen.parts:
        benchmarks[name](chosen)
