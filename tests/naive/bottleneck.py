"""The bottleneck objectives, straight from their definitions."""

import numpy as np


def entropy(masses):
    shares = np.ravel(masses)[np.ravel(masses) > 0] / np.sum(masses)
    return -np.sum(shares * np.log(shares))


def information(table):
    return entropy(table.sum(axis=0)) + entropy(table.sum(axis=1)) - entropy(table)


def pooled(matrix, labels):
    return np.array([matrix[labels == label].sum(axis=0) for label in np.unique(labels)])


def worth(tables, labels, penalty=0.0, sizes=None):
    """Total nats."""
    sizes = sum(table.sum(axis=1) for table in tables) if sizes is None else sizes
    kept = sum(table.sum() * information(pooled(table, labels)) for table in tables)
    return kept - penalty * sizes.sum() * entropy(np.bincount(labels, sizes))


def two_sided_worth(matrix, rows, columns, penalty):
    spread = sum(len(labels) * entropy(np.bincount(labels)) for labels in (rows, columns))
    return matrix.sum() * information(pooled(pooled(matrix, rows).T, columns)) - penalty * spread
