"""Tables with planted clusters of varied size, overlap and kind, and ways to spoil the labels."""

import numpy as np
import polars as pl


def _labels(rng, rows, k):
    return rng.permutation(np.arange(k).repeat(15 + rng.multinomial(rows, rng.dirichlet([4] * k))))


def _centres(rng, k, columns, nearest):
    centres = rng.normal(size=(k, columns))
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2)
    return centres * nearest / gaps[np.triu_indices(k, 1)].min()


def _numbers(rng, labels, columns, noise):
    """The closest centres are 2.5 to 8 standard deviations apart."""
    k = labels.max() + 1
    spread = noise((len(labels), columns))
    if rng.random() < 0.5:
        for cluster in range(k):
            rotation = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
            spread[labels == cluster] @= rotation * rng.uniform(0.5, 1.4, (columns, 1))
    points = _centres(rng, k, columns, rng.uniform(2.5, 8))[labels] + spread
    return {f"x{j}": column for j, column in enumerate(points.T)}


def _categories(rng, labels, columns):
    concentration, found = rng.uniform(0.3, 1), {}
    for j in range(columns):
        chances = rng.dirichlet([concentration] * rng.integers(2, 6), labels.max() + 1)
        codes = (rng.random((len(labels), 1)) > chances.cumsum(axis=1)[labels, :-1]).sum(axis=1)
        found[f"c{j}"] = np.array(list("abcde"))[codes]
    return found


def gaussian(rng, labels):
    return _numbers(rng, labels, rng.choice([2, 3, 5, 10, 20]), rng.standard_normal)


def categorical(rng, labels):
    return _categories(rng, labels, rng.integers(6, 21))


def mixed(rng, labels):
    numbers = _numbers(rng, labels, rng.integers(2, 6), rng.standard_normal)
    return numbers | _categories(rng, labels, rng.integers(2, 8))


def not_gaussian(rng, labels):
    """Box-shaped, skewed or heavy-tailed clusters."""
    noise = [
        lambda size: rng.uniform(-1.7, 1.7, size),
        lambda size: rng.standard_gamma(2, size) / 1.4,
        lambda size: rng.standard_t(4, size) / 1.4,
    ][rng.integers(3)]
    return _numbers(rng, labels, rng.choice([2, 3, 5, 10]), noise)


MIXTURES = (gaussian, categorical, mixed)


def draws(kinds, each, seed=0):
    """Yield (kind's name, polars frame, labels)."""
    for kind in kinds:
        for turn in range(each):
            rng = np.random.default_rng([seed, turn, *kind.__name__.encode()])
            labels = _labels(rng, rng.choice([200, 500, 1000, 3000]), rng.integers(2, 7))
            yield kind.__name__, pl.DataFrame(kind(rng, labels)), labels


def spoilt(rng, points, labels):
    """The labels with 10% shuffled, with two clusters merged, and with one halved in two ways."""
    k = labels.max() + 1
    first, second = rng.choice(k, 2, replace=False)
    shuffled, chosen = labels.copy(), rng.random(len(labels)) < 0.1
    shuffled[chosen] = rng.permutation(labels[chosen])
    inside = labels == first
    centred = points - points[inside].mean(axis=0)
    along = centred @ np.linalg.svd(centred[inside], full_matrices=False)[2][0]
    return {
        "shuffled": shuffled,
        "merged": np.where(labels == second, first, labels),
        "cut": np.where(inside & (along > np.median(along[inside])), k, labels),
        "cut at random": np.where(inside & (rng.random(len(labels)) < 0.5), k, labels),
    }
