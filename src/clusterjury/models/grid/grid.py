"""One grid of clusters: the model that people read, and that the published bound covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Self

import numpy as np

from clusterjury.criteria.bounds import information, prediction_bound
from clusterjury.criteria.multinomial import dirichlet_costs
from clusterjury.data.ratings import Ratings
from clusterjury.models.grid import kernels as kernels
from clusterjury.models.grid.kernels import merge
from clusterjury.models.grid.options import Loss, Scale, in_own_units, losses, worst_loss
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.lanes import aligned_zeros, padded
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import checkpoint, row_blocks

# Seldin and Tishby's alternating projections, on any number of axes.
#
# They lower beta * (the summed loss) + (for each axis, its ids times their information on
# clusters).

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


# Choose how many clusters each axis has: start with many, and merge while the code shortens.

FIRST_SWEEPS = 30
SWEEPS_AFTER_MERGE = 2


def code_length(problem: Problem, solution: Solution) -> float:
    """Nats for the ratings, the clusters' shares and their members."""
    shares = sum(
        (m - 1) / 2 * math.log(n) for n, m in zip(problem.sizes, solution.shape, strict=True)
    )
    ratings = float(dirichlet_costs(solution.tallies, prior_counts(problem.scale)).sum())
    return ratings + solution.information + shares


def _merged(problem: Problem, solution: Solution, axis: int, fewest: int, most: int) -> Solution:
    """With an axis's most similar clusters joined, down to `most` and on while that pays."""
    memberships, table = list(solution.memberships), seen_from(axis, solution.tallies)
    chances = memberships[axis].copy()
    k = merge(table, chances, prior_counts(problem.scale), fewest, most)
    if k == len(table):
        return solution
    memberships[axis] = chances[:, :k]
    return project(problem, memberships, Tradeoff(), SWEEPS_AFTER_MERGE)


def shortest_grid(
    problem: Problem, allowed: Sequence[range], widest: int, rng: np.random.Generator
) -> Solution:
    """One search over grids whose cluster counts lie in `allowed`, from `widest` or more a side."""
    shape = [min(n, max(widest, ks[-1])) for n, ks in zip(problem.sizes, allowed, strict=True)]
    start = random_start(problem, shape, rng)
    best = project(problem, start.memberships, Tradeoff(), FIRST_SWEEPS)
    while True:
        earlier = best
        for axis, ks in enumerate(allowed):
            # Between rounds, clusters that still look alike get time to draw apart.
            fewest = max(ks[0], min(ks[-1], 2 * best.shape[axis] // 3))
            best = _merged(problem, best, axis, fewest, ks[-1])
        if best is not earlier:
            continue
        # A merge may pay only once the ids have moved. The unmerged grid gets equal sweeps.
        options = [project(problem, best.memberships, Tradeoff(), SWEEPS_AFTER_MERGE)]
        for axis, (k, ks) in enumerate(zip(best.shape, allowed, strict=True)):
            if k > ks[0]:
                options.append(_merged(problem, best, axis, ks[0], k - 1))
        best = min(options, key=lambda option: code_length(problem, option))
        if best is options[0]:
            break
    if any(ks[0] > 1 for ks in allowed):
        return best
    # Where cells hold few ratings each, no single merge leads away from a fit to noise.
    alone = [np.ones((n, 1), np.float32) for n in problem.sizes]
    single = project(problem, alone, Tradeoff(), 1)
    return min(best, single, key=lambda option: code_length(problem, option))


@stored("grid")
class Grid:
    scale: Scale
    loss: Loss
    beta: float | None
    """None for a grid that was fitted to its cells' histograms, and not to the loss."""
    memberships: tuple[Floats, ...]
    """For each axis, [id, cluster] chances."""
    shares: tuple[Floats, ...]
    """For each axis, the clusters' shares of the ids that were fitted."""
    tallies: Floats
    """[cluster of each axis..., level]: how many ratings fall there."""

    def __post_init__(self) -> None:
        shapes = [chances.shape[1:] for chances in self.memberships]
        if [(k,) for k in self.tallies.shape] != [*shapes, self.scale.levels.shape]:
            raise ValueError("the cells of a grid do not match its clusters")
        if [shares.shape for shares in self.shares] != shapes:
            raise ValueError("the shares of a grid do not match its clusters")

    @classmethod
    def of(cls, solution: Solution, scale: Scale, loss: Loss, beta: float | None) -> Self:
        memberships = tuple(map(np.ascontiguousarray, solution.memberships))
        shares = tuple(chances.mean(axis=0, dtype=float) for chances in memberships)
        return cls(scale, loss, beta, memberships, shares, solution.tallies)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tallies.shape[:-1]

    @property
    def tradeoff(self) -> Tradeoff:
        return Tradeoff() if self.beta is None else Tradeoff(self.loss, self.beta)

    @property
    def n_filled(self) -> int:
        """How many clusters, of all axes, are some id's likeliest."""
        return sum(len(set(chances.argmax(axis=1).tolist())) for chances in self.memberships)

    @property
    def cell_labels(self) -> Floats:
        """What the randomized predictor answers in each cell."""
        places = best_labels(self.tallies, self.scale, self.loss)
        return self.scale.labels(self.loss)[places]

    def proba(self, codes: Sequence[Ints]) -> Floats:
        """[pair, level]: the cells' histograms, weighed by the chances of the ids' clusters."""
        table = histograms(self.tallies, self.scale).reshape(self.shape[0], -1)
        chances = np.empty((len(codes[0]), len(self.scale.levels)))
        for block in row_blocks(len(chances), max(1, (1 << 17) // table.shape[1])):
            first, *rest = self._chances(codes, block)
            cells = cell_chances(rest)
            slices = (first @ table).reshape(len(first), cells.shape[1], -1)
            chances[block] = (cells[:, None, :] @ slices)[:, 0]
        return chances

    def randomized_loss(self, ratings: Ratings) -> float:
        """The mean loss of drawing a cluster for each id and answering with their cell's label."""
        labels, total = self.cell_labels.ravel(), 0.0
        if not self.scale.is_banded and np.isin(ratings.values, self.scale.levels).all():
            return self._mean_loss(Problem.of(ratings, self.scale).tallies(self.memberships))
        for block in row_blocks(len(ratings), max(1, (1 << 17) // len(labels))):
            cells = cell_chances(self._chances(ratings.codes, block))
            total += float(np.vdot(cells, losses(self.loss, ratings.values[block, None], labels)))
        return total / len(ratings)

    def published_bound(self, fitted: Ratings, width: float, delta: float) -> float:
        """On the randomized predictor, in the ratings' units, for a scale of the given width."""
        seen = (
            self.randomized_loss(fitted) if self.scale.is_banded else self._mean_loss(self.tallies)
        )
        worst = worst_loss(self.loss, width)
        bound = prediction_bound(
            seen / worst,
            len(fitted),
            fitted.sizes,
            self.shape,
            [information(chances) for chances in self.memberships],
            len(self.scale.labels(self.loss)),
            delta,
        )
        return in_own_units(self.loss, bound * worst)

    def place(self, axis: int, ratings: Ratings) -> tuple[Floats, Floats]:
        """For any ids on one axis, given their ratings of the grid's other ids: their memberships,
        and the chances of the clusters under the cells' histograms. Both are [id, cluster].
        """
        sums = Problem.of(ratings, self.scale).sums(axis, self.memberships)

        def under(tradeoff: Tradeoff) -> Floats:
            shares = self.shares[axis]
            return assign(sums, axis, self.tallies, self.scale, tradeoff, shares)

        return under(self.tradeoff), under(Tradeoff())

    def extended(self, axis: int, ratings: Ratings) -> Self:
        """With the ids that `ratings` has on one axis added after the grid's own."""
        memberships = list(self.memberships)
        memberships[axis] = np.vstack([memberships[axis], self.place(axis, ratings)[0]])
        return replace(self, memberships=tuple(memberships))

    def _chances(self, codes: Sequence[Ints], block: slice) -> list[Floats]:
        axes = zip(self.memberships, codes, strict=True)
        return [chances[column[block]].astype(float) for chances, column in axes]

    def _mean_loss(self, tallies: Floats) -> float:
        costs = losses(self.loss, self.scale.levels, self.cell_labels[..., None])
        return float(np.vdot(tallies, costs)) / math.fsum(tallies.ravel())
