"""One grid of clusters: the model that people read, and that the published bound covers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from clusterjury.criteria.grid_bounds import information, prediction_bound
from clusterjury.data.ratings import Ratings
from clusterjury.models.grid import projections
from clusterjury.models.grid.projections import Problem, Tradeoff
from clusterjury.models.grid.scale import Loss, Scale, in_own_units, losses, worst_loss
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import row_blocks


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
    def of(
        cls, solution: projections.Solution, scale: Scale, loss: Loss, beta: float | None
    ) -> Self:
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
        places = projections.best_labels(self.tallies, self.scale, self.loss)
        return self.scale.labels(self.loss)[places]

    def proba(self, codes: Sequence[Ints]) -> Floats:
        """[pair, level]: the cells' histograms, weighed by the chances of the ids' clusters."""
        table = projections.histograms(self.tallies, self.scale).reshape(self.shape[0], -1)
        chances = np.empty((len(codes[0]), len(self.scale.levels)))
        for block in row_blocks(len(chances), max(1, (1 << 17) // table.shape[1])):
            first, *rest = self._chances(codes, block)
            cells = projections.cell_chances(rest)
            slices = (first @ table).reshape(len(first), cells.shape[1], -1)
            chances[block] = (cells[:, None, :] @ slices)[:, 0]
        return chances

    def randomized_loss(self, ratings: Ratings) -> float:
        """The mean loss of drawing a cluster for each id and answering with their cell's label."""
        labels, total = self.cell_labels.ravel(), 0.0
        if not self.scale.is_banded and np.isin(ratings.values, self.scale.levels).all():
            return self._mean_loss(Problem.of(ratings, self.scale).tallies(self.memberships))
        for block in row_blocks(len(ratings), max(1, (1 << 17) // len(labels))):
            cells = projections.cell_chances(self._chances(ratings.codes, block))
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
            return projections.assign(sums, axis, self.tallies, self.scale, tradeoff, shares)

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
