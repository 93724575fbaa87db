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
from clusterjury.api.job import assign
from clusterjury.api.parts import Weigher, part_statistics
from clusterjury.data.parts import SAMPLE_ROWS, open_parts
from clusterjury.data.table import Table
from clusterjury.runtime.tasks import running
from clusterjury.selection.rare import with_rare_clusters
from clusterjury.selection.request import Request
from clusterjury.selection.tables import select_table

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


def best_overlap(labels, group):
    found = labels == np.bincount(labels[group]).argmax()
    return np.sum(group & found) / np.sum(group | found)


def large(options):
    """The whole command on 50,000,000 rows, with its address space capped."""
    with written_parts(options.data, 50_000_000 // PART_ROWS) as (parts, truth):
        out = parts.with_name("out")
        command = [sys.executable, "-m", "clusterjury", "cluster", parts, "--out", out]
        cap = partial(resource.setrlimit, resource.RLIMIT_AS, (CAP, CAP))
        seconds, _ = timed(lambda: subprocess.run(command, check=True, preexec_fn=cap))
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        labels = pl.read_csv(out / "labels.csv", columns=["cluster"])["cluster"].to_numpy()
    print_row("s", "CPU s", "peak GB", "k", "right", "Jaccard of the 0.1% cluster")
    overlap = best_overlap(labels, truth == len(SHARES) - 1)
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


def backgrounds(rng, n_rows=SAMPLE_ROWS):
    """Populations with no small cluster."""
    normal = partial(rng.normal, size=(n_rows, 10))
    yield "Gaussian, 2 columns", normal()[:, :2]
    yield "Gaussian, 10 columns", normal()
    yield "three Gaussians", normal() - 9 * np.eye(10)[rng.integers(3, size=n_rows)]
    yield "uniform", rng.uniform(-1.7, 1.7, (n_rows, 4))
    yield "skewed", 1 - np.exp(0.7 * normal()[:, :4])
    yield "heavy tails", normal()[:, :5] / np.sqrt(rng.chisquare(3, (n_rows, 1)))


def rare(options):
    """On a sample of the size that is drawn from parts, with and without 0.1% of rows set apart."""
    rng = np.random.default_rng(0)
    print_row("background", "k without", "k with", "Jaccard")
    for name, points in backgrounds(rng):
        without = with_rare_clusters(select_table, Table.of_numbers(points), Request()).k
        planted = rng.random(len(points)) < 0.001
        shape = planted.sum(), points.shape[1]
        points[planted] = rng.normal(10 / np.sqrt(shape[1]), 1, shape)
        table = Table.of_numbers(points)
        selection = with_rare_clusters(select_table, table, Request())
        level = next(level for level in selection.levels if level.k == selection.k)
        print_row(name, without, selection.k, best_overlap(assign([level], table)[0][0], planted))


if __name__ == "__main__":
    benchmarks = {"large": large, "workers": workers, "rare": rare}
    chosen = arguments(__doc__, benchmarks)
    for name in chosen.parts:
        benchmarks[name](chosen)
