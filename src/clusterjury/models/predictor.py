"""What a fitted model must do to stand behind a result."""

from typing import Any, Protocol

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
