"""Neighbours along thin curves, where a chance gap may be wider than the way to the next curve."""

import math

import numpy as np

from clusterjury.models.shapes.neighbours import Neighbours, insert
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel

NEAR = 6
"""The neighbours that give a point's direction."""
THIN = 0.18
"""On curves less of those neighbours' scatter than this lies off their line; in a plane, 0.27."""
STRETCH = 3
"""How much longer a step across a curve counts than one along it."""
POWER_STEPS = 8


@kernel
def _trace(points: Floats, indices: Ints, stride: int, lines: Floats, off: Floats) -> None:
    """For every so many points, the line through their neighbours and the share that is off it."""
    d, near = points.shape[1], min(NEAR, indices.shape[1])
    scatter, mean, image = np.empty((d, d)), np.empty(d), np.empty(d)
    for point in range(0, len(points), stride):
        total = length = 0.0
        for a in range(d):
            mean[a] = 0.0
            for rank in range(near):
                lines[point, a] = points[indices[point, rank], a] - points[point, a]
                mean[a] += lines[point, a] / (near + 1)
            for b in range(a + 1):
                product = -(near + 1) * mean[a] * mean[b]
                for rank in range(near):
                    other = indices[point, rank]
                    step = points[other, a] - points[point, a]
                    product += step * (points[other, b] - points[point, b])
                scatter[a, b] = scatter[b, a] = product
            total += scatter[a, a]
        for _ in range(POWER_STEPS):
            length = 1e-300
            for a in range(d):
                image[a] = 0.0
                for b in range(d):
                    image[a] += scatter[a, b] * lines[point, b]
                length += image[a] ** 2
            length = math.sqrt(length)
            for a in range(d):
                lines[point, a] = image[a] / length
        off[point] = 1 - length / (total + 1e-150)


@kernel
def _stretch(points: Floats, lines: Floats, distances: Floats, indices: Ints) -> None:
    """Measure each point's neighbours afresh, and keep them in order."""
    for point in range(len(points)):
        for rank in range(indices.shape[1]):
            other = indices[point, rank]
            square = here = there = 0.0
            for axis in range(points.shape[1]):
                step = points[other, axis] - points[point, axis]
                square += step * step
                here += step * lines[point, axis]
                there += step * lines[other, axis]
            along = min((here * here + there * there) / 2, square)
            length = math.sqrt(along + STRETCH**2 * (square - along))
            insert(distances, indices, point, rank, length, other)


def along_curves(points: Floats, neighbours: Neighbours) -> Neighbours:
    """With steps across a curve stretched, if most points lie on thin ones."""
    distances, indices = (np.array(part, order="C") for part in neighbours)
    lines, off, stride = np.empty(points.shape), np.empty(len(points)), 1 + len(points) // 100
    _trace(points, indices, stride, lines, off)
    if 2 * np.count_nonzero(off[::stride] > THIN) > len(off[::stride]):
        return neighbours
    # The second round takes its lines from neighbours that are surely on the same curve.
    for _ in range(2):
        _trace(points, indices, 1, lines, off)
        _stretch(points, lines, distances, indices)
    return Neighbours(distances, indices)
