"""A bounded sample of a table without weights, gaps or ties, from which its views are made.

Its rows and features are in an order that depends on their contents alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from clusterjury.data.table import Table
from clusterjury.models.shapes.neighbours import nearest, nearest_by
from clusterjury.models.shapes.space import (
    NARROWEST,
    Spreads,
    common_features,
    feature_sources,
    features_of,
    ranked,
)
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.seeds import in_proportion

DONORS, NEAR_DONORS = 48, 6
"""A gap is filled from the nearest rows, starting at a random one of the nearest few."""
FEW_SPOTS = 20
MOST_LEVELS = 100
"""Of one category. Its rarer levels get no feature."""
MOST_JITTERED = 50
"""Among more features than this, rounding leaves no trace in the distances."""
MOST_BINS = 16
_SHIFTS = np.array([0.01, 0.05, 0.25, 1.0])
"""Of a logarithm's zero from the end of the data, in units of their spread."""


@dataclass(frozen=True, eq=False)
class Sample:
    table: Table
    weights: Floats
    """By which the table's rows were drawn."""
    rows: Ints
    """The table's row behind each point. A heavy row gives several points."""
    features: Ints
    """The places of those that vary, among the features of the ranked table."""
    names: tuple[str, ...]
    """The columns that they come from."""
    owners: Ints
    """Each feature's place in `names`."""
    units: Ints
    """Each feature's column, or the first of those with which it shares a unit."""
    is_plain: Bools
    """Whether it must not be unskewed."""
    is_level: Bools
    """Whether a feature indicates a level of a category, or is a number with two values."""
    values: Floats
    """[point, feature], with gaps filled from similar rows."""
    spreads: Spreads
    jitter: Floats
    """Noise that undoes rounding when added to the values."""
    missing_share: float

    @cached_property
    def warps(self) -> Floats:
        """For each feature, any logarithm that brings its quantiles nearer to a Gaussian's."""
        ordered, shares = self.spreads.ordered, (np.arange(40) + 0.5) / 40
        quantiles, scores = ordered[:, (shares * ordered.shape[1]).astype(int)], ndtri(shares)
        spreads = np.maximum(quantiles[:, -4] - quantiles[:, 3], np.ptp(quantiles, axis=1) / 4) / 2
        shifts = np.outer(np.maximum(spreads, NARROWEST * 1e4), _SHIFTS)
        # A wild value must not drag the logarithm's zero away.
        low = np.maximum(ordered[:, 0], quantiles[:, 0] - 10 * spreads)[:, None]
        high = np.minimum(ordered[:, -1], quantiles[:, -1] + 10 * spreads)[:, None]
        origins = np.hstack([low - shifts, high + shifts])
        bends = np.hstack([shifts, shifts]) / 4
        with np.errstate(all="ignore"):
            options = np.arcsinh((quantiles[:, None] - origins[..., None]) / bends[..., None])
            options = np.concatenate([quantiles[:, None] / shifts[:, -1:, None], options], axis=1)
            misfits = np.nan_to_num(1 - (options @ scores / 40 / options.std(axis=2)) ** 2, nan=1)
        best = misfits[:, 1:].argmin(axis=1)[:, None]
        pays = (misfits[:, 1:].min(axis=1) < 0.8 * misfits[:, 0] - 0.03) & ~self.is_plain
        pays &= spreads > NARROWEST * 1e4
        return (
            np.array([np.take_along_axis(each, best, 1)[:, 0] for each in (origins, bends)]) * pays
        )

    @cached_property
    def bins(self) -> Ints:
        """[point, column]: a category's commonest levels, or a number's quantile bins."""
        n, ordered = len(self.rows), self.spreads.ordered
        count = int(np.clip(round(n ** (1 / 3) / 1.5), 3, 8))
        edges = ordered[:, np.arange(1, count) * n // count]
        # A tied value gets a bin of its own, whichever end of the column it is at.
        ranks = np.zeros(self.values.shape, np.uint8)
        for edge, is_tied in zip(edges.T, (ordered[:, -1:] == edges).T, strict=True):
            ranks += self.values > np.where(is_tied, np.nextafter(edge, -np.inf), edge)
        bins = np.zeros((n, len(self.names)), np.uint8)
        bins[:, self.owners] = ranks
        for column in np.unique(self.owners[self.is_level]):
            own = np.flatnonzero(self.owners == column)
            marks = self.values[:, own] > ordered[own, 0]
            marks = marks[:, np.argsort(-marks.sum(axis=0), kind="stable")[: MOST_BINS - 1]]
            bins[:, column] = marks @ np.arange(1, marks.shape[1] + 1)
        return bins


def _standardized(values: Floats) -> Floats:
    """Zero at gaps and in constant features."""
    lows = np.nan_to_num(np.fmin.reduce(values, axis=0))
    shares = values - lows
    shares /= np.fmax(np.fmax.reduce(shares, axis=0), 1e-308)
    gaps = np.isnan(shares)
    shares[gaps], counts = 0, np.maximum(len(values) - gaps.sum(axis=0), 1)
    shares -= shares.sum(axis=0) / counts
    shares[gaps] = 0
    shares /= np.maximum(np.sqrt(np.einsum("ij,ij->j", shares, shares) / counts), 1e-300)
    return shares


@kernel
def _copy_from_donors(values: Floats, donors: Ints, anyone: Ints, filled: Floats) -> None:
    for row in range(len(values)):
        for feature in range(values.shape[1]):
            turn = 0
            while filled[row, feature] != filled[row, feature]:
                is_near = turn < donors.shape[1]
                donor = donors[row, turn] if is_near else (anyone[row] + turn) % len(values)
                filled[row, feature], turn = values[donor, feature], turn + 1


def _fill_gaps(values: Floats, standard: Floats, rng: np.random.Generator) -> Floats:
    """Copy each missing value from one of the nearest rows that have it.

    A mean or a regression would pile the filled rows up, and so invent a cluster.
    """
    present, standard = (each.astype(np.float32) for each in (~np.isnan(values), standard))
    own = np.hstack([standard**2, present, standard])
    theirs = np.hstack([present, standard**2, -2 * standard]).T

    def distances(rows: slice) -> Floats:
        # Rows that share few columns count as typically far apart.
        return (own[rows] @ theirs + 2) / (present[rows] @ present.T + 1)

    donors, filled = nearest_by(distances, len(values), DONORS).indices, values.copy()
    donors[:, :NEAR_DONORS] = rng.permuted(donors[:, :NEAR_DONORS], axis=1)
    _copy_from_donors(values, donors, rng.permutation(len(values)), filled)
    return filled


def _is_rounded(column: Floats) -> bool:
    """Whether distinct rows share values, or the values lie on a grid."""
    steps = np.diff(np.unique(column[~np.isnan(column)]))
    return len(steps) < max(0.6 * len(column), 2) or np.median(steps) < 2.01 * steps.min()


def _tie_widths(column: Floats, spread: float) -> Floats:
    """Half the step to the next value: the least jitter that leaves no ripple from a grid.

    A value that holds many rows, such as a floor at zero, is spread in proportion to them.
    """
    levels, place, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(levels) in (1, len(column)):
        return np.zeros(len(column))
    steps = np.diff(levels)
    step = np.full(len(levels), np.sort(steps)[(len(steps) - 1) // 2])
    step[1:] = np.minimum(step[1:], steps)
    step[:-1] = np.minimum(step[:-1], steps)
    return 0.5 * np.maximum(step, spread * (counts - 1) / len(column))[place]


def _copy_widths(standard: Floats, rows: Ints) -> Floats:
    """For each point, how many deviations to move it so that copies lie as neighbours do."""
    is_first = np.diff(rows, prepend=-1) != 0
    place = np.cumsum(is_first) - 1
    if not place[-1]:
        return np.zeros(len(rows))
    reach = nearest(standard[is_first], 5).distances[:, -1] / np.sqrt(2 * standard.shape[1])
    return np.where(np.bincount(place) > 1, reach, 0)[place]


def _repeats(table: Table, weighty: Ints) -> tuple[bool, bool]:
    """Whether rounding explains the table's repeated rows, and whether those are mere spots."""
    weights = table.weights[weighty]
    if weights.sum() <= len(weights) * (1 + 1e-9) and not np.ptp(weights):
        return False, False
    probe = table.take(weighty[:: 1 + len(weighty) // 2000])
    columns = [*probe.numbers.T, *probe.codes.T.astype(float)]
    # A few rows that are each repeated often, and fill no grid, are spots with nothing between.
    spots = len(columns) > 1 and len(weights) <= min(FEW_SPOTS, weights.sum() / 10)
    spots = spots and len(weights) <= 1.5 * max(len(np.unique(each)) for each in columns)
    return all(map(_is_rounded, columns)), spots


def draw_sample(
    table: Table, size: int, rng: np.random.Generator, weights: Floats | None = None
) -> Sample:
    """Up to `size` points, drawn by the table's weights or by others."""
    weighed = table if weights is None else table.reweighted(weights)
    weighty = table.order[weighed.weights[table.order] > 0]
    weights, (grid, spots) = weighed.weights[weighty], _repeats(weighed, weighty)
    # Unless rounding explains them, repeats say nothing new about the spaces between rows.
    most = min(size, weights.sum(), np.inf if grid or spots else 1.25 * len(weighty))
    rows = weighty[in_proportion(weights, most, rng)]
    rows = rows if len(rows) > 1 else weighty[:size]
    drawn = ranked(table.take(rows))
    features = common_features(drawn, MOST_LEVELS, both=False)
    values = features_of(drawn, features)
    standard = _standardized(values)
    # A random sum of each feature, which no unit changes, gives its place and its direction.
    sums = rng.normal(size=len(rows)) @ standard
    order = np.argsort(np.abs(sums).round(5), kind="stable")
    order = order[np.count_nonzero(standard, axis=0)[order] > 0] if standard.any() else order[:1]
    features, values, standard = features[order], values.take(order, 1), standard.take(order, 1)
    if missing_share := float(np.isnan(values).mean()):
        values = _fill_gaps(values, standard, rng) if standard.any() else np.nan_to_num(values)
    spreads = Spreads(values)
    widths, deviations = np.zeros(values.shape), spreads.deviations(1)
    for feature in np.flatnonzero(spreads.tied) if len(order) <= MOST_JITTERED else ():
        widths[:, feature] = 0 if spots else _tie_widths(values[:, feature], deviations[feature])
    if not (grid or spots or np.diff(rows).all()):
        widths = np.maximum(widths, np.outer(_copy_widths(standard, rows), deviations))
    if widths.any() or not np.diff(rows).all():
        widths = np.maximum(widths, 1e-3 * deviations) * np.where(sums[order] < 0, -1, 1)
        widths *= rng.standard_normal(values.shape, np.float32)
    sources, levels = (each[features] for each in feature_sources(drawn.schema))
    columns, first, owners = np.unique(sources, return_index=True, return_inverse=True)
    by_place = (*drawn.schema.numeric, *drawn.schema.coded)
    names = tuple(by_place[column].name for column in columns[np.argsort(first)])
    is_level = (levels >= 0) | spreads.two_valued
    owners = np.argsort(np.argsort(first))[owners]
    groups = np.array([by_place[source].unit_group for source in sources])
    _, first, place = np.unique(groups, return_index=True, return_inverse=True)
    return Sample(
        table=table,
        weights=weighed.weights,
        rows=rows,
        features=features,
        names=names,
        owners=owners,
        units=np.where(groups == "", owners, owners[first[place]]),
        is_plain=is_level | (groups != ""),
        is_level=is_level,
        values=values,
        spreads=spreads,
        jitter=widths,
        missing_share=missing_share,
    )
