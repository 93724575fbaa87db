"""The bits that a table and any labels for it take, and what each column contributes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria import naive_bayes
from clusterjury.data.table import Table
from clusterjury.models.mixture.design import ENTROPY, SIZE, Layout, plain_design
from clusterjury.models.mixture.em import Form, Homes, run, statistics_of
from clusterjury.models.mixture.maximization import SHARED
from clusterjury.models.mixture.scoring import column_costs, gaussian_costs, level_costs
from clusterjury.models.mixture.search import affordable_covariances, rough_tolerance
from clusterjury.runtime.arrays import Floats, Ints

GAP_STEPS = 4


class Account(NamedTuple):
    bits: float
    """For the data and the labels."""
    savings: dict[str, float]
    """Bits a row that knowing the cluster saves on each column alone, largest first."""


class TableCoder:
    """Prices labelings of one table on one scale, whatever their method and k.

    Labels and coded columns take the naive-Bayes NML code. Numbers take, to their recorded
    precision, the shortest Bayesian Gaussian code: independent, with tied or with full covariances.
    """

    def __init__(self, table: Table) -> None:
        self.design = plain_design(table)
        self._names = np.array(self.design.layout.encoding.names, object)

    def _statistics(self, labels: Ints, *, full: bool) -> Floats:
        form = Form.free(self.design.layout, "full" if full else "diagonal")
        design, k = self.design, int(labels.max()) + 1
        start = statistics_of(design, form, labels, k)
        if not (full and design.has_gaps):
            return start
        homes = Homes(labels, np.arange(k))
        return run(design, form, start, rough_tolerance(design), GAP_STEPS, homes).statistics

    def account(self, labels: Ints) -> Account:
        """`labels` run from 0 without gaps."""
        layout, correlated = self.design.layout, "full" in affordable_covariances(self.design)
        plain = statistics = self._statistics(labels, full=correlated)
        if correlated and self.design.has_gaps:
            plain = self._statistics(labels, full=False)
        elif correlated:
            plain = _diagonal(layout, statistics)
        costs = column_costs(layout, Form.free(layout, "diagonal"), plain)

        sizes, n = plain[SIZE], self.design.size
        nats = xlogy(n, n) - xlogy(sizes, sizes).sum() + level_costs(layout, plain).fit.sum()
        nats += naive_bayes.categorical_regret(layout.arities, len(sizes), max(round(n), 1))
        numbers = costs[layout.n_coded :].min(axis=1).sum()
        if correlated:
            joint = np.min(gaussian_costs(layout, statistics, True))
            numbers = min(numbers, joint - statistics[ENTROPY].sum())
        saved = (costs[:, SHARED] - costs.min(axis=1)) * (len(sizes) > 1) / (n * math.log(2))
        order = np.argsort(-saved, kind="stable")
        savings = zip(self._names[order].tolist(), saved[order].tolist(), strict=True)
        return Account(float(nats + numbers) / math.log(2), dict(savings))


def table_accountant(table: Table) -> Callable[[Ints], Account]:
    return TableCoder(table).account


def _diagonal(layout: Layout, statistics: Floats) -> Floats:
    """The statistics without the products of different columns."""
    squares = layout.gaussian(statistics)[2][layout.squares(True)]
    return np.vstack([statistics[: layout.entries(False) - layout.d], squares])
