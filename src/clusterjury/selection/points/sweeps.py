"""Search for the best mixture, no further than it could still be a clustering."""

from functools import cache

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.mixture import em
from clusterjury.models.mixture.design import Design
from clusterjury.models.mixture.scoring import shortest_code
from clusterjury.models.mixture.search import (
    EVERY_K,
    MAX_COMPONENTS,
    SETTLE_STEPS,
    Chain,
    Scored,
    best_at_each_k,
    grown,
)
from clusterjury.models.shapes.axes import across_layers
from clusterjury.models.shapes.neighbours import nearest
from clusterjury.models.shapes.pieces import NEIGHBOURS, thinness
from clusterjury.models.shapes.regions import find_regions
from clusterjury.models.shapes.views import MANY_AXES, View
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.selection.points.by_components import Mixtures
from clusterjury.selection.points.gaussians import design_for, from_partition
from clusterjury.selection.request import Request

SEARCH_ROWS, ROWS_PER_COMPONENT = 2500, 60
CROWD = 30
CURVE = 0.6
"""Points this thin lie along curves, which fall into many pieces without being blobs."""
LEAP = 1.5
FAR_BEHIND = 100.0  # Nats.


def _crowd(view: View, about: int, seed: int) -> Mixtures | None:
    """A mixture of very many blobs, if the code length dips near `about` components.

    A sweep from one component would give up first, since a few blobs among many gain nothing.
    """
    points = view.smooth_points
    design = design_for(points)
    form, found = em.Form.free(design.layout, "tied"), {}

    @cache
    def cost(k: int) -> float:
        labels = fit_kmeans(points, k, seed=seed, patience=1, tolerance=1e-3).labels
        fit = from_partition(design, form, labels, 4)
        found[fit.k] = Scored(shortest_code(design.layout, fit)[0], fit)
        return found[fit.k].cost

    ladder = [round(about * LEAP**step) for step in (-1, 0, 1, 2)]
    k = min(
        (each for each in ladder if each <= min(2 * MAX_COMPONENTS, len(points) // 10)),
        key=cost,
        default=0,
    )
    if k not in ladder[1:3]:
        return None
    step = k // 6
    while step:
        best = min((k, k - step, k + step), key=cost)
        k, step = best, step // 2 if best == k else step
    cost(1)
    return Mixtures(view, np.arange(len(points)), design, dict(sorted(found.items())), seed)


def _starts(points: Floats, regions: Ints) -> list[Ints]:
    """The regions, and any more numerous layers."""
    starts = [without_gaps(regions)]
    sought = points.shape[1] > 1 and (points.shape[1] < MANY_AXES or not regions.any())
    if sought and (line := across_layers(points)) is not None:
        layers = find_regions(nearest(line, 2 * NEIGHBOURS), 1)
        starts += [layers.labels(layers.k)] if layers.k > regions.max() + 1 else []
    return [labels for labels in starts if labels.any()]


def _chains(design: Design, starts: list[Ints], request: Request) -> list[Chain]:
    """One for each form, but none for a richer form than one that already leads by far."""
    chains: list[Chain] = []
    # Round components would depend on how the columns were standardized.
    for covariance in em.COVARIANCES[1:] if design.layout.d > 1 else em.COVARIANCES[1:2]:
        form = em.Form.free(design.layout, covariance)
        chain = Chain(design, form, request.seed, restarts=request.budget(1))
        for labels in starts:
            chain.offer(from_partition(design, form, labels, SETTLE_STEPS))
        if not starts or all(chain.best.cost < x.best.cost + FAR_BEHIND for x in chains):
            chains.append(chain)
    return chains


def fit_mixtures(view: View, labels: Ints, pieces: int, request: Request) -> Mixtures:
    """From the regions that `labels` give, some way on, and further while components stay distinct.

    Far fewer components than regions could not win, and are not tried.
    """
    regions = int(labels.max()) + 1
    points, few_axes = view.smooth_points, view.space.n_axes < MANY_AXES
    if pieces >= CROWD and few_axes and thinness(view.neighbours.distances).mean() < CURVE:
        crowd = _crowd(view, pieces, request.seed)
        if crowd and crowd.best.k >= regions and not crowd.is_tiling and crowd.is_gaussian:
            return crowd
    # Along few axes, valleys miss few clusters.
    most = min(int(1.3 * regions) + (7 if regions > 1 and few_axes else 14), MAX_COMPONENTS)
    order = generator(request.seed, "mixture rows").permutation(len(points))

    def search(most: int, least: int, *, crowded: bool) -> Mixtures:
        rows = np.sort(order[: max(request.budget(SEARCH_ROWS), ROWS_PER_COMPONENT * most)])
        design, most = design_for(points[rows]), max(1, min(most, len(rows) // 4))
        if crowded:
            starts = [fit_kmeans(points[rows], most, seed=request.seed, patience=1).labels]
        else:
            starts = _starts(points[rows], labels[rows])
        chains = grown(_chains(design, starts, request), least, most)
        return Mixtures(view, rows, design, best_at_each_k(chains), request.seed)

    mixtures = search(most, max(regions - 1, 1), crowded=False)
    while few_axes and most - 1 <= mixtures.best.k and most < MAX_COMPONENTS:
        if mixtures.doubted > most / 4:
            break
        most = min(2 * most, MAX_COMPONENTS)
        mixtures = search(most, max(regions - 1, 1), crowded=False)
    # Among many groups one more split gains little, so that growing stalls far short of them.
    enough = max(EVERY_K, regions + 1)
    while not few_axes and enough <= (k := mixtures.best.k) < MAX_COMPONENTS:
        if mixtures.is_tiling or not mixtures.is_gaussian:
            break
        more = search(min(2 * k, MAX_COMPONENTS), k, crowded=True)
        mixtures = mixtures if more.best.k <= k or more.is_tiling else more
        enough = round(LEAP * k)
    return mixtures
