"""Seldin and Tishby's alternating projections, on any number of axes.

They lower beta * (the summed loss) + (for each axis, its ids times their information on clusters).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid import projection_kernels as kernels
from clusterjury.models.grid.scale import Loss, Scale
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import aligned_zeros, padded
from clusterjury.runtime.tasks import checkpoint

AMPLIFIED_SWEEPS = 6
RATINGS_BETWEEN_CHECKS = 50_000_000


@dataclass(frozen=True)
class Problem:
    """Ratings as levels of a scale."""

    codes: Ints
    """[axis, rating]"""
    sizes: tuple[int, ...]
    levels: Ints
    scale: Scale

    @classmethod
    def of(cls, ratings: Ratings, scale: Scale) -> Self:
        codes = np.array(ratings.codes, np.int32)
        return cls(codes, ratings.sizes, scale.locate(ratings.values), scale)

    def sums(self, axis: int, memberships: Sequence[Floats]) -> Floats:
        """[id, level x cell of the other axes]: how many of the id's ratings fall there."""
        chances, bounds, shape = stacked(memberships)
        width = len(self.scale.levels) * padded(shape.prod() // shape[axis])
        sums = aligned_zeros(self.sizes[axis], width)
        kernels.tally(self.codes, self.levels, chances, bounds, shape, axis, sums)
        return sums

    def tallies(self, memberships: Sequence[Floats]) -> Floats:
        """[cluster of each axis..., level]: how many ratings fall there."""
        return project(self, memberships, Tradeoff(), 0).tallies


@dataclass(frozen=True)
class Solution:
    memberships: tuple[Floats, ...]
    """For each axis, [id, cluster] chances."""
    tallies: Floats
    information: float
    """Summed over all ids."""
    objective: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tallies.shape[:-1]


@dataclass(frozen=True)
class Tradeoff:
    """A loss and its weight. With no loss named it is the log loss of each cell's histogram."""

    loss: Loss | None = None
    beta: float = 1.0

    def losses(self, scale: Scale) -> Floats:
        """[label, level]: beta times the loss."""
        if self.loss is None:
            return np.zeros((0, len(scale.levels)), np.float32)
        table = np.minimum(self.beta * scale.loss_table(self.loss), 1e18)
        return np.ascontiguousarray(table.T, np.float32)


def prior_counts(scale: Scale) -> Floats:
    """What each cell holds before any data: half a rating a level, in the overall shares."""
    return scale.shares * len(scale.levels) / 2


def histograms(tallies: Floats, scale: Scale) -> Floats:
    smoothed = tallies + prior_counts(scale)
    return smoothed / smoothed.sum(axis=-1, keepdims=True)


def best_labels(tallies: Floats, scale: Scale, loss: Loss) -> Ints:
    """Each cell's place in `scale.labels`. A trace of the overall shares settles empty cells."""
    return ((tallies + 1e-6 * scale.shares) @ scale.loss_table(loss)).argmin(axis=-1)


def cell_chances(parts: Sequence[Floats]) -> Floats:
    """[line, cell] from each axis's [line, cluster]."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), parts)


def stacked(memberships: Sequence[Floats]) -> tuple[Floats, Ints, Ints]:
    """All axes' chances in one table, where each axis starts, and each one's clusters."""
    bounds, shape = [0], [part.shape[1] for part in memberships]
    chances = aligned_zeros(sum(map(len, memberships)), padded(max(shape)))
    for part in memberships:
        bounds.append(bounds[-1] + len(part))
        chances[bounds[-2] : bounds[-1], : part.shape[1]] = part
    return chances, np.array(bounds), np.array(shape)


def seen_from(axis: int, tallies: Floats) -> Floats:
    """[own cluster, level x cell of the other axes], as the kernels take it."""
    k, n_levels = tallies.shape[axis], tallies.shape[-1]
    others = [other for other in range(tallies.ndim - 1) if other != axis]
    cells = tallies.transpose(axis, -1, *others).reshape(k, n_levels, -1)
    table = np.zeros((k, n_levels, padded(cells.shape[2])), np.float32)
    table[:, :, : cells.shape[2]] = cells
    return table.reshape(k, -1)


def assign(
    sums: Floats, axis: int, tallies: Floats, scale: Scale, tradeoff: Tradeoff, shares: Floats
) -> Floats:
    """The best [id, cluster] chances for ids with the given `Problem.sums`."""
    table, chances = seen_from(axis, tallies), aligned_zeros(len(sums), padded(len(shares)))
    costs = np.empty_like(table)
    kernels.price(table, prior_counts(scale), tradeoff.losses(scale), costs)
    kernels.reassign(sums, costs, np.array(shares, float), False, chances)
    return chances[:, : len(shares)]


def project(
    problem: Problem,
    memberships: Sequence[Floats],
    tradeoff: Tradeoff,
    sweeps: int,
    *,
    amplified: bool = False,
) -> Solution:
    """Relabel the cells and reassign each axis in turn, at most `sweeps` times."""
    chances, bounds, shape = stacked(memberships)
    prior, losses = prior_counts(problem.scale), tradeoff.losses(problem.scale)
    while True:
        checkpoint()
        some = min(sweeps, max(5, RATINGS_BETWEEN_CHECKS // (len(problem.levels) + 1)))
        table, information, objective, is_settled = kernels.project(
            problem.codes, problem.levels, chances, bounds, shape, prior, losses, some, amplified
        )
        if is_settled or (sweeps := sweeps - some) == 0:
            break
    ks = shape.tolist()
    cells = table.reshape(ks[0], len(prior), -1)[:, :, : math.prod(ks[1:])]
    tallies = np.array(cells.transpose(0, 2, 1), float, order="C").reshape(*ks, -1)
    parts = (chances[a:b, :k] for (a, b), k in zip(pairwise(bounds.tolist()), ks, strict=True))
    return Solution(tuple(parts), tallies, information, objective)


def random_start(problem: Problem, shape: Sequence[int], rng: np.random.Generator) -> Solution:
    """Random clusters, drawn towards the data under the log loss.

    Under the other losses all cells of a random grid would take one label, and stay so.
    """
    memberships = []
    for n_ids, n_clusters in zip(problem.sizes, shape, strict=True):
        chances = np.zeros((n_ids, n_clusters), np.float32)
        chances[np.arange(n_ids), rng.permutation(n_ids) % n_clusters] = 1
        memberships.append(chances)
    return project(problem, memberships, Tradeoff(), AMPLIFIED_SWEEPS, amplified=True)
