"""Stages of averaged layers, each fitted to what the stages before it left unexplained."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.layers import Layer, Recipe, fit_layer
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import spread_map

USUAL_BETA = 1.15
OTHER_BETAS = (3.0, 0.5)
MOST_STAGES = 8
LEAST_GAIN = 0.003
"""Of the validation error: what a further stage, or an unusual recipe, must save."""

Plan = list[tuple[Recipe, float]]
"""Each stage's recipe and step."""


@stored("stage")
class Stage:
    layers: tuple[Layer, ...]
    step: float

    def predict(self, codes: Sequence[Ints], sizes: Sequence[int]) -> Floats:
        ids = [np.arange(size) for size in sizes]
        if len(codes[0]) < max(sizes):
            found = [np.unique(column, return_inverse=True) for column in codes]
            ids, codes = [part[0] for part in found], [part[1].astype(np.int32) for part in found]
        total = np.zeros(len(codes[0]), np.float32)
        for layer in self.layers:
            layer.add_predictions(ids, codes, total)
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


def _fit_stage(ratings: Ratings, left: Floats, recipe: Recipe, size: int, *task: int) -> Stage:
    layers = spread_map(
        lambda member: fit_layer(ratings, left, recipe, generator(*task, "layer", member)),
        range(size),
        "fitting the ensemble",
    )
    return Stage(tuple(layers), 1.0)


def follow_plan(empty: Ensemble, ratings: Ratings, plan: Plan, size: int, seed: int) -> Ensemble:
    """Fit the planned stages, the first with `size` layers and the later with half as many."""
    left = empty.standardized(ratings.values)
    stages: list[Stage] = []
    for recipe, step in plan:
        if stages:
            left -= stages[-1].predict(ratings.codes, ratings.sizes)
        n_layers = max(1, size // 2) if stages else size
        stage = _fit_stage(ratings, left, recipe, n_layers, seed, len(stages))
        stages.append(replace(stage, step=step))
    return replace(empty, stages=tuple(stages))


def make_plan(
    empty: Ensemble, train: Ratings, validation: Ratings, size: int, seed: int
) -> tuple[Plan, Ensemble]:
    """Add stages of `size` layers while they help on the validation ratings."""
    left, unseen = empty.standardized(train.values), empty.standardized(validation.values)
    stages: list[Stage] = []
    pairs = list(combinations(range(len(train.codes)), 2))

    def attempt(recipe: Recipe) -> tuple[float, Stage]:
        stage = _fit_stage(train, left, recipe, size, seed, len(stages))
        guess = stage.predict(validation.codes, validation.sizes).astype(float)
        step = float(np.clip(guess @ unseen / (guess @ guess + 1e-12), 0, 1))
        # The noise of a few layers calls for some shrinkage that many layers will not need.
        stage = replace(stage, step=1.0 if step > 0.85 else step)
        return float(np.mean((unseen - step * guess) ** 2)), stage

    def better(best: tuple[float, Stage], **change: float) -> tuple[float, Stage]:
        other = attempt(replace(best[1].layers[0].recipe, **change))  # type: ignore[arg-type]
        return other if other[0] < best[0] * (1 - LEAST_GAIN) else best

    while len(stages) < MOST_STAGES:
        usual = stages[-1].layers[0].recipe if stages else Recipe(pairs[0], USUAL_BETA, 1.0)
        best = min((attempt(replace(usual, axes=axes)) for axes in pairs), key=lambda x: x[0])
        if len(stages) < 2:
            best = better(best, company=1 - usual.company)
            for beta in {USUAL_BETA, *OTHER_BETAS} - {usual.beta}:
                best = better(best, beta=beta)
        error, stage = best
        if error >= np.mean(unseen.astype(float) ** 2) * (1 - LEAST_GAIN):
            break
        stages.append(stage)
        left -= stage.predict(train.codes, train.sizes)
        unseen -= stage.predict(validation.codes, validation.sizes)
    plan = [(stage.layers[0].recipe, stage.step) for stage in stages]
    return plan, replace(empty, stages=tuple(stages))
