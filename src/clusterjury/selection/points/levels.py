"""Turn fits into levels that keep the user's limits and can be refitted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.data.dataset import BLOCK
from clusterjury.data.table import Table
from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator, scattered
from clusterjury.runtime.tasks import row_blocks
from clusterjury.selection.outcome import Level
from clusterjury.selection.points.fitters import Fitter
from clusterjury.selection.points.forced import ROW_LIMITS

REFIT_ROWS, QUADRATIC_REFIT_ROWS = 3_500, 1_000


def with_refit(level: Level, view: View, fitter: Fitter) -> Level:
    """A refit keeps the view's coordinates and k, and nothing else of the fit."""
    most = QUADRATIC_REFIT_ROWS if level.method in ROW_LIMITS else REFIT_ROWS
    size = min(len(view.sample.rows), max(most, 40 * level.k))

    def refit(weights: Floats, seed: int) -> Ints:
        resampled = view.resampled(weights, size, generator(seed))
        fitted = fitter(resampled, min(level.k, len(resampled.sample.rows)), seed)
        return fitted.labels(resampled.sample.table)

    return replace(level, refit=refit if level.k > 1 else None)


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


def exactly(k: int, build: Callable[[int], Level], table: Table, min_size: float) -> Level:
    """A level of k clusters that are large enough, if need be by merging down from more."""
    tried = []
    for count in sorted({min(c, table.n_rows) for c in (k, k + 1, k + 3, 2 * k + 4, 6 * k + 10)}):
        tried.append(without_small(build(count), table, min_size, most=k))
        if tried[-1].k == k:
            break
    return max(tried, key=lambda level: level.k)
