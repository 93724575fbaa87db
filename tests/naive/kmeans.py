"""k-means, the slow and obvious way."""

from itertools import combinations, product

import numpy as np


def squared_distances(points, centres):
    return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)


def means(points, labels, weights):
    return np.array([np.average(points, 0, weights * (labels == c)) for c in np.unique(labels)])


def inertia(points, labels, weights=None):
    weights = np.ones(len(points)) if weights is None else weights
    places = np.unique(labels, return_inverse=True)[1]
    return weights @ ((points - means(points, labels, weights)[places]) ** 2).sum(axis=1)


def least_inertia(points, k):
    labelings = product(range(k), repeat=len(points) - 1)
    return min(inertia(points, np.array([0, *labels])) for labels in labelings)


def ward_merged(centres, masses, k):
    groups = list(zip(centres, masses, strict=True))
    while len(groups) > k:

        def cost(pair):
            (a, m), (b, n) = groups[pair[0]], groups[pair[1]]
            return m * n / (m + n) * ((a - b) ** 2).sum()

        i, j = min(combinations(range(len(groups)), 2), key=cost)
        (b, n), (a, m) = groups.pop(j), groups.pop(i)
        groups.append(((m * a + n * b) / (m + n), m + n))
    return np.array([centre for centre, _ in groups])
