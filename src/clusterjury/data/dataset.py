"""What every kind of data offers to the layers that do not care which kind it is."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

from clusterjury.runtime.arrays import Bools, Floats, Ints
from clusterjury.runtime.tasks import parallel_map, row_blocks

BLOCK = 16_384
"""The rows whose chances are held at once."""


class Dataset(Protocol):
    """Encoded rows: a `Table`, `Counts` or `Graph`."""

    @property
    def n_rows(self) -> int: ...

    @property
    def weights(self) -> Floats:
        """How many observations each row stands for. Their sum is the effective sample size."""

    @property
    def usable(self) -> Bools:
        """Which rows hold at least one value."""

    def take(self, rows: Ints | slice) -> Self: ...

    def reweighted(self, weights: Floats) -> Self: ...

    def distinct(self) -> tuple[Self, Ints]:
        """Equal rows merged into one that carries their weight, and each row's place among them."""


class Reader(Protocol):
    """A stored way to turn new input into the dataset that a model was fitted on."""

    def encode(self, data: Any) -> Any:
        """A `Dataset` with one row for each row of `data`."""


def by_blocks(task: Callable[[Any], Floats], data: Any) -> Floats:
    """`task(data)` for a task whose answer has one row for each row."""
    if data.n_rows <= BLOCK:
        return task(data)
    blocks = row_blocks(data.n_rows, BLOCK)
    return np.concatenate(parallel_map(lambda rows: task(data.take(rows)), blocks))
