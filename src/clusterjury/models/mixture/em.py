"""Expectation-maximization from given statistics."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from clusterjury.data.dataset import BLOCK
from clusterjury.models.mixture.climbing import KEPT, N_COUNTS, Climb, take_steps, turn
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.encoding import Events
from clusterjury.models.mixture.expectation import Rows, expect
from clusterjury.models.mixture.layout import ENTROPY, SIZE, Layout
from clusterjury.models.mixture.maximization import (
    FREE,
    POISSON,
    Shape,
    maximize,
    tabulate,
)
from clusterjury.models.mixture.prior import Prior
from clusterjury.models.mixture.seeding import divide
from clusterjury.models.mixture.sums import sum_parts
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import aligned_zeros, padded
from clusterjury.runtime.tasks import checkpoint, parallel_map, row_blocks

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

    def rows(self, rows: slice) -> Rows:
        block = self.design if len(self.blocks) == 1 else self.design.take(rows)
        return Rows(block.slots, block.numbers, block.weights, self.homes[rows], self.parents)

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
        statistics, shape, form.prior.imagined(layout, shape, statistics), COLD_ROUNDS, estimates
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
    climb = Climb(
        statistics=statistics,
        previous=statistics.copy(),
        estimates=start.estimates.copy() if isinstance(start, Fit) else np.zeros(statistics.shape),
        table=scorer.table,
        imagined=form.prior.imagined(design.layout, scorer.shape, statistics),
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
        while take_steps(rows, scorer.shape, climb, at_once):
            checkpoint()
    else:
        while turn(scorer.shape, climb):
            statistics[:], climb.likelihoods[climb.counts[KEPT]] = scorer.statistics()
    steps, kept, _, floored, _, converged = climb.counts.tolist()
    likelihood, steps = float(climb.likelihoods[kept - 1]), climb.earlier + steps
    return Fit(form, climb.estimates, statistics, likelihood, floored, bool(converged), steps)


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
