"""The bottleneck objectives, straight from their definitions."""

import numpy as np
from scipy.special import rel_entr


def entropy(masses):
    shares = np.ravel(masses)[np.ravel(masses) > 0] / np.sum(masses)
    return -np.sum(shares * np.log(shares))


def information(table):
    return entropy(table.sum(axis=0)) + entropy(table.sum(axis=1)) - entropy(table)


def pooled(matrix, labels):
    return np.array([matrix[labels == label].sum(axis=0) for label in np.unique(labels)])


def worth(tables, labels, penalty=0.0):
    """Total nats."""
    sizes = sum(table.sum(axis=1) for table in tables)
    kept = sum(table.sum() * information(pooled(table, labels)) for table in tables)
    return kept - penalty * sizes.sum() * entropy(np.bincount(labels, sizes))


def two_sided_worth(matrix, rows, columns):
    return matrix.sum() * information(pooled(pooled(matrix, rows).T, columns))


def agglomerate(matrix, k, penalty):
    """The labels at k, and the loss of each merge on the way."""
    labels, losses = np.arange(len(matrix)), []
    while len(names := np.unique(labels)) > k:
        options = [np.where(labels == b, a, labels) for a in names for b in names if a < b]
        best = max(options, key=lambda merged: worth([matrix], merged, penalty))
        losses.append(worth([matrix], labels, penalty) - worth([matrix], best, penalty))
        labels = best
    return labels, np.array(losses) / matrix.sum()


def iterative_step(rows, chances, beta):
    """For rows that each sum to one."""
    centres = chances.T @ rows / chances.sum(axis=0)[:, None]
    divergences = np.array([[rel_entr(row, centre).sum() for centre in centres] for row in rows])
    odds = chances.mean(axis=0) * np.exp(-beta * divergences)
    return odds / odds.sum(axis=1)[:, None]


def cluster_cost(sequence, base, strength):
    """Nats for a sequence of words, each predicted from those before it."""
    seen, cost = np.zeros(len(base)), 0.0
    for word in sequence:
        cost -= np.log((seen[word] + strength * base[word]) / (seen.sum() + strength))
        seen[word] += 1
    return cost
