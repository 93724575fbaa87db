"""KMeans beside scikit-learn, scikit-learn-intelex and faiss."""

from itertools import product

import numpy as np
import polars as pl
from sklearn.cluster import KMeans as PlainKMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import arguments, print_row, suite, timed
from clusterjury import KMeans
from clusterjury.models.kmeans.cloud import Cloud
from clusterjury.runtime import jit, lanes

SIZES = [(1_000_000, 16, 32), (100_000, 128, 100), (1_000_000, 2, 100)]
SEEDS = range(3)
QUICKER_FIRST = [
    {"patience": 0, "tol": 1e-2},
    {"patience": 0, "tol": 1e-3},
    {"patience": 1, "tol": 1e-2},
    {"patience": 1, "tol": 1e-3},
    {},
]


def generated(n_rows, n_columns, k, clustered):
    """Unit Gaussians around k centres, or around one. float32, which suits every peer best."""
    rng = np.random.default_rng(7)
    points = rng.standard_normal((n_rows, n_columns), np.float32)
    if clustered:
        reach = 50 if n_columns == 2 else 10 / n_columns**0.25
        points += rng.uniform(-reach, reach, (k, n_columns))[rng.integers(k, size=n_rows)]
    return points


def workloads(kinds=(True, False)):
    for clustered in kinds:
        for n_rows, n_columns, k in SIZES:
            name = f"{n_rows:,} x {n_columns}, k = {k}, {'clustered' if clustered else 'one blob'}"
            yield name, generated(n_rows, n_columns, k, clustered), k


def inertia(points, centres, labels):
    gaps = points - centres.astype(np.float32)[labels]
    return float(np.einsum("ij,ij->i", gaps, gaps).sum(dtype=float))


def estimator(make, **options):
    def fit(points, k, seed):
        fitted = make(k, random_state=seed, **options).fit(points)
        return fitted.cluster_centers_, fitted.labels_

    return fit


def faiss_fit(points, k, seed):
    import faiss

    model = faiss.Kmeans(points.shape[1], k, seed=seed)
    model.train(points)
    return model.centroids, model.index.search(points, 1)[1].ravel()


def measure(fit, points, k, seeds=SEEDS):
    """Mean seconds and mean inertia, after a warm-up."""
    fit(points[: 2**21 // points.shape[1]], 2, 0)
    runs = [timed(lambda seed=seed: fit(points, k, seed)) for seed in seeds]
    inertias = [inertia(points, *outcome) for _, outcome in runs]
    return float(np.mean([seconds for seconds, _ in runs])), float(np.mean(inertias))


def against_converged_peers(kinds, seeds):
    from sklearnex.cluster import KMeans as IntelKMeans

    print_row("data", "ours s", *["peer s", "speed-up", "our inertia / theirs"] * 2)
    for name, points, k in workloads(kinds):
        seconds, ours = measure(estimator(KMeans), points, k)
        cells = []
        for peer in (PlainKMeans, IntelKMeans):
            peer_seconds, theirs = measure(estimator(peer), points, k, seeds)
            cells += [peer_seconds, f"{peer_seconds / seconds:.1f}", f"{ours / theirs:.5f}"]
        print_row(name, seconds, *cells)


def clustered(options):
    against_converged_peers([True], SEEDS)


def unstructured(options):
    against_converged_peers([False], SEEDS[:1])


def faiss(options):
    print_row("data", "faiss s", "ours s", "speed-up", "our inertia / theirs", "settings")
    for name, points, k in workloads():
        peer_seconds, theirs = measure(faiss_fit, points, k)
        for settings in QUICKER_FIRST:
            seconds, ours = measure(estimator(KMeans, **settings), points, k)
            if ours <= theirs:
                break
        ratios = f"{peer_seconds / seconds:.1f}", f"{ours / theirs:.5f}"
        print_row(name, peer_seconds, seconds, *ratios, settings)


def optima(options):
    print_row("data", "k", *["optimum found", "ms a fit"] * 2)
    for name in ("sipu_a3", "sipu_d31", "sipu_unbalance", "sipu_birch1"):
        frame = pl.read_csv(next((options.data / "numeric").glob(f"{name}.csv*")))
        points = frame.drop("label").cast(pl.Float64).to_numpy(order="c")
        means = frame.group_by("label").mean().drop("label").to_numpy()
        best = PlainKMeans(len(means), init=means).fit(points).inertia_
        cells = []
        for make, n_fits in ((KMeans, 100), (PlainKMeans, 10 if len(points) > 50_000 else 100)):
            models = [make(len(means), random_state=seed) for seed in range(n_fits)]
            runs = [timed(lambda model=model, x=points: model.fit(x)) for model in models]
            found = sum(model.inertia_ < best * 1.003 for _, model in runs)
            cells += [f"{found} of {n_fits}", f"{1e3 * np.median([s for s, _ in runs]):.1f}"]
        print_row(name, len(means), *cells)


def choice(options):
    """`KMeans()` on up to 2,000 rows of each set, and on single populations."""
    print_row("suite", "sets", "mean ARI", "k = 1")
    for name in ("shapes", "measurements"):
        figures = []
        for each in suite(options.data, name):
            frame = pl.read_csv(next((options.data / "numeric").glob(f"{each}.csv*")))
            frame = frame.sample(min(len(frame), 2000), seed=0)
            labels = KMeans().fit_predict(frame.drop("label").cast(pl.Float64).to_numpy())
            figures.append((adjusted_rand_score(frame["label"], labels), labels.max() == 0))
        print_row(name, len(figures), np.mean(figures, axis=0)[0], sum(x for _, x in figures))
    rng, shapes = np.random.default_rng(0), list(product((60, 300, 2000), (1, 2, 5, 30, 300)))
    for law in ("normal", "uniform", "exponential"):
        ks = [KMeans().fit(getattr(rng, law)(size=shape)).n_clusters_ for shape in shapes]
        print_row(law, len(ks), "", ks.count(1))


@jit.kernel
def multiply_add(start, rounds):
    """Ten independent chains that never leave the registers."""
    a, b, c = lanes.load(start, 0), lanes.load(start, 1), lanes.load(start, 2)
    d, e = lanes.load(start, 3), lanes.load(start, 4)
    f, g, h, i, j, x = a + a, b + b, c + c, d + d, e + e, lanes.splat(0.5) * a
    for _ in range(rounds):
        a, b, c, d = lanes.fma(a, x, x), lanes.fma(b, x, x), lanes.fma(c, x, x), lanes.fma(d, x, x)
        e, f, g, h = lanes.fma(e, x, x), lanes.fma(f, x, x), lanes.fma(g, x, x), lanes.fma(h, x, x)
        i, j = lanes.fma(i, x, x), lanes.fma(j, x, x)
    return lanes.total(a + b + c + d + e + f + g + h + i + j)


def machine_limits():
    """The multiply-adds that one thread does in a second, and the bytes that it reads."""
    seconds, _ = timed(lambda: multiply_add(np.ones(32, np.float32), 10**7), 5)
    stream = np.ones(2**24, np.float32)
    return 10**8 * lanes.WIDTH / seconds, stream.nbytes / timed(stream.max, 10)[0]


def kernel(options):
    """One thread. Each term of a distance takes a subtraction as well as its multiply-add."""
    peak, bandwidth = machine_limits()
    print(f"{peak / 1e9:.0f} billion multiply-adds / s, {bandwidth / 1e9:.0f} GB / s")
    print_row("data", "ms a pass", "share of the arithmetic limit", "GB / s read")
    for name, points, k in workloads([False]):
        cloud = Cloud.of(points, 1.0)
        centres = cloud.rows(np.arange(k))
        seconds, _ = timed(lambda cloud=cloud, centres=centres: cloud.nearest(centres), 10)
        share = points.size * k / seconds / peak
        print_row(name, 1e3 * seconds, share, points.nbytes / seconds / 1e9)


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (clustered, unstructured, faiss, optima, choice, kernel)
    }
    chosen = arguments(__doc__, parts)
    for part in chosen.parts:
        parts[part](chosen)
