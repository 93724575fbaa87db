"""Fit a forecast to ratings, choosing whatever was left open on a validation part of them."""

import math
from dataclasses import replace

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.boosting import grow
from clusterjury.models.grid.ensemble import Ensemble
from clusterjury.models.grid.forecast import POINTS, Forecast, calibrate, count_habits
from clusterjury.models.grid.grid import Grid
from clusterjury.models.grid.options import Options
from clusterjury.models.grid.projections import Problem, Solution, Tradeoff, project, random_start
from clusterjury.models.grid.scale import Scale
from clusterjury.models.grid.sizing import code_length, shortest_grid
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import spread_map

SWEEPS = 40
BETAS = (1.0, 0.5, 2.0, 4.0, 8.0)
"""Times the inverse of the best constant's mean loss."""
MOST_VALIDATION = 20_000


def train(ratings: Ratings, options: Options) -> tuple[Forecast, Grid]:
    """The forecast, and the grid that Seldin and Tishby's objective gives.

    `ratings` are in order. Ids without ratings are allowed, and predict as unknown ones do.
    """
    scale, loss, seed = Scale.of(ratings.values, options.loss), options.loss, options.seed
    if options.beta is not None and not options.ensemble:
        grid = _fit_grids(ratings, ratings, scale, options)[1]
        return Forecast(grid, POINTS[loss]), grid
    n_validation = min(math.ceil(ratings.n_cells / 10), MOST_VALIDATION)
    rest, validation = ratings.split(n_validation, generator(seed, "validation"))
    trials, problem = _fit_grids(rest, validation, scale, options), Problem.of(ratings, scale)
    refits = {
        trial: Grid.of(
            project(problem, trial.memberships, trial.tradeoff, SWEEPS), scale, loss, trial.beta
        )
        for trial in dict.fromkeys(trials)
    }
    trial, grid, published = trials[0], refits[trials[0]], refits[trials[1]]
    if not options.ensemble:
        return Forecast(grid, POINTS[loss]), published

    ensemble = grow(Ensemble(scale.mean, scale.spread), rest, validation, options)
    forecast = calibrate(trial, ensemble, _habits(rest, scale), validation)
    del rest
    if forecast.spread is None or forecast.grid_share == 1:
        return Forecast(grid, forecast.point), published
    forecast = replace(
        forecast,
        grid=grid,
        ensemble=ensemble.refitted(ratings),
        spread=replace(forecast.spread, habits=_habits(ratings, scale)),
    )
    return forecast, published


def _habits(ratings: Ratings, scale: Scale) -> tuple[Ints, ...]:
    return tuple(count_habits(ratings, scale, axis) for axis in range(len(ratings.codes)))


def _fit_grids(
    ratings: Ratings, validation: Ratings, scale: Scale, options: Options
) -> tuple[Grid, Grid]:
    """The grid to show, and the one that is fitted to the loss.

    The loss cannot tell cells apart that have the same best label. So, unless the user asked for
    the paper's method, the grid to show is the one that is fitted to whole histograms.
    """
    problem, loss = Problem.of(ratings, scale), options.loss
    allowed = [ks or range(1, options.widest + 1) for ks in options.allowed]
    starts = range(options.n_init or options.repeats(2, 1, ratings))

    if options.beta is not None and all(len(ks) == 1 for ks in allowed):
        tradeoff = Tradeoff(loss, options.beta)

        def descend(start: int) -> Solution:
            rng = generator(options.seed, "grid", start)
            first = random_start(problem, [ks[0] for ks in allowed], rng)
            return project(problem, first.memberships, tradeoff, SWEEPS)

        best = min(spread_map(descend, starts), key=lambda solution: solution.objective)
        grid = Grid.of(best, scale, loss, options.beta)
        return grid, grid

    def search(start: int) -> Solution:
        rng = generator(options.seed, "grid", start)
        return shortest_grid(problem, allowed, options.widest, rng)

    found = spread_map(search, starts, "sizing the grid")
    shortest = min(found, key=lambda solution: code_length(problem, solution))

    def at(beta: float) -> Grid:
        solution = project(problem, shortest.memberships, Tradeoff(loss, beta), SWEEPS)
        return Grid.of(solution, scale, loss, beta)

    typical = scale.best_constant(loss)[1] or 1.0
    betas = [beta / typical for beta in BETAS] if options.beta is None else [options.beta]
    grids = spread_map(at, betas, "choosing beta")
    by_loss = min(grids, key=lambda grid: (-grid.n_filled, grid.randomized_loss(validation)))
    by_histograms = Grid.of(shortest, scale, loss, None)
    is_asked = options.beta is not None or not options.ensemble
    fills_more = any(options.allowed) and by_loss.n_filled > by_histograms.n_filled
    return by_loss if is_asked or fills_more else by_histograms, by_loss
