"""A forecast of ratings, certified on ratings that it never saw."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from clusterjury.criteria.betting import betting_bound
from clusterjury.criteria.guarantee import Guarantee
from clusterjury.data.ids import ABSENT
from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.forecast import Forecast
from clusterjury.models.grid.grid import Grid
from clusterjury.models.grid.options import Options
from clusterjury.models.grid.scale import MEASURES, in_own_units, losses, worst_loss
from clusterjury.models.grid.training import train
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map, row_blocks

FEWEST_CELLS = 3
HOLDOUT_FACTOR = 14
"""Of n pairs, this times the root of n are held out, but at most a fifth."""
PAIRS_AT_ONCE = 1 << 16


@stored("rating_model")
class RatingModel:
    """Its methods take each axis's places among the ids, with ABSENT for an unknown id."""

    forecast: Forecast
    rows: tuple[Ints, ...]
    """For each axis, each id's row in the forecast. Row 0 stands for an id without ratings."""
    guarantee: Guarantee
    published: Grid
    """The grid that Seldin and Tishby's objective gives. Its rows are the forecast's."""
    published_bound: float
    """Their bound on its randomized predictor, in the same units."""

    def __post_init__(self) -> None:
        if tuple(map(len, self.published.memberships)) != self.forecast.sizes:
            raise ValueError("the grids of a rating model differ in their ids")
        for rows, size in zip(self.rows, self.forecast.sizes, strict=True):
            if rows.dtype != np.int32 or rows.min() < 0 or rows.max() >= size:
                raise ValueError("a rating model names rows that it lacks")

    def _rows(self, places: Sequence[Ints]) -> list[Ints]:
        axes = zip(self.rows, places, strict=True)
        return [np.where(place == ABSENT, 0, rows[place]) for rows, place in axes]

    def _blocks(self, places: Sequence[Ints]) -> list[list[Ints]]:
        rows = self._rows(places)
        return [[part[block] for part in rows] for block in row_blocks(len(rows[0]), PAIRS_AT_ONCE)]

    def predict(self, places: Sequence[Ints]) -> Floats:
        return np.concatenate(parallel_map(self.forecast.predict, self._blocks(places)))

    def proba(self, places: Sequence[Ints]) -> Floats:
        return np.concatenate(parallel_map(self.forecast.proba, self._blocks(places)))

    def randomized_loss(self, places: Sequence[Ints], values: Floats) -> float:
        grid = self.published
        ratings = Ratings(tuple(self._rows(places)), self.forecast.sizes, values)
        return in_own_units(grid.loss, grid.randomized_loss(ratings))

    def _seen_from(self, axis: int, ratings: Ratings) -> Ratings:
        """With the codes of all other axes as rows of the forecast."""
        codes, sizes = self._rows(ratings.codes), list(self.forecast.sizes)
        codes[axis], sizes[axis] = ratings.codes[axis], ratings.sizes[axis]
        return Ratings(tuple(codes), tuple(sizes), ratings.values)

    def assign(self, axis: int, ratings: Ratings, among: Ints | None = None) -> tuple[Ints, Floats]:
        """The cluster of any ids on one axis given their ratings, and its chance of being right."""
        memberships, chances = self.forecast.grid.place(axis, self._seen_from(axis, ratings))
        if among is not None:
            memberships, chances = memberships[:, among], chances[:, among]
        labels = memberships.argmax(axis=1)
        return labels, chances[np.arange(len(labels)), labels]

    def extended(self, axis: int, ratings: Ratings) -> Self:
        """With the ids that `ratings` has on one axis added after the model's own."""
        rows = list(self.rows)
        added = self.forecast.sizes[axis] + np.arange(ratings.sizes[axis], dtype=np.int32)
        rows[axis] = np.append(rows[axis], added)
        theirs = self._seen_from(axis, ratings)
        forecast, published = (
            self.forecast.extended(axis, theirs),
            self.published.extended(axis, theirs),
        )
        return replace(self, forecast=forecast, published=published, rows=tuple(rows))


def fit_ratings(ratings: Ratings, options: Options) -> tuple[RatingModel, Ratings, Ratings]:
    """With the ratings that were fitted, and those held out. `ratings` are in order."""
    n_cells = ratings.n_cells
    if n_cells < FEWEST_CELLS:
        raise InputError(f"There are {n_cells} rated pairs; give at least {FEWEST_CELLS}.")
    ends = float(ratings.values.min()), float(ratings.values.max())
    if ends[0] == ends[1]:
        raise InputError(
            f'Every rating is {ends[0]:g}. To cluster by which pairs occur, use kind="counts".'
        )
    rng = generator(options.seed, "holdout")
    fitted, held = ratings.split(min(n_cells // 5, round(HOLDOUT_FACTOR * math.sqrt(n_cells))), rng)
    # Ids that only the held-out ratings name must leave no trace in the fit.
    seen = [fitted.counts(axis) > 0 for axis in range(len(ratings.codes))]
    rows = tuple(np.cumsum(mask, dtype=np.int32) * mask for mask in seen)
    sizes = [int(mask.sum()) + 1 for mask in seen]
    recoded = fitted.recoded(rows, sizes)
    forecast, published = train(recoded, options)
    guarantee = _certify(forecast, held.recoded(rows, sizes), ends, options.delta, rng)
    bound = published.published_bound(recoded, ends[1] - ends[0], options.delta)
    return RatingModel(forecast, rows, guarantee, published, bound), fitted, held


def _certify(
    forecast: Forecast,
    held: Ratings,
    ends: tuple[float, float],
    delta: float,
    rng: np.random.Generator,
) -> Guarantee:
    loss, width = forecast.grid.loss, ends[1] - ends[0]

    def by_pair(guesses: Floats | float) -> Floats:
        return np.bincount(held.cells, losses(loss, held.values, guesses)) / np.bincount(held.cells)

    worst = worst_loss(loss, width)
    bound, observed, baseline = 1.0, None, None
    if len(held):
        errors = by_pair(forecast.predict(held.codes))
        bound = betting_bound(rng.permutation(errors) / worst, delta)
        observed = in_own_units(loss, errors.mean())
        baseline = in_own_units(loss, by_pair(forecast.grid.scale.best_constant(loss)[0]).mean())
    return Guarantee(
        f"{MEASURES[loss]} of predict() on new pairs",
        in_own_units(loss, bound * worst),
        delta,
        observed,
        baseline,
        trivial=in_own_units(loss, worst_loss(loss, width / 2)),
        n=float(held.n_cells),
        method="a betting bound on held-out pairs, which the predictor was never fitted to",
        assumptions=f"Ratings lie between {ends[0]:g} and {ends[1]:g}, and the rated pairs and new "
        "ones are independent draws from one distribution. Later or self-selected ratings may "
        "not be.",
    )
