"""Grow an ensemble: try each stage with two layers, and add more if it helps."""

import math
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.ensemble import Ensemble, Stage, named
from clusterjury.models.grid.layers import Layer, Recipe, fit_layer
from clusterjury.models.grid.options import Options
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import spread_map

USUAL_BETA, SHARP_BETA = 1.1, 3.0
MOST_STAGES = 8
LEAST_GAIN = 0.005
"""Of the validation error: what a stage or an unusual recipe must save, and a later stage twice."""
SCANT = 1000
"""Fewer validation ratings show no small gains: not of longer fits, nor of unusual recipes."""
SWEEPS, SCANT_SWEEPS = 10, 6
LAYER_NOISE = 0.45
"""Layers are averaged until their scatter adds this share of the error's own sampling noise."""


class Trial(NamedTuple):
    """What some layers promise on the validation ratings."""

    layers: tuple[Layer, ...]
    step: float
    error: float
    """If there were endless layers."""
    scatter: float
    """The variance of a prediction between layers."""


class _Growth:
    def __init__(self, empty: Ensemble, train: Ratings, validation: Ratings, options: Options):
        self.train, self.options = train, options
        self.pairs = named(validation.codes, validation.sizes)
        self.left, self.unseen = map(empty.standardized, (train.values, validation.values))
        self.is_scant = options.effort * len(validation) < SCANT
        self.stages: list[Stage] = []

    def attempt(self, recipe: Recipe, size: int = 2, layers: tuple[Layer, ...] = ()) -> Trial:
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
        return Trial(layers, step, max(error, 0.0), scatter)

    def better(self, best: Trial, **change: Any) -> Trial:
        other = self.attempt(replace(best.layers[0].recipe, **change))
        return other if other.error < best.error * (1 - LEAST_GAIN) else best

    def filled(self, trial: Trial) -> Trial:
        """With as many layers as its scatter calls for."""
        bearable = LAYER_NOISE * trial.error * math.sqrt(2 / len(self.train)) + 1e-12
        wanted = self.options.effort * trial.step**2 * trial.scatter / bearable
        most = self.options.repeats(32, 4, self.train) // (2 if self.stages else 1)
        size = max(2, min(2 * math.ceil(wanted / 2 + 0.5), most))
        return self.attempt(trial.layers[0].recipe, size, trial.layers)


def grow(empty: Ensemble, train: Ratings, validation: Ratings, options: Options) -> Ensemble:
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
