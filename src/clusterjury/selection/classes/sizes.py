"""Make a clustering meet the user's k and `min_size`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from clusterjury.criteria.labels import joined, without_gaps
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Form, fit_within, labels_of, posterior, random_parts
from clusterjury.models.mixture.layout import SIZE
from clusterjury.models.mixture.moves import merge_costs
from clusterjury.models.mixture.prior import Prior
from clusterjury.models.mixture.scoring import typical_variances
from clusterjury.models.mixture.search import Scored
from clusterjury.models.nml.search import reassign
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.seeds import generator
from clusterjury.selection.classes.headline import Grouping

BALANCE_ROUNDS = 50


def sizes_of(design: Design, grouping: Grouping) -> Floats:
    """The weight of the rows that each cluster wins."""
    if grouping.k == grouping.fit.k:
        labels = grouping.groups[labels_of(design, grouping.fit)]
    else:
        members = np.eye(grouping.k)[grouping.groups]
        labels = (posterior(design, grouping.fit)[0] @ members).argmax(axis=1)
    return np.bincount(labels, design.weights, grouping.k)


def fits(sizes: Floats, least: float) -> bool:
    return bool(sizes.min() >= least and sizes.min() > 0)


def absorbed(design: Design, grouping: Grouping, least: float, most: int | None = None) -> Grouping:
    """Join the smallest cluster to its nearest until none is too small or too many."""
    fit, typical = grouping.fit, typical_variances(design.layout, grouping.fit)
    while grouping.k > 1:
        sizes = sizes_of(design, grouping)
        if fits(sizes, least) and grouping.k <= (most or grouping.k):
            break
        statistics = fit.statistics @ np.eye(grouping.k)[grouping.groups]
        costs = merge_costs(design.layout, statistics, fit.form.full, typical)
        smallest = int(sizes.argmin())
        nearest = int(np.minimum(costs, costs.T)[smallest].argmin())
        grouping = grouping._replace(groups=joined(grouping.groups, nearest, smallest))
    return grouping


def _balanced(design: Design, grouping: Grouping, least: float) -> Grouping:
    """Raise the prior share of each component that wins too little, just until it wins enough."""
    estimates = grouping.fit.estimates.copy()
    grouping = grouping._replace(fit=replace(grouping.fit, estimates=estimates))
    for _ in range(BALANCE_ROUNDS * grouping.k):
        logs = np.log(np.maximum(posterior(design, grouping.fit)[0], 1e-26))
        sizes = np.bincount(logs.argmax(axis=1), design.weights, grouping.k)
        if fits(sizes, least):
            break
        short = int(sizes.argmin())
        behind = np.delete(logs, short, axis=1).max(axis=1) - logs[:, short]
        order = np.argsort(behind)
        needed = min(int(np.searchsorted(np.cumsum(design.weights[order]), least)), len(order) - 1)
        estimates[SIZE, short] *= np.exp(max(behind[order[needed]], 0) + 1e-3)
        estimates[SIZE] = np.maximum(estimates[SIZE] / estimates[SIZE].sum(), 1e-300)
    return grouping


def exactly(
    design: Design, found: Mapping[int, Scored], k: int, least: float, seed: int
) -> Grouping:
    """k clusters of at least this weight where the rows allow it, and otherwise fewer."""
    for size in (size for size in found if size >= k):
        grouping = absorbed(design, Grouping.of(found[size].fit), least, k)
        if grouping.k == k:
            return grouping
    # Where the rows show no k groups, EM lets components coincide. A plain cut keeps them apart.
    labels = random_parts(design, np.zeros(design.n_rows, np.int64), k, generator(seed, "cut"))
    form = Form.free(design.layout, "diagonal", Prior(level_rows=0.01, variance_rows=0.1))
    labels = without_gaps(labels)
    tighter = reassign(design, form, labels)
    cut = fit_within(design, form, tighter if tighter.max() == labels.max() else labels)
    options = [found[k].fit, cut] if k in found and least else [cut]
    balanced = [absorbed(design, _balanced(design, Grouping.of(f), least), least) for f in options]
    return max(balanced, key=lambda grouping: grouping.k)
