"""Grids and block models, one rating or one pair of nodes at a time."""

import itertools

import numpy as np


def tallies(codes, levels, memberships, n_levels):
    shape = [chances.shape[1] for chances in memberships]
    table = np.zeros((*shape, n_levels))
    for line, level in enumerate(levels):
        for cell in itertools.product(*map(range, shape)):
            parts = [q[ids[line], c] for q, ids, c in zip(memberships, codes, cell, strict=True)]
            table[(*cell, level)] += np.prod(parts)
    return table


def reassigned(codes, levels, memberships, costs, axis):
    """One projection: q(c|x) in proportion to qbar(c) exp(-the summed cost of x's ratings in c)."""
    spent = np.zeros(memberships[axis].shape)
    for line, level in enumerate(levels):
        for cell in itertools.product(*map(range, costs.shape[:-1])):
            others = [q[codes[a][line], cell[a]] for a, q in enumerate(memberships) if a != axis]
            spent[codes[axis][line], cell[axis]] += np.prod(others) * costs[(*cell, level)]
    odds = memberships[axis].mean(axis=0) * np.exp(spent.min(axis=1, keepdims=True) - spent)
    return odds / odds.sum(axis=1, keepdims=True)


def layer_score(values, partners, means, company, beta, weight, halving, ridge):
    """One id's log odds and offsets, from its values and its partners' chances."""
    scores, offsets = [], []
    for cluster in range(means.shape[1]):
        gaps = values[:, None] - means[:, cluster]
        offset = np.sum(partners * gaps) / (len(values) + ridge)
        loss = np.sum(partners * (gaps - offset) ** 2) + ridge * offset**2 - values @ values
        kinship = np.sum(partners * company[:, cluster])
        scores.append(-beta * loss + weight * halving / (len(values) + halving) * kinship)
        offsets.append(offset)
    return np.array(scores), np.array(offsets)


def modularity(matrix, labels, resolution):
    degrees = matrix.sum(axis=1)
    surplus = matrix - resolution * np.outer(degrees, degrees) / degrees.sum()
    return surplus[labels[:, None] == labels].sum() / degrees.sum()


def block_odds(matrix, labels, rates, degrees, given_edges):
    """[node, cluster]: the log chance of the cluster, and of where the node's edges go."""
    odds = np.tile(np.log(np.bincount(labels) + 0.5), (len(labels), 1))
    for node, cluster in np.ndindex(odds.shape):
        for weights, table, far in ((matrix, rates, degrees[1]), (matrix.T, rates.T, degrees[0])):
            counted = weights[node] > 0 if given_edges else np.arange(len(labels)) != node
            theirs = table[cluster, labels]
            odds[node, cluster] += weights[node] @ np.log(theirs / (theirs * far @ counted))
    return odds
