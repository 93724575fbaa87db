"""The mixture of highest likelihood (or posterior) at a given k."""

import math
from collections.abc import Callable

from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.em import Fit, Form, run, transfer
from clusterjury.models.mixture.layout import Layout
from clusterjury.models.mixture.scoring import bic
from clusterjury.models.mixture.search import EVERY_K, Chain, sweep
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import spread_map

SAMPLE_ROWS, ROWS_A_COMPONENT = 4000, 300
SWEEP_ROWS = 50_000
SPURIOUS = 1e12


def _spurious(layout: Layout, fit: Fit) -> bool:
    """Whether a Gaussian rests on too few rows to have a spread, with no prior to give it one."""
    needed = layout.d + 1 if fit.form.covariance == "full" else 2 * (fit.form.covariance != "tied")
    unguarded = layout.d > 0 and fit.k > 1 and not fit.form.prior.variance_rows
    return unguarded and bool(fit.sizes.min() < needed - 0.5)


def sound_likelihood(layout: Layout, fit: Fit) -> tuple[float, Form]:
    """Minus the log-likelihood, with spurious fits ranked last."""
    return SPURIOUS * _spurious(layout, fit) - fit.log_likelihood, fit.form


def precision_for(design: Design) -> float:
    """Nats. Single precision resolves no less, and no estimate moves by a visible amount."""
    return max(2e-4, 2e-7 * design.size)


def most_likely(
    design: Design, form: Form, k: int, seed: int, starts: int | None = None, max_steps: int = 5000
) -> Fit:
    """Race many starts, dropping the worst as they go; many rows are raced on a sample."""
    sample = design.sample(max(SAMPLE_ROWS, ROWS_A_COMPONENT * k), generator(seed, "sample"))
    chain = Chain(sample, form, seed, sound_likelihood)
    # A small table has rival optima that a large one would settle, and it is cheap to search.
    starts = 1 if k == 1 else starts or (36 if sample is design else 4)

    def start(attempt: int) -> Fit:
        statistics = moves.fresh_start(sample, form, k, generator(seed, "start", attempt))
        return run(sample, form, statistics, chain.tolerance, min(max_steps, 10))

    def best(fits: list[Fit], count: int) -> list[Fit]:
        return sorted(fits, key=lambda fit: sound_likelihood(design.layout, fit)[0])[:count]

    def onward(fits: list[Fit], tolerance: float, steps: int) -> list[Fit]:
        return spread_map(
            lambda fit: run(sample, form, fit, tolerance, min(steps, max_steps)), fits
        )

    fits = best(spread_map(start, range(starts), "Trying starts"), max(starts // 3, 1))
    fits = best(onward(fits, chain.tolerance / 10, 60), max(starts // 9, 1))
    chain.offer(fits[0])
    chain.swap(k, 2 * k)
    if chain.found[k].fit is not fits[0]:
        fits.append(chain.found[k].fit)
    if sample is design:
        return best(onward(fits, precision_for(design), max_steps), 1)[0]
    return transfer(design, best(fits, 1)[0], precision_for(design), max_steps)


def best_size(
    design: Design,
    form: Form,
    k_cost: Callable[[int], float],
    icl: bool,
    max_k: int,
    seed: int,
    starts: int | None,
    max_steps: int,
) -> tuple[Fit, dict[int, float]]:
    """The fit of least BIC (or ICL) plus `k_cost`, and that sum in nats at each k tried."""
    allowed = [k for k in range(1, min(max_k, design.n_rows) + 1) if k_cost(k) < math.inf]
    if not allowed:
        raise InputError(f"k_prior rules out every k from 1 to {min(max_k, design.n_rows)}.")
    sample = design.sample(SWEEP_ROWS, generator(seed, "sweep"))

    def criterion(layout: Layout, fit: Fit) -> tuple[float, Form]:
        barred = SPURIOUS * _spurious(layout, fit) + min(k_cost(fit.k), 2 * SPURIOUS)
        return bic(layout, fit) + icl * fit.entropy + barred, form

    (chain,) = sweep(
        sample, [form], min_k=allowed[0], max_k=allowed[-1], seed=seed, criterion=criterion
    )
    fits = {k: scored.fit for k, scored in chain.found.items() if k in allowed}
    if sample is not design:
        fits = {k: transfer(design, fit, 1e-4 * design.size, 20) for k, fit in fits.items()}
    k = min(fits, key=lambda k: criterion(design.layout, fits[k])[0])
    rivals = [run(design, form, fits[k], precision_for(design), max_steps)]
    if sample is design and k <= EVERY_K:
        rivals.append(most_likely(design, form, k, seed, starts, max_steps))
    fits[k] = min(rivals, key=lambda fit: criterion(design.layout, fit)[0])
    return fits[k], {size: criterion(design.layout, fits[size])[0] for size in sorted(fits)}
