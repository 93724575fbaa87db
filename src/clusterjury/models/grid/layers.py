"""The members of the ensemble: soft grids of cell means on two axes, with an offset for each id.

A layer is fitted by alternating projections under squared loss. An id is also drawn to the
clusters whose ratings fall where its own do, since the choice of what to rate tells of taste.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid import kernels
from clusterjury.models.grid.kernels import LAYER_CLUSTERS
from clusterjury.models.grid.projections import AMPLIFIED_SWEEPS, amplify, cluster_shares
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import aligned_zeros
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import checkpoint

SWEEPS = 12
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
        left = _decoded(self.memberships[0][ids[first]])
        # Rounding a float64 product hides the order of its sums, which varies with the batch.
        right = _decoded(self.memberships[1][ids[second]]).astype(float) @ self.means.T
        right += self.offsets[1][ids[second], None]
        kernels.add_products(codes[first], codes[second], left, right.astype(np.float32), out)
        out += self.offsets[0][ids[first]][codes[first]]

    def extended(self, axis: int, ratings: Ratings, values: Floats) -> Self:
        """With the ids that `ratings` has on one axis placed by `values`, after the layer's own."""
        if axis not in self.recipe.axes:
            return self
        side = self.recipe.axes.index(axis)
        memberships, offsets = list(self.memberships), list(self.offsets)
        partners = _decoded(memberships[1 - side]), offsets[1 - side].astype(np.float32)
        sums = _sums(ratings, self.recipe.axes, side, values, *partners)
        means, counts = (table.T if side else table for table in (self.means, self.counts))
        shares = _decoded(memberships[side][:1])[0]
        chances, shifts = _assign(sums, means, counts, shares, self.recipe, self.variance)
        memberships[side] = np.vstack([memberships[side], _encoded(chances)])
        offsets[side] = np.append(offsets[side], shifts)
        return replace(self, memberships=tuple(memberships), offsets=tuple(offsets))


def _encoded(chances: Floats) -> Ints:
    return np.rint(chances * 255).astype(np.uint8)


def _decoded(parts: Ints) -> Floats:
    chances = parts.astype(np.float32, order="C")
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def _sums(
    ratings: Ratings,
    axes: Sequence[int],
    side: int,
    values: Floats,
    chances: Floats,
    shifts: Floats,
) -> Floats:
    own, other = axes[side], axes[1 - side]
    sums = aligned_zeros(ratings.sizes[own], 2 * LAYER_CLUSTERS)
    kernels.moments(ratings.codes[own], ratings.codes[other], values, shifts, chances, sums)
    return sums


def _assign(
    sums: Floats,
    means: Floats,
    counts: Floats,
    shares: Floats,
    recipe: Recipe,
    variance: float,
    *,
    amplified: bool = False,
) -> tuple[Floats, Floats]:
    """Each id's chances and offset, given [own cluster, other cluster] tables."""
    company = np.log((counts + 1) / (counts + 1).sum(axis=1, keepdims=True))
    settings = [recipe.beta / variance, recipe.company, COMPANY_HALVING, OFFSET_RIDGE]
    scores, offsets = (aligned_zeros(len(sums), LAYER_CLUSTERS) for _ in range(2))
    means, company = (np.ascontiguousarray(table.T, np.float32) for table in (means, company))
    kernels.score_layer(sums, means, company, np.array(settings, np.float32), scores, offsets)
    if amplified:
        amplify(scores)
    scores += np.log(shares + 1e-6).astype(np.float32)
    kernels.soften(scores)
    return scores, np.einsum("ic,ic->i", scores, offsets)


def fit_layer(ratings: Ratings, values: Floats, recipe: Recipe, rng: np.random.Generator) -> Layer:
    """Fit float32 `values`, one for each rating, from a random start."""
    variance = float(values.var()) + 1e-6
    sizes = [ratings.sizes[axis] for axis in recipe.axes]
    chances = [3 * rng.standard_normal((size, LAYER_CLUSTERS), np.float32) for size in sizes]
    for scores in chances:
        kernels.soften(scores)
    offsets = [np.zeros(size, np.float32) for size in sizes]
    for step in range(2 * SWEEPS + 1):
        checkpoint()
        side = step % 2
        sums = _sums(ratings, recipe.axes, side, values, chances[1 - side], offsets[1 - side])
        counts, totals = np.hsplit(chances[side].T @ sums, 2)
        totals -= (chances[side] * offsets[side][:, None]).T @ sums[:, :LAYER_CLUSTERS]
        means = totals / (counts + CELL_RIDGE)
        if step < 2 * SWEEPS:
            chances[side], offsets[side] = _assign(
                sums,
                means,
                counts,
                cluster_shares(chances[side]),
                recipe,
                variance,
                amplified=step < 2 * AMPLIFIED_SWEEPS,
            )
    for side, axis in enumerate(recipe.axes):
        _resemble_the_rare(chances[side], offsets[side], ratings.counts(axis))
    return Layer(
        recipe, variance, tuple(map(_encoded, chances)), tuple(offsets), means, counts.copy()
    )


def _resemble_the_rare(chances: Floats, offsets: Floats, counts: Ints) -> None:
    """An id with no ratings is most like the ids with few."""
    weights = np.where(counts > 0, 1 / np.maximum(counts, 1), 0).astype(np.float32)
    weights /= weights.sum()
    chances[counts == 0], offsets[counts == 0] = weights @ chances, weights @ offsets
