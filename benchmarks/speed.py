"""Start-up, and the fits whose speed has a goal. `--cpu` counts processor time, not the clock's."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import clusterjury as cj
from benchmarks.common import arguments, print_row, timed
from benchmarks.files import load
from clusterjury.criteria.partitions import adjusted_rand

BASELINE = [sys.executable, "-c", "import numba, polars, sklearn.cluster"]
COMMAND = [sys.executable, "-m", "clusterjury"]


def seconds(work, repeats=1):
    def processor():
        return time.process_time() + sum(os.times()[2:4])

    return timed(work, repeats, processor if ON_CPU else time.perf_counter)[0]


def process(line, **environment):
    options = {"env": os.environ | environment, "check": True, "capture_output": True}
    return seconds(lambda: subprocess.run(line, **options))


def beside_baseline(name, line, rounds=3):
    """Medians of runs taken in turns, after one that fills the caches."""
    process(line)
    pairs = [(process(line), process(BASELINE)) for _ in range(rounds)]
    own, baseline = map(statistics.median, zip(*pairs, strict=True))
    print_row(name, own, baseline, f"{own / baseline:.2f}x")


def on_penguins(data, folder):
    path = data / "mixed" / "penguins.csv"
    return [*COMMAND, "cluster", path, "--ignore", "label", "--out", folder]


def first(data, folder):
    before = min(process(BASELINE) for _ in range(2))
    own = process(on_penguins(data, folder), NUMBA_CACHE_DIR=str(folder / "kernels"))
    baseline = (before + process(BASELINE)) / 2
    print_row("first command", own, baseline, f"{own / baseline:.1f}x")


def later(data, folder):
    beside_baseline("later commands", on_penguins(data, folder))
    beside_baseline("predict", [*COMMAND, "predict", folder, data / "mixed" / "penguins.csv"], 1)


def survey(data, folder):
    path = data / "categorical" / "polca_election.csv"
    beside_baseline("survey", [*COMMAND, "survey", path, "--out", folder], 1)


def latent_classes(n_rows, n_columns, k, concentration):
    rng = np.random.default_rng(k)
    classes = rng.integers(k, size=n_rows)
    edges = rng.dirichlet(np.full(4, concentration), (k, n_columns)).cumsum(axis=2)[..., :-1]
    codes = (rng.random((n_rows, n_columns, 1)) > edges[classes]).sum(axis=2)
    return pd.DataFrame(np.array(list("abcd"))[codes]).add_prefix("q"), codes, classes


def stepmix(*_):
    """StepMix is given the integer codes that it needs, and one start."""
    from stepmix.stepmix import StepMix

    frame, codes, _ = latent_classes(80_000, 24, 7, 1.0)
    peer = StepMix(7, measurement="categorical", abs_tol=1e-5, random_state=0, progress_bar=0)
    theirs = seconds(lambda: peer.fit(codes))
    for dtype in ("str", "category", "object"):
        typed = frame.astype(dtype)
        own = seconds(lambda typed=typed: cj.Mixture(7).fit(typed), 4)
        print_row(f"Mixture on {dtype} columns, and StepMix", own, theirs, f"{theirs / own:.0f}x")
    print_row("their likelihoods", cj.Mixture(7).fit(frame).score(frame), peer.score(codes), "")


def classes(*_):
    """With k left open, on 100 rows for each of the 300 classes."""

    def fit(k):
        (frame, _, truth), model = latent_classes(30_000, 40, k, 0.3), cj.Mixture(max_k=400)
        took = seconds(lambda: model.fit(frame))
        return took, f"k = {model.n_clusters_}, ARI {adjusted_rand(truth, model.labels_):.2f}"

    cj.Mixture().fit(latent_classes(500, 40, 3, 0.3)[0])
    (many, of_many), (few, of_few) = fit(300), fit(30)
    print_row(f"300 classes ({of_many}), and 30 ({of_few})", many, few, f"{many / few:.1f}x")


def frames(*_):
    """Plain numbers. Run this part on another checkout to compare the two."""
    numbers = np.random.default_rng(0).normal(size=(1_000_000, 20))
    for library in (pd, pl):
        frame = library.DataFrame({f"x{at}": column for at, column in enumerate(numbers.T)})
        print_row(
            f"reading a {library.__name__} frame", seconds(lambda x=frame: load(x), 7), "", ""
        )


if __name__ == "__main__":
    ON_CPU = "--cpu" in sys.argv
    sys.argv = [word for word in sys.argv if word != "--cpu"]
    warnings.simplefilter("ignore", FutureWarning)
    parts = {each.__name__: each for each in (first, later, stepmix, classes, survey, frames)}
    options = arguments(__doc__, parts)
    compileall.compile_dir(Path(cj.__file__).parent, quiet=1)  # As installing does.
    print_row("Work", "Seconds", "Beside", "Ratio")
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            parts[part](options.data, Path(scratch))
