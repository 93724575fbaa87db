"""Ways to read a table as points: which scale, which columns, and how many axes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from clusterjury.criteria.valleys import deepest_valley
from clusterjury.models.shapes.neighbours import Neighbours, nearest, nearest_by
from clusterjury.models.shapes.pieces import NEIGHBOURS
from clusterjury.models.shapes.sample import Sample
from clusterjury.models.shapes.space import Space
from clusterjury.runtime.arrays import Bools, Floats

WIDE = 20
"""With more features than this, rows are projected on their principal axes."""
MOST_AXES = 24
MANY_AXES = 4
"""From here on neighbours blur valleys that a straight line through two groups still shows."""
ONE_UNIT = 8
"""Features whose spreads differ by more than this are not taken to share a unit."""
MOST_SCREENED = 500
BINS = 4


@dataclass(frozen=True, eq=False)
class View:
    space: Space
    sample: Sample
    shared: bool
    """Whether the columns are read as having one unit."""
    metric: str = "euclidean"
    pairwise: Floats | None = None
    """Distances between the table's rows, where the user gave those in place of points."""

    @cached_property
    def points(self) -> Floats:
        """Without ties. Among many features a little blur breaks them, and more would drown."""
        blur = min(1.0, np.sqrt(8 / len(self.space.features)))
        return self.space.place(self.sample.values + blur * self.sample.blur)

    @cached_property
    def smooth_points(self) -> Floats:
        """With no trace of rounding along any axis."""
        if self.space.basis is not None:
            return self.points
        return self.space.place(self.sample.values + self.sample.blur)

    @cached_property
    def exact_points(self) -> Floats:
        return self.space.place(self.sample.values)

    def distances(self) -> Floats:
        """Between all pairs of points, condensed."""
        from scipy.spatial.distance import pdist, squareform

        if self.pairwise is not None:
            rows = self.sample.rows
            return squareform(self.pairwise[np.ix_(rows, rows)], checks=False)
        return pdist(self.exact_points, self.metric)

    @cached_property
    def neighbours(self) -> Neighbours:
        rows, pairwise = self.sample.rows, self.pairwise
        if pairwise is not None and np.diff(rows).all():
            return nearest_by(lambda block: pairwise[rows[block]][:, rows], len(rows), NEIGHBOURS)
        # On a line one chance gap is enough to break a sparse graph.
        return nearest(self.points, NEIGHBOURS * (2 if self.space.n_axes == 1 else 1), self.metric)

    def keeping(self, wanted: Bools) -> "View":
        """With the wanted ones of its features."""
        space = self.space
        parts = {name: getattr(space, name)[wanted] for name in ("features", "centre", "factors")}
        return replace(self, space=replace(space, **parts), pairwise=None)

    def reduced(self) -> "View":
        if len(self.space.features) <= WIDE or self.metric != "euclidean":
            return self
        return replace(self, space=replace(self.space, basis=principal_axes(self.points)))


def may_share_a_unit(spreads: Floats) -> bool:
    """Among many features, some that hardly vary, like the corners of images, are no objection."""
    least = np.median(spreads) if len(spreads) > WIDE else spreads.min()
    return bool(spreads.max() <= ONE_UNIT * least)


def principal_axes(points: Floats) -> Floats:
    """[feature, axis]: those that stand out from the noise (Gavish and Donoho), and at least 2."""
    from scipy.linalg import eigh

    centred = points - points.mean(axis=0)
    # A few wild rows would otherwise take an axis each.
    lengths = np.linalg.norm(centred, axis=1)
    centred *= np.minimum(1, 2 * np.median(lengths) / np.maximum(lengths, 1e-300))[:, None]
    n, d = centred.shape
    squares, vectors = eigh(centred @ centred.T if n < d else centred.T @ centred)
    aspect = min(n, d) / max(n, d)
    edge = (1 + np.sqrt(aspect)) ** 2 / (1 - aspect / 3) * np.median(squares)
    count = min(
        max(np.sum(squares > max(1.1 * edge, 1e-10 * squares[-1])), 2), MOST_AXES, max(n // 10, 2)
    )
    axes = vectors[:, ::-1][:, :count]
    axes = centred.T @ axes if n < d else axes
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-300)


def relevant_features(points: Floats) -> Bools:
    """Those that have a valley of their own or depend on another. The rest only add noise."""
    n, d = points.shape
    ranks = points.argsort(axis=0).argsort(axis=0)
    bins = (ranks * BINS // n)[:, :, None] == np.arange(BINS)
    marks = bins.reshape(n, -1).astype(np.float32)
    sizes = np.maximum(marks.sum(axis=0, dtype=float), 1)
    expected = np.outer(sizes, sizes) / n
    squares = ((marks.T @ marks - expected) ** 2 / expected).reshape(d, BINS, d, BINS).sum((1, 3))
    correlations = np.corrcoef(ranks.T) ** 2 * n
    chance = 0.01 / d**2
    linked = (squares > chdtri((BINS - 1) ** 2, chance)) | (correlations > chdtri(1, chance))
    relevant = (linked & ~np.eye(d, dtype=bool)).any(axis=1)
    for feature in np.flatnonzero(~relevant):
        valley = deepest_valley(np.sort(points[:, feature]))
        relevant[feature] = valley.strength > 2 + np.log(n) + 0.7 * np.log(d)
    return relevant
