"""Fit a model within each cluster of given labels, and code other rows with it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from clusterjury.data.dataset import Dataset
from clusterjury.data.table import Table
from clusterjury.evidence.held_out import Coder
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.em import Fit, Form, fit_within, posterior
from clusterjury.models.mixture.encoding import plain_encoding
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import default_covariances
from clusterjury.runtime.arrays import Floats, Ints

_SMOOTHING = (0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)


def best_within(design: Design, labels: Ints) -> Fit:
    """One component for each label, in the form with the shortest code."""
    layout = design.layout
    fits = [fit_within(design, Form.free(layout, c), labels) for c in default_covariances(design)]
    _, form = min((shortest_code(layout, fit) for fit in fits), key=lambda scored: scored[0])
    return fit_within(design, form, labels)


def table_coder(train: Table, test: Table) -> Callable[[Ints], Floats]:
    """Numbers are coded to the precision with which they were recorded."""
    encoding = plain_encoding(train)
    seen, unseen = design_of(train, encoding), design_of(test, encoding)
    layout, numbers = unseen.layout, unseen.numbers.astype(float)
    precision = ~np.isnan(numbers) @ np.log(layout.steps)
    # One imagined row from a heavy-tailed model keeps an outlier from deciding the mean.
    escape = -np.nansum(np.log(np.pi * (1 + numbers**2)), axis=1)
    escape -= (unseen.slots != layout.starts[1:] - 1) @ np.log(layout.arities)

    def bits(labels: Ints) -> Floats:
        nats = posterior(unseen, best_within(seen, labels))[1]
        mixed = np.logaddexp(nats + math.log(seen.size), escape) - math.log(seen.size + 1)
        return -(mixed + precision) / math.log(2)

    return bits


def counts_coder(train: Any, test: Any) -> Callable[[Ints], Floats]:
    """A multinomial in each cluster, drawn towards the whole as far as left-out rows advise."""
    from scipy.sparse import csr_array

    matrix, weights = train.matrix, train.weights
    whole = matrix.T @ weights + 0.5
    whole /= whole.sum()

    def bits(labels: Ints) -> Floats:
        members = csr_array((weights, (labels, np.arange(len(labels)))))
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
        return table_coder
    return counts_coder if hasattr(data, "vocabulary") else None
