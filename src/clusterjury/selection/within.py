"""Fit a model within each cluster of given labels, and code other rows with it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from clusterjury.criteria.labels import weighted_members
from clusterjury.data.counts import Counts
from clusterjury.data.dataset import Dataset
from clusterjury.data.table import Table
from clusterjury.evidence import certificates
from clusterjury.evidence.certificates import DensityCertificate
from clusterjury.evidence.held_out import Coder, Part, rows_of
from clusterjury.evidence.resampling import Refit, Units
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.em import Fit, Form, fit_within, posterior
from clusterjury.models.mixture.encoding import plain_encoding
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import affordable_covariances, sweep
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import derive, generator, in_proportion

_SMOOTHING = (0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)


def best_within(design: Design, labels: Ints) -> Fit:
    """One component for each label, in the form with the shortest code."""
    layout = design.layout
    forms = [Form.free(layout, each) for each in affordable_covariances(design)]
    fits = [fit_within(design, form, labels) for form in forms]
    _, form = min((shortest_code(layout, fit) for fit in fits), key=lambda scored: scored[0])
    return fit_within(design, form, labels)


class TableCode:
    """Bits for each test row, with numbers coded to the precision that they were recorded in."""

    def __init__(self, train: Table, test: Table) -> None:
        encoding = plain_encoding(train)
        self.seen, self.unseen = design_of(train, encoding), design_of(test, encoding)
        layout, numbers = self.unseen.layout, self.unseen.numbers.astype(float)
        self._precision = ~np.isnan(numbers) @ np.log(layout.steps)
        # One pseudo-row from a heavy-tailed model keeps an outlier from deciding the mean.
        self._escape = -np.nansum(np.log(np.pi * (1 + numbers**2)), axis=1)
        self._escape -= (self.unseen.slots != layout.starts[1:] - 1) @ np.log(layout.arities)

    def bits(self, fit: Fit) -> Floats:
        n, nats = self.seen.size, posterior(self.unseen, fit)[1]
        mixed = np.logaddexp(nats + math.log(n), self._escape) - math.log(n + 1)
        return -(mixed + self._precision) / math.log(2)

    def __call__(self, labels: Ints) -> Floats:
        return self.bits(best_within(self.seen, labels))


def counts_coder(train: Counts, test: Counts) -> Callable[[Ints], Floats]:
    """A multinomial in each cluster, drawn towards the whole as far as left-out rows advise."""
    matrix, weights = train.matrix, train.weights
    whole = matrix.T @ weights + 0.5
    whole /= whole.sum()

    def bits(labels: Ints) -> Floats:
        members = weighted_members(labels, weights)
        sums = (members @ matrix).toarray()
        totals = sums.sum(axis=1)
        rows = np.repeat(np.arange(len(labels)), np.diff(matrix.indptr))
        own = labels[rows], matrix.indices
        others = np.maximum(sums[own] - weights[rows] * matrix.data, 0)
        others /= np.maximum(totals[labels] - weights * train.lengths, 1e-9)[rows]
        counts, common = weights[rows] * matrix.data, whole[matrix.indices]
        pull = max(_SMOOTHING, key=lambda s: counts @ np.log((1 - s) * others + s * common))
        chances = whole if len(sums) == 1 else (1 - pull) * sums / totals[:, None] + pull * whole
        joint = test.matrix @ np.log(np.atleast_2d(chances)).T
        return -logsumexp(joint, axis=1, b=members.sum(axis=1) / weights.sum()) / math.log(2)

    return bits


def coder_for(data: Dataset) -> Coder | None:
    """None for a graph, whose rows cannot be told apart from its columns."""
    if isinstance(data, Table):
        return TableCode
    return counts_coder if isinstance(data, Counts) else None


# Certify a mixture on the half of the rows that it was not fitted to.

_MOST_ROWS = 20_000

Fitter = Callable[[Design, Floats, int], Fit]
"""From the training rows, their weights among all rows, and a seed."""


def mixture_of(k: int) -> Fitter:
    def fit(design: Design, sample: Floats, seed: int) -> Fit:
        found = sweep(design, min_k=k, max_k=k, seed=seed, restarts=8)
        return found[max(found)].fit

    return fit


def mixture_within(refit: Refit) -> Fitter:
    """One component for each cluster that the method finds in the training rows."""
    return lambda design, sample, seed: best_within(
        design, Part.of(sample, refit(sample, seed)).labels
    )


@dataclass(frozen=True, eq=False)
class Examination:
    """A mixture, and rows that had no part in it."""

    fit: Fit
    train: Table
    test: Table
    """One row for each independent observation, in random order."""
    code: TableCode

    @classmethod
    def of(cls, table: Table, fitter: Fitter, seed: int) -> Self:
        certificates.refuse_sampling_weights(table)
        units = Units.of(table)
        rng = generator(seed, "certificate")
        taught, tested = units.halves(rng, _MOST_ROWS)
        rows = in_proportion(tested, max(1, round(units.independent_size(tested))), rng)
        train = rows_of(table, taught)
        test = table.take(rng.permutation(rows)).reweighted(np.ones(len(rows)))
        code = TableCode(train, test)
        fit = fitter(code.seen, taught, derive(seed, "certificate"))
        return cls(fit, train, test, code)

    def density(self, delta: float) -> DensityCertificate:
        single = best_within(self.code.seen, np.zeros(self.train.n_rows, np.intp))
        codes = TableCode(self.train, self.train), self.code
        bits = [code.bits(self.fit) for code in codes]
        gains = [code.bits(single) - own for code, own in zip(codes, bits, strict=True)]

        limits = [
            certificates.clipping_range(each[0], self.train.weights) for each in (bits, gains)
        ]
        return DensityCertificate(
            certificates.at_most(bits[1], *limits[0], delta / 2),
            certificates.at_least(gains[1], *limits[1], delta / 2),
            delta,
            self.test.n_rows,
        )
