"""A made-up survey with known classes, and derivatives taken numerically."""

from itertools import permutations

import numpy as np
import polars as pl

SLOPES = np.array([[0.0, 0.0], [-0.2, 0.8], [-0.4, -0.6]])
MEANS = np.array([0.0, 1.0, -1.0])


def chances_of(strength):
    """[class, item]: the chance of a yes."""
    return np.where([[1] * 6, [1, 1, 1, 0, 0, 0], [0] * 6], strength, 1 - strength)


def closest(found, wanted):
    """The order of the rows of `found` that brings them nearest to `wanted`."""
    return min(map(list, permutations(range(3))), key=lambda o: np.abs(found[o] - wanted).sum())


def planted(random, n_rows, strength, n_classes=3):
    """Six yes-or-no items, a covariate x and a skewed outcome y."""
    x = random.normal(size=n_rows)
    odds = SLOPES[:n_classes, 0] + np.outer(x, SLOPES[:n_classes, 1])
    classes = (odds + random.gumbel(size=odds.shape)).argmax(axis=1)
    items = (random.random((n_rows, 6)) < chances_of(strength)[classes]).astype(int)
    y = MEANS[classes] + random.exponential(size=n_rows) - 1
    return pl.DataFrame({f"q{at}": item for at, item in enumerate(items.T)} | {"x": x, "y": y})


def tilted(intercepts, slopes):
    """[item, class, level] chances of the adjacent-category logit model."""
    odds = np.exp(intercepts[:, None] + slopes[..., None] * np.arange(intercepts.shape[1]))
    return odds / odds.sum(axis=2, keepdims=True)


ORDINAL = tilted(
    np.tile([0, 0.2, -0.3, -1.5], (5, 1)), np.c_[np.zeros(5), np.linspace(0.8, 1.6, 5)]
)


def planted_ordinal(random, n_rows):
    """Five items with answers from 1 to 4, and classes of 60% and 40%."""
    edges = ORDINAL.cumsum(axis=2)[:, (random.random(n_rows) < 0.4).astype(int)]
    answers = 1 + (random.random((5, n_rows, 1)) > edges).sum(axis=2)
    return pl.DataFrame({f"q{at}": item for at, item in enumerate(answers)})


def bivariate_residual(first, second, posterior):
    """Of two items coded from 0, with -1 for no answer."""
    both = (first >= 0) & (second >= 0)
    a, b = (np.eye(item.max() + 1)[item[both]] for item in (first, second))
    expected = sum(np.outer(own @ a, own @ b) / own.sum() for own in posterior[both].T)
    return np.sum((a.T @ b - expected) ** 2 / expected) / first.max() / second.max()


def log_likelihood(parameters, items, y):
    """Of two classes: the first's share, [item, class] chances, then y's means and variances."""
    share, chances = parameters[0], parameters[1:-4].reshape(-1, 2)
    means, variances = parameters[-4:-2], parameters[-2:]
    total = 0
    for at, prior in enumerate((share, 1 - share)):
        answers = np.where(items == 1, chances[:, at], np.where(items == 0, 1 - chances[:, at], 1))
        density = np.exp(-((y - means[at]) ** 2) / 2 / variances[at])
        density = np.where(np.isnan(y), 1, density / np.sqrt(2 * np.pi * variances[at]))
        total = total + prior * answers.prod(axis=1) * density
    return np.log(total).sum()


def standard_errors(function, point, step=1e-4):
    moves = step * np.eye(len(point))
    curvature = [
        [
            sum(a * b * function(point + a * u + b * v) for a in (1, -1) for b in (1, -1))
            for v in moves
        ]
        for u in moves
    ]
    return np.sqrt(np.diag(np.linalg.inv(-np.array(curvature) / (4 * step**2))))
