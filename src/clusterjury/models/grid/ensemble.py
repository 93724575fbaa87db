"""Stages of averaged layers, each fitted to what the stages before it left unexplained."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.layers import Layer, Recipe, fit_layer, refit_layer
from clusterjury.models.grid.options import GridOptions
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import spread_map


def named(codes: Sequence[Ints], sizes: Sequence[int]) -> tuple[list[Ints], list[Ints]]:
    """For each axis, the ids that the pairs name and each pair's place among them."""
    ids, places = [], []
    for column, size in zip(codes, sizes, strict=True):
        is_named = np.zeros(size, bool)
        is_named[column] = True
        ids.append(np.flatnonzero(is_named))
        places.append((np.cumsum(is_named, dtype=np.int32) - 1).take(column))
    return ids, places


@stored("stage")
class Stage:
    layers: tuple[Layer, ...]
    step: float

    def predict(self, codes: Sequence[Ints], sizes: Sequence[int]) -> Floats:
        ids, places = named(codes, sizes)
        total = np.zeros(len(codes[0]), np.float32)
        for layer in self.layers:
            layer.add_predictions(ids, places, total)
        total *= self.step / len(self.layers)
        return total


@stored("grid_ensemble")
class Ensemble:
    """Predicts the mean rating."""

    centre: float
    spread: float
    stages: tuple[Stage, ...] = ()

    def standardized(self, values: Floats) -> Floats:
        return ((values - self.centre) / self.spread).astype(np.float32)

    def predict(self, codes: Sequence[Ints], sizes: Sequence[int]) -> Floats:
        total = np.zeros(len(codes[0]))
        for stage in self.stages:
            total += stage.predict(codes, sizes)
        return self.centre + self.spread * total

    def extended(self, axis: int, ratings: Ratings, n_known: int) -> Self:
        """With the ids that `ratings` has on one axis placed after the `n_known` there."""
        codes, sizes = list(ratings.codes), list(ratings.sizes)
        codes[axis], sizes[axis] = codes[axis] + n_known, sizes[axis] + n_known
        left, stages = self.standardized(ratings.values), []
        for stage in self.stages:
            layers = tuple(layer.extended(axis, ratings, left) for layer in stage.layers)
            stages.append(Stage(layers, stage.step))
            left = left - stages[-1].predict(codes, sizes)
        return replace(self, stages=tuple(stages))

    def refitted(self, ratings: Ratings) -> Self:
        """Carried over to a few more ratings of the same ids."""
        left, stages = self.standardized(ratings.values), list[Stage]()
        for stage in self.stages:
            if stages:
                left -= stages[-1].predict(ratings.codes, ratings.sizes)
            layers = spread_map(partial(refit_layer, ratings, left), stage.layers)
            stages.append(Stage(tuple(layers), stage.step))
        return replace(self, stages=tuple(stages))


# Grow an ensemble: try each stage with two layers, and add more if it helps.

USUAL_BETA, SHARP_BETA = 1.1, 3.0
MOST_STAGES = 8
LEAST_GAIN = 0.005
"""Of the validation error: what a stage or an unusual recipe must save, and a later stage twice."""
SCANT = 1000
"""Fewer validation ratings show no small gains: not of longer fits, nor of unusual recipes."""
SWEEPS, SCANT_SWEEPS = 10, 6
LAYER_NOISE = 0.45
"""Layers are averaged until their scatter adds this share of the error's own sampling noise."""


class LayerTrial(NamedTuple):
    """What some layers promise on the validation ratings."""

    layers: tuple[Layer, ...]
    step: float
    error: float
    """If there were endless layers."""
    scatter: float
    """The variance of a prediction between layers."""


class _Growth:
    def __init__(self, empty: Ensemble, train: Ratings, validation: Ratings, options: GridOptions):
        self.train, self.options = train, options
        self.pairs = named(validation.codes, validation.sizes)
        self.left, self.unseen = map(empty.standardized, (train.values, validation.values))
        self.is_scant = options.effort * len(validation) < SCANT
        self.stages: list[Stage] = []

    def attempt(self, recipe: Recipe, size: int = 2, layers: tuple[Layer, ...] = ()) -> LayerTrial:
        def fit(member: int) -> Layer:
            return fit_layer(train, left, recipe, sweeps, generator(*task, "layer", member))

        train, left, task = self.train, self.left, (self.options.seed, len(self.stages))
        sweeps = SCANT_SWEEPS if self.is_scant else SWEEPS
        layers += tuple(spread_map(fit, range(len(layers), size), "fitting the ensemble"))
        guesses = np.zeros((size, len(self.unseen)), np.float32)
        for layer, out in zip(layers, guesses, strict=True):
            layer.add_predictions(*self.pairs, out)
        guess, scatter = guesses.mean(axis=0), float(guesses.var(axis=0, ddof=1).mean())
        # The scatter of a few layers is noise that many will not have.
        signal = max(float(np.mean(guess**2)) - scatter / size, 1e-12)
        step = float(np.clip(np.mean(guess * self.unseen) / signal, 0, 1))
        step = 1.0 if step > 0.85 else step
        error = float(np.mean((self.unseen - step * guess) ** 2)) - step**2 * scatter / size
        return LayerTrial(layers, step, max(error, 0.0), scatter)

    def better(self, best: LayerTrial, **change: Any) -> LayerTrial:
        other = self.attempt(replace(best.layers[0].recipe, **change))
        return other if other.error < best.error * (1 - LEAST_GAIN) else best

    def filled(self, trial: LayerTrial) -> LayerTrial:
        """With as many layers as its scatter calls for."""
        bearable = LAYER_NOISE * trial.error * math.sqrt(2 / len(self.train)) + 1e-12
        wanted = self.options.effort * trial.step**2 * trial.scatter / bearable
        most = self.options.repeats(32, 4, self.train) // (2 if self.stages else 1)
        size = max(2, min(2 * math.ceil(wanted / 2 + 0.5), most))
        return self.attempt(trial.layers[0].recipe, size, trial.layers)


def grow(empty: Ensemble, train: Ratings, validation: Ratings, options: GridOptions) -> Ensemble:
    """Add stages while they help on the validation ratings."""
    growth = _Growth(empty, train, validation, options)
    pairs, stages = list(combinations(range(len(train.codes)), 2)), growth.stages
    usual = Recipe(pairs[0], USUAL_BETA, 1.0)
    while len(stages) < MOST_STAGES:
        before = float(np.mean(growth.unseen**2))
        best = min((growth.attempt(replace(usual, axes=x)) for x in pairs), key=lambda x: x.error)
        # Beta weighs the loss, and so should be high only where little is left to chance.
        is_noisy = best.error > 0.5
        if not stages and not is_noisy:
            best = growth.better(growth.better(best, beta=SHARP_BETA), company=0.0)
        # Past the first stage, a gain must also be three times its standard error.
        goal = before * (1 - (max(2 * LEAST_GAIN, 36 / len(validation)) if stages else LEAST_GAIN))
        if best.error >= goal or (best := growth.filled(best)).error >= goal:
            break
        stages.append(Stage(best.layers, best.step))
        if growth.is_scant and is_noisy and len(pairs) == 1:
            break
        growth.left -= stages[-1].predict(train.codes, train.sizes)
        growth.unseen -= stages[-1].predict(validation.codes, validation.sizes)
        usual = best.layers[0].recipe
    return replace(empty, stages=tuple(stages))
