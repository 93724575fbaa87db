"""Starting points for EM: fresh ones, and splits and merges of a fit."""

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.hierarchies import join_centres
from clusterjury.models.mixture.design import ENTROPY, Design, Layout
from clusterjury.models.mixture.em import (
    Fit,
    Form,
    Homes,
    labels_of,
    random_parts,
    run,
    statistics_of,
)
from clusterjury.models.mixture.maximization import SHIFTED
from clusterjury.models.mixture.scoring import component_costs, moments_of, typical_variances
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import padded
from clusterjury.runtime.tasks import row_blocks

SPLIT_STEPS, ROUGH_STEPS = 8, 2


def fresh_start(design: Design, form: Form, k: int, rng: np.random.Generator) -> Floats:
    """The statistics of a random partition, with every level left possible in every part."""
    labels = random_parts(design, np.zeros(design.n_rows, np.int64), k, rng)
    return softened(design.layout, statistics_of(design, form, labels, k))


def merged_start(design: Design, form: Form, k: int, rng: np.random.Generator) -> Floats:
    """As `fresh_start`, but from more parts than k, briefly fitted and then joined.

    Spare parts reach the groups that k seeds would miss, and they ride in lanes that are idle.
    """
    layout = design.layout
    rough = Form.free(layout, "diagonal")
    rough.families[layout.n_coded :] = SHIFTED
    crowd = max(min(padded(k + k // 2 + 1), design.n_rows // 2), k)
    fit = run(design, rough, fresh_start(design, rough, crowd, rng), max_steps=ROUGH_STEPS)
    counts, sizes = fit.statistics[layout.levels], fit.sizes + 1e-9
    usual = counts.sum(axis=1, keepdims=True) / design.size + 1e-9
    seen, means, squares = moments_of(layout, fit.statistics, False)
    deviations = np.sqrt(squares.sum(axis=1) / seen.sum(axis=1))
    profiles = np.vstack([counts / sizes / np.sqrt(usual), means / deviations[:, None]])
    start = fit.statistics @ np.eye(k)[without_gaps(join_centres(profiles, sizes, k)[0])]
    if form.full:
        # A full covariance bends towards a misplaced row and keeps it, so place the rows first.
        fit = run(design, Form.free(layout, "diagonal"), start, max_steps=ROUGH_STEPS)
        start = statistics_of(design, form, labels_of(design, fit), k)
    return softened(layout, start)


def softened(layout: Layout, statistics: Floats) -> Floats:
    """Mix a little of the whole into each part's levels, since EM never revives a zero count."""
    counts = statistics[layout.levels]
    shares = statistics[0] / statistics[0].sum()
    statistics[layout.levels] = 0.9 * counts + 0.1 * counts.sum(axis=1, keepdims=True) * shares
    return statistics


def halves(design: Design, fit: Fit, form: Form, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Cut every component in two in one run: [entry, component, half], and each cut's gain."""
    layout, labels = design.layout, labels_of(design, fit)
    start = statistics_of(design, form, random_parts(design, labels, 2, rng), 2 * fit.k)
    homes = Homes(labels, np.arange(2 * fit.k) // 2)
    children = run(design, form, softened(layout, start), 0.5, SPLIT_STEPS, homes).statistics
    pairs = children.reshape(-1, fit.k, 2)
    typical = typical_variances(layout, fit)
    after = component_costs(layout, children, form.full, typical) - children[ENTROPY]
    before = component_costs(layout, pairs.sum(axis=2), form.full, typical)
    gains = before - after.reshape(-1, 2).sum(axis=1)
    return pairs, np.where(pairs[0].min(axis=1) > 0.5, gains, -np.inf)


def split(fit: Fit, pairs: Floats, chosen: Ints) -> Floats:
    """The fit's statistics with the chosen components replaced by their halves."""
    kept = np.delete(fit.statistics, chosen, axis=1)
    return np.hstack([kept, pairs[:, chosen].reshape(len(pairs), -1)])


def merge_costs(layout: Layout, statistics: Floats, full: bool, typical: Floats) -> Floats:
    """[component, component]: what each merge adds to the code, infinite off the upper triangle."""
    k = statistics.shape[1]
    own = component_costs(layout, statistics, full, typical)
    first, second = np.triu_indices(k, 1)
    costs = np.full((k, k), np.inf)
    for block in row_blocks(len(first), 1 + 2_000_000 // len(statistics)):
        a, b = first[block], second[block]
        joined = component_costs(layout, statistics[:, a] + statistics[:, b], full, typical)
        costs[a, b] = joined - own[a] - own[b]
    return costs


def merged(layout: Layout, fit: Fit, most: int = 1) -> Floats:
    """The fit's statistics after its cheapest merge, and further ones that pay, up to `most`."""
    costs = merge_costs(layout, fit.statistics, fit.form.full, typical_variances(layout, fit))
    statistics, gone = fit.statistics.copy(), list[int]()
    while not gone or (len(gone) < most and costs.min() < 0):
        first, second = pair = list(divmod(int(costs.argmin()), fit.k))
        statistics[:, first] += statistics[:, second]
        costs[pair] = costs[:, pair] = np.inf
        gone.append(second)
    return np.delete(statistics, gone, axis=1)
