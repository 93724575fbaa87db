"""What each cluster does on the target, measured on rows that had no part in making it."""

import numpy as np

from clusterjury.data.cells import fold
from clusterjury.data.identifiers import FEWEST_ROWS
from clusterjury.data.table import Table
from clusterjury.records.profiles import Feature, values_of
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored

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
