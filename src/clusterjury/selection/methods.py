"""The methods that a user can name. They cluster; the verdict, and an open k, are the jury's."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from clusterjury.criteria.labels import means_of
from clusterjury.data.table import Table
from clusterjury.models import hierarchies
from clusterjury.models.hierarchies import by_ward
from clusterjury.models.kmeans import Centres, fit_kmeans
from clusterjury.models.mixture.design import Design, design_of
from clusterjury.models.mixture.em import Fit, Form, labels_of
from clusterjury.models.mixture.likelihood import Multistart
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import MAX_COMPONENTS, default_forms, rough_tolerance
from clusterjury.models.nml import nml_encoding, partitions
from clusterjury.models.shapes.space import Placed
from clusterjury.runtime.arrays import Floats, Ints, squared_lengths
from clusterjury.runtime.errors import InputError
from clusterjury.selection.constraints import exactly, without_small
from clusterjury.selection.jury import sample_of
from clusterjury.selection.mixtures import column_design, column_encoding, from_labels
from clusterjury.selection.outcome import Candidate, Level, Offer, Selection
from clusterjury.selection.predictors import design_of_view, prototypes_for, refined
from clusterjury.selection.proposers import Proposers
from clusterjury.selection.request import Request
from clusterjury.selection.views import View, plain_view

Fitter = Callable[[View, int, Request], Level]
"""It starts cold, and may return fewer clusters than k."""

PAIRWISE = (*hierarchies.LINKAGES, "spectral", "hdbscan")
PAIRWISE_ROWS, PAIRWISE_REFIT_ROWS, REFIT_ROWS = 5000, 1000, 3500
"""These methods need time or memory for every pair of rows, so they are fitted on a sample."""


def regrouped(points: Floats, labels: Ints, k: int, seed: int) -> Ints:
    """Labels with k groups: by Ward's merges, or by k-means within the most scattered groups."""
    means, sizes = means_of(points, labels)
    if len(sizes) >= k:
        return by_ward(labels, means, sizes).labels(k)
    scatter = np.bincount(labels, squared_lengths(points - means[labels]))
    parts, labels = np.ones(len(sizes), np.int64), labels.copy()
    for _ in range(k - len(sizes)):
        parts[np.argmax(np.where(parts + 1 <= sizes, scatter / parts, -1))] += 1
    for group in np.flatnonzero(parts > 1):
        members = np.flatnonzero(labels == group)
        inner = fit_kmeans(points[members], int(parts[group]), seed=seed).labels
        labels[members] = np.where(inner, labels.max() + inner, group)
    return labels


def kmeans(view: View, k: int, request: Request) -> Level:
    """On all the rows."""
    table = view.sample.table
    table = table.take(table.order[view.sample.weights[table.order] > 0])
    weights = view.sample.weights[view.sample.table.order]
    points, weights = view.space.coordinates(table), weights[weights > 0]
    gaps = np.nonzero(np.isnan(points))
    points[gaps] = view.points.mean(axis=0)[gaps[1]]
    fit = fit_kmeans(points, k, weights, request.seed)
    # Gaps take the values of their cluster's centre, as in Chi, Chi and Baraniuk's k-POD.
    for _ in range(5 if len(gaps[0]) else 0):
        points[gaps] = fit.centres[fit.labels[gaps[0]], gaps[1]]
        fit = fit_kmeans(points, k, weights, request.seed, start=fit.centres, patience=0)
    return Level("kmeans", Placed(view.space, Centres.of(fit)), np.arange(len(fit.centres)))


def _mixture(view: View, k: int, request: Request) -> Level:
    """Latent classes if there are categories, and otherwise the best form of Gaussians."""
    has_levels = view.sample.is_level.any() and not view.space.angle
    view = view if has_levels else view.reduced()
    design = (
        column_design(view.sample, column_encoding(view.sample, request))
        if has_levels
        else design_of_view(view)
    )
    forms = (
        [Form.free(design.layout, "diagonal")] if request.column_weights else default_forms(design)
    )
    start = fit_kmeans(view.points, k, seed=request.seed).labels
    fits = [from_labels(design, form, start, 50) for form in forms]
    for form in forms if k <= 20 else ():
        search = Multistart(design, form, request.seed, tolerance=rough_tolerance(design), starts=2)
        fits.append(search.run(fits[0].k).fit)
    fit = min(fits, key=lambda fit: shortest_code(design.layout, fit)[0])
    model = MixtureModel.of(design.layout, fit)
    return Level("mixture", model if has_levels else Placed(view.space, model), np.arange(fit.k))


def _on_neighbours(method: str, view: View, k: int, request: Request) -> Level:
    labels = getattr(Proposers(view, max(k, 2), request.seed), method)(k)
    return prototypes_for(
        method, view, regrouped(view.jittered, labels, k, request.seed), request.seed
    )


def _hdbscan(view: View, k: int, request: Request) -> Level:
    """With k of 0, as many clusters as HDBSCAN finds."""
    labels = hierarchies.hdbscan(view.jittered, view.metric)
    if k:
        known = labels >= 0
        labels[known] = regrouped(view.jittered[known], labels[known], k, request.seed)
    return prototypes_for("hdbscan", view, labels, request.seed)


def _linkage(method: str, view: View, k: int, request: Request) -> Level:
    # Between unit vectors, half the squared distance is the cosine distance.
    power = 2 if view.space.angle and method != "ward" else 1
    labels = hierarchies.linkage(view.distances() ** power, method, k)
    return prototypes_for(method, view, labels, request.seed)


FITTERS: dict[str, Fitter] = {
    "kmeans": kmeans,
    "mixture": _mixture,
    **{method: partial(_linkage, method) for method in hierarchies.LINKAGES},
    **{name: partial(_on_neighbours, name) for name in ("spectral", "density", "spanning_tree")},
    "hdbscan": _hdbscan,
}
METHODS = (*FITTERS, "nml")


def view_for(
    method: str,
    table: Table,
    request: Request,
    name: str,
    pairwise: Floats | None,
    weights: Floats | None = None,
    most: int = 0,
) -> View:
    """`name` says whether the columns share a unit. Means and linkages scale by deviations."""
    if name != "shared":
        name = (
            "standardized" if method in ("kmeans", "mixture", *hierarchies.LINKAGES) else "ranges"
        )
    most = most or (PAIRWISE_ROWS if method in PAIRWISE else 2 * PAIRWISE_ROWS)
    sample = sample_of(table, request, weights, most)
    view = plain_view(sample, replace(request, method=method), name, pairwise)
    if method in ("kmeans", "mixture", "ward") and view.metric != "euclidean":
        raise InputError(
            f"{method} works with means, so its metric must be euclidean, cosine or correlation; "
            "for this metric choose average, density or spectral."
        )
    return view


def fitted(method: str, view: View, request: Request, k: int) -> Level:
    """By one method, with a refit that starts cold on other rows."""
    table, points = view.sample.table, len(view.sample.rows)
    if method != "kmeans" and k > points:
        raise InputError(f"This method is fitted on {points:,} rows; ask for fewer clusters.")
    level = FITTERS[method](view, k, request)
    most = max(PAIRWISE_REFIT_ROWS if method in PAIRWISE else REFIT_ROWS, 40 * k)

    def refit(weights: Floats, seed: int) -> Ints:
        again = replace(request, seed=seed)
        other = view_for(method, table, again, view.name, view.pairwise, weights, most)
        return FITTERS[method](other, min(level.k, len(other.sample.rows)), again).labels(table)

    level = refined(level, view) if method == "mixture" else level
    return replace(level, refit=refit if level.k > 1 else None)


def _headlined(
    default: Selection, k: int, level: Callable[[int], Level], others: list[int]
) -> Selection:
    first = level(k)
    tried = [replace(each, chosen=False) for each in default.candidates]
    tried.append(Candidate(first.method, first.k, chosen=True, note="The method asked for."))
    offer = Offer(tuple(sorted({1, first.k, *others})), level)
    return replace(default, levels=(first,), k=first.k, candidates=tuple(tried), offer=offer)


def by_named_method(
    table: Table, request: Request, default: Selection, view_name: str, pairwise: Floats | None
) -> Selection:
    """`default` is the jury's outcome, and `view_name` that of the view that won it."""
    method, k = request.method or "", default.k
    view = view_for(method, table, request, view_name, pairwise)
    build = cache(partial(fitted, method, view, request))
    if method == "hdbscan" and len(request.ks or ()) != 1:
        found = without_small(_hdbscan(view, 0, request), table, request.min_size).k
        k = min(
            filter(request.allows, request.ks or range(1, found + 1)), key=lambda k: abs(k - found)
        )
    others = [k - 1, k + 1] if k > 1 else [2, 3, 4]
    others = [
        each for each in others if 1 < each <= min(len(view.points) // 2, request.max_k or each)
    ]
    selection = _headlined(default, k, lambda k: exactly(k, build, view, request), others)
    scale = "shared" if view.name == "shared" else "columns"
    notes = [f'Columns were read as with scale="{scale}".']
    if table.n_rows > len(view.sample.rows) and method in PAIRWISE:
        notes.append(f"{method} was fitted on {len(view.points):,} rows, and predicts the others.")
    reason = (
        f"These are the clusters of {method}. Of its own search the jury says: {default.reason}"
    )
    return replace(selection, notes=tuple(notes), reason=reason)


def _nml_refit(design: Design, k: int, weights: Floats, seed: int) -> Ints:
    found = partitions(design.reweighted(weights), min_k=k, max_k=k, restarts=1, seed=seed)
    return labels_of(design, found[max(found)].fit)


def by_shortest_code(table: Table, request: Request, default: Selection, view: View) -> Selection:
    """`method="nml"`: hard partitions, with k set by the NML code length alone."""
    design = design_of(table, nml_encoding(table))
    search = partial(partitions, design, restarts=request.budget(2), seed=request.seed)
    limit = min(request.ks[-1] if request.ks else MAX_COMPONENTS, request.max_k or MAX_COMPONENTS)
    found = search(min_k=request.min_k, max_k=max(limit, request.min_k))

    def build(k: int) -> Level:
        own = found if k in found else search(min_k=k, max_k=k)
        fit: Fit = own[k if k in own else max(own)].fit
        model = MixtureModel.of(design.layout, fit)
        return Level("nml", model, np.arange(fit.k), partial(_nml_refit, design, fit.k))

    k = min(filter(request.allows, found), key=lambda k: found[k].cost, default=request.min_k)
    merged = without_small(build(k), table, request.min_size).k
    k = merged if request.allows(merged) else k
    selection = _headlined(
        default,
        k,
        lambda k: exactly(k, build, view, request),
        [each for each in found if each <= 10],
    )
    candidates = tuple(
        Candidate("nml", size, scored.cost / math.log(2), chosen=size == selection.k)
        for size, scored in found.items()
    )
    reason = f"Of the hard partitions allowed, {selection.k} clusters have the shortest NML code."
    return replace(selection, reason=reason, candidates=candidates, notes=())
