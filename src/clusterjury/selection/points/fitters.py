"""Each method as a function from a view and a number of clusters to a level that predicts."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from clusterjury.criteria.labels import joined, without_gaps
from clusterjury.data.table import Table
from clusterjury.models.kmeans import Centres, fit_kmeans
from clusterjury.models.mixture import em
from clusterjury.models.mixture.design import Design, design_of, plain_design
from clusterjury.models.mixture.layout import ENTROPY
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.moves import fresh_start, halves, split
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import EVERY_K, SETTLE_STEPS, TRIAL_STEPS
from clusterjury.models.shapes import classic
from clusterjury.models.shapes.prototypes import Prototypes, fit_prototypes
from clusterjury.models.shapes.regions import find_regions, leakage
from clusterjury.models.shapes.regrouping import merged_groups, regrouped
from clusterjury.models.shapes.space import Placed
from clusterjury.models.shapes.views import MANY_AXES, View, across_layers
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator, scattered
from clusterjury.selection.outcome import Level

Fitter = Callable[[View, int, int], Level]
"""From a view, k and a seed. It starts cold, and may return fewer clusters than k."""

POLISH_CELLS = 2_000_000
POLISH_STEPS = 10
WARD_AXES = 20
"""Up to here, measuring between centres afresh is quicker than keeping every distance."""
NEAREST_ROW_WORK = 5e8
"""Up to this many subtractions, following the nearest row is quicker than fitting prototypes."""
TIGHT = 1e-3
"""No other partition could improve much on one that leaks less."""
CRISP = 0.05
"""Nats of doubt for each of a component's rows. Halves of one Gaussian have far more."""


def from_labels(method: str, view: View, labels: Ints, seed: int, doubt: float = 0) -> Level:
    """Labels of the view's points, with -1 for those that should not shape the prototypes."""
    known = labels >= 0
    points, labels = view.exact_points[known], without_gaps(labels[known])
    if view.is_resample and points.size * view.sample.table.n_rows < NEAREST_ROW_WORK:
        model = Prototypes(view.space, points, labels, 1e-3, view.metric)
    else:
        model = fit_prototypes(view.space, points, labels, seed, view.metric, doubt)
    return Level(method, model, np.arange(model.owners.max() + 1))


def kmeans(view: View, k: int, seed: int) -> Level:
    fit = fit_kmeans(view.exact_points, k, seed=seed)
    return Level("kmeans", Placed(view.space, Centres.of(fit)), np.arange(len(fit.centres)))


def kmeans_of_all_rows(view: View, k: int, seed: int) -> Level:
    table = view.sample.table
    table = table if table.weights.all() else table.take(np.flatnonzero(table.weights))
    points = view.space.coordinates(table)
    gaps = np.nonzero(np.isnan(points))
    points[gaps] = view.exact_points.mean(axis=0)[gaps[1]]
    fit = fit_kmeans(points, k, table.weights, seed)
    # Gaps take the values of their cluster's centre, as in Chi, Chi and Baraniuk's k-POD.
    for _ in range(5 if len(gaps[0]) else 0):
        points[gaps] = fit.centres[fit.labels[gaps[0]], gaps[1]]
        fit = fit_kmeans(points, k, table.weights, seed, start=fit.centres, patience=0)
    return Level("kmeans", Placed(view.space, Centres.of(fit)), np.arange(len(fit.centres)))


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
        fit = (
            min(fits, key=lambda fit: shortest_code(design.layout, fit)[0]) if fits[1:] else fits[0]
        )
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


def density(view: View, k: int, seed: int) -> Level:
    neighbours, axes = view.neighbours, view.space.n_axes
    labels = neighbours.islands()
    if labels.max() + 1 < k:
        # Average linkage copes better with noise, and a spanning tree with sparse curves.
        options = [classic.spanning_tree(neighbours, k)] if axes < MANY_AXES else []
        leaks = [leakage(neighbours, each) for each in options]
        if min(leaks, default=1) > TIGHT:
            options.append(
                regrouped(view.points, find_regions(neighbours, axes).labels(k), k, seed)
            )
            leaks.append(leakage(neighbours, options[-1]))
        labels = options[np.argmin(leaks)]
    return from_labels("density", view, regrouped(view.points, labels, k, seed), seed)


def spanning_tree(view: View, k: int, seed: int) -> Level:
    labels = classic.spanning_tree(view.neighbours, k)
    return from_labels("spanning_tree", view, regrouped(view.points, labels, k, seed), seed)


def spectral(view: View, k: int, seed: int) -> Level:
    return from_labels("spectral", view, classic.spectral(view.neighbours, k, seed), seed)


def hdbscan(view: View, k: int, seed: int) -> Level:
    """With k of 0, as many clusters as HDBSCAN finds."""
    labels = classic.hdbscan(view.points, view.metric)
    if k:
        labels[labels >= 0] = regrouped(view.points[labels >= 0], labels[labels >= 0], k, seed)
    return from_labels("hdbscan", view, labels, seed)


def linked(view: View, method: str, k: int) -> Ints:
    if method == "ward" and view.pairwise is None and view.space.n_axes <= WARD_AXES:
        n = len(view.exact_points)
        return merged_groups(view.exact_points, np.arange(n), n, k)
    distances = view.distances()
    if view.space.angle and method != "ward":
        distances **= 2  # Between unit vectors, half the squared distance is the cosine distance.
    return classic.linkage(distances, method, k)


def linkage(method: str) -> Fitter:
    def fitter(view: View, k: int, seed: int) -> Level:
        labels = linked(view, method, k)
        return from_labels(method, view, labels, seed)

    return fitter


def coarsened(view: View, level: Level, labels: Ints, k: int) -> Level:
    """`level` with its clusters merged down to k. `labels` are its own, for the view's points."""
    return replace(level, groups=merged_groups(view.points, labels, level.k, k)[level.groups])
