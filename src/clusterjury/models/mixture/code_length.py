"""The bits that a table and any labels for it take, and what each column contributes."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria import naive_bayes
from clusterjury.data.table import Table
from clusterjury.models.mixture.design import design_of
from clusterjury.models.mixture.em import BLOCK, Fit, Form, Homes, fit_within, run, statistics_of
from clusterjury.models.mixture.encoding import plain_encoding
from clusterjury.models.mixture.layout import ENTROPY, SIZE, Layout
from clusterjury.models.mixture.maximization import SHARED
from clusterjury.models.mixture.scoring import column_costs, gaussian_costs, level_fit
from clusterjury.models.mixture.search import default_covariances
from clusterjury.runtime.arrays import Floats, Ints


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

    def _fit(self, labels: Ints, *, full: bool) -> Fit:
        form = Form.free(self.design.layout, "full" if full else "diagonal")
        design, k = self.design, int(labels.max()) + 1
        if design.n_rows <= BLOCK:
            return fit_within(design, form, labels)
        # Estimates serve only to centre the sums and to start filling gaps, so a sample's will do.
        rows = np.random.default_rng(0).integers(design.n_rows, size=BLOCK)
        start = statistics_of(design.take(rows), form, labels[rows], k)
        steps = 10 if full and design.has_gaps else 1
        return run(design, form, start, 1e-4 * design.size, steps, Homes(labels, np.arange(k)))

    def account(self, labels: Ints) -> Account:
        """`labels` run from 0 without gaps."""
        layout, correlated = self.design.layout, "full" in default_covariances(self.design)
        fit = self._fit(labels, full=correlated)
        gaps = correlated and self.design.has_gaps
        plain = self._fit(labels, full=False).statistics if gaps else _diagonal(layout, fit)
        costs = column_costs(layout, Form.free(layout, "diagonal"), plain)

        sizes, n = plain[SIZE], self.design.size
        nats = xlogy(n, n) - xlogy(sizes, sizes).sum() + level_fit(layout, plain)[1].sum()
        nats += naive_bayes.regret(self._factor, fit.k, max(round(n), 1))
        numbers = costs[layout.n_coded :].min(axis=1).sum()
        if correlated:
            joint = min(gaussian_costs(layout, fit.statistics, True))
            numbers = min(numbers, joint - fit.statistics[ENTROPY].sum())
        saved = (costs[:, SHARED] - costs.min(axis=1)) * (fit.k > 1) / (n * math.log(2))
        savings = sorted(
            zip(layout.encoding.names, saved.tolist(), strict=True), key=lambda s: -s[1]
        )
        return Account(float(nats + numbers) / math.log(2), dict(savings))


def _diagonal(layout: Layout, fit: Fit) -> Floats:
    """The statistics without the products of different columns."""
    if not fit.form.full:
        return fit.statistics
    squares = layout.gaussian(fit.statistics)[2][layout.triangle.diagonal()]
    return np.vstack([fit.statistics[: layout.entries(False) - layout.d], squares])
