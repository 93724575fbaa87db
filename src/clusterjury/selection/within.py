"""Fit a model within each cluster of given labels, and code other rows with it."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from clusterjury.criteria.labels import weighted_members
from clusterjury.data.counts import Counts
from clusterjury.data.dataset import Dataset
from clusterjury.data.table import Table
from clusterjury.evidence.held_out import Coder
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.em import Fit, Form, fit_within, posterior
from clusterjury.models.mixture.features import plain_encoding
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import affordable_covariances
from clusterjury.runtime.arrays import Floats, Ints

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
        # One imagined row from a heavy-tailed model keeps an outlier from deciding the mean.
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
