"""A forecast of ratings, certified on ratings that it never saw."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from clusterjury.criteria.bounds import Guarantee, betting_bound
from clusterjury.data.ids import ABSENT
from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.ensemble import Ensemble, grow
from clusterjury.models.grid.forecast import POINTS, Forecast, calibrate, count_habits
from clusterjury.models.grid.grid import (
    Grid,
    Problem,
    Solution,
    Tradeoff,
    code_length,
    project,
    random_start,
    shortest_grid,
)
from clusterjury.models.grid.kernels import tilt
from clusterjury.models.grid.options import (
    MEASURES,
    GridOptions,
    Loss,
    Scale,
    in_own_units,
    losses,
    worst_loss,
)
from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import parallel_map, row_blocks, spread_map

# Fit a forecast to ratings, choosing whatever was left open on a validation part of them.

SWEEPS = 40
BETAS = (1.0, 0.5, 2.0, 4.0, 8.0)
"""Times the inverse of the best constant's mean loss."""
MOST_VALIDATION = 20_000


def train(ratings: Ratings, options: GridOptions) -> tuple[Forecast, Grid]:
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
    ratings: Ratings, validation: Ratings, scale: Scale, options: GridOptions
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


def fit_ratings(ratings: Ratings, options: GridOptions) -> tuple[RatingModel, Ratings, Ratings]:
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


# A PAC-Bayes bound on guessing each rating by the mean of its cell.
#
# The fitted ratings give the clusters, and a prior on each cell's guess. The posterior is the
# nearest distribution whose mean is that of all the cell's ratings. The loss is convex, so the mean
# errs no more than a draw from the posterior does, and the held-out ratings bound the error of such
# draws.

GUESSES = np.linspace(0, 1, 128)
"""What a cell may draw, with the scale running from 0 to 1."""
PRIOR_WIDTH = 2.0
"""In standard errors of a cell's mean. A wider prior costs fewer nats, and its draws err more."""


def _with_means(logs: Floats, means: Floats) -> Floats:
    tilt(logs, GUESSES, means)
    return np.maximum(logs, 1e-30)


def certify_means(
    means: Floats,
    fitted: tuple[Ints, Floats],
    held: Ratings,
    cells: Ints,
    covered: Bools,
    ends: tuple[float, float],
    loss: Loss,
    beside: Guarantee,
) -> Guarantee:
    """`fitted` has cells and values, and `cells` are those of `held`. Of these only the `covered`
    are examples: the fitted ratings decided their cells. `beside` gives the other figures.

    With a stake s and a centre c fixed beforehand, E[1 - s (loss - c)] <= exp(-s (true loss - c))
    for any one predictor. Donsker and Varadhan's change of measure carries that to a posterior.
    """
    shares = covered / np.bincount(held.cells)[held.cells]  # A pair's ratings count as one.
    (low, high), n = ends, round(shares.sum())
    worst, bound, observed = worst_loss(loss, high - low), 1.0, None
    if n:
        own, values = fitted[0], (fitted[1] - low) / (high - low)
        counts = np.bincount(own, minlength=means.size)
        totals = np.bincount(own, values, means.size)
        centres = np.where(counts > 0, totals / np.maximum(counts, 1), 0.5)
        errors = losses(loss, values, centres[own])
        goal = math.log(1 / beside.delta)
        stake = min(math.sqrt(2 * goal / n / (errors.var() + 1e-12)), 0.95)

        # In a cell without held-out ratings the posterior is the prior.
        used, places = np.unique(cells, return_inverse=True)
        spreads = PRIOR_WIDTH * np.std(values - centres[own]) / np.sqrt(counts[used] + 1)
        gaps = (GUESSES - centres[used, None]) / np.maximum(spreads, GUESSES[1])[:, None]
        prior = _with_means(-(gaps**2) / 2, centres[used])
        shown = (means.ravel()[used] - low) / (high - low)
        posterior = _with_means(np.log(prior), shown)

        distinct, which = np.unique((held.values - low) / (high - low), return_inverse=True)
        lost = -np.log1p(-stake * (losses(loss, distinct[:, None], GUESSES) - errors.mean()))
        nats = np.vdot(sparse.csr_array((shares, (places, which))) @ lost, posterior)
        nats += rel_entr(posterior, prior).sum() + goal
        rounding = 2 * np.abs(posterior @ GUESSES - shown).max()
        bound = min(errors.mean() + nats / (n * stake) + rounding, 1.0)
        observed = in_own_units(loss, shares @ losses(loss, held.values, means.ravel()[cells]) / n)
    return replace(
        beside,
        measure=f"{MEASURES[loss]} of guessing a new rating by the mean of its cell",
        bound=in_own_units(loss, bound * worst),
        observed=observed,
        n=float(n),
        method="a PAC-Bayes bound on held-out pairs, with a prior learned from the others",
    )
