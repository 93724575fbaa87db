"""A bounded sample without weights, gaps or ties, on which neighbours can be compared."""

from dataclasses import dataclass

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.shapes.neighbours import nearest
from clusterjury.models.shapes.space import deviations, features_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.tasks import checkpoint, row_blocks

DONORS = 8
MOST_DONORS = 2000
FEW_SPOTS = 20


@dataclass(frozen=True, eq=False)
class Sample:
    table: Table
    rows: Ints
    """The table's row behind each point, ascending. A heavy row gives several points."""
    values: Floats
    """[point, feature], with gaps filled from similar rows."""
    blur: Floats
    """Noise that undoes rounding when added to the values."""
    order: Ints
    """The features that vary, in an order that depends on their contents alone."""


def _standardized(values: Floats) -> Floats:
    """Zero at gaps and in constant features."""
    seen = ~np.isnan(values)
    counts = np.maximum(seen.sum(axis=0), 1)
    first = values[seen.argmax(axis=0), np.arange(values.shape[1])]
    centred = np.where(seen, values - first, 0)
    centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)
    centred -= seen * centred.sum(axis=0) / counts
    return centred / np.maximum(np.sqrt(np.sum(centred**2, axis=0) / counts), 1e-300)


def _fill_gaps(values: Floats, order: Ints, rng: np.random.Generator) -> Floats:
    """Copy each missing value from a random one of the nearest rows that have it.

    A mean or a regression would pile the filled rows up, and so invent a cluster.
    """
    seen = ~np.isnan(values)
    filled = np.where(seen, values, 0)
    standard, present = _standardized(values)[:, order], seen[:, order].astype(float)
    donors = rng.permutation(len(values))[:MOST_DONORS]
    needy = np.flatnonzero(~seen[:, order].all(axis=1))
    theirs = np.hstack([present, standard**2, -2 * standard])[donors].T
    for block in row_blocks(len(needy), 256):
        checkpoint()
        rows = needy[block]
        squares = np.hstack([standard[rows] ** 2, present[rows], standard[rows]]) @ theirs
        distances = (squares + 2) / (present[rows] @ present[donors].T + 1)
        count = min(8 * DONORS, len(donors))
        close = np.argpartition(distances.round(9), count - 1, axis=1)[:, :count]
        ranks = np.take_along_axis(distances, close, 1).round(9).argsort(axis=1, kind="stable")
        close = donors[np.take_along_axis(close, ranks, 1)]
        for feature in order:
            lacking = np.flatnonzero(~seen[rows, feature])
            able = seen[close[lacking], feature].cumsum(axis=1)
            turn = rng.random(len(lacking)) * np.minimum(able[:, -1], DONORS)
            chosen = close[lacking, (able > turn[:, None]).argmax(axis=1)]
            anyone = rng.choice(np.flatnonzero(seen[:, feature]), len(lacking))
            filled[rows[lacking], feature] = values[np.where(able[:, -1], chosen, anyone), feature]
    return filled


def _is_rounded(column: Floats) -> bool:
    """Whether distinct rows share values, or the values lie on a grid."""
    steps = np.diff(np.unique(column[~np.isnan(column)]))
    return len(steps) < max(0.6 * len(column), 2) or np.median(steps) < 2.01 * steps.min()


def _tie_widths(column: Floats, spread: float) -> Floats:
    """Half the step to the next value: the least blur that leaves no ripple from a grid.

    A value that holds many rows, such as a floor at zero, is blurred in proportion to them.
    """
    levels, place, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(levels) in (1, len(column)):
        return np.zeros(len(column))
    steps = np.diff(levels)
    step = np.minimum(np.append(steps, steps[-1]), np.append(steps[0], steps))
    step = np.minimum(step, np.median(steps))
    return 0.5 * np.maximum(step, spread * (counts - 1) / len(column))[place]


def _copies(weights: Floats, size: float, rng: np.random.Generator) -> Ints:
    """Rows in proportion to their weights, each as nearly as whole numbers allow."""
    expected = np.round(weights * min(1.0, size / weights.sum()), 9)
    whole = np.floor(expected)
    # Rounding along a random order keeps the total, without falling in step with the rows.
    undecided = rng.permutation(np.flatnonzero(expected > whole))
    running = np.floor(np.cumsum((expected - whole)[undecided]) + rng.random())
    whole[undecided] += np.diff(running, prepend=0)
    return np.repeat(np.arange(len(weights)), whole.astype(np.int64))


def _apart(values: Floats, spreads: Floats, rows: Ints) -> Floats:
    """For each point, how many spreads to move it so that copies lie as neighbours do."""
    _, first, place, counts = np.unique(
        rows, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) in (1, len(rows)):
        return np.zeros(len(rows))
    standard = np.clip((values[first] - np.median(values, axis=0)) / spreads, -1e3, 1e3)
    reach = nearest(standard, 5).distances[:, -1] / np.sqrt(2 * standard.shape[1])
    return np.where(counts > 1, reach, 0)[place]


def draw_sample(table: Table, size: int, rng: np.random.Generator) -> Sample:
    weighty = np.flatnonzero(table.weights > 0)
    probe = features_of(table.take(weighty[scattered(len(weighty), 2000)]))
    repeats = table.weights.sum() > len(weighty) or np.ptp(table.weights[weighty]) > 0
    grid = repeats and all(_is_rounded(column) for column in probe.T)
    # A few rows that are each repeated often, and fill no grid, are spots with nothing between.
    levels = max(len(np.unique(column)) for column in probe.T[:50])
    spots = probe.shape[1] > 1 and len(weighty) <= min(FEW_SPOTS, 1.5 * levels)
    spots = spots and table.weights.sum() >= 10 * len(weighty)
    # Unless rounding explains them, repeats say nothing new about the spaces between rows.
    rows = _copies(table.weights, size if grid or spots else min(size, 1.25 * len(weighty)), rng)
    rows = rows if len(rows) > 1 else weighty[:size]
    values = features_of(table.take(rows))
    standard = _standardized(values)
    order = np.argsort((rng.normal(size=len(values)) @ standard).round(6), kind="stable")
    order = order[np.abs(standard).max(axis=0)[order] > 0]
    if np.isnan(values).any():
        values = _fill_gaps(values, order, rng) if len(order) else np.nan_to_num(values)
    spreads = deviations(values, 1)
    widths = np.zeros(values.shape)
    if spots:
        widths += 1e-3 * spreads
    elif len(order):
        tied = (np.diff(np.sort(values, axis=0), axis=0) == 0).any(axis=0)
        for feature in order[tied[order]]:
            widths[:, feature] = _tie_widths(values[:, feature], spreads[feature])
        if not grid:
            widths = np.maximum(
                widths, np.outer(_apart(values[:, order], spreads[order], rows), spreads)
            )
    widths[:, order] *= rng.normal(size=(len(values), len(order)))
    return Sample(table, rows, values, widths, order)
