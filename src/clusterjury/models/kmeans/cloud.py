"""Weighted rows, laid out for the kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from clusterjury.models.kmeans import kernels
from clusterjury.models.kmeans.kernels import GROUP, TILE
from clusterjury.runtime.arrays import Floats, Ints, read_only
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import aligned_zeros
from clusterjury.runtime.tasks import parallel_map, row_blocks

NOT_FINITE = "k-means cannot use NaN or infinity; fill or drop those values."
FAR = 2.0**120
BLOCK_WORK = 2**26
"""Multiplications in a block of rows: about a millisecond, enough to repay handing it over."""


def unit_scale(size: float) -> float:
    """The power of two that brings `size` near one. Multiplying by it rounds nothing."""
    return math.ldexp(1.0, min(-math.frexp(size)[1], 1000))


@dataclass(frozen=True)
class Frame:
    """A shift and a scale under which single precision is enough."""

    origin: Floats
    scale: float
    exact: bool = False
    """Whether it turned out not to be enough."""

    @classmethod
    def around(cls, points: Floats) -> Self:
        """Centred on a median of spaced rows, which a wild value cannot drag away."""
        probe = np.sort(points[:: max(1, len(points) // 16)], axis=0).astype(float, copy=False)
        origin = probe[len(probe) // 2]
        size = (probe[-1] - probe[0]).max()
        return cls(origin, unit_scale(size if size > 0 else np.abs(points - origin).max()))

    def enter(self, points: Floats) -> Floats:
        return (points - self.origin) * self.scale

    def leave(self, points: Floats) -> Floats:
        return points / self.scale + self.origin


class Cloud:
    """Rows in a frame. Arrays with a value for each row are filled up to whole tiles."""

    def __init__(self, points: Floats, weights: Floats | float, frame: Frame) -> None:
        self.n_rows, self.n_columns = points.shape
        self.points = read_only(points)
        self.frame = frame
        self.tiles = aligned_zeros(-(-self.n_rows // TILE), self.n_columns, TILE)
        self.exact_weights = np.zeros(len(self.tiles) * TILE)
        self.exact_weights[: self.n_rows] = weights
        self.weights = self.exact_weights.astype(np.float32)
        self.overflows = any(parallel_map(self._pack, self.blocks(64)))

    @classmethod
    def of(cls, points: Floats, weights: Floats | float) -> Self:
        """The rows in a frame that holds them all."""
        with np.errstate(invalid="ignore", over="ignore"):
            cloud = cls(points, weights, Frame.around(points))
            if not cloud.overflows:
                return cloud
            origin = cloud.frame.origin
            size = np.abs(points - origin).max()
        if not np.isfinite(size):
            raise InputError(NOT_FINITE)
        return cls(points, weights, Frame(origin, unit_scale(size) * 2.0**49))

    def _pack(self, rows: slice) -> int:
        frame = self.frame
        return kernels.pack(self.points[rows], frame.origin, frame.scale, self.tiles_of(rows))

    def tiles_of(self, rows: slice) -> Floats:
        return self.tiles[rows.start // TILE : rows.stop // TILE]

    def blocks(self, k: int) -> list[slice]:
        """Blocks of whole tiles, sized for measuring against `k` centres."""
        size = max(BLOCK_WORK // ((k + 8) * (self.n_columns + 2)), 16 * k)
        return row_blocks(len(self.weights), -(-size // TILE) * TILE)

    def rows(self, rows: Ints | slice) -> Floats:
        return self.frame.enter(self.points[rows])

    def narrow(self, centres: Floats) -> Floats:
        """A copy of centres as `assign` takes them."""
        narrowed = np.empty((-(-len(centres) // GROUP) * GROUP, self.n_columns), np.float32)
        narrowed[: len(centres)] = centres
        narrowed[len(centres) :] = np.inf
        return narrowed

    def assigner(
        self, rows: slice, centres: Floats, labels: Floats, distances: Floats
    ) -> Callable[[], float]:
        """What fills in a block's nearest centres and squared distances, and gives its inertia."""
        tiles, weights = self.tiles_of(rows), self.weights[rows]
        return partial(kernels.assign, tiles, weights, centres, labels[rows], distances[rows])

    def nearest(self, centres: Floats) -> tuple[Floats, Floats]:
        """Each row's nearest centre and its squared distance, both as float32."""
        labels, distances = np.zeros((2, len(self.weights)), np.float32)
        narrowed, blocks = self.narrow(centres), self.blocks(len(centres))
        parallel_map(lambda rows: self.assigner(rows, narrowed, labels, distances)(), blocks)
        return labels, distances

    def _from(self, closest: Floats | None) -> Floats:
        """With no centre yet, all rows are equally far, and further than any two are apart."""
        return np.full_like(self.weights, FAR) if closest is None else closest.copy()

    def far_rows(self, closest: Floats | None, count: int, rng: np.random.Generator) -> Floats:
        """Up to `count` new centres, given each row's squared distance to the present ones."""
        chosen = np.empty(count, np.int64)
        found = kernels.spread(
            self.tiles,
            self.weights,
            self._from(closest),
            rng.random((count, GROUP)),
            chosen,
            np.empty((GROUP, self.n_columns), np.float32),
            np.empty((GROUP, len(self.weights)), np.float32),
            np.zeros((GROUP, len(self.tiles) + 1)),
        )
        return self.rows(chosen[:found])


class ExactCloud(Cloud):
    """The slow way, in double precision, for clusters millions of their own widths apart."""

    def narrow(self, centres: Floats) -> Floats:
        return centres.copy()

    def assigner(
        self, rows: slice, centres: Floats, labels: Floats, distances: Floats
    ) -> Callable[[], float]:
        return partial(self._assign, rows, centres, labels, distances)

    def _assign(self, rows: slice, centres: Floats, labels: Floats, distances: Floats) -> float:
        from scipy.spatial.distance import cdist

        squares = cdist(self.rows(rows), centres, "sqeuclidean")
        filled = slice(rows.start, rows.start + len(squares))
        labels[filled], distances[filled] = squares.argmin(axis=1), squares.min(axis=1)
        return float(distances[filled] @ self.exact_weights[filled])

    def far_rows(self, closest: Floats | None, count: int, rng: np.random.Generator) -> Floats:
        chosen, closest = list[int](), self._from(closest)
        while len(chosen) < count and (shares := closest * self.exact_weights).any():
            chosen.append(rng.choice(len(shares), p=shares / shares.sum()))
            closest = np.minimum(closest, self.nearest(self.rows(np.array(chosen[-1:])))[1])
        return self.rows(np.array(chosen, int))


# Small weighted samples that stand for a large cloud.


@kernel
def _find_rows(shares: Floats, targets: Floats, rows: Ints) -> None:
    """Where the running sum of `shares` passes each of the ascending `targets`."""
    row, so_far = 0, np.float64(shares[0])
    for place in range(len(targets)):
        while so_far <= targets[place] and row < len(shares) - 1:
            row += 1
            so_far += shares[row]
        rows[place] = row


@kernel
def _rate_rows(weights: Floats, labels: Floats, distances: Floats, masses: Floats) -> None:
    """Turn distances into sensitivities: half for a share of the inertia, half for a cluster's."""
    inertia = 1e-300
    for row in range(len(weights)):
        masses[np.uint64(labels[row])] += weights[row]
        inertia += weights[row] * distances[row]
    total = masses.sum()
    for cluster in range(len(masses)):
        masses[cluster] = total / len(masses) / masses[cluster] if masses[cluster] > 0 else 0
    for row in range(len(weights)):
        rating = masses[np.uint64(labels[row])] + distances[row] * (total / inertia)
        distances[row] = min(rating, 1e30)


class Sampler:
    """Draws rows by weight. Given centres, it favours small clusters and rows far from any.

    That is the sensitivity sampling of Langberg and Schulman.
    """

    def __init__(self, cloud: Cloud, rng: np.random.Generator, centres: Floats | None = None):
        self._cloud, self._rng, self._bias = cloud, rng, None
        self._shares = cloud.weights[: cloud.n_rows]
        if centres is not None:
            labels, self._bias = (part[: cloud.n_rows] for part in cloud.nearest(centres))
            _rate_rows(self._shares, labels, self._bias, np.zeros(len(centres)))
            self._shares = np.multiply(self._shares, self._bias, out=labels)
        self._total = self._shares.sum(dtype=float)

    def draw(self, size: int) -> Cloud:
        """One row from each of `size` equal strata."""
        cloud, bias, rows = self._cloud, self._bias, np.empty(size, np.int64)
        targets = (np.arange(size) + self._rng.random(size)) * (self._total / size)
        _find_rows(self._shares, targets, rows)
        weights = 1.0 if bias is None else bias[rows].min() / bias[rows]
        return type(cloud)(cloud.points.take(rows, 0), weights, cloud.frame)
