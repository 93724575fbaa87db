"""Expectation-maximization from given statistics."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from clusterjury.data.dataset import BLOCK
from clusterjury.models.mixture.design import ENTROPY, SIZE, Design, Layout
from clusterjury.models.mixture.encoding import Events
from clusterjury.models.mixture.expectation import RowBlock, expect, sum_parts
from clusterjury.models.mixture.maximization import FREE, POISSON, Prior, Shape, maximize, tabulate
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, aligned_zeros, load, padded, splat, total, where_less
from clusterjury.runtime.tasks import checkpoint, parallel_map, row_blocks

# The loop of EM, with momentum.
#
# Where EM crawls, each step points much the same way as the last, so the statistics are carried on
# past the E-step's (Nesterov's method, restarted as by O'Donoghue and Candes). A leap that loses
# likelihood, or collapses a variance, is taken back.

PLAIN_STEPS = 3  # After a start or a setback, while the estimates may still be moving fast.
N_COUNTS = 6
STEPS, KEPT, STREAK, FLOORED, FLOORED_BEFORE, CONVERGED = range(N_COUNTS)


class EMState(NamedTuple):
    """A run under way."""

    statistics: Floats
    previous: Floats
    """The statistics of the last step that was kept."""
    estimates: Floats
    table: Floats
    pseudo_counts: Floats
    likelihoods: Floats
    """Of each step that was kept, and then of the latest. Its length limits the steps."""
    counts: Ints
    tolerance: float
    earlier: int
    """Steps taken by the run that this one goes on from."""
    cold_rounds: int
    """Rounds of the ordered model's inner fit in the first step."""


@helper
def _judge(state: EMState) -> None:
    """Keep the latest step or take it back.

    The run has converged when the last quarter of its steps gained under the tolerance together.
    A window that grows tells slow progress from none, and sees past single precision's rounding.
    """
    counts, likelihoods, kept = state.counts, state.likelihoods, state.counts[KEPT]
    gain = likelihoods[kept] - likelihoods[kept - 1] if kept else 0.0
    sound = gain > -state.tolerance and counts[FLOORED] <= counts[FLOORED_BEFORE]
    if counts[STREAK] > PLAIN_STEPS and not sound:
        for entry in range(len(state.statistics)):
            for k in range(state.statistics.shape[1]):
                state.statistics[entry, k] = state.previous[entry, k]
        counts[STREAK] = 0
        return
    since = kept - 1 - (kept + state.earlier) // 4
    counts[CONVERGED] = since >= 0 and abs(likelihoods[kept] - likelihoods[since]) < state.tolerance
    counts[STREAK] = counts[STREAK] + 1 if gain >= 0 else 0
    counts[KEPT], counts[FLOORED_BEFORE] = kept + 1, counts[FLOORED]


@helper
def _leap(statistics: Floats, previous: Floats, n_counts: int, momentum: float) -> None:
    """No count, among the first `n_counts` entries, may fall by more than half."""
    for k in range(statistics.shape[1]):
        if previous[0, k] > statistics[0, k]:
            momentum = min(momentum, statistics[0, k] / (previous[0, k] - statistics[0, k]) / 2)
    for entry in range(len(statistics)):
        for k in range(statistics.shape[1]):
            now = statistics[entry, k]
            onward = now + momentum * (now - previous[entry, k]) if momentum > 0 else now
            statistics[entry, k] = max(onward, now / 2) if entry < n_counts else onward
            previous[entry, k] = now


@kernel
def take_steps(rows: RowBlock, shape: Shape, state: EMState, n_steps: int) -> bool:
    """Up to `n_steps` on one block of rows, without returning to Python. Is there more to do?"""
    counts, most = state.counts, len(state.likelihoods)
    no_chances, no_densities = np.empty((0, 0)), np.empty(0)
    for _ in range(n_steps):
        if counts[STEPS]:
            _judge(state)
        if counts[CONVERGED] or counts[STEPS] == most:
            return False
        counts[STEPS] += 1
        if counts[STEPS] == most:
            counts[STREAK] = 0  # A last leap could not be taken back.
        momentum = max(counts[STREAK] - PLAIN_STEPS, 0) / max(counts[STREAK], 1)
        _leap(state.statistics, state.previous, shape.starts[-1], momentum)
        rounds = state.cold_rounds if counts[STEPS] == 1 else 1
        maximize(state.statistics, shape, state.pseudo_counts, rounds, state.estimates)
        counts[FLOORED] = tabulate(state.estimates, shape, state.table)
        state.likelihoods[counts[KEPT]] = expect(
            rows, state.table, shape.full, state.statistics, no_chances, no_densities
        )
    return True


# Starting partitions: rows go to the nearest of several spread-out seed rows.


@helper
def _distance(slots: Ints, numbers: Floats, row: int, seed: int) -> float:
    """Standardized numbers differ by 2 in mean square, and so does a gap from anything."""
    mismatches, in_lanes = 0, numbers.shape[1] // WIDTH * WIDTH
    for c in range(slots.shape[1]):
        mismatches += slots[row, c] != slots[seed, c]
    distance, squares = 4.0 * mismatches, splat(0)
    for i in range(0, in_lanes, WIDTH):
        apart = load(numbers, (row, i)) - load(numbers, (seed, i))
        squares += where_less(apart * apart, splat(np.inf), apart * apart, splat(2))
    if in_lanes:
        distance += total(squares)
    for i in range(in_lanes, numbers.shape[1]):
        gap = numbers[row, i] - numbers[seed, i]
        distance += gap * gap if gap == gap else 2.0
    return distance


@kernel
def divide(
    slots: Ints, numbers: Floats, weights: Floats, homes: Ints, draws: Floats, labels: Ints
) -> None:
    """Cut each home into parts by k-means++ seeding; `draws` is uniform, [part, home].

    With many columns every row is far from every seed, so a row's chance rests on its distance
    beyond what nearly all rows have. Part p of home h gets the label h * parts + p.
    """
    n_parts, n_homes = draws.shape
    n = len(weights)
    nearest, seeds = np.zeros(n), np.zeros(n_homes, np.int64)
    moments, common, mass = np.zeros((3, n_homes)), np.zeros(n_homes), np.zeros(n_homes)
    nearest.fill(1.0)
    for part in range(n_parts):
        mass.fill(0.0)
        for row in range(n):
            mass[homes[row]] += weights[row] * max(nearest[row] - common[homes[row]], 0.0)
        for home in range(n_homes):
            mass[home] *= draws[part, home]
        for row in range(n):
            if mass[homes[row]] >= 0:
                seeds[homes[row]] = row
                mass[homes[row]] -= weights[row] * max(nearest[row] - common[homes[row]], 0.0)
        moments.fill(0.0)
        for row in range(n):
            home = homes[row]
            distance = _distance(slots, numbers, row, seeds[home])
            if part == 0 or distance < nearest[row]:
                nearest[row], labels[row] = distance, home * n_parts + part
            weight = weights[row] * (nearest[row] > 0)
            moments[0, home] += weight
            moments[1, home] += weight * nearest[row]
            moments[2, home] += weight * nearest[row] * nearest[row]
        for home in range(n_homes):
            size = max(moments[0, home], 1e-300)
            mean = moments[1, home] / size
            deviation = math.sqrt(max(moments[2, home] / size - mean * mean, 0.0))
            common[home] = max(0.99 * mean - deviation, 0.0)


Covariance = Literal["spherical", "diagonal", "tied", "full"]
COVARIANCES: tuple[Covariance, ...] = ("spherical", "diagonal", "tied", "full")

BLOCK_WORK = 1_300_000  # Entries times rows: about a millisecond for each sixteen components.
WORK_AT_ONCE = 1500 * BLOCK_WORK  # Counting each lane: what runs between looks for an interrupt.
MOST_STEPS = 1_000_000
COLD_ROUNDS = 12  # Rounds of the ordered model's inner fit when it has no earlier estimate.

_NO_HOMES, _NO_MATRIX, _NO_VECTOR = np.empty(0, np.int64), np.empty((0, 0)), np.empty(0)


@dataclass(frozen=True, eq=False)
class Form:
    """Which mixture to fit, apart from its number of components."""

    covariance: Covariance
    families: Ints
    """For each coded and then each Gaussian column, how it may vary between components."""
    prior: Prior

    @classmethod
    def free(cls, layout: Layout, covariance: Covariance, prior: Prior | None = None) -> "Form":
        """Every column varies in every way."""
        families = [POISSON if isinstance(each, Events) else FREE for each in layout.encoding.coded]
        return cls(covariance, np.array(families + [FREE] * layout.d, np.int64), prior or Prior())

    @property
    def full(self) -> bool:
        return self.covariance in ("tied", "full")

    def shape(self, layout: Layout) -> Shape:
        columns = (layout.starts, layout.values, layout.floors, layout.powers, self.families)
        return Shape(*columns, COVARIANCES.index(self.covariance), self.full)

    def n_parameters(self, layout: Layout, k: int) -> int:
        coded, gaussian = self.families[: layout.n_coded], self.families[layout.n_coded :]
        free, d = layout.arities - 1, layout.d
        # Indexed by family: shared, shifted, free, Poisson.
        levels = free @ np.array([1, 1, k, 0])[coded] + np.array([0, k - 1, 0, k])[coded].sum()
        moments = {
            "spherical": k * (d + (d > 0)),
            "diagonal": np.array([2, k + 1, 2 * k])[gaussian].sum(),
            "tied": k * d + d * (d + 1) // 2,
            "full": k * (d + d * (d + 1) // 2),
        }
        return int(k - 1 + levels + moments[self.covariance])


class Homes(NamedTuple):
    """Confines each row to the components of one group."""

    of_rows: Ints
    of_components: Ints


@dataclass(frozen=True, eq=False)
class Fit:
    form: Form
    estimates: Floats
    statistics: Floats
    """Of the rows under these estimates."""
    log_likelihood: float
    """Of the standardized rows under these estimates."""
    floored: int
    """How many variances lie at their floor."""
    converged: bool
    iterations: int

    @property
    def k(self) -> int:
        return self.estimates.shape[1]

    @property
    def sizes(self) -> Floats:
        return self.statistics[SIZE]

    @property
    def entropy(self) -> float:
        return float(self.statistics[ENTROPY].sum())


def block_rows(layout: Layout, full: bool) -> int:
    """How many rows a kernel takes at once. It depends on the model alone, so sums do too."""
    work = layout.n_coded + layout.entries(full) - layout.seen
    return min(BLOCK, max(BLOCK_WORK // max(work, 1), 1024))


class Scorer:
    """Runs the E-step of a k-component mixture over a design."""

    def __init__(self, design: Design, form: Form, k: int, homes: Homes | None = None) -> None:
        self.design, self.k, self.shape = design, k, form.shape(design.layout)
        self.table = aligned_zeros(design.layout.entries(form.full), padded(k))
        self.homes = np.ascontiguousarray(homes.of_rows, np.int64) if homes else _NO_HOMES
        self.parents = np.full(padded(k), -1, np.float32)
        self.parents[:k] = homes.of_components if homes else 0
        self.blocks = row_blocks(design.n_rows, block_rows(design.layout, form.full))

    @classmethod
    def under(cls, design: Design, form: Form, estimates: Floats) -> "Scorer":
        scorer = cls(design, form, estimates.shape[1])
        tabulate(estimates, scorer.shape, scorer.table)
        return scorer

    def rows(self, rows: slice) -> RowBlock:
        block = self.design if len(self.blocks) == 1 else self.design.take(rows)
        return RowBlock(block.slots, block.numbers, block.weights, self.homes[rows], self.parents)

    def _pass(self, rows: slice, *outputs: Floats) -> float:
        return expect(self.rows(rows), self.table, self.shape.full, *outputs)

    def _sum_block(self, rows: slice) -> tuple[Floats, float]:
        statistics = np.empty((len(self.table), self.k))
        return statistics, self._pass(rows, statistics, _NO_MATRIX, _NO_VECTOR)

    def statistics(self) -> tuple[Floats, float]:
        """The expected statistics and the log-likelihood."""
        if len(self.blocks) == 1:
            return self._sum_block(self.blocks[0])
        statistics, likelihoods = zip(*parallel_map(self._sum_block, self.blocks), strict=True)
        return reduce(np.add, statistics), sum(likelihoods)

    def posterior(self) -> tuple[Floats, Floats]:
        """[row, component] chances, and each row's log density."""
        chances, densities = np.empty((self.design.n_rows, self.k)), np.empty(self.design.n_rows)
        parallel_map(lambda b: self._pass(b, _NO_MATRIX, chances[b], densities[b]), self.blocks)
        return chances, densities

    def _label_block(self, rows: slice) -> Ints:
        chances = np.empty((rows.stop - rows.start, self.k))
        self._pass(rows, _NO_MATRIX, chances, np.empty(len(chances)))
        return chances.argmax(axis=1)

    def labels(self) -> Ints:
        """Each row's likeliest component."""
        return np.concatenate(parallel_map(self._label_block, self.blocks))


def posterior(design: Design, fit: Fit) -> tuple[Floats, Floats]:
    """[row, component] chances, and each row's log density, under a fit."""
    return Scorer.under(design, fit.form, fit.estimates).posterior()


def labels_of(design: Design, fit: Fit) -> Ints:
    return Scorer.under(design, fit.form, fit.estimates).labels()


def statistics_of(design: Design, form: Form, labels: Ints, k: int) -> Floats:
    """The statistics of a partition. Under full covariances a gap counts as a standard normal."""
    layout, blocks = design.layout, row_blocks(design.n_rows, block_rows(design.layout, form.full))

    def of_block(rows: slice) -> Floats:
        block = design if len(blocks) == 1 else design.take(rows)
        sums, own = np.zeros((k, layout.entries(form.full))), labels[rows].astype(np.int64)
        sum_parts(block.slots, block.numbers, block.weights, own, form.full, sums)
        return sums

    if labels.min(initial=0) < 0 or labels.max(initial=0) >= k:
        raise ValueError(f"labels must lie from 0 to {k - 1}")
    return np.ascontiguousarray(reduce(np.add, parallel_map(of_block, blocks)).T)


def random_parts(design: Design, homes: Ints, parts: int, rng: np.random.Generator) -> Ints:
    """Cut each group of rows around random, spread-out seeds; see `divide`."""
    labels, draws = np.empty(design.n_rows, np.int64), rng.random((parts, homes.max() + 1))
    divide(design.slots, design.numbers, design.weights, homes.astype(np.int64), draws, labels)
    return labels


def estimate(layout: Layout, form: Form, statistics: Floats) -> Floats:
    """The M-step alone."""
    statistics, estimates = np.ascontiguousarray(statistics), np.zeros(statistics.shape)
    shape = form.shape(layout)
    maximize(
        statistics,
        shape,
        form.prior.pseudo_counts(layout, shape, statistics),
        COLD_ROUNDS,
        estimates,
    )
    return estimates


def run(
    design: Design,
    form: Form,
    start: Floats | Fit,
    tolerance: float = 0.1,
    max_steps: int = 200,
    homes: Homes | None = None,
) -> Fit:
    """EM from statistics, or onward from a fit of this form, to within about `tolerance` nats."""
    statistics = np.array(start.statistics if isinstance(start, Fit) else start, order="C")
    scorer = Scorer(design, form, statistics.shape[1], homes)
    state = EMState(
        statistics=statistics,
        previous=statistics.copy(),
        estimates=start.estimates.copy() if isinstance(start, Fit) else np.zeros(statistics.shape),
        table=scorer.table,
        pseudo_counts=form.prior.pseudo_counts(design.layout, scorer.shape, statistics),
        likelihoods=np.empty(min(max_steps, MOST_STEPS)),
        counts=np.zeros(N_COUNTS, np.int64),
        tolerance=float(tolerance),
        earlier=start.iterations if isinstance(start, Fit) else 0,
        cold_rounds=1 if isinstance(start, Fit) else COLD_ROUNDS,
    )
    checkpoint()
    if len(scorer.blocks) == 1:
        # Factoring a covariance takes about as long as one row for each column; gaps add more.
        work = scorer.table.size * (design.n_rows + design.layout.d * form.full)
        work *= 1 + design.layout.d // 10 * (form.full and design.has_gaps)
        rows, at_once = scorer.rows(scorer.blocks[0]), 1 + WORK_AT_ONCE // work
        while take_steps(rows, scorer.shape, state, at_once):
            checkpoint()
    else:
        no_rows = scorer.rows(slice(0, 0))  # The kernel does the rest of a step.
        while take_steps(no_rows, scorer.shape, state, 1):
            statistics[:], state.likelihoods[state.counts[KEPT]] = scorer.statistics()
    steps, kept, _, floored, _, converged = state.counts.tolist()
    likelihood, steps = float(state.likelihoods[kept - 1]), state.earlier + steps
    return Fit(form, state.estimates, statistics, likelihood, floored, bool(converged), steps)


def transfer(design: Design, fit: Fit, tolerance: float = 0.1, max_steps: int = 200) -> Fit:
    """Go on from a fit on other rows, such as all the rows where it saw a sample."""
    scorer = Scorer.under(design, fit.form, fit.estimates)
    start = replace(fit, statistics=scorer.statistics()[0], iterations=0)
    return run(design, fit.form, start, tolerance, max_steps)


def fit_within(design: Design, form: Form, labels: Ints) -> Fit:
    """One component for each label. The likelihood is that of the rows and their labels."""
    k = int(labels.max()) + 1
    start = statistics_of(design, form, labels, k)
    steps = 5 if form.full and design.has_gaps else 1
    return run(design, form, start, 0.1, steps, Homes(labels, np.arange(k)))
