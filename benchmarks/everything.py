"""Time every public feature through each interface, at three sizes, beside its peer."""

import math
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
from benchmarks.common import arguments, print_row, timed
from benchmarks.features import FEATURES, array
from benchmarks.limits import kernels
from benchmarks.peers import PEER_SECONDS, K, gaussian_mixture
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.table import Table
from clusterjury.selection.methods import FITTERS, view_for
from clusterjury.selection.request import Request

MOST_RUNS, SECONDS_EACH = 15, 1.0

# A child's `ru_maxrss` starts from its parent's, so the child reads its own peak.
COMMAND = """
import pathlib, sys
from clusterjury.cli.app import run
status = run(sys.argv[1:])
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0], file=sys.stderr)
sys.exit(status)
"""


def score(outcome, given):
    """The adjusted Rand index of labels, or the held-out mean absolute error of ratings."""
    if isinstance(outcome, np.ndarray):
        return f" ({adjusted_rand(outcome.astype(int) + 1, given.truth):.2f})"
    if callable(outcome):
        pairs, ratings = given.truth
        return f" ({np.abs(outcome(pairs) - ratings).mean():.2f})"
    return ""


def capped(work, given):
    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(PEER_SECONDS)
    try:
        return work(given)
    finally:
        signal.alarm(0)


def race(works, given):
    """Each work's best seconds and its score. They take turns, so that all meet the same noise."""
    times, scores = {work: [] for work in works}, {}
    for _ in range(MOST_RUNS):
        for work in (each for each in works if sum(times[each]) < SECONDS_EACH):
            try:
                seconds, outcome = timed(partial(work, given))
                if work not in scores:
                    scores[work] = score(outcome, given)
            except TimeoutError:
                seconds = math.inf
            times[work].append(seconds)
    return {work: (min(times[work]), scores.get(work, "")) for work in works}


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
    """The whole process's seconds and peak memory in MB. The first of two runs may compile."""
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-c", COMMAND, *saved(given, words.split(), Path(folder))]
        seconds, done = timed(lambda: subprocess.run(line, capture_output=True, text=True), 2)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return f"{seconds:.3g}", int(done.stderr.split()[-1]) // 1024


def time_feature(name):
    """A ratio is the peer's time over the estimator's, or else the function's."""
    feature = FEATURES[name]
    ours = [work for work in (feature.function, feature.estimator) if work]
    peers, over = {partial(capped, peer): peer.__name__ for peer in feature.peers}, set()
    for size in feature.sizes:
        given = feature.make(size)
        if size == feature.sizes[0]:
            for work in (*ours, *feature.peers):
                work(given)
        # A peer that was over its time is not tried on more rows.
        found = race([*ours, *(peer for peer in peers if peer not in over)], given)
        over |= {work for work, (seconds, _) in found.items() if seconds == math.inf}
        shown = {work: f"{seconds:.3g}{figure}" for work, (seconds, figure) in found.items()}
        cells = [shown.get(work, "") for work in (feature.function, feature.estimator)]
        cells += command(feature.command, given) if feature.command else ("", "")
        for peer, title in peers.items():
            ratio = f"{(PEER_SECONDS if peer in over else found[peer][0]) / found[ours[-1]][0]:.1f}"
            cells += [title, "over", f"> {ratio}"] if peer in over else [title, shown[peer], ratio]
        print_row(name, f"{size:,}", *cells)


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
        view = view_for(name, Table.of_numbers(points), Request(), "", None)
        return FITTERS[name](view, K, Request())

    print_row("Method", "Library, s", "Our method, s", "Ratio", "Whole call, s", "Ratio")
    for name, library in libraries.items():
        bare, own = spent(library, 3)[0], spent(partial(method, name), 3)[0]
        whole = spent(partial(cj.cluster, points, K, method=name, n_jobs=1), 2)[0]
        print_row(name, bare, own, f"{own / bare:.2f}", whole, f"{whole / bare:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {name: partial(time_feature, name) for name in FEATURES}
    parts |= {part.__name__: part for part in (million, wrapping, kernels)}
    chosen = arguments(__doc__, parts).parts
    if set(chosen) & set(FEATURES):
        ours = ("Feature", "Size", "Function", "Estimator", "Command", "MB")
        print_row(*ours, "Peer", "Its time", "Ratio")
    for part in chosen:
        parts[part]()
