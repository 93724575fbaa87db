"""A bounded sample without weights, gaps or ties, on which neighbours can be compared."""

from dataclasses import dataclass, replace

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.shapes.neighbours import nearest
from clusterjury.models.shapes.space import features_of
from clusterjury.models.shapes.spreads import Spreads
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import in_proportion, scattered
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
    spreads: Spreads
    blur: Floats | None
    """Noise that undoes rounding when added to the values, if any are tied."""
    order: Ints
    """The features that vary, in an order that depends on their contents alone."""

    def part(self, weights: Floats) -> "Sample | None":
        """The points of the rows that keep their weight, if each row is one point and no more."""
        table, kept = self.table, weights > 0
        if len(self.rows) != table.n_rows or np.any(table.weights != 1) or np.any(weights != kept):
            return None
        blur = None if self.blur is None else self.blur[kept]
        return replace(self, rows=self.rows[kept], values=self.values[kept], blur=blur)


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
    step = np.full(len(levels), np.sort(steps)[(len(steps) - 1) // 2])
    step[1:] = np.minimum(step[1:], steps)
    step[:-1] = np.minimum(step[:-1], steps)
    return 0.5 * np.maximum(step, spread * (counts - 1) / len(column))[place]


def _apart(values: Floats, spreads: Floats, rows: Ints) -> Floats:
    """For each point, how many spreads to move it so that copies lie as neighbours do."""
    _, first, place, counts = np.unique(
        rows, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) == 1:
        return np.zeros(len(rows))
    standard = np.clip((values[first] - np.median(values, axis=0)) / spreads, -1e3, 1e3)
    reach = nearest(standard, 5).distances[:, -1] / np.sqrt(2 * standard.shape[1])
    return np.where(counts > 1, reach, 0)[place]


def _varying(values: Floats, rng: np.random.Generator) -> Ints:
    """The features that vary, ordered by a random sum that no unit or offset changes."""
    lows = np.fmin.reduce(values, axis=0)
    spans = np.fmax.reduce(values, axis=0) - lows
    shares = values - lows
    shares /= np.where(spans > 0, spans, 1)
    order = np.argsort((rng.normal(size=len(values)) @ np.fmax(shares, 0, out=shares)).round(6))
    return order[spans[order] > 0]


def _repeats(table: Table, weighty: Ints) -> tuple[bool, bool]:
    """Whether rounding explains the table's repeated rows, and whether those are mere spots."""
    weights = table.weights[weighty]
    if weights.sum() <= len(weights) and not np.ptp(weights):
        return False, False
    probe = features_of(table.take(weighty[scattered(len(weighty), 2000)])).T
    # A few rows that are each repeated often, and fill no grid, are spots with nothing between.
    spots = len(probe) > 1 and len(weights) <= min(FEW_SPOTS, weights.sum() / 10)
    spots = spots and len(weights) <= 1.5 * max(len(np.unique(column)) for column in probe[:50])
    return all(_is_rounded(column) for column in probe), spots


def draw_sample(table: Table, size: int, rng: np.random.Generator) -> Sample:
    weighty = np.flatnonzero(table.weights > 0)
    grid, spots = _repeats(table, weighty)
    # Unless rounding explains them, repeats say nothing new about the spaces between rows.
    most = min(size, table.weights.sum(), np.inf if grid or spots else 1.25 * len(weighty))
    rows = weighty[in_proportion(table.weights[weighty], most, rng)]
    rows = rows if len(rows) > 1 else weighty[:size]
    values = features_of(table.take(rows))
    order = _varying(values, rng)
    if np.isnan(values).any():
        values = _fill_gaps(values, order, rng) if len(order) else np.nan_to_num(values)
    spreads = Spreads(values)
    tied = order[spreads.tied[order]]
    if not len(tied):
        return Sample(table, rows, values, spreads, None, order)
    widths, deviations = np.zeros(values.shape), spreads.deviations(1)
    if spots:
        widths += 1e-3 * deviations
    else:
        for feature in tied:
            widths[:, feature] = _tie_widths(values[:, feature], deviations[feature])
        if not grid and not np.diff(rows).all():
            apart = _apart(values[:, order], deviations[order], rows)
            widths = np.maximum(widths, np.outer(apart, deviations))
    widths[:, order] *= rng.normal(size=(len(values), len(order)))
    return Sample(table, rows, values, spreads, widths, order)
