"""Bivariate residuals: how far each pair of items still goes together within latent classes."""

import numpy as np

from clusterjury.data.table import Table
from clusterjury.evidence.discrete import classes_of
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import checkpoint, row_blocks

LARGE = 4.0
"""About the 95% point of chi-squared on one degree of freedom, by which the field reads them."""
MOST_LEVELS, _BINS = 1000, 4


@stored("survey.residual", eq=True)
class Residual:
    first: str
    second: str
    value: float
    """Pearson's chi-squared against independence within the classes, over `freedom`."""
    freedom: int


def bivariate_residuals(table: Table, posterior: Floats) -> list[Residual] | None:
    """The largest first, or None if the levels are too many. Numbers are cut at their quartiles."""
    classes = classes_of(table, table.weights, _BINS)
    widths = np.array([max(own.max(), 1) for own in classes.values()])
    if widths.sum() > MOST_LEVELS:
        return None
    names, starts = list(classes), widths.cumsum() - widths
    items = np.repeat(np.arange(len(names)), widths)
    levels, k = np.arange(len(items)) - starts[items] + 1, posterior.shape[1]
    observed, margins = np.zeros((len(items), len(items))), np.zeros((len(items), k * len(names)))
    for rows in row_blocks(table.n_rows, 4096):
        checkpoint()
        codes = np.column_stack([own[rows] for own in classes.values()])
        given, weights = (codes[:, items] == levels).astype(float), table.weights[rows, None]
        observed += given.T @ (given * weights)
        answered = (posterior[rows] * weights)[:, :, None] * (codes > 0)[:, None]
        margins += given.T @ answered.reshape(len(codes), -1)
    expected = np.zeros_like(observed)
    # In each class, [level, item]: the rows that give the level and answer the item too.
    for margin in np.split(margins, k, axis=1):
        both = np.add.reduceat(margin, starts)[np.ix_(items, items)]
        expected += margin[:, items] * margin[:, items].T / both.clip(1e-300)
    misfit = (observed - expected) ** 2 / expected.clip(1e-9)
    statistics = np.add.reduceat(np.add.reduceat(misfit, starts), starts, axis=1)
    seen = np.add.reduceat(np.add.reduceat(observed, starts, axis=1) > 0, starts, dtype=int)
    freedom = (seen - 1).clip(0) * (seen.T - 1).clip(0)
    found = [
        Residual(names[i], names[j], float(statistics[i, j] / freedom[i, j]), int(freedom[i, j]))
        for i, j in zip(*np.triu(freedom, 1).nonzero(), strict=True)
    ]
    return sorted(found, key=lambda each: -each.value)
