"""What a fitted model must do to stand behind a result."""

from typing import Any, Protocol, Self

import numpy as np

from clusterjury.data.dataset import Dataset
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.stored import stored


class Predictor(Protocol):
    """A stored model of one kind of dataset. Each row's answer depends on that row alone."""

    def proba(self, data: Any) -> Floats:
        """[row, component]: chances that sum to one."""

    def strangeness(self, data: Any) -> Floats:
        """A score that rises as a row resembles the training rows less."""


@stored("one_population")
class OnePopulation:
    """For data too small or too uniform to model."""

    def proba(self, data: Dataset) -> Floats:
        return np.ones((data.n_rows, 1))

    def strangeness(self, data: Dataset) -> Floats:
        return np.zeros(data.n_rows)


# A model's chances, made as sure as they deserve to be. No row changes its likeliest component.

SHARPNESS = (0.01, 30.0)
"""The least and the most."""


def _tempered(chances: Floats, sharpness: float, ceilings: Floats) -> Floats:
    winners = chances.argmax(axis=1)
    odds = chances / np.take_along_axis(chances, winners[:, None], axis=1)
    odds = np.power(odds.clip(1e-30), sharpness, dtype=np.float32).astype(float)
    # Rounding must not tie a rival with the winner.
    odds.clip(max=1 - 1e-7, out=odds)
    np.put_along_axis(odds, winners[:, None], 1, axis=1)
    even = ((1 - ceilings) / max(len(ceilings) - 1, 1))[winners, None]
    return odds * ((1 - len(ceilings) * even) / odds.sum(axis=1, keepdims=True)) + even


@stored("calibrated")
class Calibrated:
    model: Predictor
    sharpness: float
    """The power to which the model's odds are raised."""
    ceilings: Floats
    """By component, the most confidence that one of its rows can have."""

    def __post_init__(self) -> None:
        is_sound = np.all((self.ceilings * len(self.ceilings) > 1) & (self.ceilings <= 1))
        if not (is_sound and self.sharpness > 0):
            raise ValueError("the calibration would change the labels")

    @classmethod
    def to(cls, model: Predictor, chances: Floats, ceilings: Floats, accuracy: float) -> Self:
        """So that rows with these chances have `accuracy` as their mean confidence."""
        ceilings, (low, high) = ceilings.clip(1.2 / len(ceilings), 1), np.log(SHARPNESS)
        for _ in range(9):
            middle = (low + high) / 2
            is_too_sure = _tempered(chances, np.exp(middle), ceilings).max(axis=1).mean() > accuracy
            low, high = (low, middle) if is_too_sure else (middle, high)
        return cls(model, float(np.exp((low + high) / 2)), ceilings)

    def proba(self, data: Any) -> Floats:
        return _tempered(self.model.proba(data), self.sharpness, self.ceilings)

    def strangeness(self, data: Any) -> Floats:
        return self.model.strangeness(data)
