"""Every column by cluster, with the figures that a client expects beside each other."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clusterjury.data.cells import fold
from clusterjury.data.identifiers import FEWEST_ROWS
from clusterjury.data.schema import Column
from clusterjury.data.table import Table
from clusterjury.evidence.columns import differences
from clusterjury.models.mixture.encoding import column_of
from clusterjury.records.profiles import Feature, cut_open, values_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored

OTHER, DAYS = "(rare or withheld)", "days since 1970"
TESTED = ("describe", "covariate")
"""The roles of the columns that had no say in the clusters."""
FIGURES = ["value", "total", "index", "median", "total_median", "share_of_sum", "base"]
FIGURES += ["total_base", "p_value"]


def profile_rows(
    tables: dict[str, Table], labels: Ints, names: Sequence[str], seed: int
) -> Iterator[dict[str, Any]]:
    """One for each cluster and each mean or share, from `tables` by role."""
    first = next(iter(tables.values()))
    members = [np.flatnonzero((labels == at) & (first.weights > 0)) for at in range(len(names))]
    rows, ends = np.concatenate(members), np.cumsum([len(each) for each in members])
    parts = [*map(slice, [0, *ends], ends), slice(None)]  # The last is the total.
    weights, frequencies = first.weights[rows], first.frequencies[rows]
    p_values = differences([tables[role] for role in TESTED if role in tables], labels, seed)
    listed = set()
    for role, given in tables.items():
        table, starts = cut_open(given, np.maximum(labels, 0), given.weights * (labels >= 0))
        for column in (each for each in table.schema.columns if each.name not in listed):
            listed.add(column.name)
            values = values_of(table, column)[rows]
            bases = np.array([frequencies[part] @ ~np.isnan(values[part]) for part in parts])
            found: dict[str | None, Floats] = {}
            if not column.is_coded or (column.type == "ordered" and len(column.values) > 2):
                found[None] = np.array([_centres(values[part], weights[part]) for part in parts])
                found[None][:, 2] *= np.nan if column.type == "date" or (values < 0).any() else 1
                if not column.is_coded and (at := table.schema.places[column.name]) in starts:
                    found[None] = (found[None] - starts[at]) % column.period + starts[at]
                    found[None][:, 2] = np.nan
            if column.is_coded:
                codes = column_of(table, column.name)[rows]
                found |= _shares(column, codes, weights, frequencies, parts)
            for level, figures in found.items():
                figures[bases < FEWEST_ROWS] = np.nan
                total, total_median, whole = figures[-1]
                scale = 1 / whole if whole > 0 else np.nan
                for at, (value, median, amount) in enumerate(figures[:-1]):
                    index = 100 * value / total if whole > 0 else np.nan
                    shown = (value, total, index, median, total_median, amount * scale, bases[at])
                    p_value = p_values.get(column.name, np.nan) if role in TESTED else np.nan
                    yield {
                        "column": column.name,
                        "level": level,
                        "unit": DAYS if column.type == "date" else "" if level else column.unit,
                        "role": role,
                        "cluster": at,
                        "name": names[at],
                    } | dict(zip(FIGURES, map(float, (*shown, bases[-1], p_value)), strict=True))


def _centres(values: Floats, weights: Floats) -> tuple[float, float, float]:
    """The mean, the median and the sum."""
    if (gaps := np.isnan(values)).any():
        values, weights = values[~gaps], weights[~gaps]
    if not len(values):
        return np.nan, np.nan, np.nan
    if weights.min() == weights.max():
        median = np.median(values)
    else:
        order = np.argsort(values)
        halves = weights.sum() / 2 * (1 + np.array([-1e-12, 1e-12]))
        median = values[order[weights[order].cumsum().searchsorted(halves)]].mean()
    amount = float(weights @ values)
    return amount / weights.sum(), median, amount


def _shares(
    column: Column, codes: Ints, weights: Floats, frequencies: Floats, parts: list[slice]
) -> dict[str | None, Floats]:
    """As `_centres` of each answer's indicator, without a median."""
    width, codes = len(column.levels), np.minimum(codes, len(column.levels))
    counts = np.array([np.bincount(codes[x], weights[x], width + 1)[:width] for x in parts])
    is_named = np.bincount(codes, frequencies, width)[:width] >= FEWEST_ROWS
    is_named[list(column.withheld)] = False
    order = np.arange(width) if column.type == "ordered" else np.argsort(-counts[-1], kind="stable")
    amounts = {column.levels[at]: counts[:, at] for at in order if is_named[at]}
    if counts[-1, ~is_named].any():
        amounts[OTHER] = counts[:, ~is_named].sum(axis=1)
    known = counts.sum(axis=1).clip(1e-300)
    return {level: np.c_[x / known, x * np.nan, x] for level, x in amounts.items()}


_MOST_LEVELS = 12


@stored("gains")
class Gains:
    """For the target's mean, or the rate of one of its answers. Arrays are by cluster."""

    feature: Feature
    order: Ints
    """The clusters from high to low, as the other half of the rows ranked them."""
    bases: Floats
    shares: Floats
    values: Floats
    cumulative: Floats
    """The share of the outcome that is reached with a cluster. NaN unless it is an amount."""

    def __post_init__(self) -> None:
        arrays = (self.bases, self.shares, self.values, self.cumulative)
        if any(x.shape != self.order.shape for x in arrays) or not np.array_equal(
            np.sort(self.order), np.arange(len(self.order))
        ):
            raise ValueError("the gains do not match the clusters")


def gains_of(target: Table, labels: Ints, k: int, train: Floats, test: Floats) -> tuple[Gains, ...]:
    """`train` and `test` are each row's weight in either half, and zero where it has no target."""
    (column,) = target.schema.columns
    cells = np.nan_to_num(values_of(target, column))
    outcomes: dict[str | None, Floats] = {None: cells}
    if column.is_coded and not (column.type == "ordered" and len(column.values) > 2):
        totals = np.bincount(target.codes[:, 0], train, len(column.levels))[: len(column.levels)]
        levels = [x for x in np.argsort(-totals, kind="stable") if x not in column.withheld]
        if len(column.levels) == 2:  # A yes, or else the rarer answer.
            yes = [x for x in levels if fold(column.levels[x]) in ("1", "yes", "y", "true")]
            levels = yes or levels[-1:]
        outcomes = {column.levels[x]: cells == column.scores[x] for x in levels[:_MOST_LEVELS]}
    bases = np.bincount(labels, test * target.frequencies / target.weights, k)
    sizes, found = np.bincount(labels, test, k), []
    for level, values in outcomes.items():
        earlier = np.bincount(labels, train * values, k) / np.bincount(labels, train, k).clip(1e-9)
        order, sums = np.argsort(-earlier, kind="stable"), np.bincount(labels, test * values, k)
        overall = sums.sum() / sizes.sum()
        spread = float(np.average((values - overall) ** 2, weights=test)) ** 0.5
        is_date = column.type == "date"
        whole = sums.sum() if values.min() >= 0 and overall > 0 and not is_date else np.nan
        means = sums / np.where(bases >= FEWEST_ROWS, sizes, np.nan)
        reached = (sums[order].cumsum() / whole)[np.argsort(order)]
        feature = Feature(column.name, level, float(overall), spread, column.unit, is_date)
        found.append(Gains(feature, order, bases, sizes / sizes.sum(), means, reached))
    return tuple(found)
