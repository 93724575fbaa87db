"""Merge a mixture's components into a tree, and find which branches are single populations."""

from dataclasses import dataclass, replace

import numpy as np

from clusterjury.models.mixture.design import SIZE, Design, Layout
from clusterjury.models.mixture.em import Fit, fit_within, labels_of, run
from clusterjury.models.mixture.moves import merge_costs
from clusterjury.models.mixture.scoring import shortest_code, typical_variances
from clusterjury.models.traits.copula import smooth_cost
from clusterjury.runtime.arrays import Ints


@dataclass(frozen=True)
class Branch:
    components: tuple[int, ...]
    halves: tuple["Branch", ...] = ()
    cost: float = 0.0
    """Nats that merging the halves adds to the code."""


def tree_of(layout: Layout, fit: Fit) -> Branch:
    """Merge the cheapest pair until one branch is left."""
    statistics, typical = fit.statistics.copy(), typical_variances(layout, fit)
    branches = [Branch((component,)) for component in range(fit.k)]
    while len(branches) > 1:
        costs = merge_costs(layout, statistics, fit.form.full, typical)
        a, b = divmod(int(costs.argmin()), len(branches))
        halves = (branches[a], branches.pop(b))
        branches[a] = Branch(halves[0].components + halves[1].components, halves, costs[a, b])
        statistics[:, a] += statistics[:, b]
        statistics = np.delete(statistics, b, axis=1)
    return branches[0]


def advantage(design: Design, fit: Fit, labels: Ints, branch: Branch) -> float:
    """Nats by which a branch's components code its rows better than one smooth population."""
    components = list(branch.components)
    rows = design.take(np.flatnonzero(np.isin(labels, components)))
    if rows.n_rows < 2:
        return -np.inf
    if len(components) < fit.k:
        fit = run(rows, fit.form, fit.statistics[:, components], 0.5, 10)
    cost = shortest_code(rows.layout, fit)[0]
    return smooth_cost(rows, fit.statistics, fit.form.full, cost - 10) - cost


def groups_of(branches: list[Branch]) -> Ints:
    groups = np.empty(sum(len(branch.components) for branch in branches), np.int64)
    for index, branch in enumerate(branches):
        groups[list(branch.components)] = index
    return groups
