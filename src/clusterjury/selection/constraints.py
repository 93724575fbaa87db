"""Make a clustering of a table meet `k`, `max_k` and `min_size`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clusterjury.criteria.labels import means_of, without_gaps
from clusterjury.data.dataset import BLOCK
from clusterjury.data.table import Table
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.tasks import row_blocks
from clusterjury.selection.outcome import Level
from clusterjury.selection.predictors import prototypes_for
from clusterjury.selection.request import Request
from clusterjury.selection.views import View

MARGINS = (1.0, 1.05, 1.2)
"""Borders are moved on the sample, so its clusters may need to be larger than `min_size`."""


def without_small(level: Level, table: Table, min_size: float, most: int | None = None) -> Level:
    """Merge away the clusters that win no row or too little weight, and any beyond `most`.

    Each joins the cluster that its rows like next best.
    """
    if not min_size and level.k <= (most or level.k):
        some = table.take(scattered(table.n_rows, 30 * level.k))
        if np.bincount(level.labels(some), some.weights, level.k).all():
            return level
    while level.k > 1:
        sizes, liking = np.zeros(level.k), np.zeros((level.k, level.k))
        for rows in row_blocks(table.n_rows, BLOCK):
            chances, weights = level.proba(table.take(rows)), table.weights[rows]
            labels = chances.argmax(axis=1)
            sizes += np.bincount(labels, weights, level.k)
            if not min_size and sizes.all() and level.k <= (most or level.k):
                return level
            chances[np.arange(len(labels)), labels] = -1
            np.add.at(liking, (labels, chances.argmax(axis=1)), weights)
        groups = np.arange(level.k)
        for _ in range(level.k - 1):
            alive = np.unique(groups)
            small = alive[sizes[alive].argmin()]
            if sizes[small] >= min_size and sizes[small] > 0 and len(alive) <= (most or level.k):
                break
            others = alive[alive != small]
            host = others[np.bincount(groups, liking[groups == small].sum(axis=0))[others].argmax()]
            groups[groups == small], sizes[host] = host, sizes[host] + sizes[small]
        if len(np.unique(groups)) == level.k:
            break
        level = replace(level, groups=without_gaps(groups)[level.groups])
    return level


def _balanced(points: Floats, labels: Ints, least: int) -> Ints:
    """Small clusters take the nearest points that the others can spare."""
    centres, sizes = means_of(points, labels)
    labels = labels.copy()
    for cluster in np.argsort(sizes, kind="stable"):
        losses = squared_lengths(points - centres[cluster]) - squared_lengths(
            points - centres[labels]
        )
        for point in np.argsort(losses, kind="stable"):
            if sizes[cluster] >= least:
                break
            if sizes[labels[point]] > least:
                sizes[labels[point]] -= 1
                labels[point] = cluster
                sizes[cluster] += 1
    return labels


def merged_down(k: int, build: Callable[[int], Level], table: Table, least: float) -> Level:
    """k clusters that are large enough, if need be from more; or else as many as that gives."""
    tried = []
    for count in sorted({min(each, table.n_rows) for each in (k, k + 1, k + 3, 2 * k + 4)}):
        tried.append(without_small(build(count), table, least, most=k))
        if tried[-1].k == k:
            break
    return max(tried, key=lambda level: level.k)


def exactly(k: int, build: Callable[[int], Level], view: View, request: Request) -> Level:
    """A level of k clusters that are large enough, or as many as the rows allow.

    Failing the first try it merges down from more clusters, and failing that it moves borders.
    """
    table, least = view.sample.table, request.min_size
    tried = [merged_down(k, build, table, least)]
    if tried[0].k == k:
        return tried[0]
    first, n = build(k), len(view.sample.rows)
    labels = without_gaps(first.labels(table.take(view.sample.rows)))
    for margin in MARGINS if least else ():
        wanted = min(int(np.ceil(margin * n * least / table.weights.sum())), n // k)
        level = prototypes_for(
            first.method, view, _balanced(view.points, labels, wanted), request.seed
        )
        tried.append(replace(without_small(level, table, least), refit=first.refit))
        if tried[-1].k == k:
            break
    return max(tried, key=lambda level: level.k)
