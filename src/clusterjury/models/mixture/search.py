"""Search over the number of components by splits, merges and restarts, under any criterion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import Design, Layout
from clusterjury.models.mixture.em import (
    Covariance,
    Fit,
    Form,
    fit_within,
    labels_of,
    run,
    statistics_of,
)
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map, spread_map

Criterion = Callable[[Layout, Fit], tuple[float, Form]]
"""A fit's cost in nats, and the form in which that cost was reached."""
Trial = tuple[float, Form, Fit]

MAX_COMPONENTS = 256
EVERY_K = 10  # Up to here the search tries each k, and restarts; beyond it k grows by a fifth.
MANY_K = 24  # From here all the splits or merges that pay are made at once.
PATIENCE, MOST_ROUNDS = 2, 12
MOST_CORRELATED = 100  # Columns. The work of a full covariance grows as their square.
TRIAL_STEPS, SETTLE_STEPS = 10, 40


class Scored(NamedTuple):
    cost: float
    fit: Fit


def rough_tolerance(design: Design) -> float:
    """Nats: enough to compare fits by."""
    return max(0.1, 1e-4 * design.size)


def default_covariances(design: Design, k: int = 1) -> tuple[Covariance, ...]:
    """Those of which k have far fewer entries than the table has values."""
    d = design.layout.d
    if d < 2 or design.size < 2 * d * k or d > MOST_CORRELATED:
        return ("diagonal",)
    return ("diagonal", "tied", "full")


def affordable_covariances(design: Design) -> tuple[Covariance, ...]:
    """For pricing labels. Integrating out g gaps among correlated numbers takes g^3 steps a row."""
    if design.has_gaps:
        gaps = np.isnan(design.take(slice(0, None, 1 + design.n_rows // 2000)).numbers).sum(axis=1)
        if np.mean(gaps**3.0) > 2 * design.layout.d**2:
            return ("diagonal",)
    return default_covariances(design)


def default_forms(design: Design) -> list[Form]:
    return [Form.free(design.layout, each) for each in default_covariances(design)]


@dataclass
class Chain:
    """The best fit found at each k, for one form."""

    design: Design
    form: Form
    seed: int
    criterion: Criterion = shortest_code
    restarts: int = 1
    found: dict[int, Scored] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.found:
            self.offer(fit_within(self.design, self.form, np.zeros(self.design.n_rows, np.int64)))

    @property
    def best(self) -> Scored:
        return min(self.found.values(), key=lambda scored: (scored.cost, scored.fit.k))

    @property
    def tolerance(self) -> float:
        return rough_tolerance(self.design)

    def offer(self, fit: Fit) -> bool:
        """Keep `fit` if it is the best yet at its k."""
        return self._keep(Scored(self.criterion(self.design.layout, fit)[0], fit))

    def _keep(self, scored: Scored) -> bool:
        rival = self.found.get(scored.fit.k)
        if rival is None or scored.cost < rival.cost:
            self.found[scored.fit.k] = scored
        return rival is None or scored.cost < rival.cost - 10 * self.tolerance

    def _trial(self, form: Form, statistics: Floats) -> Trial:
        fit = run(self.design, form, statistics, self.tolerance, TRIAL_STEPS)
        return *self.criterion(self.design.layout, fit), fit

    def _settle(self, trials: Sequence[Trial]) -> bool:
        """Run the best trial on, in the form that the criterion prefers for it."""
        cost, form, fit = min(trials, key=lambda trial: trial[0])
        if not form.families.any():
            # Nothing differs between the components yet, so give the free form more time.
            form = fit.form
        for _ in range(2):
            settled = run(self.design, form, fit.statistics, self.tolerance, SETTLE_STEPS)
            new_cost, preferred = self.criterion(self.design.layout, settled)
            if new_cost < cost or form is not fit.form:
                cost, fit = new_cost, settled
            if np.array_equal(preferred.families, form.families) or not preferred.families.any():
                break
            form = preferred
        return self._keep(Scored(cost, fit))

    def _start(self, k: int, attempt: int) -> Floats:
        rng = generator(self.seed, "restart", k, attempt)
        make = moves.merged_start if k > 1 and attempt % 2 == 0 else moves.fresh_start
        return make(self.design, self.form, k, rng)

    def _restart(self, k: int, attempts: range) -> Trial:
        """The likeliest of several fresh starts. Only it is worth the criterion's time."""
        starts = (self._start(k, attempt) for attempt in attempts)
        fits = (run(self.design, self.form, start, self.tolerance, TRIAL_STEPS) for start in starts)
        fit = max(fits, key=lambda fit: fit.log_likelihood)
        return *self.criterion(self.design.layout, fit), fit

    def _split(self, fit: Fit, count: int, attempt: int, most: int = 0) -> Trial:
        """Halve `count` components, or up to `most` of those that gain by it."""
        # Columns that did not matter may matter inside a component, but they also hide those
        # that do, so attempts alternate between using them and not.
        form = fit.form if attempt % 2 else self.form
        rng = generator(self.seed, "split", fit.k, attempt)
        pairs, gains = moves.halves(self.design, fit, form, rng)
        chosen = np.argsort(-gains, kind="stable")[: max(count, min(most, np.sum(gains > 0)))]
        return self._trial(form, moves.split(fit, pairs, chosen))

    def grow(self, k: int, count: int = 1, most: int = 0) -> bool:
        """Look for a fit with `count` more components than the one at k, or up to `most` more."""
        tasks = [partial(self._split, self.found[k].fit, count, each, most) for each in (0, 1)]
        if k + count <= EVERY_K and self.restarts:
            tasks.insert(0, partial(self._restart, k + count, range(self.restarts)))
        return self._settle(spread_map(lambda task: task(), tasks))

    def shrink(self, k: int) -> bool:
        """Look for a fit with one component fewer than the one at k."""
        fit = self.found[k].fit
        return self._settle([self._trial(fit.form, moves.merged(self.design.layout, fit))])

    def adopt(self, labels: Ints) -> bool:
        """Start from a partition, such as one that a fit of another form makes."""
        labels = without_gaps(labels)
        start = statistics_of(self.design, self.form, labels, int(labels.max()) + 1)
        return self._settle([self._trial(self.form, start)])

    def step_up(self, min_k: int, max_k: int) -> bool:
        """Try the next k, unless the limit is reached or the optimum lies well inside."""
        top, best = max(self.found), self.best.fit.k
        beyond = sum(k > best for k in self.found)
        if top >= max_k or (top >= min_k and beyond >= (PATIENCE if top <= EVERY_K else 1)):
            return False
        limit = min_k if top < min_k else max_k
        room = 1 if top < EVERY_K else limit - top
        self.grow(top, min(max(top // 5, 1), room), room * (top >= MANY_K))
        return True

    def _prune(self, fit: Fit, min_k: int) -> Trial:
        """After the cheapest merge and all others that pay."""
        statistics = moves.merged(self.design.layout, fit, fit.k - min_k)
        return self._trial(fit.form, statistics)

    def _reshuffle(self, min_k: int, max_k: int) -> None:
        """Split where that pays and then merge where that does, for as long as the cost falls."""
        for attempt in range(2, MOST_ROUNDS):
            cost, fit = self.best
            if fit.k < max_k:
                fit = self._split(fit, 1, attempt, max_k - fit.k)[2]
            if fit.k > min_k:
                self._settle([self._prune(fit, min_k)])
            if self.best.cost > cost - 10 * self.tolerance:
                break

    def walk_down(self, min_k: int, max_k: int) -> None:
        """Merge from the top, which fills the gaps in k and mends what growing got wrong."""
        top = max(self.found)
        if self.best.fit.k > MANY_K:
            if top > min_k:
                self._settle([self._prune(self.found[top].fit, min_k)])
            self._reshuffle(min_k, max_k)
            top = self.best.fit.k
        for k in range(top, max(min_k, 2), -1):
            self.shrink(k)
            if MANY_K < k <= self.best.fit.k:
                break

    def restart(self, k: int, starts: int) -> None:
        """Run the best of several fresh starts."""
        self._settle([self._restart(k, range(starts))])

    def swap(self, k: int, rounds: int) -> None:
        """Split one component and merge two others, for as long as that helps."""
        for attempt in range(rounds if k > 2 else 0):
            fit = self._split(self.found[k].fit, 1, attempt)[2]
            if not self._settle([self._trial(fit.form, moves.merged(self.design.layout, fit))]):
                break


def sweep(
    design: Design,
    forms: Sequence[Form] | None = None,
    *,
    min_k: int = 1,
    max_k: int = MAX_COMPONENTS,
    seed: int = 0,
    restarts: int = 1,
) -> dict[int, Scored]:
    """The shortest code at each k, by ascending k, with a chain for each form."""
    chains = [
        Chain(design, form, seed, restarts=restarts) for form in forms or default_forms(design)
    ]
    found = [each for chain in grown(chains, min_k, max_k) for each in chain.found.values()]
    return {each.fit.k: each for each in sorted(found, key=lambda x: (x.fit.k, -x.cost))}


def grown(chains: list[Chain], min_k: int, max_k: int) -> list[Chain]:
    """Grow chains on the same rows, each until its optimum is no longer at the edge."""
    max_k = min(max_k, chains[0].design.n_rows)
    min_k, growing = min(min_k, max_k), chains
    while growing:
        before = [chain.best.cost for chain in growing]
        top = max(max(chain.found) for chain in growing)
        label = f"Trying more than {top} components"
        grew = parallel_map(lambda chain: chain.step_up(min_k, max_k), growing, label)
        lead = min(chain.best.cost for chain in chains)
        # A form drops out once it trails by more than several steps like its last could make up.
        growing = [
            chain
            for chain, cost, went_on in zip(growing, before, grew, strict=True)
            if went_on
            and (top < max(min_k, 4) or chain.best.cost - lead <= 4 * (cost - chain.best.cost))
        ]
    leader = min(chains, key=lambda chain: chain.best.cost)
    leader.walk_down(min_k, max_k)
    if leader.best.fit.k > 1:
        labels = labels_of(leader.design, leader.best.fit)
        parallel_map(lambda chain: chain.adopt(labels), [c for c in chains if c is not leader])
    return chains
