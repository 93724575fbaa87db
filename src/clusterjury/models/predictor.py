"""What a fitted model must do to stand behind a result."""

from typing import Any, Protocol

from clusterjury.runtime.arrays import Floats


class Predictor(Protocol):
    """A stored model of one kind of dataset. Each row's answer depends on that row alone."""

    def proba(self, data: Any) -> Floats:
        """[row, component]: chances that sum to one."""

    def strangeness(self, data: Any) -> Floats:
        """A score that rises as a row resembles the training rows less."""
