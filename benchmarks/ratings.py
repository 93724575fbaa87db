"""Rating prediction and its bounds, beside Surprise."""

import resource
import time
from functools import partial

import numpy as np
import polars as pl
from scipy import sparse

import clusterjury as cj
from benchmarks.common import arguments, print_row, timed
from clusterjury.models.grid.counts import published_bound

Model = partial(cj.RatingCoClustering, n_jobs=1)


def movielens(data):
    """The five published splits, each as pairs and ratings to fit and then to test."""
    for split in range(1, 6):
        folder = data / "ratings" / "ml-100k"
        base, test = (np.loadtxt(folder / f"u{split}.{part}", int) for part in ("base", "test"))
        yield base[:, :2], base[:, 2], test[:, :2], test[:, 2]


def latest_small(data):
    """Five folds drawn at random."""
    table = pl.read_csv(data / "ratings" / "ml-latest-small" / "ratings.csv")
    pairs, values = table[:, :2].to_numpy(), table["rating"].to_numpy()
    folds = np.random.default_rng(0).permutation(len(values)) % 5
    for fold in range(5):
        yield (
            pairs[folds != fold],
            values[folds != fold],
            pairs[folds == fold],
            values[folds == fold],
        )


def surprise_fit(name, pairs, values, repeats=1):
    """The seconds to fit, not counting Surprise's own reading of the data, and its predictor."""
    import pandas as pd
    import surprise

    frame = pd.DataFrame({"user": pairs[:, 0], "item": pairs[:, 1], "rating": values})
    reader = surprise.Reader(rating_scale=(values.min(), values.max()))
    train = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()
    options = {"random_state": 0}
    if name == "KNNBaseline":  # As Surprise's documentation advises.
        options = {"sim_options": {"name": "pearson_baseline", "user_based": False}, "verbose": 0}
    seconds, model = timed(lambda: getattr(surprise, name)(**options).fit(train), repeats)
    return seconds, lambda new: np.array([model.predict(*pair).est for pair in new.tolist()])


def errors(guesses, truth):
    return float(np.abs(guesses - truth).mean()), float(np.sqrt(np.mean((guesses - truth) ** 2)))


def cell_means(result, pairs, otherwise):
    """What a reader of the grid would guess."""
    rows, columns = (axis.clusters_of(ids) for axis, ids in zip(result.axes, pairs.T, strict=True))
    means = result.means[rows, columns]
    return np.where((rows < 0) | (columns < 0) | np.isnan(means), otherwise, means)


def accuracy(splits, step):
    figures = {}
    for pairs, values, new, truth in splits:
        for loss in ("absolute", "squared"):
            model = Model(loss=loss).fit(pairs, values)
            row = *errors(model.predict(new), truth), model.bound_, model.published_bound_
            figures.setdefault(f"ours, {loss} loss", []).append(row)
            row = *errors(cell_means(model.result_, new, values.mean()), truth), model.grid_bound_
            figures.setdefault(f"the shown grid's means, {loss} loss", []).append(row)
        for name in ("CoClustering", "SVD", "SVDpp", "KNNBaseline"):
            guesses = surprise_fit(name, pairs, values)[1](new)
            figures.setdefault(name, []).append(errors(guesses, truth))
            rounded = np.rint(guesses / step) * step
            figures.setdefault(f"{name}, rounded", []).append(errors(rounded, truth))
    print_row("Model", "MAE", "RMSE", "95% bound", "Published bound")
    for name, rows in figures.items():
        print_row(name, *np.mean(rows, axis=0))


def published(data):
    """Ten starts, keeping the lowest objective, as in the paper."""
    print_row("Grid", "Beta", "MAE of the randomized predictor", "Published bound")
    for shape, beta in (((13, 6), 1.0), ((13, 6), None), ((50, 50), 1.0)):
        rows = []
        for pairs, values, new, truth in movielens(data):
            model = Model(shape, beta=beta, ensemble=False, n_init=10).fit(pairs, values)
            rows.append((model.randomized_loss(new, truth), model.published_bound_))
        print_row(shape, beta or "chosen", *np.mean(rows, axis=0))


def speed(data):
    rows = []
    for pairs, values, new, truth in movielens(data):
        one = Model((13, 6), beta=1.0, ensemble=False, n_init=1)
        seconds, model = timed(partial(one.fit, pairs, values), 5)
        theirs, predict = surprise_fit("CoClustering", pairs, values, 3)
        default = timed(partial(Model().fit, pairs, values))[0]
        maes = errors(model.predict(new), truth)[0], errors(predict(new), truth)[0]
        rows.append((seconds, maes[0], theirs, maes[1], theirs / seconds, default))
    print_row("One start, s", "MAE", "Surprise CoClustering, s", "MAE", "Ratio", "Defaults, s")
    print_row(*np.median(rows, axis=0))


def generated(n, rng):
    """A hundred ratings a user, from eight factors of taste, with items of skewed popularity."""
    n_users, n_items = n // 100, int(6 * n**0.5)
    users = rng.integers(n_users, size=n, dtype=np.int32)
    items = (n_items * rng.random(n) ** 2).astype(np.int32)
    values = rng.normal(3.4, 0.7, n)
    values += rng.normal(0, 0.4, n_users)[users] + rng.normal(0, 0.4, n_items)[items]
    for _ in range(8):
        values += rng.normal(0, 0.45, n_users)[users] * rng.normal(0, 0.45, n_items)[items]
    return np.column_stack([users, items]), np.clip(np.rint(values), 1, 5)


def split(n, seed):
    """`n` generated ratings to fit, and a quarter as many more to test."""
    pairs, values = generated(n + n // 4, np.random.default_rng(seed))
    return pairs[:n], values[:n], pairs[n:], values[n:]


def effort(_):
    print_row("Effort", "Seconds", "RMSE")
    Model(loss="squared").fit(*split(10_000, 0)[:2])
    for level in ("low", "normal", "high"):
        figures = []
        for pairs, values, new, truth in (split(10_000, seed) for seed in range(10)):
            frame = pl.DataFrame({"user": pairs[:, 0], "item": pairs[:, 1], "rating": values})
            seconds, result = timed(partial(cj.cocluster, frame, loss="squared", effort=level))
            figures.append((seconds, errors(result.predict(new), truth)[1]))
        print_row(level, *(f"{x:.4f}" for x in np.mean(figures, axis=0)))


def scaling(_):
    """Run this part alone: the peak is the whole process's, the generated data included."""
    print_row("Ratings", "CPU seconds", "Peak GB", "Held-out MAE", "Bound", "MAE of a constant")
    Model().fit(*generated(10_000, np.random.default_rng(0)))
    for n in (10**5, 10**6, 10**7):
        pairs, values = generated(n, np.random.default_rng(0))
        start = time.process_time()
        model = Model().fit(pairs, values)
        seconds = time.process_time() - start
        peak, sure = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, model.guarantee_
        print_row(f"{n:,}", seconds, peak, sure.observed, sure.bound, sure.baseline)


def bounds(_):
    """Each draw is a new sample from a known distribution, so the true error can be summed."""
    rng, figures = np.random.default_rng(0), {}
    cells = np.argwhere(np.ones((150, 150)))
    centres = np.array([[1.5, 4.0, 3.0], [4.5, 2.0, 3.5]])[cells[:, 0] % 2, cells[:, 1] % 3]
    chances = np.exp(-((np.arange(1, 6) - centres[:, None]) ** 2))
    chances /= chances.sum(axis=1, keepdims=True)
    costs = chances @ np.abs(np.arange(1, 6)[:, None] - np.arange(1, 6))
    joint = np.exp(-centres).reshape(150, 150) / np.exp(-centres).sum()
    for _ in range(1000):
        drawn = rng.integers(len(cells), size=3000)
        values = 1 + (rng.random((3000, 1)) > chances[drawn].cumsum(axis=1)).sum(axis=1)
        model = Model((2, 3), beta=2.0, ensemble=False, n_init=1).fit(cells[drawn], values)
        true = costs[np.arange(len(cells)), model.predict(cells).astype(int) - 1].mean()
        figures.setdefault("Ratings, held out", []).append((model.bound_, true, 2.0))
        shown = cell_means(model.result_, cells, 3.0)
        true = np.vdot(chances, np.abs(np.arange(1, 6) - shown[:, None])) / len(cells)
        figures.setdefault("Ratings, the shown grid", []).append((model.grid_bound_, true, 2.0))
        grid, rows = model.result_.model.published, model.result_.model.rows
        left, right = (grid.memberships[axis][rows[axis]] for axis in (0, 1))
        if len(left) == len(right) == 150:
            answers = np.eye(5)[grid.cell_labels.astype(int) - 1]
            true = (
                np.mean(
                    np.einsum("ia,jb,abl->ijl", left, right, answers, optimize=True).reshape(-1, 5)
                    * costs
                )
                * 5
            )
            figures.setdefault("Ratings, published", []).append((model.published_bound_, true, 2.0))
    joint = joint[:12, :12] ** 2 / np.sum(joint[:12, :12] ** 2)
    cells = np.argwhere(joint)
    for _ in range(1000):
        counts = rng.multinomial(1_000_000, joint.ravel()).reshape(joint.shape)
        result = cj.cocluster(counts, 2, 3, kind="counts", effort="low", n_jobs=1)
        true = -joint.ravel() @ np.log(result.predict_proba(cells))
        figures.setdefault("Counts, held out", []).append((result.bound, true, np.log(144)))
        bound, density = published_bound(
            sparse.csr_array(counts), (result.labels, result.column_labels), 0.05
        )
        true = -joint.ravel() @ np.log(density.proba(cells.T))
        figures.setdefault("Counts, published", []).append((bound, true, np.log(144)))
    print_row("Bound", "Draws", "Failures", "Median bound", "Median slack", "Trivial bound")
    for name, rows in figures.items():
        bound, true, trivial = np.transpose(rows)
        print_row(
            name,
            len(rows),
            int(np.sum(bound < true)),
            np.median(bound),
            np.median(bound - true),
            trivial[0],
        )


PARTS = {
    "movielens": lambda data: accuracy(movielens(data), 1.0),
    "latest": lambda data: accuracy(latest_small(data), 0.5),
    "published": published,
    "speed": speed,
    "effort": effort,
    "bounds": bounds,
    "scaling": scaling,
}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.data)
