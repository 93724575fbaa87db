"""Stages of averaged layers, each fitted to what the stages before it left unexplained."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from clusterjury.data.ratings import Ratings
from clusterjury.models.grid.layers import Layer, refit_layer
from clusterjury.runtime.arrays import Floats, Ints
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
