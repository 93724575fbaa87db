"""The bits that a table and any labels for it take, and what each column contributes."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria import naive_bayes
from clusterjury.data.table import Table
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.em import BLOCK, Form, Homes, fit_within, run, statistics_of
from clusterjury.models.mixture.features import plain_encoding
from clusterjury.models.mixture.layout import ENTROPY, SIZE, Layout
from clusterjury.models.mixture.maximization import SHARED
from clusterjury.models.mixture.scoring import column_costs, gaussian_costs, level_costs
from clusterjury.models.mixture.search import default_covariances
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.tasks import parallel_map, row_blocks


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
        self.design = design_of(table, plain_encoding(table))
        self._factor = naive_bayes.categorical_factor(self.design.layout.arities.tolist())

    def _statistics(self, labels: Ints, *, full: bool) -> Floats:
        form = Form.free(self.design.layout, "full" if full else "diagonal")
        design, k = self.design, int(labels.max()) + 1
        if design.n_rows <= BLOCK:
            return fit_within(design, form, labels).statistics
        if not design.has_gaps:
            return _sums(design, labels, k, full=full)
        # Estimates serve only to centre the sums and to start filling gaps, so a sample's will do.
        rows = np.random.default_rng(0).integers(design.n_rows, size=BLOCK)
        start = statistics_of(design.take(rows), form, labels[rows], k)
        homes = Homes(labels, np.arange(k))
        return run(design, form, start, 1e-4 * design.size, 10 if full else 1, homes).statistics

    def account(self, labels: Ints) -> Account:
        """`labels` run from 0 without gaps."""
        layout, correlated = self.design.layout, "full" in default_covariances(self.design)
        plain = statistics = self._statistics(labels, full=correlated)
        if correlated and self.design.has_gaps:
            plain = self._statistics(labels, full=False)
        elif correlated:
            plain = _diagonal(layout, statistics)
        costs = column_costs(layout, Form.free(layout, "diagonal"), plain)

        sizes, n = plain[SIZE], self.design.size
        nats = xlogy(n, n) - xlogy(sizes, sizes).sum() + level_costs(layout, plain).fit.sum()
        nats += naive_bayes.regret(self._factor, len(sizes), max(round(n), 1))
        numbers = costs[layout.n_coded :].min(axis=1).sum()
        if correlated:
            joint = np.min(gaussian_costs(layout, statistics, True))
            numbers = min(numbers, joint - statistics[ENTROPY].sum())
        saved = (costs[:, SHARED] - costs.min(axis=1)) * (len(sizes) > 1) / (n * math.log(2))
        savings = sorted(
            zip(layout.encoding.names, saved.tolist(), strict=True), key=lambda s: -s[1]
        )
        return Account(float(nats + numbers) / math.log(2), dict(savings))


def _sums(design: Design, labels: Ints, k: int, *, full: bool) -> Floats:
    """The statistics of rows without gaps. Known labels need no E-step, only sums."""
    layout = design.layout

    def of_block(rows: slice) -> Floats:
        block, own = design.take(rows), labels[rows]
        sums = np.zeros((layout.entries(full), k))
        sums[SIZE] = np.bincount(own, block.weights, k)
        if layout.n_coded:
            cells = (block.slots * np.int64(k) + own[:, None]).ravel()
            counts = np.bincount(cells, block.weights.repeat(layout.n_coded), sums.size)
            sums += counts.reshape(sums.shape)
        seen, first, second = layout.gaussian(sums)
        seen[:] = sums[SIZE]
        order = np.argsort(own.astype(np.min_scalar_type(k)), kind="stable")
        lower = np.tril_indices(layout.d if full else 0)
        for label, members in enumerate(np.split(order, np.bincount(own).cumsum()[:-1])):
            numbers, weights = block.numbers.take(members, 0).astype(float), block.weights[members]
            first[:, label] = weights @ numbers
            if full:
                second[:, label] = ((numbers.T * weights) @ numbers)[lower]
            else:
                second[:, label] = weights @ numbers**2
        return sums

    return np.sum(parallel_map(of_block, row_blocks(design.n_rows, BLOCK)), axis=0)


def _diagonal(layout: Layout, statistics: Floats) -> Floats:
    """The statistics without the products of different columns."""
    squares = layout.gaussian(statistics)[2][layout.squares(True)]
    return np.vstack([statistics[: layout.entries(False) - layout.d], squares])
