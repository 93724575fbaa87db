"""Slow, obvious versions of the kernels that build and score the jury's pool."""

import numpy as np


def silhouettes(points, labels):
    """Each point's, with the root mean square distance to a cluster's points."""
    squares = np.sum((points[:, None] - points) ** 2, axis=2)
    reach = np.sqrt([squares[:, labels == each].mean(axis=1) for each in range(labels.max() + 1)]).T
    own = np.arange(len(points)), labels
    near, reach[own] = reach[own], np.inf
    return (reach.min(axis=1) - near) / np.maximum(near, reach.min(axis=1))


def average_linkage(affinities, sizes, k):
    groups = [[each] for each in range(len(sizes))]
    while len(groups) > k:
        pairs = [(a, b) for a in groups for b in groups if a is not b]
        a, b = max(
            pairs,
            key=lambda p: affinities[np.ix_(*p)].sum() / sizes[p[0]].sum() / sizes[p[1]].sum(),
        )
        groups = [each for each in groups if each not in (a, b)] + [a + b]
    return np.array(
        [next(i for i, g in enumerate(groups) if leaf in g) for leaf in range(len(sizes))]
    )


def shared_neighbours(indices):
    hoods = [{point, *others} for point, others in enumerate(indices.tolist())]
    shared = [
        [len(hoods[point] & hoods[other]) for other in others]
        for point, others in enumerate(indices)
    ]
    return np.array(shared) / (2 * indices.shape[1] + 2 - np.array(shared))


def excess_masses(cores, tails, heads, lengths):
    labels, masses = np.arange(len(cores)), []
    for tail, head, length in zip(tails, heads, lengths, strict=True):
        sides = [labels == labels[tail], labels == labels[head]]
        is_loop = labels[tail] == labels[head]
        masses.append(-1 if is_loop else max(min(np.sum(1 - cores[s] / length) for s in sides), 0))
        labels[sides[1]] = labels[tail]
    return np.array(masses)


def leaving_weight(neighbours, weights, labels):
    """By cluster."""
    return np.bincount(labels, np.sum(weights * (labels[neighbours] != labels[:, None]), axis=1))
