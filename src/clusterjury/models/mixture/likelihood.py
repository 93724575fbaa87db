"""The mixture of highest likelihood (or posterior) at a given k."""

from dataclasses import replace

from clusterjury.models.mixture import moves
from clusterjury.models.mixture.design import Design, Layout
from clusterjury.models.mixture.em import Fit, Form, run, transfer
from clusterjury.models.mixture.search import Chain
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import spread_map

SAMPLE_ROWS, ROWS_A_COMPONENT = 4000, 300
SPURIOUS = 1e12


def sound_likelihood(layout: Layout, fit: Fit) -> tuple[float, Form]:
    """Minus the log-likelihood. A Gaussian on too few rows to have a spread ranks last."""
    needed = layout.d + 1 if fit.form.covariance == "full" else 2 * (fit.form.covariance != "tied")
    spurious = layout.d and not fit.form.prior.variance_rows and fit.sizes.min() < needed - 0.5
    return SPURIOUS * bool(spurious and fit.k > 1) - fit.log_likelihood, fit.form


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
    return transfer(design, replace(best(fits, 1)[0], form=form), precision_for(design), max_steps)
