"""Each method as a function from a view and a number of clusters to a level that predicts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.kmeans import Centres, fit_kmeans
from clusterjury.models.shapes import classic
from clusterjury.models.shapes.prototypes import Prototypes, fit_prototypes
from clusterjury.models.shapes.regions import find_regions, leakage
from clusterjury.models.shapes.regrouping import merged_groups, regrouped
from clusterjury.models.shapes.space import Placed
from clusterjury.models.shapes.views import MANY_AXES, View
from clusterjury.runtime.arrays import Ints
from clusterjury.selection.outcome import Level

Fitter = Callable[[View, int, int], Level]
"""From a view, k and a seed. It starts cold, and may return fewer clusters than k."""

WARD_AXES = 20
"""Up to here, measuring between centres afresh is quicker than keeping every distance."""
NEAREST_ROW_WORK = 5e8
"""Up to this many subtractions, following the nearest row is quicker than fitting prototypes."""
TIGHT = 1e-3
"""No other partition could improve much on one that leaks less."""


def from_labels(method: str, view: View, labels: Ints, seed: int, doubt: float = 0) -> Level:
    """Labels of the view's points, with -1 for those that should not shape the prototypes."""
    known = labels >= 0
    points, labels = view.exact_points[known], without_gaps(labels[known])
    quick = view.metric == "euclidean" and points.size * view.sample.table.n_rows < NEAREST_ROW_WORK
    if view.is_resample and quick:
        model = Prototypes(view.space, points, labels, 1e-3)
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
