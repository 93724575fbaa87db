"""Hard clustering by shortest code length, with the criterion kept apart from the search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import starmap
from typing import Literal

import numpy as np
from scipy.special import xlogy

from clusterjury.criteria import naive_bayes
from clusterjury.criteria.gaussian import nml_normalizer
from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.multinomial import dirichlet_costs, mdl_histogram, regrets, x_log_x
from clusterjury.data.table import Table
from clusterjury.models.mixture.design import SIZE, Design, Layout
from clusterjury.models.mixture.em import (
    Fit,
    Form,
    fit_within,
    labels_of,
    posterior,
    run,
    statistics_of,
)
from clusterjury.models.mixture.encoding import Encoding, Levels, Measure, Tallier, plain_encoding
from clusterjury.models.mixture.maximization import Prior
from clusterjury.models.mixture.scoring import gaussian_costs, level_costs, moments_of
from clusterjury.models.mixture.search import (
    MAX_COMPONENTS,
    SETTLE_STEPS,
    Chain,
    Scored,
    Trial,
    grown,
)
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import checkpoint, row_blocks

# Rival code lengths of a hard partition, in nats. Columns are independent within a cluster.

Name = Literal["nml", "fnml", "bic", "icl", "uniform", "jeffreys", "ess"]

# The Gaussian NML code exists only within limits. These are for standardized columns.
MAX_SQUARED_MEAN, MIN_VARIANCE = 25.0, 1e-3


def variance_floors(layout: Layout) -> Floats:
    return np.maximum(layout.floors, MIN_VARIANCE)


def _gaussian_factor(sizes: Floats) -> Floats:
    """One column's log normalizer. A single row is charged as two, which have a variance."""
    return nml_normalizer(np.maximum(sizes, 2), 1, MAX_SQUARED_MEAN, MIN_VARIANCE) * (sizes > 0.5)


@cache
def _regret(arities: tuple[int, ...], d: int, k: int, n: int) -> float:
    coded = naive_bayes.categorical_factor(arities)
    return naive_bayes.regret(lambda sizes: coded(sizes) + d * _gaussian_factor(sizes), k, n)


def _complete_fit(layout: Layout, statistics: Floats) -> float:
    """The negative log-likelihood of the rows and their labels, numbers to their precision."""
    sizes = statistics[SIZE]
    seen, _, squares = (each.T for each in moments_of(layout, statistics, False))
    variances = np.maximum(squares / seen, variance_floors(layout))
    numbers = seen * np.log(2 * math.pi * math.e * variances / layout.steps**2) / 2
    labels = xlogy(sizes.sum(), sizes.sum()) - xlogy(sizes, sizes).sum()
    return float(labels + level_costs(layout, statistics).fit.sum() + numbers.sum())


def _factorized_regret(layout: Layout, statistics: Floats) -> float:
    seen, sizes = level_costs(layout, statistics).sizes, statistics[SIZE]
    coded = sum(regrets(int(a), seen[layout.arities == a]).sum() for a in np.unique(layout.arities))
    numbers = _gaussian_factor(layout.gaussian(statistics)[0]).sum()
    return float(regrets(len(sizes), sizes.sum()) + coded + numbers)


def _bayesian(
    layout: Layout, statistics: Floats, for_sizes: float, for_levels: Callable[[int], float]
) -> float:
    columns = zip(layout.starts, layout.arities, strict=False)
    coded = sum(
        dirichlet_costs(statistics[at : at + n].T, for_levels(n)).sum() for at, n in columns
    )
    numbers = gaussian_costs(layout, statistics, False)[1].sum() if layout.d else 0.0
    return float(dirichlet_costs(statistics[SIZE], for_sizes) + coded + numbers)


@dataclass(frozen=True)
class PartitionCriterion:
    """A `Criterion` for fits whose statistics are those of a partition of `design`."""

    design: Design
    name: Name = "nml"
    sample_size: float = 1.0
    """The equivalent sample size of the "ess" prior."""

    def __call__(self, layout: Layout, fit: Fit) -> tuple[float, Form]:
        return self._cost(layout, fit), fit.form

    def _cost(self, layout: Layout, fit: Fit) -> float:
        statistics, k, n = fit.statistics, fit.k, self.design.size
        penalty = fit.form.n_parameters(layout, k) / 2 * math.log(max(n, 1))
        match self.name:
            case "nml":
                regret = _regret(tuple(layout.arities.tolist()), layout.d, k, max(round(n), 1))
                return _complete_fit(layout, statistics) + regret
            case "fnml":
                return _complete_fit(layout, statistics) + _factorized_regret(layout, statistics)
            case "icl":
                return _complete_fit(layout, statistics) + penalty
            case "bic":
                precision = layout.gaussian(statistics)[0].sum(axis=1) @ np.log(layout.steps)
                likelihood = self.design.weights @ posterior(self.design, fit)[1] + precision
                return float(penalty - likelihood)
            case "uniform":
                return _bayesian(layout, statistics, 1.0, lambda arity: 1.0)
            case "jeffreys":
                for_sizes = (1 + float((layout.arities - 1).sum())) / 2 + layout.d
                return _bayesian(layout, statistics, for_sizes, lambda arity: 0.5)
            case "ess":
                share = self.sample_size / k
                return _bayesian(layout, statistics, share, lambda arity: share / arity)


# Move one row at a time to the cluster where it costs least.


@helper
def _growth(count: float, weight: float, steps: Floats) -> float:
    """How much x ln x grows from `count` by `weight`. `steps` tabulates that for a weight of 1."""
    if weight == 1 and len(steps):
        return steps[int(count)]
    return x_log_x(count + weight) - x_log_x(count)


@helper
def _spread(size: float, total: float, square: float, floor: float) -> float:
    if size < 1e-9:
        return 0.0
    return size / 2 * math.log(max(square / size - (total / size) ** 2, floor))


@helper
def _shift(
    statistics: Floats, slots: Ints, numbers: Floats, row: int, seen: int, k: int, weight: float
) -> None:
    d = numbers.shape[1]
    statistics[0, k] += weight
    for c in range(slots.shape[1]):
        statistics[slots[row, c], k] += weight
    for i in range(d):
        value = np.float64(numbers[row, i])
        if value == value:
            statistics[seen + i, k] += weight
            statistics[seen + d + i, k] += weight * value
            statistics[seen + 2 * d + i, k] += weight * value * value


@kernel
def move_rows(
    slots: Ints,
    numbers: Floats,
    weights: Floats,
    starts: Ints,
    floors: Floats,
    steps: Floats,
    order: Ints,
    labels: Ints,
    statistics: Floats,
) -> int:
    """Visit the rows in `order`, keeping `labels` and `statistics` current; count the moves.

    A row's cost is its share of the negative log-likelihood. No cluster is ever emptied, since
    the regret, which only a change of k alters, is for splits and merges to weigh.
    """
    n_clusters, d, seen = statistics.shape[1], numbers.shape[1], starts[-1]
    costs, moved = np.empty(n_clusters), 0
    for row in order:
        home, weight = labels[row], weights[row]
        if statistics[0, home] < weight * (1 + 1e-6):
            continue
        _shift(statistics, slots, numbers, row, seen, home, -weight)
        for k in range(n_clusters):
            costs[k] = -_growth(statistics[0, k], weight, steps)
        for c in range(slots.shape[1]):
            slot, gap = slots[row, c], starts[c + 1] - 1
            for k in range(n_clusters if slot != gap else 0):
                observed = max(statistics[0, k] - statistics[gap, k], 0.0)
                level = max(statistics[slot, k], 0.0)
                costs[k] += _growth(observed, weight, steps) - _growth(level, weight, steps)
        for i in range(d):
            value = np.float64(numbers[row, i])
            for k in range(n_clusters if value == value else 0):
                size, total = statistics[seen + i, k], statistics[seen + d + i, k]
                square, added = statistics[seen + 2 * d + i, k], weight * value
                costs[k] += _spread(size + weight, total + added, square + added * value, floors[i])
                costs[k] -= _spread(size, total, square, floors[i])
        best = home
        for k in range(n_clusters):
            if costs[k] < costs[best] - 1e-9:
                best = k
        _shift(statistics, slots, numbers, row, seen, best, weight)
        labels[row] = best
        moved += best != home
    return moved


# Kontkanen and Myllymaki's five searches, inside the mixture's splits, merges and restarts.

Search = Literal["sg", "km", "em", "kmsg", "emsg"]

MAX_PASSES = 30
LONGEST_TABLE = 10_000_000


def reassign(design: Design, form: Form, labels: Ints) -> Ints:
    """KM: move all rows at once to their likeliest cluster, until none moves."""
    for _ in range(MAX_PASSES):
        before, labels = labels, without_gaps(labels_of(design, fit_within(design, form, labels)))
        if np.array_equal(before, labels):
            break
    return labels


def move_singly(design: Design, form: Form, labels: Ints, rng: np.random.Generator) -> Ints:
    """SG: move one row at a time, in random order, until none moves."""
    labels = labels.astype(np.int64)
    statistics = statistics_of(design, form, labels, int(labels.max()) + 1)
    whole = design.size < LONGEST_TABLE and not (design.weights % 1).any()
    counts = np.arange(design.size + 2 if whole else 0)
    steps, floors = np.diff(xlogy(counts, counts)), variance_floors(design.layout)
    rows = (design.slots, design.numbers, design.weights, design.layout.starts, floors, steps)
    for _ in range(MAX_PASSES):
        order, moved = rng.permutation(design.n_rows), 0
        for block in row_blocks(design.n_rows, 50_000):
            checkpoint()
            moved += move_rows(*rows, order[block], labels, statistics)
        if not moved:
            break
    return labels


@dataclass
class PartitionChain(Chain):
    """The best partition found at each k."""

    search: Search = "emsg"

    def partition(self, labels: Ints) -> Fit:
        """Improve labels by the hard steps of the search."""
        design, labels = self.design, without_gaps(labels)
        if self.search.startswith("km"):
            labels = reassign(design, self.form, labels)
        if self.search.endswith("sg"):
            labels = move_singly(design, self.form, labels, generator(self.seed, "order"))
        return fit_within(design, self.form, labels)

    def _trial(self, form: Form, statistics: Floats) -> Trial:
        steps = SETTLE_STEPS if self.search.startswith("em") else 1
        soft = run(self.design, form, statistics, self.tolerance, steps)
        labels = labels_of(self.design, soft)
        # A component that won no row takes one from the largest, to keep k.
        for empty in np.flatnonzero(np.bincount(labels, minlength=soft.k) == 0):
            labels[np.flatnonzero(labels == np.bincount(labels).argmax())[-1]] = empty
        fit = self.partition(labels)
        if fit.k < soft.k:
            fit = fit_within(self.design, form, without_gaps(labels))
        return *self.criterion(self.design.layout, fit), fit

    def _restart(self, k: int, attempts: range) -> Trial:
        trials = (self._trial(self.form, self._start(k, attempt)) for attempt in attempts)
        return min(trials, key=lambda trial: trial[0])

    def _settle(self, trials: Sequence[Trial]) -> bool:
        cost, _, fit = min(trials, key=lambda trial: trial[0])
        return self._keep(Scored(cost, fit))


# NML clustering of a table, from its columns to the best partition at each k.

Numbers = Literal["gaussian", "histogram"]

SEARCH_ROWS = 20_000
SMOOTHING = Prior(level_rows=0.5, variance_rows=0.5)
"""Without it a count of zero would bar a row from a cluster for good."""


def nml_encoding(table: Table, numbers: Numbers = "gaussian") -> Encoding:
    plain = plain_encoding(table, guarded=True)
    if numbers == "gaussian":
        return plain
    tallier = Tallier(table)

    def binned(index: int, measure: Measure) -> Levels:
        values, weights = tallier.tally(index)
        edges = mdl_histogram(values, measure.step * measure.scale, weights).edges
        return Levels(measure.name, len(edges) + 1, True, edges)

    return Encoding((*plain.coded, *starmap(binned, enumerate(plain.measures))), ())


def partitions(
    design: Design,
    *,
    min_k: int = 1,
    max_k: int = MAX_COMPONENTS,
    criterion: Name = "nml",
    search: Search = "emsg",
    sample_size: float = 1.0,
    restarts: int = 2,
    seed: int = 0,
) -> dict[int, Scored]:
    """The best partition found at each k. Many rows are searched on a sample, then polished."""
    form = Form.free(design.layout, "diagonal", SMOOTHING)
    sample = design.sample(SEARCH_ROWS, generator(seed, "sample"))
    judge = PartitionCriterion(sample, criterion, sample_size)
    chain = PartitionChain(sample, form, seed, judge, restarts, search=search)
    if (least := min(min_k, sample.n_rows)) > 1:
        chain.restart(least, restarts)
        chain.swap(least, least)
    grown([chain], min_k, max_k)
    found = {k: chain.found[k] for k in sorted(chain.found) if k >= least}
    if sample is design:
        return found
    judge = PartitionCriterion(design, criterion, sample_size)
    whole = PartitionChain(design, form, seed, judge, search=search)
    best = min(found, key=lambda k: found[k].cost)
    polished = (
        whole.partition(labels_of(design, found[k].fit)) for k in found if abs(k - best) < 2
    )
    return {fit.k: Scored(judge(design.layout, fit)[0], fit) for fit in polished}
