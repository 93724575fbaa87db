"""Seldin and Tishby's alternating projections, on any number of axes.

They lower beta * (the summed loss) + (for each axis, its ids times their information on clusters).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid import kernels
from clusterjury.models.grid.scale import Loss, Scale
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import aligned_zeros, padded
from clusterjury.runtime.tasks import checkpoint, row_blocks

BLOCK_FLOATS = 1 << 22
TOLERANCE = 3e-4
"""Sweeps stop once one lowers the objective by less than this share."""
AMPLIFIED_SWEEPS = 2
AMPLIFIED_SPREAD = 2.0


@dataclass(frozen=True)
class Problem:
    """Ratings as levels of a scale."""

    codes: tuple[Ints, ...]
    sizes: tuple[int, ...]
    levels: Ints
    scale: Scale

    @classmethod
    def of(cls, ratings: Ratings, scale: Scale) -> Self:
        return cls(ratings.codes, ratings.sizes, scale.locate(ratings.values), scale)

    def sums(self, axis: int, memberships: Sequence[Floats]) -> Floats:
        """[id, level, cell of the other axes, padded]: how many of the id's ratings fall there."""
        others = [other for other in range(len(self.codes)) if other != axis]
        width = padded(math.prod(memberships[other].shape[1] for other in others))
        sums = aligned_zeros(self.sizes[axis], len(self.scale.levels), width)
        own = self.codes[axis]
        if len(others) == 1:
            chances = _widened(memberships[others[0]], width)
            kernels.tally(own, self.codes[others[0]], self.levels, chances, sums)
            return sums
        for block in row_blocks(len(own), max(1, BLOCK_FLOATS // width)):
            cells = cell_chances([memberships[other][self.codes[other][block]] for other in others])
            lines = np.arange(len(cells), dtype=np.int32)
            kernels.tally(own[block], lines, self.levels[block], _widened(cells, width), sums)
        return sums

    def tallies(self, memberships: Sequence[Floats]) -> Floats:
        """[cluster of each axis..., level]: how many ratings fall there."""
        return _tallies(self.sums(0, memberships), 0, memberships)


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

    def costs(self, tallies: Floats, scale: Scale) -> Floats:
        """[cell..., level]: beta times the loss of the cell's best label."""
        if self.loss is None:
            return -self.beta * np.log(histograms(tallies, scale))
        return self.beta * scale.loss_table(self.loss).T[best_labels(tallies, scale, self.loss)]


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


def _widened(chances: Floats, width: int) -> Floats:
    wide = aligned_zeros(len(chances), width)
    wide[:, : chances.shape[1]] = chances
    return wide


def _tallies(sums: Floats, axis: int, memberships: Sequence[Floats]) -> Floats:
    shape = [chances.shape[1] for chances in memberships]
    own = shape.pop(axis)
    flat = memberships[axis].T @ sums.reshape(len(sums), -1)
    cells = flat.reshape(own, *sums.shape[1:])[:, :, : math.prod(shape)].reshape(own, -1, *shape)
    return np.moveaxis(cells, (0, 1), (axis, -1)).astype(float)


def amplify(scores: Floats) -> None:
    """Stretch the faint preferences of a random start, which would otherwise fade to nothing."""
    scores -= scores.mean(axis=1, keepdims=True)
    scores *= AMPLIFIED_SPREAD / (scores.std() + 1e-20)


def assign(
    sums: Floats, axis: int, costs: Floats, shares: Floats, *, amplified: bool = False
) -> tuple[Floats, float]:
    """The best [id, cluster] chances given the costs of cells, and the sum of their entropies."""
    n_clusters, n_levels = costs.shape[axis], costs.shape[-1]
    # Only the differences between clusters matter, and float32 keeps those better.
    costs = costs - costs.mean(axis=axis, keepdims=True)
    by_level = np.moveaxis(costs, (axis, -1), (-1, 0)).reshape(n_levels, -1, n_clusters)
    weights = np.zeros((*sums.shape[1:], padded(n_clusters)), np.float32)
    weights[:, : by_level.shape[1], :n_clusters] = np.clip(-by_level, -1e18, 1e18)
    scores = sums.reshape(len(sums), -1) @ weights.reshape(-1, weights.shape[-1])
    if amplified:
        amplify(scores[:, :n_clusters])
    priors = np.full(scores.shape[1], -1e30, np.float32)
    priors[:n_clusters] = np.log(shares + 1e-12)
    scores += priors
    entropy = kernels.soften(scores)
    return scores[:, :n_clusters], entropy


def cluster_shares(memberships: Floats) -> Floats:
    totals = (np.ones(len(memberships), np.float32) @ memberships).astype(float)
    return totals / totals.sum()


def project(
    problem: Problem,
    memberships: Sequence[Floats],
    tradeoff: Tradeoff,
    sweeps: int,
    *,
    amplified: bool = False,
) -> Solution:
    """Relabel the cells and reassign each axis in turn, at most `sweeps` times."""
    memberships, objective = list(memberships), math.inf
    for _ in range(sweeps):
        information = 0.0
        for axis, n_ids in enumerate(problem.sizes):
            checkpoint()
            sums = problem.sums(axis, memberships)
            costs = tradeoff.costs(_tallies(sums, axis, memberships), problem.scale)
            shares = cluster_shares(memberships[axis])
            memberships[axis], entropy = assign(sums, axis, costs, shares, amplified=amplified)
            shares = cluster_shares(memberships[axis])
            information += -n_ids * float(shares @ np.log(shares + 1e-300)) - entropy
        tallies = _tallies(sums, axis, memberships)
        earlier = objective
        objective = float((tallies * tradeoff.costs(tallies, problem.scale)).sum()) + information
        if not amplified and earlier - objective <= TOLERANCE * objective:
            break
    return Solution(tuple(memberships), tallies, information, objective)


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
