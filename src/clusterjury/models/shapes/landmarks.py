"""Coordinates for items known only by their distances: de Silva and Tenenbaum's landmark MDS."""

from typing import Self

import numpy as np

from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.stored import stored

MOST_LANDMARKS = 800
MOST_AXES = 50


@stored("shapes.landmarks")
class Landmarks:
    n_items: int
    items: Ints
    unit: float
    mean_squares: Floats
    """[landmark]: its mean squared distance to the landmarks, in `unit`s."""
    basis: Floats
    """[landmark, axis]"""

    def __post_init__(self) -> None:
        if not self.items.shape == self.mean_squares.shape == self.basis.shape[:-1]:
            raise ValueError("the arrays of the landmarks disagree")
        if self.items.dtype.kind != "i" or not np.all(
            (self.items >= 0) & (self.items < self.n_items)
        ):
            raise ValueError("a landmark is not among the items")

    @classmethod
    def of(cls, distances: Floats) -> Self:
        n, unit = len(distances), float(distances.max()) or 1.0
        items = np.sort(np.random.default_rng(0).permutation(n)[:MOST_LANDMARKS])
        squares = (distances[np.ix_(items, items)] / unit) ** 2
        means = squares.mean(axis=0)
        values, vectors = np.linalg.eigh((means + means[:, None] - squares - means.mean()) / 2)
        # Distances that no points could have show as negative values. Smaller axes are as false.
        count = np.clip(np.sum(values > max(-values[0], 1e-9 * values[-1])), 1, MOST_AXES)
        lengths = np.sqrt(np.maximum(values[::-1][:count], 1e-300))
        return cls(n, items, unit, means, vectors[:, ::-1][:, :count] / lengths / 2)

    def place(self, distances: Floats) -> Floats:
        """[row, axis], from [row, item]. Equal rows get equal coordinates."""
        offsets = self.mean_squares - (distances[:, self.items] / self.unit) ** 2
        return np.einsum("rl,la->ra", offsets, self.basis) * self.unit
