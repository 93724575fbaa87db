"""Propose the regions that valleys in the density divide."""

from functools import partial

import numpy as np
from scipy.special import chdtri

from clusterjury.criteria.ellipsoids import squared_radii
from clusterjury.models.kmeans import fit_kmeans
from clusterjury.models.shapes import classic
from clusterjury.models.shapes.regions import DOUBT, find_regions
from clusterjury.models.shapes.views import View
from clusterjury.runtime.arrays import Ints
from clusterjury.selection.points import fitters
from clusterjury.selection.points.proposal import Proposal

GAP = 0.2
"""A valley whose floor is below this share of the crowds beside it is a gap."""
MISPLACED = 0.08
"""Of two Gaussians, about this share of the rows times the floor lies on the wrong side."""
CONVINCING = 100.0
"""No valley counts for more than this, so that one wide gap does not outweigh all the others."""
CORE = 0.1
"""The centre of a region is as much as would hold this share of a Gaussian."""


def of_pieces(method: str, view: View, pieces: Ints | None, seed: int) -> Proposal:
    regions = find_regions(view.neighbours, view.space.n_axes, pieces)
    labels, valleys = regions.labels(regions.k), regions.valleys
    scores = {"support": float(sum(min(valley.strength, CONVINCING) for valley in valleys))}
    near_misses = 0
    for join in reversed(regions.doubted):
        if join.valley.strength < -DOUBT:
            break
        near_misses += 1
    scores |= {"near_misses": float(near_misses), "pieces": float(regions.n_pieces)}
    if valleys:
        scores["weakest_valley"] = float(min(valley.strength for valley in valleys))
        scores["highest_floor"] = max(valley.floor for valley in valleys)
    separated = scores.get("highest_floor", 1) <= GAP
    between = "Gaps" if separated else "Valleys in the density"
    grounds = f"{between} divide {regions.k} groups, and no group has one inside it."
    doubt = MISPLACED * 2 * sum(valley.floor for valley in valleys) / regions.k
    level = partial(fitters.from_labels, method, view, labels, seed, doubt)
    return Proposal(method, view, labels, level, fitters.density, separated, grounds, scores)


def is_curved(proposal: Proposal) -> bool:
    """Whether most rows lie in regions that are empty at their own centre, as no blob is.

    Pieces that nearly passed for clusters could be blobs set in a circle, and so rule this out.
    """
    if proposal.scores["near_misses"] > proposal.scores["pieces"] / 4:
        return False
    points, curved = proposal.view.points, 0
    core = chdtri(points.shape[1], 1 - CORE)
    for members in (points[proposal.labels == label] for label in range(proposal.k)):
        curved += len(members) * (np.mean(squared_radii(members) < core) < CORE / 20)
    return curved > len(points) / 2


def by_linkage(view: View, seed: int) -> Proposal:
    return of_pieces("density", view, None, seed)


def by_spanning_tree(view: View, k: int, seed: int) -> Proposal:
    """The k pieces of a spanning tree, put to the same test."""
    return of_pieces("spanning_tree", view, classic.spanning_tree(view.neighbours, k), seed)


def by_kmeans(view: View, k: int, seed: int) -> Proposal:
    return of_pieces("kmeans", view, fit_kmeans(view.points, k, seed=seed, patience=1).labels, seed)


def by_ward(view: View, k: int, seed: int) -> Proposal:
    return of_pieces("ward", view, fitters.linked(view, "ward", k), seed)


def by_spectrum(view: View, k: int, seed: int) -> Proposal:
    return of_pieces("spectral", view, classic.spectral(view.neighbours, k, seed), seed)
