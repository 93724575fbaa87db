"""The members of the ensemble: soft grids of cell means on two axes, with an offset for each id.

A layer is fitted by alternating projections under squared loss. An id is also drawn to the
clusters whose ratings fall where its own do, since the choice of what to rate tells of taste.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid import layer_kernels as kernels
from clusterjury.models.grid.layer_kernels import LAYER_CLUSTERS
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import aligned_zeros
from clusterjury.runtime.stored import stored

AMPLIFIED_SWEEPS, REFIT_SWEEPS = 2, 3
START_SPREAD = 60.0
"""Of the random log odds that a layer starts from."""
CELL_RIDGE = 3.0
OFFSET_RIDGE = 8.0
"""Means and offsets shrink as if this many more ratings had been zero."""
COMPANY_HALVING = 30.0
"""An id's choices are far from independent, so they count for at most this many."""


@stored("layer_recipe")
class Recipe:
    axes: tuple[int, ...]
    beta: float
    """The weight of the squared loss, for values of variance one."""
    company: float
    """The weight of what an id chose to rate."""

    def __post_init__(self) -> None:
        if len(self.axes) != 2 or min(self.axes) < 0:
            raise ValueError("a layer has two axes")

    def settings(self, variance: float) -> Floats:
        figures = self.beta / variance, self.company, COMPANY_HALVING, OFFSET_RIDGE, CELL_RIDGE
        return np.array(figures, np.float32)


@stored("layer")
class Layer:
    recipe: Recipe
    variance: float
    """Of the values that were fitted."""
    memberships: tuple[Ints, ...]
    """For both axes, [id, cluster] chances in 255ths. Row 0 stands for an unknown id."""
    offsets: tuple[Floats, ...]
    means: Floats
    counts: Floats

    def __post_init__(self) -> None:
        square = (LAYER_CLUSTERS, LAYER_CLUSTERS)
        shapes = [(len(offsets), LAYER_CLUSTERS) for offsets in self.offsets]
        found = [part.shape for part in (*self.memberships, self.means, self.counts)]
        if len(shapes) != 2 or found != [*shapes, square, square]:
            raise ValueError("the parts of a layer do not match")

    def add_predictions(self, ids: Sequence[Ints], codes: Sequence[Ints], out: Floats) -> None:
        """Add the value of each pair to `out`. `codes` are places in `ids`, axis by axis."""
        first, second = self.recipe.axes
        parts = self.memberships[0].take(ids[first], 0), self.memberships[1].take(ids[second], 0)
        offsets = _single(self.offsets[0][ids[first]]), _single(self.offsets[1][ids[second]])
        pairs = codes[first], codes[second]
        kernels.add_predictions(pairs, parts, offsets, _single(self.means), out)

    def extended(self, axis: int, ratings: Ratings, values: Floats) -> Self:
        """With the ids that `ratings` has on one axis placed by `values`, after the layer's own."""
        if axis not in self.recipe.axes:
            return self
        side = self.recipe.axes.index(axis)
        memberships, offsets = list(self.memberships), list(self.offsets)
        partners = _single(offsets[1 - side]), kernels.decoded(memberships[1 - side].copy())
        sums = aligned_zeros(ratings.sizes[axis], 2 * LAYER_CLUSTERS)
        own, other = ratings.codes[axis], ratings.codes[self.recipe.axes[1 - side]]
        kernels.moments(own, other, values, *partners, sums)
        means, counts = (_single(table.T if side else table) for table in (self.means, self.counts))
        shares = memberships[side][0] / memberships[side][0].sum()
        chances, scratch = aligned_zeros(2, len(sums), LAYER_CLUSTERS)
        shifts, settings = np.zeros(len(sums), np.float32), self.recipe.settings(self.variance)
        kernels.assign(sums, means, counts, shares, settings, False, chances, shifts, scratch)
        memberships[side] = np.vstack([memberships[side], _encoded(chances)])
        offsets[side] = np.append(offsets[side], shifts)
        return replace(self, memberships=tuple(memberships), offsets=tuple(offsets))


def _single(values: Floats) -> Floats:
    return np.array(values, np.float32, order="C")


def _encoded(chances: Floats) -> Ints:
    return np.rint(chances * 255).astype(np.uint8)


def _fitted(
    ratings: Ratings,
    values: Floats,
    recipe: Recipe,
    odds: Floats,
    shifts: Floats,
    sweeps: int,
    amplified: int = 0,
) -> Layer:
    """From both axes' log odds and offsets, stacked."""
    first, second = recipe.axes
    variance, n = float(values.var()) + 1e-6, ratings.sizes[first]
    chances, offsets = (odds[:n], odds[n:]), (shifts[:n], shifts[n:])
    codes, settings = (ratings.codes[first], ratings.codes[second]), recipe.settings(variance)
    cells = kernels.fit_layer(codes, values, settings, sweeps, amplified, chances, offsets)
    return Layer(recipe, variance, tuple(map(_encoded, chances)), offsets, *cells)


def fit_layer(
    ratings: Ratings, values: Floats, recipe: Recipe, sweeps: int, rng: np.random.Generator
) -> Layer:
    """Fit float32 `values`, one for each rating, from a random start."""
    odds = aligned_zeros(sum(ratings.sizes[axis] for axis in recipe.axes), LAYER_CLUSTERS)
    rng.random(dtype=np.float32, out=odds)
    odds *= START_SPREAD
    shifts = np.zeros(len(odds), np.float32)
    return _fitted(ratings, values, recipe, odds, shifts, sweeps, AMPLIFIED_SWEEPS)


def refit_layer(ratings: Ratings, values: Floats, layer: Layer) -> Layer:
    """Carry a layer over to a few more ratings of the same ids."""
    parts = np.concatenate(layer.memberships)
    odds = np.log(parts + np.float32(1e-9), out=aligned_zeros(*parts.shape))
    shifts = np.concatenate(layer.offsets)
    return _fitted(ratings, values, layer.recipe, odds, shifts, REFIT_SWEEPS)
