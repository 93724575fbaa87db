"""Time every public feature through each interface, at three sizes, beside its peer."""

import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from threadpoolctl import threadpool_limits

import clusterjury as cj
from benchmarks import planted
from benchmarks.common import arguments, print_row, timed
from benchmarks.features import FEATURES, PEER_SECONDS, K, array, gaussian_mixture, table
from benchmarks.limits import kernels
from benchmarks.tickets import tickets
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.table import Table
from clusterjury.selection.points import readings
from clusterjury.selection.points.forced import FITTERS
from clusterjury.selection.request import Request

# A child's `ru_maxrss` starts from its parent's, so the child reads its own peak.
COMMAND = """
import pathlib, sys
from clusterjury.cli.app import run
status = run(sys.argv[1:])
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0], file=sys.stderr)
sys.exit(status)
"""


def call(work, given):
    """Seconds, and the agreement of any labels with the truth. Quick calls get three tries."""
    seconds, labels = timed(lambda: work(given))
    if seconds < 0.3:
        seconds = min(seconds, timed(lambda: work(given), 2)[0])
    if not isinstance(labels, np.ndarray):
        return f"{seconds:.3g}"
    return f"{seconds:.3g} ({adjusted_rand(labels.astype(int) + 1, given.truth):.2f})"


def capped(work, given):
    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(PEER_SECONDS)
    try:
        return call(work, given)
    except TimeoutError:
        return "over"
    finally:
        signal.alarm(0)


def saved(given, words, folder):
    """The command's words, with the files that they name written to `folder`."""
    paths = {word: folder / word.lower() for word in ("OUT", "OUT.html", "MODEL")}
    paths["LABELS"] = folder / "votes.csv"
    if sparse.issparse(given.data):
        sparse.save_npz(paths.setdefault("DATA", folder / "data.npz"), given.data)
    else:
        paths["DATA"] = folder / "data.csv"
        pl.DataFrame(given.data).write_csv(paths["DATA"], float_precision=5)
    if "LABELS" in words:
        pl.DataFrame(given.extra).write_csv(paths["LABELS"])
    if "MODEL" in words:
        paths["DATA"] = folder / "data.parquet"  # The very numbers that the model was fitted on.
        given.data.write_parquet(paths["DATA"])
        given.extra.save(paths["MODEL"])
    return [paths.get(word, word) for word in words]


def command(words, given):
    """The whole process's seconds and peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-c", COMMAND, *saved(given, words.split(), Path(folder))]
        seconds, done = timed(lambda: subprocess.run(line, capture_output=True, text=True))
    if done.returncode:
        raise RuntimeError(done.stderr)
    return f"{seconds:.3g}", int(done.stderr.split()[-1]) // 1024


def time_feature(name):
    """A peer that is over its time is not tried on more rows."""
    feature, theirs = FEATURES[name], ""
    for size in feature.sizes:
        given = feature.make(size)
        if size == feature.sizes[0]:
            for work in filter(None, (feature.function, feature.estimator, feature.peer)):
                work(given)
            if feature.command:
                command(feature.command, given)
        ours = [call(work, given) if work else "" for work in (feature.function, feature.estimator)]
        whole = command(feature.command, given) if feature.command else ("", "")
        if feature.peer and theirs != "over":
            theirs = capped(feature.peer, given)
        peer = feature.peer.__name__ if feature.peer else ""
        print_row(name, f"{size:,}", *ours, *whole, peer, theirs)


def spent(work, repeats=1):
    """Processor seconds on one thread, and what `work()` returned."""
    with threadpool_limits(1):
        return timed(work, repeats, time.process_time)


def million():
    """The whole default call beside one uncapped Gaussian mixture that is told k."""
    given = array()(1_000_000)
    cj.cluster(given.data[:60_000])
    ours, result = spent(lambda: cj.cluster(given.data, n_jobs=1))
    theirs, labels = spent(lambda: gaussian_mixture(given))
    print_row("cluster, s", "ARI", "GaussianMixture, s", "ARI")
    scores = [adjusted_rand(each, given.truth) for each in (result.labels, labels)]
    print_row(ours, scores[0], theirs, scores[1])


def wrapping(n_rows=4_000):
    """The library alone; our method, which also learns to predict; and the whole call."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from sklearn.cluster import HDBSCAN, SpectralClustering

    points = array(10)(n_rows).data
    libraries = {
        "ward": lambda: fcluster(linkage(points, "ward"), K, "maxclust"),
        "spectral": lambda: SpectralClustering(K, affinity="nearest_neighbors").fit(points),
        "hdbscan": lambda: HDBSCAN(n_rows // 100, copy=True).fit(points),
    }

    def method(name):
        view = readings.scales(Table.of_numbers(points), Request(method=name), n_rows, None)[0]
        return FITTERS[name](view, K, 0)

    print_row("Method", "Library, s", "Our method, s", "Ratio", "Whole call, s", "Ratio")
    for name, library in libraries.items():
        bare, own = spent(library, 3)[0], spent(partial(method, name), 3)[0]
        whole = spent(partial(cj.cluster, points, K, method=name, n_jobs=1), 2)[0]
        print_row(name, bare, own, f"{own / bare:.2f}", whole, f"{whole / bare:.1f}")


def effort(n_draws=2):
    """On inputs that are hard enough for the search to matter. Means over the seeds."""
    faint = table(planted.number, planted.category, strength=0.45)(3_000)
    inputs = {
        "faint mixed table": faint[:2],
        "faint numbers": array(20, 0.45)(20_000)[:2],
        "documents on 40 topics": tickets(2_000, 40, 1),
    }
    levels = ("low", "normal", "high")
    print_row("Input", *(f"{level}: {what}" for level in levels for what in ("s", "ARI")))
    for name, (data, truth) in inputs.items():
        cj.cluster(data, effort="low")
        cells = []
        for level in levels:
            work = partial(cj.cluster, data, effort=level, n_jobs=1)
            runs = [spent(partial(work, seed=seed)) for seed in range(n_draws)]
            figures = [(seconds, adjusted_rand(r.labels + 1, truth)) for seconds, r in runs]
            cells += np.mean(figures, axis=0).tolist()
        print_row(name, *cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {name: partial(time_feature, name) for name in FEATURES}
    parts |= {part.__name__: part for part in (million, wrapping, effort, kernels)}
    chosen = arguments(__doc__, parts).parts
    if set(chosen) & set(FEATURES):
        print_row("Feature", "Size", "Function", "Estimator", "Command", "MB", "Peer", "Its time")
    for part in chosen:
        parts[part]()
