"""The coordinates in which rows are compared, frozen with the model."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from clusterjury.data.schema import Schema
from clusterjury.data.table import MISSING, Table
from clusterjury.models.kmeans import Centres
from clusterjury.models.mixture.model import MixtureModel
from clusterjury.runtime.arrays import Bools, Floats, Ints, squared_lengths
from clusterjury.runtime.rescaling import rescaled
from clusterjury.runtime.seeds import scattered
from clusterjury.runtime.stored import stored
from clusterjury.runtime.tasks import row_blocks

# Where each feature lies and how far it spreads, whatever its outliers.

NARROWEST = 1e-308
"""The reciprocal of a smaller extent would overflow."""


class Spreads:
    """Of [point, feature] values without gaps. All of it comes from one sort."""

    def __init__(self, values: Floats) -> None:
        self.ordered = np.array(values.T, order="C")
        self.ordered.sort(axis=1)

    @cached_property
    def medians(self) -> Floats:
        n = self.ordered.shape[1]
        return (self.ordered[:, n // 2] + self.ordered[:, (n - 1) // 2]) / 2

    @cached_property
    def extents(self) -> Floats:
        """Each feature's range, without its far outliers.

        Dividing by the deviation would shrink just those features along which clusters lie apart.
        """
        ordered, n = self.ordered, self.ordered.shape[1]
        cuts = (0, min(n // 30, 1 + n // 500), n // 10)
        whole, most, core = (ordered[:, -1 - cut] - ordered[:, cut] for cut in cuts)
        extents = np.where(core > 0, np.minimum(most, 5 * core), np.where(whole > 0, whole, 1.0))
        return np.maximum(extents, NARROWEST)

    @property
    def tied(self) -> Bools:
        """The features in which two points share a value."""
        return np.any(self.ordered[:, 1:] == self.ordered[:, :-1], axis=1)

    @property
    def two_valued(self) -> Bools:
        ordered = self.ordered
        return np.all((ordered == ordered[:, :1]) | (ordered == ordered[:, -1:]), axis=1)

    def deviations(self, reach: float) -> Floats:
        """Standard deviations, with values held within `reach` extents of the median."""
        offsets, units = self.ordered - self.medians[:, None], self.extents[:, None]
        offsets.clip(-reach * units, reach * units, out=offsets)
        offsets /= units
        squares = squared_lengths(offsets) / offsets.shape[1]
        return np.sqrt(np.maximum(squares - offsets.mean(axis=1) ** 2, 0)) * self.extents


# The directions along which points differ by more than noise.

FEWEST_AXES, MOST_AXES = 4, 48
FULL_SPECTRUM = 256
"""With more rows and more features than this, only the leading axes are worked out."""


def _spectrum(centred: Floats) -> tuple[Floats, Floats, Floats]:
    """Of a tall matrix: its leading squared lengths, their axes, and the square that noise has."""
    from scipy.sparse.linalg import eigsh

    n, d = centred.shape
    if d <= FULL_SPECTRUM:
        squares, axes = np.linalg.eigh(centred.T @ centred)
        return squares[::-1], axes[:, ::-1], np.abs(np.median(squares) / (1 - d / n / 3))
    single = centred.astype(np.float32)
    products = single.T @ single
    start = np.random.default_rng(0).normal(size=d)
    squares, axes = eigsh(products, MOST_AXES, v0=start, tol=1e-2)
    squares = squares[::-1].astype(float)
    # Each axis is measured against the mean of all those that follow it.
    rest = (np.trace(products, dtype=float) - squares.cumsum()) / (d - 1 - np.arange(MOST_AXES))
    return squares, axes[:, ::-1].astype(float), np.maximum(rest, 1e-6 * squares[0])


def principal_axes(points: Floats) -> Floats:
    """[feature, axis]: those that stand out from the noise (Gavish and Donoho), or a few."""
    centred = points - points.mean(axis=0)
    # A few wild rows would otherwise take an axis each.
    lengths = np.sqrt(squared_lengths(centred))
    longest = 2 * np.median(lengths) or lengths.max() or 1
    centred /= np.maximum(lengths, longest)[:, None]
    n, d = centred.shape
    squares, axes, noise = _spectrum(centred.T if n < d else centred)
    edge = (1 + np.sqrt(min(n, d) / max(n, d))) ** 2 * noise
    count = np.cumprod(squares > np.maximum(1.1 * edge, 1e-10 * squares[0])).sum()
    axes = axes[:, : max(min(count, MOST_AXES, n // 6), FEWEST_AXES)]
    axes = centred.T @ axes if n < d else axes
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-300)


BLOCK_CELLS = 250_000  # A block stays in the cache between scaling and projection.
FARTHEST = 1e6  # Beyond this a value would swamp the others in single precision.


@lru_cache(8)
def _ranked(schema: Schema) -> Schema:
    columns = (
        replace(each, values=tuple(each.scores), declared=False) if each.type == "ordered" else each
        for each in schema.columns
    )
    return replace(schema, columns=tuple(columns))


def ranked(table: Table) -> Table:
    """With every ordered answer as a number: its own, or else its rank."""
    if not any(column.type == "ordered" for column in table.schema.coded):
        return table.as_numbers()
    return replace(table, schema=_ranked(table.schema)).as_numbers()


def feature_sources(schema: Schema) -> tuple[Ints, Ints]:
    """For each feature, its place among the numbers and then the codes, and its level or -1."""
    arities, n_numbers = [len(column.levels) for column in schema.coded], len(schema.numeric)
    owners = np.repeat(np.arange(len(schema.columns)), [1] * n_numbers + arities)
    return owners, np.concatenate([np.full(n_numbers, -1), *map(np.arange, arities)])


def features_of(table: Table, wanted: Ints) -> Floats:
    """[row, feature]: the wanted ones of the numbers and then an indicator for each level."""
    table = table.as_numbers()
    if not table.schema.coded:
        is_all = np.array_equal(wanted, np.arange(table.numbers.shape[1]))
        return table.numbers if is_all else table.numbers.take(wanted, axis=1)
    owners, levels = (each[wanted] for each in feature_sources(table.schema))
    cells = np.hstack([table.numbers, np.where(table.codes == MISSING, np.nan, table.codes)])
    cells = cells.take(owners, axis=1)
    return np.where((levels < 0) | np.isnan(cells), cells, cells == levels)


def common_features(table: Table, most_levels: int, *, both: bool = True) -> Ints:
    """All numbers and the commonest levels, of which a pair needs not `both`."""
    table = table.as_numbers()
    wanted, start = [np.arange(table.numbers.shape[1])], table.numbers.shape[1]
    for column, codes in zip(table.schema.coded, table.codes.T, strict=True):
        arity = len(column.levels)
        counts = np.bincount(np.minimum(codes, arity), minlength=arity)[:arity]
        # A tie at the limit must not be settled by the order of the levels.
        least = np.sort(counts)[-most_levels - 1] if arity > most_levels else 0
        levels = np.flatnonzero(counts > least if counts.max() > least else counts == least)
        wanted.append(start + levels[: 1 if arity == 2 and not both else most_levels])
        start += arity
    return np.concatenate(wanted)


def warped(features: Floats, warps: Floats | None) -> Floats:
    """See `Space.warps`."""
    if warps is None:
        return features
    features, bent = features.copy(), np.flatnonzero(warps[1])
    with np.errstate(over="ignore"):
        features[:, bent] = np.arcsinh((features[:, bent] - warps[0, bent]) / warps[1, bent])
    return features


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
    ranks: bool = False
    """Whether ordered answers are numbers, as `ranked` makes them."""
    warps: Floats | None = None
    """[origin or bend, feature]: with a bend, a feature is first asinh((x - origin) / bend)."""
    bounds: Floats | None = None
    """[low or high, feature]: what a feature is held within, once scaled."""
    unit_length: bool = False
    """Whether rows end on the unit sphere, after the projection."""

    def __post_init__(self) -> None:
        shapes = {self.features.shape, self.centre.shape, self.factors.shape}
        if self.basis is not None:
            shapes.add(self.basis.shape[:-1])
        for pair in (self.warps, self.bounds):
            shapes |= set() if pair is None else {pair.shape[1:] if len(pair) == 2 else ()}
        if len(shapes) > 1 or self.features.ndim != 1 or self.features.dtype.kind != "i":
            raise ValueError("the arrays of the coordinates disagree")

    @property
    def n_axes(self) -> int:
        return len(self.features) if self.basis is None else self.basis.shape[1]

    def place(self, features: Floats) -> Floats:
        """[row, axis], from this space's features. A gap stays one, unless the axes mix them."""
        points = self._projected(features)
        return (
            points / np.sqrt(squared_lengths(points) + 1e-300)[:, None]
            if self.unit_length
            else points
        )

    def _projected(self, features: Floats) -> Floats:
        features, own = warped(features, self.warps), np.arange(len(self.features))
        points = rescaled(features, own, self.centre, self.factors, FARTHEST, np.float64)
        if self.bounds is not None:
            points.clip(*self.bounds, out=points)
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
            block = block if own else block.select(self.columns)
            block = ranked(block) if self.ranks else block
            points[rows] = self.place(features_of(block, self.features))
        return points

    def unbounded(self) -> "Space":
        """In which a wild value stays as strange as it is."""
        return replace(self, bounds=None)


@stored("shapes.placed")
class Placed:
    """A mixture or k-means centres over the coordinates of a space."""

    space: Space
    model: MixtureModel | Centres

    def proba(self, data: Table) -> Floats:
        return self.model.proba(Table.of_numbers(self.space.coordinates(data)))

    def strangeness(self, data: Table) -> Floats:
        return self.model.strangeness(Table.of_numbers(self.space.unbounded().coordinates(data)))


# Coordinates for items known only by their distances: de Silva and Tenenbaum's landmark MDS.

MOST_LANDMARKS = 800
MOST_COORDINATES = 50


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
        items = scattered(n, MOST_LANDMARKS)
        squares = (distances[np.ix_(items, items)] / unit) ** 2
        means = squares.mean(axis=0)
        values, vectors = np.linalg.eigh((means + means[:, None] - squares - means.mean()) / 2)
        # Distances that no points could have show as negative values. Smaller axes are as false.
        count = np.clip(np.sum(values > max(-values[0], 1e-9 * values[-1])), 1, MOST_COORDINATES)
        lengths = np.sqrt(np.maximum(values[::-1][:count], 1e-300))
        return cls(n, items, unit, means, vectors[:, ::-1][:, :count] / lengths / 2)

    def place(self, distances: Floats) -> Floats:
        """[row, axis], from [row, item]. Equal rows get equal coordinates."""
        offsets = self.mean_squares - (distances[:, self.items] / self.unit) ** 2
        return np.einsum("rl,la->ra", offsets, self.basis) * self.unit
