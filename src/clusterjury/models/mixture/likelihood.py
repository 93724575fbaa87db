"""The mixture of highest likelihood (or posterior), at a given k or at the k of least BIC."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import Design, Layout
from clusterjury.models.mixture.em import Fit, Form, run, transfer
from clusterjury.models.mixture.scoring import bic
from clusterjury.models.mixture.search import (
    EVERY_K,
    TRIAL_STEPS,
    Chain,
    Criterion,
    grown,
    rough_tolerance,
)
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import spread_map

SAMPLE_ROWS, ROWS_A_COMPONENT = 4000, 300
FEW_STARTS, MANY_STARTS, ROWS_OF_ALL_STARTS = 4, 36, 60_000
EARLY_STARTS = 10
SECOND_ROUND_STEPS = 60
CLOSE = 0.5  # Nats. Only full precision tells such fits apart.
CRISP = 0.1  # Nats of doubt in a row's membership: one row in seven could go either way.


def degeneracy_penalty(layout: Layout, fit: Fit) -> float:
    """Twice what Gaussians could gain by collapsing on too few rows to have a spread.

    Charged this, such a component pays only for rows that would wreck any other.
    """
    if not layout.d or fit.k == 1 or fit.form.prior.variance_rows:
        return 0.0
    needed = layout.d + 1 if fit.form.covariance == "full" else 2 * (fit.form.covariance != "tied")
    rows = sum(max(size, 1) for size in fit.sizes.tolist() if size < needed - 0.5)
    return rows and float(2 * rows * (2 - layout.log_steps.clip(max=0)).sum())


def sound_likelihood(layout: Layout, fit: Fit) -> tuple[float, Form]:
    return degeneracy_penalty(layout, fit) - fit.log_likelihood, fit.form


def precision_for(design: Design, n_parameters: int) -> float:
    """Nats: what single precision resolves, or what moves estimates by 0.5% of their errors."""
    return max(2e-4, 1e-5 * n_parameters, 5e-8 * design.size * max(len(design.layout.powers), 4))


class Best(NamedTuple):
    fit: Fit
    replications: int
    """How many starts reached this likelihood."""


@dataclass(frozen=True)
class Multistart:
    """Successive halving: many starts, of which the worst are dropped. Many rows are sampled."""

    design: Design
    form: Form
    seed: int
    criterion: Criterion = sound_likelihood
    tolerance: float = 0.0
    """Nats, where less than the full precision will do."""
    max_steps: int = 5000
    sample_rows: int = SAMPLE_ROWS
    starts: int | None = None
    """By default as many as the table calls for."""
    stops_early: bool = True
    """Whether clear-cut groups that two starts reach at once end the search."""

    def run(self, k: int, given: Sequence[Floats] = ()) -> Best:
        """From random starts, and from the `given` statistics."""
        rows = max(self.sample_rows, ROWS_A_COMPONENT * k)
        sample = self.design.sample(rows, generator(self.seed, "sample"))
        if sample is self.design:
            return self._best(self._halving(k) + self._finished(given))
        tolerance, starts = rough_tolerance(sample) / 10, self.starts or FEW_STARTS
        on_sample = replace(self, design=sample, tolerance=tolerance, starts=starts)
        winner = on_sample._best(on_sample._halving(k))
        carried = transfer(self.design, winner.fit, self._precision(k), self.max_steps)
        return self._best([carried] * winner.replications + self._finished(given))

    def finish(self, start: Fit | Floats) -> Fit:
        # A collapsed Gaussian has no maximum to reach.
        collapsed = isinstance(start, Fit) and degeneracy_penalty(self.design.layout, start) > 0
        precision = self._precision(start.k if isinstance(start, Fit) else start.shape[1])
        return self._onward(precision, TRIAL_STEPS if collapsed else self.max_steps, start)

    def cost(self, fit: Fit) -> float:
        return self.criterion(self.design.layout, fit)[0]

    def _precision(self, k: int) -> float:
        n_parameters = self.form.n_parameters(self.design.layout, k)
        return max(self.tolerance, precision_for(self.design, n_parameters))

    def _finished(self, starts: Sequence[Fit | Floats]) -> list[Fit]:
        return spread_map(self.finish, starts)

    def _best(self, fits: list[Fit]) -> Best:
        best, same = min(fits, key=self.cost), max(0.05, 10 * self._precision(fits[0].k))
        return Best(best, sum(abs(fit.log_likelihood - best.log_likelihood) < same for fit in fits))

    def _onward(self, tolerance: float, steps: int, start: Fit | Floats) -> Fit:
        if isinstance(start, Fit) and start.iterations >= self.max_steps:
            return start
        left = self.max_steps - (start.iterations if isinstance(start, Fit) else 0)
        return run(self.design, self.form, start, tolerance, min(steps, left))

    def _trial(self, k: int, attempt: int) -> Fit:
        # Merged starts are the surer, and fresh ones the more varied.
        make = moves.merged_start if k > 1 and attempt % 4 < 2 else moves.fresh_start
        start = make(self.design, self.form, k, generator(self.seed, "start", attempt))
        return self._onward(self._precision(k), TRIAL_STEPS, start)

    def _is_crisp(self, fit: Fit) -> bool:
        return self.cost(fit) == -fit.log_likelihood and fit.entropy < CRISP * self.design.size

    def _usual_starts(self) -> int:
        """Categories leave rival optima on few rows. Among numbers, more starts only overfit."""
        most = MANY_STARTS if self.design.layout.n_coded else FEW_STARTS
        return min(max(ROWS_OF_ALL_STARTS // self.design.n_rows, FEW_STARTS), most)

    def _halving(self, k: int) -> list[Fit]:
        """Where each start ended, or was dropped."""
        trial, design, fits = partial(self._trial, k), self.design, list[Fit]()
        if k == 1:
            return [self.finish(trial(0))]
        starts = self.starts or self._usual_starts()
        while self.stops_early and len(fits) < min(EARLY_STARTS, starts):
            fits = sorted(fits + spread_map(trial, [len(fits), len(fits) + 1]), key=self.cost)
            if not self._is_crisp(fits[0]):
                break
            if self.cost(fits[1]) - self.cost(fits[0]) < rough_tolerance(design):
                return fits if fits[0].converged else [self.finish(fits[0]), *fits[1:]]
        fits += spread_map(trial, range(len(fits), starts), "Trying starts")
        third, ninth = max(len(fits) // 3, 1), max(len(fits) // 9, 1)
        fits.sort(key=self.cost)
        onward = partial(self._onward, rough_tolerance(design) / 10, SECOND_ROUND_STEPS)
        fits[:third] = sorted(spread_map(onward, fits[:third]), key=self.cost)
        close = sum(self.cost(fit) - self.cost(fits[0]) < CLOSE for fit in fits[:third])
        finalists = max(ninth, close)
        finals: list[Callable[[], Fit | None]] = [partial(self._swapped, fits[0])]
        finals += [partial(self.finish, fit) for fit in fits[:finalists]]
        return [fit for fit in spread_map(lambda final: final(), finals) if fit] + fits[finalists:]

    def _swapped(self, fit: Fit) -> Fit | None:
        """What splitting one component and merging two others leads to, if that is better."""
        chain = Chain(self.design, self.form, self.seed, self.criterion)
        chain.offer(fit)
        chain.swap(fit.k, 2 * fit.k)
        found = chain.found[fit.k].fit
        return None if found is fit else self.finish(found)


# Choose the number of components by BIC or ICL.

SWEEP_ROWS = 50_000
BARRED = 1e12


def best_size(
    search: Multistart, k_cost: Callable[[int], float], icl: bool, max_k: int
) -> tuple[Fit, dict[int, float]]:
    """The fit of least BIC (or ICL) plus `k_cost`, and that sum in nats at each k tried."""
    design, form, seed = search.design, search.form, search.seed
    allowed = [k for k in range(1, min(max_k, design.n_rows) + 1) if k_cost(k) < math.inf]
    if not allowed:
        raise InputError(f"k_prior rules out every k from 1 to {min(max_k, design.n_rows)}.")
    sample = design.sample(SWEEP_ROWS, generator(seed, "sweep"))

    def criterion(layout: Layout, fit: Fit) -> tuple[float, Form]:
        barred = degeneracy_penalty(layout, fit) + min(k_cost(fit.k), BARRED)
        return bic(layout, fit) + icl * fit.entropy + barred, form

    (chain,) = grown([Chain(sample, form, seed, criterion)], allowed[0], allowed[-1])
    fits = {k: scored.fit for k, scored in chain.found.items() if k in allowed}
    if sample is not design:
        fits = {k: transfer(design, fit, 1e-4 * design.size, 20) for k, fit in fits.items()}
    k = min(fits, key=lambda k: criterion(design.layout, fits[k])[0])
    rivals = [search.finish(fits[k])]
    if sample is design and k <= EVERY_K:
        rivals.append(search.run(k).fit)
    fits[k] = min(rivals, key=lambda fit: criterion(design.layout, fit)[0])
    return fits[k], {size: criterion(design.layout, fits[size])[0] for size in sorted(fits)}
