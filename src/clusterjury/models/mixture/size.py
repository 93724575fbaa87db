"""Choose the number of components by BIC or ICL."""

import math
from collections.abc import Callable

from clusterjury.models.mixture.em import Fit, Form, transfer
from clusterjury.models.mixture.layout import Layout
from clusterjury.models.mixture.likelihood import Race, windfall
from clusterjury.models.mixture.scoring import bic
from clusterjury.models.mixture.search import EVERY_K, Chain, grown
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator

SWEEP_ROWS = 50_000
BARRED = 1e12


def best_size(
    race: Race, k_cost: Callable[[int], float], icl: bool, max_k: int
) -> tuple[Fit, dict[int, float]]:
    """The fit of least BIC (or ICL) plus `k_cost`, and that sum in nats at each k tried."""
    design, form, seed = race.design, race.form, race.seed
    allowed = [k for k in range(1, min(max_k, design.n_rows) + 1) if k_cost(k) < math.inf]
    if not allowed:
        raise InputError(f"k_prior rules out every k from 1 to {min(max_k, design.n_rows)}.")
    sample = design.sample(SWEEP_ROWS, generator(seed, "sweep"))

    def criterion(layout: Layout, fit: Fit) -> tuple[float, Form]:
        barred = windfall(layout, fit) + min(k_cost(fit.k), BARRED)
        return bic(layout, fit) + icl * fit.entropy + barred, form

    (chain,) = grown([Chain(sample, form, seed, criterion)], allowed[0], allowed[-1])
    fits = {k: scored.fit for k, scored in chain.found.items() if k in allowed}
    if sample is not design:
        fits = {k: transfer(design, fit, 1e-4 * design.size, 20) for k, fit in fits.items()}
    k = min(fits, key=lambda k: criterion(design.layout, fits[k])[0])
    rivals = [race.finish(fits[k])]
    if sample is design and k <= EVERY_K:
        rivals.append(race.run(k).fit)
    fits[k] = min(rivals, key=lambda fit: criterion(design.layout, fit)[0])
    return fits[k], {size: criterion(design.layout, fits[size])[0] for size in sorted(fits)}
