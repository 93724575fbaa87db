"""Ways to read a table as points: which scale, which columns, and how many axes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterjury.data.table import Table
from clusterjury.models.shapes.axes import principal_axes
from clusterjury.models.shapes.curves import along_curves
from clusterjury.models.shapes.neighbours import Neighbours, nearest, nearest_by
from clusterjury.models.shapes.pieces import NEIGHBOURS
from clusterjury.models.shapes.sample import Sample, draw_sample
from clusterjury.models.shapes.space import Space
from clusterjury.runtime.arrays import Bools, Floats, Ints

WIDE = 20
"""With more features than this, rows are projected on their principal axes."""
MANY_AXES = 4
"""From here on neighbours blur valleys that a straight line through two groups still shows."""
ONE_UNIT = 8
"""Features whose spreads differ by more than this are not taken to share a unit."""
MOST_SCREENED = 500


@dataclass(frozen=True, eq=False)
class View:
    space: Space
    sample: Sample
    shared: bool
    """Whether the columns are read as having one unit."""
    metric: str = "euclidean"
    pairwise: Floats | None = None
    """Distances between the table's rows, where the user gave those in place of points."""
    is_resample: bool = False
    """A model fitted to a resample is never saved, and so may hold rows."""

    @cached_property
    def points(self) -> Floats:
        """Without ties. Among many features a little blur breaks them, and more would drown."""
        return self._blurred(min(1.0, np.sqrt(8 / len(self.space.features))))

    @cached_property
    def smooth_points(self) -> Floats:
        """With no trace of rounding along any axis."""
        return self._blurred(1.0) if self.space.basis is None else self.points

    def _blurred(self, share: float) -> Floats:
        values, blur = self.sample.values, self.sample.blur
        return self.exact_points if blur is None else self.space.place(values + share * blur)

    @cached_property
    def exact_points(self) -> Floats:
        return self.space.place(self.sample.values)

    def distances(self) -> Floats:
        """Between all pairs of points, condensed."""
        from scipy.spatial.distance import pdist, squareform

        if self.pairwise is not None:
            rows = self.sample.rows
            return squareform(self.pairwise[np.ix_(rows, rows)], checks=False)
        distances = pdist(self.exact_points, self.metric)
        # Between rows of zeros Bray and Curtis's ratio is 0 / 0.
        return np.nan_to_num(distances) if self.metric == "braycurtis" else distances

    @cached_property
    def neighbours(self) -> Neighbours:
        rows, pairwise = self.sample.rows, self.pairwise
        if pairwise is not None and np.diff(rows).all():
            return nearest_by(lambda block: pairwise[rows[block]][:, rows], len(rows), NEIGHBOURS)
        # On a line one chance gap is enough to break a sparse graph.
        found = nearest(self.points, NEIGHBOURS * (2 if self.space.n_axes == 1 else 1), self.metric)
        plain = 1 < self.space.n_axes < MANY_AXES and self.metric == "euclidean"
        return along_curves(self.points, found) if plain else found

    def keeping(self, wanted: Bools | Ints) -> "View":
        """With the wanted ones of its features."""
        space = self.space
        parts = {name: getattr(space, name)[wanted] for name in ("features", "centre", "factors")}
        return replace(self, space=replace(space, **parts), pairwise=None)

    def reduced(self) -> "View":
        if len(self.space.features) <= WIDE or self.metric != "euclidean":
            return self
        # In the table's own order, features are read without being gathered first.
        order = np.argsort(self.space.features)
        space = replace(self.keeping(order).space, basis=principal_axes(self.points)[order])
        return replace(self, space=space)

    def resampled(self, weights: Floats, size: int, rng: np.random.Generator) -> "View":
        """The same coordinates, on up to `size` rows of the table under other weights."""
        space, table = self._source
        plain = space is self.space and np.count_nonzero(weights) <= size
        sample = self.sample.part(weights) if plain else None
        sample = sample or draw_sample(table.reweighted(weights), size, rng)
        return replace(self, space=space, sample=sample, is_resample=True)

    @cached_property
    def _source(self) -> tuple[Space, Table]:
        """A wide table is projected once for all resamples."""
        if self.space.basis is None:
            return self.space, self.sample.table
        table = Table.of_numbers(self.space.coordinates(self.sample.table))
        return Space.plain(table), table


def may_share_a_unit(spreads: Floats) -> bool:
    """Among many features, some that hardly vary, like the corners of images, are no objection."""
    least = np.median(spreads) if len(spreads) > WIDE else spreads.min()
    return bool(spreads.max() <= ONE_UNIT * least)
