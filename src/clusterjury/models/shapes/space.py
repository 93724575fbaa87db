"""The coordinates in which rows are compared, frozen with the model."""

from typing import Self

import numpy as np

from clusterjury.data.table import MISSING, Table
from clusterjury.models.kmeans import Centres
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.rescaling import rescaled
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import row_blocks

BLOCK_CELLS = 250_000  # A block stays in the cache between scaling and projection.
FARTHEST = 1e6  # Beyond this a value would swamp the others in single precision.


def features_of(table: Table, most_levels: int | None = None) -> Floats:
    """[row, feature]: the numbers, then an indicator for each level, or for the commonest few."""
    table = table.as_numbers()
    parts = [table.numbers]
    for column, codes in zip(table.schema.coded, table.codes.T, strict=True):
        known, levels = codes != MISSING, np.arange(len(column.levels))
        if most_levels:
            sizes = np.bincount(codes[known], table.weights[known])
            levels = np.argsort(-sizes, kind="stable")[:most_levels]
        parts.append(np.where(known[:, None], codes[:, None] == levels, np.nan))
    return np.hstack(parts) if len(parts) > 1 else table.numbers


def owners_of(table: Table) -> list[str]:
    """The column that each feature comes from."""
    schema = table.schema.as_numbers
    levels = [column.name for column in schema.coded for _ in column.levels]
    return [column.name for column in schema.numeric] + levels


@stored("shapes.space")
class Space:
    """Some features, centred and scaled, and then perhaps normalized or projected."""

    columns: tuple[str, ...]
    features: Ints
    """Places among the features of `columns`."""
    centre: Floats
    factors: Floats
    basis: Floats | None = None
    """[feature, axis]"""
    angle: str = ""
    """"cosine" or "correlation" puts rows on the unit sphere, the latter after centring each."""

    def __post_init__(self) -> None:
        shapes = {self.features.shape, self.centre.shape, self.factors.shape}
        if self.basis is not None:
            shapes.add(self.basis.shape[:-1])
        if len(shapes) > 1 or self.features.ndim != 1 or self.features.dtype.kind != "i":
            raise ValueError("the arrays of the coordinates disagree")

    @classmethod
    def plain(cls, table: Table) -> Self:
        """The numbers of a table as they are."""
        names = tuple(column.name for column in table.schema.columns)
        return cls(names, np.arange(len(names)), np.zeros(len(names)), np.ones(len(names)))

    @property
    def n_axes(self) -> int:
        return len(self.features) if self.basis is None else self.basis.shape[1]

    def place(self, features: Floats) -> Floats:
        """[row, axis]. A gap stays one, unless the axes mix features."""
        points = rescaled(features, self.features, self.centre, self.factors, FARTHEST, np.float64)
        if not self.angle and self.basis is None:
            return points
        if not self.angle and not np.isnan(projected := points @ self.basis).any():
            return projected
        gaps = np.isnan(points)
        points[gaps] = 0
        seen = np.maximum(points.shape[1] - gaps.sum(axis=1, keepdims=True), 1)
        if self.angle == "correlation":
            points -= ~gaps * points.sum(axis=1, keepdims=True) / seen
        if self.angle:
            points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)
        else:
            # The observed features stand in for the rest, or gaps would draw rows to the centre.
            points *= points.shape[1] / seen
        return points if self.basis is None else points @ self.basis

    def coordinates(self, table: Table) -> Floats:
        points, whole = np.empty((table.n_rows, self.n_axes)), table.take(slice(0))
        own = whole.select(self.columns) is whole
        for rows in row_blocks(table.n_rows, 1 + BLOCK_CELLS // len(table.schema.columns)):
            block = table.take(rows)
            points[rows] = self.place(features_of(block if own else block.select(self.columns)))
        return points


@stored("shapes.placed")
class Placed:
    """A mixture or k-means centres over the coordinates of a space."""

    space: Space
    model: MixtureModel | Centres

    def proba(self, data: Table) -> Floats:
        return self.model.proba(Table.of_numbers(self.space.coordinates(data)))

    def strangeness(self, data: Table) -> Floats:
        return self.model.strangeness(Table.of_numbers(self.space.coordinates(data)))
