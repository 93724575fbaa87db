"""Fit a forecast to ratings, choosing whatever was left open on a validation part of them."""

import math
from dataclasses import replace

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.ensemble import Ensemble, follow_plan, make_plan
from clusterjury.models.grid.forecast import POINTS, Forecast, Spread, calibrate, count_habits
from clusterjury.models.grid.grid import Grid
from clusterjury.models.grid.options import Options
from clusterjury.models.grid.projections import Problem, Solution, Tradeoff, project, random_start
from clusterjury.models.grid.scale import Scale
from clusterjury.models.grid.sizing import code_length, shortest_grid
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import spread_map

SWEEPS = 40
BETAS = (1.0, 0.5, 2.0, 4.0, 8.0)
"""Times the inverse of the best constant's mean loss."""
MOST_VALIDATION = 20_000


def train(ratings: Ratings, options: Options) -> Forecast:
    """`ratings` are in order. Ids without ratings are allowed, and predict as unknown ones do."""
    scale, loss, seed = Scale.of(ratings.values, options.loss), options.loss, options.seed
    if options.beta is not None and not options.ensemble:
        return Forecast(_fit_grid(ratings, ratings, scale, options), POINTS[loss])
    n_validation = min(math.ceil(ratings.n_cells / 10), MOST_VALIDATION)
    rest, validation = ratings.split(n_validation, generator(seed, "validation"))
    trial = _fit_grid(rest, validation, scale, options)
    refit = project(
        Problem.of(ratings, scale), trial.memberships, Tradeoff(loss, trial.beta), SWEEPS
    )
    grid = Grid.of(refit, scale, loss, trial.beta)
    if not options.ensemble:
        return Forecast(grid, POINTS[loss])

    empty = Ensemble(scale.mean, scale.spread)
    plan, small = make_plan(empty, rest, validation, options.repeats(4, 1, ratings), seed)
    forecast = calibrate(trial, small, Spread(_habits(rest, scale)), validation)
    del rest, small
    if forecast.spread is None or forecast.grid_share == 1:
        return Forecast(grid, forecast.point)
    return replace(
        forecast,
        grid=grid,
        ensemble=follow_plan(empty, ratings, plan, options.repeats(32, 4, ratings), seed),
        spread=replace(forecast.spread, habits=_habits(ratings, scale)),
    )


def _habits(ratings: Ratings, scale: Scale) -> tuple[np.ndarray, ...]:
    return tuple(count_habits(ratings, scale, axis) for axis in range(len(ratings.codes)))


def _fit_grid(ratings: Ratings, validation: Ratings, scale: Scale, options: Options) -> Grid:
    problem, loss = Problem.of(ratings, scale), options.loss
    allowed = [ks or range(1, options.widest + 1) for ks in options.allowed]
    starts = range(options.n_init or options.repeats(4, 1, ratings))

    if options.beta is not None and all(len(ks) == 1 for ks in allowed):
        tradeoff = Tradeoff(loss, options.beta)

        def descend(start: int) -> Solution:
            rng = generator(options.seed, "grid", start)
            first = random_start(problem, [ks[0] for ks in allowed], rng)
            return project(problem, first.memberships, tradeoff, SWEEPS)

        best = min(spread_map(descend, starts), key=lambda solution: solution.objective)
        return Grid.of(best, scale, loss, options.beta)

    def search(start: int) -> Solution:
        rng = generator(options.seed, "grid", start)
        return shortest_grid(problem, allowed, options.widest, rng)

    found = spread_map(search, starts, "sizing the grid")
    shortest = min(found, key=lambda solution: code_length(problem, solution))

    def at(beta: float) -> Grid:
        solution = project(problem, shortest.memberships, Tradeoff(loss, beta), SWEEPS)
        return Grid.of(solution, scale, loss, beta)

    def demerit(grid: Grid) -> tuple[int, float]:
        filled = sum(len(np.unique(chances.argmax(axis=1))) for chances in grid.memberships)
        return -filled, grid.randomized_loss(validation)

    typical = scale.best_constant(loss)[1] or 1.0
    betas = [beta / typical for beta in BETAS] if options.beta is None else [options.beta]
    return min(spread_map(at, betas, "choosing beta"), key=demerit)
