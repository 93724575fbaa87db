"""The members of the ensemble: soft grids of cell means on two axes, with an offset for each id.

A layer is fitted by alternating projections under squared loss. An id is also drawn to the
clusters whose ratings fall where its own do, since the choice of what to rate tells of taste.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.kernels import (
    add_product,
    clear,
    cluster_shares,
    soften,
    to_chances,
    zeros,
)
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import helper, kernel
from clusterjury.runtime.lanes import WIDTH, aligned_zeros, fma, load, splat, store
from clusterjury.runtime.stored import stored

# The loops that fit one layer of the ensemble, and that predict from it.
#
# `settings` holds beta, the weight of company, the number of ratings at which that weight halves,
# and the ridges on offsets and on cell means.

LAYER_CLUSTERS = 2 * WIDTH
BLOCK = 64


@helper
def _row_total(table: Floats, row: int, first: int) -> float:
    return lanes.total(load(table, (row, first)) + load(table, (row, first + WIDTH)))


@helper
def _dot(left: Floats, row: int, right: Floats, other: int) -> float:
    low = load(left, (row, 0)) * load(right, (other, 0))
    return lanes.total(fma(load(left, (row, WIDTH)), load(right, (other, WIDTH)), low))


@kernel
def moments(
    own: Ints, other: Ints, values: Floats, offsets: Floats, memberships: Floats, sums: Floats
) -> None:
    """Add to `sums[own id]` the other id's clusters, then those times the value less its offset."""
    line = 0
    while line < len(own):
        row = own[line]
        low, high, low_sum, high_sum = splat(0), splat(0), splat(0), splat(0)
        while line < len(own) and own[line] == row:
            partner = other[line]
            value = splat(values[line] - offsets[partner])
            first, second = load(memberships, (partner, 0)), load(memberships, (partner, WIDTH))
            low, high = low + first, high + second
            low_sum, high_sum = fma(first, value, low_sum), fma(second, value, high_sum)
            line += 1
        lanes.add_to(sums, (row, 0), low)
        lanes.add_to(sums, (row, WIDTH), high)
        lanes.add_to(sums, (row, 2 * WIDTH), low_sum)
        lanes.add_to(sums, (row, 3 * WIDTH), high_sum)


@kernel
def score_layer(
    sums: Floats, means: Floats, counts: Floats, settings: Floats, scores: Floats, shifts: Floats
) -> None:
    """For each id and cluster, the log odds of joining it and the offset that the id would take.

    `means` and `counts` are [own cluster, other cluster].
    """
    beta, weight, halving, ridge = settings[0], settings[1], settings[2], settings[3]
    n = LAYER_CLUSTERS
    saving, linear = zeros(2 * n, n), zeros(n, 2 * n)
    for own in range(n):
        share = 1 / (_row_total(counts, own, 0) + n)
        for other in range(n):
            mean = means[own, other]
            saving[other, own], saving[n + other, own] = -beta * mean * mean, 2 * beta * mean
            linear[other, own], linear[other, n + own] = mean, (counts[own, other] + 1) * share
    for other in range(n):
        for lane in range(n, 2 * n, WIDTH):
            store(linear, (other, lane), lanes.log(load(linear, (other, lane))))
    expected = zeros(BLOCK, 2 * n)
    for start in range(0, len(sums), BLOCK):
        block, saved = sums[start : start + BLOCK], scores[start : start + BLOCK]
        clear(saved)
        clear(expected)
        add_product(block, saving, saved, False)
        add_product(block, linear, expected[: len(block)], False)
        for row in range(len(block)):
            count, value = _row_total(block, row, 0), splat(_row_total(block, row, n))
            pull, shrunk = splat(weight * halving / (count + halving)), splat(1 / (count + ridge))
            for lane in range(0, n, WIDTH):
                left = value - load(expected, (row, lane))
                kinship = pull * load(expected, (row, n + lane))
                lanes.add_to(saved, (row, lane), fma(left * shrunk, left * splat(beta), kinship))
                store(shifts, (start + row, lane), left * shrunk)


@kernel
def assign(
    sums: Floats,
    means: Floats,
    counts: Floats,
    shares: Floats,
    settings: Floats,
    amplified: bool,
    chances: Floats,
    offsets: Floats,
    shifts: Floats,
) -> None:
    """Write each id's chances and offset. `shifts` is scratch of the chances' shape."""
    score_layer(sums, means, counts, settings, chances, shifts)
    to_chances(chances, shares, LAYER_CLUSTERS, amplified)
    for row in range(len(sums)):
        offsets[row] = _dot(chances, row, shifts, row)


@helper
def _tabulate(
    sums: Floats, chances: Floats, offsets: Floats, ridge: float, means: Floats, counts: Floats
) -> None:
    n = LAYER_CLUSTERS
    totals, shifted = zeros(n, 2 * n), zeros(BLOCK, 2 * n)
    for start in range(0, len(sums), BLOCK):
        size = min(BLOCK, len(sums) - start)
        for row in range(size):
            for lane in range(0, n, WIDTH):
                seen, value = load(sums, (start + row, lane)), load(sums, (start + row, n + lane))
                store(shifted, (row, lane), seen)
                store(shifted, (row, n + lane), fma(seen, splat(-offsets[start + row]), value))
        add_product(chances[start:], shifted[:size], totals, True)
    for own in range(n):
        for lane in range(0, n, WIDTH):
            seen = load(totals, (own, lane))
            store(counts, (own, lane), seen)
            store(means, (own, lane), load(totals, (own, n + lane)) / (seen + splat(ridge)))


@helper
def _resemble_the_rare(chances: Floats, offsets: Floats, n_rated: Floats) -> None:
    """An id with no ratings is most like the ids with few."""
    low, high, offset, total = splat(0), splat(0), 0.0, 0.0
    for row in range(len(chances)):
        weight = 1 / n_rated[row] if n_rated[row] > 0.5 else 0.0
        low = fma(load(chances, (row, 0)), splat(weight), low)
        high = fma(load(chances, (row, WIDTH)), splat(weight), high)
        offset, total = offset + weight * offsets[row], total + weight
    for row in range(len(chances)):
        if n_rated[row] <= 0.5:
            store(chances, (row, 0), low * splat(1 / total))
            store(chances, (row, WIDTH), high * splat(1 / total))
            offsets[row] = offset / total


@kernel
def sweep_layer(
    codes: tuple[Ints, Ints],
    values: Floats,
    settings: Floats,
    sweeps: int,
    amplified_sweeps: int,
    chances: tuple[Floats, Floats],
    offsets: tuple[Floats, Floats],
) -> tuple[Floats, Floats]:
    """From log odds in `chances`. Returns the cells' means and counts."""
    n, most = LAYER_CLUSTERS, max(len(chances[0]), len(chances[1]))
    means, counts, all_sums, shifts = zeros(n, n), zeros(n, n), zeros(most, 2 * n), zeros(most, n)
    n_rated = np.zeros((2, most))
    for side in range(2):
        soften(chances[side])
    for step in range(2 * sweeps + 1):
        side = step % 2
        own, sums = chances[side], all_sums[: len(chances[side])]
        clear(sums)
        moments(codes[side], codes[1 - side], values, offsets[1 - side], chances[1 - side], sums)
        _tabulate(sums, own, offsets[side], settings[4], means, counts)
        for row in range(len(own) if step < 2 else 0):
            n_rated[side, row] = _row_total(sums, row, 0)
        if step < 2 * sweeps:
            shares, amplified = cluster_shares(own), step < 2 * amplified_sweeps
            assign(sums, means, counts, shares, settings, amplified, own, offsets[side], shifts)
    for side in range(2):
        _resemble_the_rare(chances[side], offsets[side], n_rated[side])
    return means, counts


@kernel
def decoded(parts: Ints) -> Floats:
    """Chances from their 255ths."""
    chances = zeros(len(parts), LAYER_CLUSTERS)
    for row in range(len(parts)):
        for cluster in range(LAYER_CLUSTERS):
            chances[row, cluster] = parts[row, cluster]
    for row in range(len(parts)):
        share = splat(1 / _row_total(chances, row, 0))
        for lane in range(0, LAYER_CLUSTERS, WIDTH):
            store(chances, (row, lane), load(chances, (row, lane)) * share)
    return chances


@kernel
def add_predictions(
    codes: tuple[Ints, Ints],
    parts: tuple[Ints, Ints],
    offsets: tuple[Floats, Floats],
    means: Floats,
    out: Floats,
) -> None:
    left, right = zeros(len(parts[0]), LAYER_CLUSTERS), decoded(parts[1])
    add_product(decoded(parts[0]), means, left, False)
    for line in range(len(out)):
        first, second = codes[0][line], codes[1][line]
        out[line] += _dot(left, first, right, second) + offsets[0][first] + offsets[1][second]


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
        add_predictions(pairs, parts, offsets, _single(self.means), out)

    def extended(self, axis: int, ratings: Ratings, values: Floats) -> Self:
        """With the ids that `ratings` has on one axis placed by `values`, after the layer's own."""
        if axis not in self.recipe.axes:
            return self
        side = self.recipe.axes.index(axis)
        memberships, offsets = list(self.memberships), list(self.offsets)
        partners = _single(offsets[1 - side]), decoded(memberships[1 - side].copy())
        sums = aligned_zeros(ratings.sizes[axis], 2 * LAYER_CLUSTERS)
        own, other = ratings.codes[axis], ratings.codes[self.recipe.axes[1 - side]]
        moments(own, other, values, *partners, sums)
        means, counts = (_single(table.T if side else table) for table in (self.means, self.counts))
        shares = memberships[side][0] / memberships[side][0].sum()
        chances, scratch = aligned_zeros(2, len(sums), LAYER_CLUSTERS)
        shifts, settings = np.zeros(len(sums), np.float32), self.recipe.settings(self.variance)
        assign(sums, means, counts, shares, settings, False, chances, shifts, scratch)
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
    cells = sweep_layer(codes, values, settings, sweeps, amplified, chances, offsets)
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
