"""A distribution over the scale for every pair, and the point prediction that suits the loss."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Literal, Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid import kernels
from clusterjury.models.grid.ensemble import Ensemble
from clusterjury.models.grid.grid import Grid
from clusterjury.models.grid.options import Loss, Scale, losses
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored

Point = Literal["median", "mean", "mode"]

POINTS: dict[Loss, Point] = {"absolute": "median", "squared": "mean", "zero_one": "mode"}
HABIT_PRIORS = (10.0, 30.0, 100.0, 1e4)
GRID_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)


def count_habits(ratings: Ratings, scale: Scale, axis: int) -> Ints:
    """[id, level]: how often each id gave or got each level."""
    n_levels = len(scale.levels)
    cells = ratings.codes[axis].astype(np.int64) * n_levels + scale.locate(ratings.values)
    counts = np.bincount(cells, minlength=ratings.sizes[axis] * n_levels)
    return counts.reshape(-1, n_levels).astype(np.uint32)


@stored("rating_spread")
class Spread:
    """Spreads chance around a mean. Some users shun half stars, and some films divide opinion."""

    habits: tuple[Ints, ...]
    prior: float = HABIT_PRIORS[1]
    """How many ratings in the overall shares each id's habits are blended with."""
    sharpness: float = 0.0

    def proba(self, codes: Sequence[Ints], means: Floats, scale: Scale) -> Floats:
        levels = (scale.levels - scale.mean) / scale.spread
        margin = 0.02 * np.diff(levels)[[0, -1]] if len(levels) > 1 else np.zeros(2)
        centres = (means - scale.mean) / scale.spread
        centres = np.clip(centres, levels[0] + margin[0], levels[-1] - margin[1])
        logs = np.log(scale.shares) - self.sharpness * (levels - centres[:, None]) ** 2
        for habits, column in zip(self.habits, codes, strict=True):
            logs += np.log1p(habits[column] / (self.prior * scale.shares))
        kernels.tilt(logs, levels, centres)
        return logs


@stored("rating_forecast")
class Forecast:
    """The grid's distribution, blended with one spread around the ensemble's mean."""

    grid: Grid
    point: Point
    ensemble: Ensemble | None = None
    spread: Spread | None = None
    grid_share: float = 1.0

    def __post_init__(self) -> None:
        n_levels = len(self.grid.scale.levels)
        if self.spread and [h.shape for h in self.spread.habits] != [
            (n, n_levels) for n in self.sizes
        ]:
            raise ValueError("the habits of a rating model do not match its grid")
        for stage in self.ensemble.stages if self.ensemble else ():
            for layer in stage.layers:
                if [*map(len, layer.offsets)] != [self.sizes[axis] for axis in layer.recipe.axes]:
                    raise ValueError("a layer of a rating model does not match its grid")

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.grid.memberships))

    def proba(self, codes: Sequence[Ints]) -> Floats:
        """[pair, level]."""
        chances = self.grid_share * self.grid.proba(codes)
        if self.spread and self.grid_share < 1:
            spread = self.spread.proba(codes, self._means(codes), self.grid.scale)
            chances += (1 - self.grid_share) * spread
        # Rounding hides the order of the sums, which varies with the batch.
        chances = chances.astype(np.float32).astype(float)
        return chances / chances.sum(axis=1, keepdims=True)

    def predict(self, codes: Sequence[Ints]) -> Floats:
        scale = self.grid.scale
        if self.point == "median":
            return scale.medians(self.proba(codes))
        if self.point == "mode":
            return scale.levels[self.proba(codes).argmax(axis=1)]
        means = (Forecast(self.grid, "mean").proba(codes) * scale.levels).sum(axis=1)
        if self.grid_share < 1:
            means = self.grid_share * means + (1 - self.grid_share) * self._means(codes)
        return np.clip(means, scale.edges[0], scale.edges[-1])

    def _means(self, codes: Sequence[Ints]) -> Floats:
        assert self.ensemble is not None
        return self.ensemble.predict(codes, self.sizes)

    def extended(self, axis: int, ratings: Ratings) -> Self:
        """With the ids that `ratings` has on one axis added, and nothing else changed."""
        grid = self.grid.extended(axis, ratings)
        if self.ensemble is None or self.spread is None:
            return replace(self, grid=grid)
        habits = list(self.spread.habits)
        habits[axis] = np.vstack([habits[axis], count_habits(ratings, grid.scale, axis)])
        return replace(
            self,
            grid=grid,
            ensemble=self.ensemble.extended(axis, ratings, self.sizes[axis]),
            spread=replace(self.spread, habits=tuple(habits)),
        )


def calibrate(
    grid: Grid, ensemble: Ensemble, habits: tuple[Ints, ...], validation: Ratings
) -> Forecast:
    """The spread, the blend and the point prediction that do best on the validation ratings."""
    scale, codes, truth = grid.scale, validation.codes, validation.values
    means = ensemble.predict(codes, validation.sizes)
    actual = np.arange(len(truth)), scale.locate(truth)

    def surprise(chances: Floats) -> float:
        return -float(np.log(chances[actual] + 1e-6).mean())

    @cache
    def chances(prior: float, sharpness: float) -> Floats:
        return Spread(habits, prior, sharpness).proba(codes, means, scale)

    # This sharpness would narrow a Gaussian scale to the variance that the ensemble leaves.
    unexplained = np.mean((truth - means) ** 2) / scale.spread**2
    gaussian = float(np.clip((1 / (unexplained + 1e-9) - 1) / 2, 0.05, 200))
    prior = min(HABIT_PRIORS, key=lambda n: surprise(chances(n, gaussian / 2)))
    sharpness = min(
        (gaussian * x for x in (0, 0.5, 1, 2)), key=lambda x: surprise(chances(prior, x))
    )
    spread = Spread(habits, prior, sharpness)

    of_grid, of_ensemble = grid.proba(codes), chances(prior, sharpness)
    grid_means = of_grid @ scale.levels

    def blended_error(share: float) -> float:
        if scale.is_banded or grid.loss == "squared":
            return float(np.mean((truth - share * grid_means - (1 - share) * means) ** 2))
        return surprise(share * of_grid + (1 - share) * of_ensemble)

    forecast = Forecast(
        grid, POINTS[grid.loss], ensemble, spread, min(GRID_SHARES, key=blended_error)
    )
    if scale.is_banded and grid.loss == "absolute":
        # Where the bands are wider than the noise, the mean is the better guess at the median.
        options = [forecast, replace(forecast, point="mean")]
        return min(options, key=lambda x: losses(grid.loss, truth, x.predict(codes)).mean())
    return forecast
