"""Expectation-maximization from given statistics."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.encoding import Events
from clusterjury.models.mixture.expectation import expect
from clusterjury.models.mixture.layout import ENTROPY, SIZE, Layout
from clusterjury.models.mixture.maximization import (
    FREE,
    POISSON,
    SHARED,
    SHIFTED,
    maximize,
    tabulate,
)
from clusterjury.models.mixture.prior import Prior
from clusterjury.models.mixture.seeding import divide
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import aligned_zeros, padded
from clusterjury.runtime.tasks import checkpoint, parallel_map, row_blocks

Covariance = Literal["spherical", "diagonal", "tied", "full"]
COVARIANCES: tuple[Covariance, ...] = ("spherical", "diagonal", "tied", "full")

BLOCK = 16_384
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

    def n_parameters(self, layout: Layout, k: int) -> int:
        coded, gaussian = self.families[: layout.n_coded], self.families[layout.n_coded :]
        free, d = layout.arities - 1, layout.d
        choices = [coded == SHARED, coded == SHIFTED, coded == FREE]
        levels = np.select(choices, [free, free + k - 1, k * free], k).sum()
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


class Scorer:
    """Runs the E-step of a k-component mixture over a design."""

    def __init__(self, design: Design, form: Form, k: int, homes: Homes | None = None) -> None:
        self.design, self.form, self.k, self.full = design, form, k, form.full
        self.table = aligned_zeros(design.layout.entries(self.full), padded(k))
        self.homes = np.ascontiguousarray(homes.of_rows, np.int64) if homes else _NO_HOMES
        self.parents = np.full(padded(k), -1, np.float32)
        self.parents[:k] = homes.of_components if homes else 0
        self.blocks = row_blocks(design.n_rows, BLOCK)

    @classmethod
    def under(cls, design: Design, form: Form, estimates: Floats) -> "Scorer":
        scorer = cls(design, form, estimates.shape[1])
        scorer.use(estimates)
        return scorer

    def use(self, estimates: Floats) -> int:
        layout = self.design.layout
        shape = (layout.starts, layout.values, self.form.families, self.full, layout.floors)
        return tabulate(estimates, *shape, layout.powers, self.table)

    def _pass(self, rows: slice, *outputs: Floats) -> float:
        block = self.design if len(self.blocks) == 1 else self.design.take(rows)
        data = (block.slots, block.numbers, block.weights)
        return expect(*data, self.table, self.full, self.homes[rows], self.parents, *outputs)

    def _sum_block(self, rows: slice) -> tuple[Floats, float]:
        statistics = np.zeros((len(self.table), self.k))
        return statistics, self._pass(rows, statistics, _NO_MATRIX, _NO_VECTOR)

    def statistics(self) -> tuple[Floats, float]:
        """The expected statistics and the log-likelihood."""
        if len(self.blocks) == 1:
            return self._sum_block(self.blocks[0])
        statistics, likelihoods = zip(*parallel_map(self._sum_block, self.blocks), strict=True)
        return np.sum(statistics, axis=0), sum(likelihoods)

    def posterior(self) -> tuple[Floats, Floats]:
        """[row, component] chances, and each row's log density."""
        chances, densities = np.empty((self.design.n_rows, self.k)), np.empty(self.design.n_rows)
        for rows in self.blocks:
            checkpoint()
            self._pass(rows, _NO_MATRIX, chances[rows], densities[rows])
        return chances, densities


def posterior(design: Design, fit: Fit) -> tuple[Floats, Floats]:
    """[row, component] chances, and each row's log density, under a fit."""
    return Scorer.under(design, fit.form, fit.estimates).posterior()


def labels_of(design: Design, fit: Fit) -> Ints:
    blocks = row_blocks(design.n_rows, BLOCK)
    return np.concatenate([posterior(design.take(b), fit)[0].argmax(axis=1) for b in blocks])


def statistics_of(design: Design, form: Form, labels: Ints, k: int) -> Floats:
    """The statistics of a partition. Under full covariances a gap counts as a standard normal."""
    scorer = Scorer(design, form, k, Homes(labels, np.arange(k)))
    factor = design.layout.gaussian(scorer.table)[2]
    factor[design.layout.triangle.diagonal() if form.full else slice(None)] = 1
    return scorer.statistics()[0]


def random_parts(design: Design, homes: Ints, parts: int, rng: np.random.Generator) -> Ints:
    """Cut each group of rows around random, spread-out seeds; see `divide`."""
    labels, draws = np.empty(design.n_rows, np.int64), rng.random((parts, homes.max() + 1))
    divide(design.slots, design.numbers, design.weights, homes.astype(np.int64), draws, labels)
    return labels


def estimate(
    layout: Layout,
    form: Form,
    statistics: Floats,
    imagined: Floats | None = None,
    previous: Floats | None = None,
) -> Floats:
    """The M-step. It overwrites `previous`, from which the ordered model's fit goes on."""
    if imagined is None:
        imagined = form.prior.imagined(layout, statistics, form.full)
    estimates = np.zeros(statistics.shape) if previous is None else previous
    shape = (layout.starts, layout.values, form.families, COVARIANCES.index(form.covariance))
    rounds = COLD_ROUNDS if previous is None else 1
    maximize(np.ascontiguousarray(statistics), *shape, imagined, rounds, estimates)
    return estimates


def run(
    design: Design,
    form: Form,
    start: Floats | Fit,
    tolerance: float = 0.1,
    max_steps: int = 200,
    homes: Homes | None = None,
) -> Fit:
    """EM from statistics, or onward from a fit of this form.

    It stops when the last quarter of its steps gained under `tolerance` nats together. A window
    that grows tells slow progress from none, and sees past the rounding of single precision.
    """
    statistics, estimates = (
        (start.statistics, start.estimates.copy()) if isinstance(start, Fit) else (start, None)
    )
    scorer = Scorer(design, form, statistics.shape[1], homes)
    imagined = form.prior.imagined(design.layout, statistics, form.full)
    history: list[float] = []
    converged = False
    while not converged and len(history) < max_steps:
        checkpoint()
        estimates = estimate(design.layout, form, statistics, imagined, estimates)
        floored = scorer.use(estimates)
        statistics, likelihood = scorer.statistics()
        window = 1 + len(history) // 4
        converged = bool(history) and abs(likelihood - history[-window]) < tolerance
        history.append(likelihood)
    assert estimates is not None
    return Fit(form, estimates, statistics, likelihood, floored, converged, len(history))


def transfer(design: Design, fit: Fit, tolerance: float = 0.1, max_steps: int = 200) -> Fit:
    """Go on from a fit on other rows, such as all the rows where it saw a sample."""
    scorer = Scorer.under(design, fit.form, fit.estimates)
    start = replace(fit, statistics=scorer.statistics()[0])
    return run(design, fit.form, start, tolerance, max_steps)


def fit_within(design: Design, form: Form, labels: Ints) -> Fit:
    """One component for each label. The likelihood is that of the rows and their labels."""
    k = int(labels.max()) + 1
    start = statistics_of(design, form, labels, k)
    steps = 20 if form.full and design.has_gaps else 1
    return run(design, form, start, 0.1, steps, Homes(labels, np.arange(k)))
