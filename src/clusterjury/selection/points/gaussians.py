"""Fit Gaussian mixtures to the points of a view, and make levels of them."""

from collections.abc import Iterator

import numpy as np

from clusterjury.criteria.labels import joined
from clusterjury.data.table import Table
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.mixture import em
from clusterjury.models.mixture.design import Design, design_of, plain_design
from clusterjury.models.mixture.layout import ENTROPY
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.moves import fresh_start, halves, split
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import EVERY_K, SETTLE_STEPS, TRIAL_STEPS
from clusterjury.models.shapes.axes import across_layers
from clusterjury.models.shapes.regrouping import merged_groups
from clusterjury.models.shapes.space import Placed
from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator, scattered
from clusterjury.selection.outcome import Level
from clusterjury.selection.points.fitters import Fitter

POLISH_CELLS = 2_000_000
POLISH_STEPS = 10
CRISP = 0.05
"""Nats of doubt for each of a component's rows. Halves of one Gaussian have far more."""


def design_for(points: Floats) -> Design:
    return plain_design(Table.of_numbers(points))


def from_mixture(view: View, design: Design, fit: em.Fit, groups: Ints) -> Level:
    model = MixtureModel.of(design.layout, fit)
    return Level("mixture", Placed(view.space, model), groups)


def polished(view: View, design: Design, fit: em.Fit) -> em.Fit:
    """After a few steps on more of the table, with its own weights and gaps."""
    if np.any(np.std(view.smooth_points - view.exact_points, 0) > 0.02 * view.points.std(0)):
        return fit  # On tied values a component could shrink to one of them.
    table = view.sample.table
    table = table.take(scattered(table.n_rows, POLISH_CELLS // len(view.space.features)))
    points = Table.of_numbers(view.space.coordinates(table)).reweighted(table.weights)
    return em.transfer(design_of(points, design.layout.encoding), fit, 0.5, POLISH_STEPS)


def from_partition(design: Design, form: em.Form, labels: Ints, steps: int) -> em.Fit:
    start = em.statistics_of(design, form, labels, int(labels.max()) + 1)
    return em.run(design, form, start, 0.5, steps)


def _best_fit(points: Floats, design: Design, form: em.Form, k: int, seed: int) -> em.Fit:
    """From k-means; if those components overlap, from other starts until two agree."""
    labels = fit_kmeans(points, k, seed=seed, patience=1).labels
    best = from_partition(design, form, labels, TRIAL_STEPS)
    if np.all(best.statistics[ENTROPY] < CRISP * best.sizes):
        return best

    def others(k: int) -> Iterator[em.Fit]:
        if (line := across_layers(points)) is not None:
            layers = fit_kmeans(line, k, seed=seed, patience=1).labels
            yield from_partition(design, form, layers, TRIAL_STEPS)
        for attempt in range(4 if k <= EVERY_K else 0):
            start = fresh_start(design, form, k, generator(seed, attempt))
            yield em.run(design, form, start, 0.5, TRIAL_STEPS)

    for fit in others(best.k):
        gain = fit.log_likelihood - best.log_likelihood
        best = fit if gain > 0 else best
        if abs(gain) < 1:
            break
    return em.run(design, form, best, 0.2, SETTLE_STEPS)


def mixture(covariances: tuple[em.Covariance, ...], spare: int = 0) -> Fitter:
    """With `spare` more components than clusters, which then merge where they overlap most."""

    def fitter(view: View, k: int, seed: int) -> Level:
        points, fits = view.smooth_points, []
        design = design_for(points)
        for form in (em.Form.free(design.layout, each) for each in covariances):
            fits.append(_best_fit(points, design, form, k + spare, seed))
            if 0 < spare <= k <= EVERY_K:
                # Cells cut across groups that cross, which fewer components follow better.
                fewer = _best_fit(points, design, form, k, seed)
                pairs, gains = halves(design, fewer, form, generator(seed))
                start = split(fewer, pairs, np.argsort(-gains)[:spare])
                fits.append(em.run(design, form, start, 0.5, SETTLE_STEPS))
        fit = min(fits, key=lambda fit: len(fits) > 1 and shortest_code(design.layout, fit)[0])
        groups = _most_overlapping(view, em.posterior(design, fit)[0], k)
        return from_mixture(view, design, fit, groups)

    return fitter


def _most_overlapping(view: View, chances: Floats, k: int) -> Ints:
    groups = np.arange(chances.shape[1])
    while groups.max() >= k:
        pooled = chances @ np.eye(groups.max() + 1)[groups]
        sizes = pooled.sum(axis=0) + 1e-9
        shared = np.triu(pooled.T @ pooled / np.minimum.outer(sizes, sizes), 1)
        if shared.max() < 0.01:
            return merged_groups(view.points, pooled.argmax(axis=1), len(sizes), k)[groups]
        groups = joined(groups, *divmod(int(shared.argmax()), len(shared)))
    return groups
